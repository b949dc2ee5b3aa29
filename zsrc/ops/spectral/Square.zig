//! The eigenvalues of a Hermitian square, or the singular values of any other, and their vectors.
//!
//! Reflections reduce it to a real tridiagonal or bidiagonal matrix. That is divided and conquered, and its vectors go
//! back through the reflections. A general square is then `vectors[1]` diag(values) transpose(`vectors[0]`).
const Square = @This();
const Engine = @import("../../engine/Engine.zig");
const matrix = @import("../../matrix.zig");
const Qr = @import("../linalg/Qr.zig");
const Tools = @import("../linalg/Tools.zig");
const Arena = @import("../Arena.zig");
const Band = @import("Band.zig");
const Bundles = @import("Bundles.zig");
const Merge = @import("Merge.zig");
const Method = @import("Method.zig");
const Pieces = @import("Pieces.zig");
const banding = @import("banding.zig");
const divide = @import("divide.zig");
const scaling = @import("scaling.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// Those of the real type, for the vectors of the reduced matrix, and of float64, for its values.
pub const Engines = struct { real: *const Engine, double: *const Engine };

method: Method,
/// The caller fills it, within the range of `scaling`. Above a Hermitian one's diagonal lie zeros.
a: Matrix,
/// These three are by side. The vectors are columns.
vectors: [2]Matrix = undefined,
taus: [2]Matrix,
kept: [2]Matrix = undefined,
pieces: Pieces,
panel_work: usize,
/// For one stage of the work at a time.
room: usize,

pub fn make(arena: *Arena, method: Method) Square {
    const element, const order = .{ method.element, method.order };
    var square: Square = .{
        .method = method,
        .a = arena.byColumns(element, order, order),
        .taus = .{ arena.byRows(element, 1, order), arena.byRows(element, 1, order) },
        .pieces = .make(arena, method),
        .panel_work = arena.bytes(Tools.Sizes.panelBytes(undefined, .qr, element, order, order)),
        .room = arena.bytes(@max(
            if (method.hasBand()) Arena.measure(banding.Rooms.make, .{method}) else 0,
            Arena.measure(Band.make, .{method}),
            Arena.measure(Merge.make, .{ method, order }),
            if (method.has_vectors) Arena.measure(Bundles.make, .{method}) else 0,
        )),
    };
    for (0..method.sides()) |side| {
        square.vectors[side] = arena.byRows(element, order, order);
        square.pieces.vectors[side] = asReals(square.vectors[side]);
    }
    if (!method.has_vectors) return square;
    // A Hermitian matrix has a triangle to spare, and any other needs two more.
    const triangles = if (method.is_hermitian) square.a else arena.byColumns(element, order, order + 1);
    square.kept = .{ triangles.at(0, order), triangles };
    square.kept[0].column_stride = -triangles.column_stride - element.bytes();
    return square;
}

/// For each thread, beside what its products take.
pub fn workerBytes(method: Method) i64 {
    return @max(Band.workerBytes(method), Bundles.workerBytes(method), divide.workerBytes(method));
}

/// The memory of a matrix that is contiguous one way, as real rows.
fn asReals(m: Matrix) Matrix {
    var reals = if (m.isRowMajor()) m else m.transposed();
    reals.type, reals.column_stride, reals.structure = .{ m.type.realPart(), m.type.scalarBytes(), .general };
    return reals;
}

/// Finds all the values, in `pieces`, and the chosen vectors. Those need a `spare` square that is contiguous one way.
pub noinline fn decompose(square: *Square, given: *const Tools, engines: Engines, spare: Matrix) Tools.Error!void {
    var t, var real_tools = .{ given.*, given.* };
    t.panel_work, real_tools.engine = .{ square.panel_work, engines.real };
    try square.reduce(&t);
    square.pieces.spare, square.pieces.secular = .{ asReals(spare), engines.double.decompose.secular.? };
    var arena: Arena = .{ .address = square.room };
    try divide.run(&real_tools, &square.pieces, &arena);
    for (0..square.method.sides()) |side| try square.transformBack(&t, side);
}

noinline fn reduce(square: *const Square, t: *const Tools) Tools.Error!void {
    const method = square.method;
    var arena: Arena = .{ .address = square.room };
    if (method.hasBand()) try if (method.is_hermitian)
        banding.hermitian(t, method, square.a, square.taus[0], .make(&arena, method))
    else
        banding.general(t, method, square.a, square.taus, .make(&arena, method));
    arena = .{ .address = square.room };
    const band: Band = .make(&arena, method);
    band.take(t, square.a);
    try band.narrow(t, square.kept);
    band.readDiagonals(square.pieces.values, square.pieces.beside);
}

noinline fn transformBack(square: *const Square, t: *const Tools, side: usize) Tools.Error!void {
    const method, const pieces, const vectors = .{ square.method, &square.pieces, square.vectors[side] };
    const places = pieces.chosen();
    const Sorter = struct {
        pieces: *const Pieces,
        from: Matrix,
        first: i64,

        pub fn move(s: @This(), some: Range) void {
            var row = some.start;
            while (row < some.end) : (row += 1) {
                const slot = s.pieces.slotAt(s.first + row);
                Pieces.copyRow(.{ .end = s.pieces.method.order }, s.from, slot, s.pieces.spare, row);
            }
        }
    };
    if (places.len() == 0) return;
    const sorter: Sorter = .{ .pieces = pieces, .from = pieces.vectors[side], .first = places.start };
    try t.inStrips(places.len(), method.order, Tools.strip, sorter);
    try t.copy(.all, method.order, places.len(), pieces.spare.transposed(), vectors);

    var arena: Arena = .{ .address = square.room };
    var bundles: Bundles = .make(&arena, method);
    try bundles.apply(t, square.kept[side], vectors, places.len());
    if (!method.hasBand()) return;
    // Only the reflections of a general matrix's columns begin on its diagonal.
    const top = if (side == 0) method.width else 0;
    const v = if (side == 0 and !method.is_hermitian) square.a.transposed() else square.a;
    const rows, const lower = .{ method.order - top, vectors.at(top, 0) };
    arena = .{ .address = square.room };
    const qr: Qr = .{ .tools = t, .scratch = banding.Rooms.make(&arena, method).qr };
    const all: Qr.Reflections = .{ .v = v.at(top, 0), .rows = rows, .count = rows, .taus = square.taus[side] };
    try qr.multiply(all, lower, rows, lower, places.len());
}

/// Writes the chosen values in the order of their vectors, times 2 to this power.
pub fn writeValues(square: *const Square, exponent: i32, to: Matrix) void {
    const places = square.pieces.chosen();
    var row: i64 = 0;
    while (row < places.len()) : (row += 1) {
        const value = square.pieces.valueAt(places.start + row);
        to.put(row, 0, .{ scaling.timesPowerOfTwo(value, exponent), 0 });
    }
}
