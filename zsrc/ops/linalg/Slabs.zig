//! QR of a tall matrix, whose rows are cut into slabs.
//!
//! The slabs are a stack, so each is factored on one thread while it is in the cache. Their triangles then
//! take their place, below the first rows of the matrix, and that shorter matrix is factored in the same way.
//! Reflections do not depend on any rotation of the rows below those first ones. So R and Q are what LAPACK
//! would give, signs included, and LAPACK's vectors are those of the shorter matrix, rotated back.
const Slabs = @This();
const std = @import("std");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const countItems = @import("../../runtime/axes.zig").items;
const scratch = @import("../../runtime/scratch.zig");
const Job = @import("../matmul/Job.zig");
const Shares = @import("../sharing/Shares.zig");
const Stack = @import("Stack.zig");
const Tools = @import("Tools.zig");
const items = @import("items.zig");
const types = @import("types.zig");
const Matrix = matrix.Matrix;
const Error = Worker.Error;

// These sizes decide the bits of a result, and so are the same on every machine and in every release.
/// A slab fits in any L2.
const slab_bytes = 1 << 18;
/// A slab has at least this many rows for each of its triangle's, or stacking those would not pay.
const shrinkage = 8;
/// With fewer slabs, the whole matrix is near enough to the caches.
const least_slabs = 4;

engine: *const Engine,
order: Shape.Order,
/// The first item.
system: types.System,
axes: []const types.SystemAxis = &.{},
is_suspect: std.atomic.Value(bool) = .init(false),

/// One matrix of the recursion. The records of a level are its slabs' taus, then the shorter matrix, and then
/// the records of that. Those of the last level are only its taus.
const Level = struct {
    rows: i64,
    columns: i64,
    /// Of reflections. Later columns only undergo them.
    count: i64,
    slab_rows: i64,
    /// 0 for the last level.
    slabs: i64,

    fn of(element: matrix.Type, rows: i64, columns: i64, count: i64) Level {
        const slab_rows = @max(@divFloor(slab_bytes, @max(columns, 1) *| element.bytes()), shrinkage * count, 1);
        const slabs = if (count == 0) 0 else @divFloor(rows - count, slab_rows);
        return .{
            .rows = rows,
            .columns = columns,
            .count = count,
            .slab_rows = slab_rows,
            .slabs = if (slabs >= least_slabs) slabs else 0,
        };
    }

    /// The rows above the slabs.
    fn head(level: Level) i64 {
        return level.rows - level.slabs * level.slab_rows;
    }

    fn next(level: Level, element: matrix.Type) Level {
        return .of(element, level.head() + level.slabs * level.count, level.columns, level.count);
    }

    fn recordLength(level: Level, element: matrix.Type) i64 {
        if (level.slabs == 0) return level.count;
        const shorter = level.next(element);
        return level.slabs * level.count + shorter.rows * level.columns + shorter.recordLength(element);
    }

    /// The shorter matrix, and its records.
    fn below(level: Level, records: Matrix) [2]Matrix {
        const shorter = tight(records.at(0, level.slabs * level.count).data, records.type, level.columns);
        return .{ shorter, tight(shorter.at(level.next(records.type).rows, 0).data, records.type, 0) };
    }
};

/// Row-major, with no gaps.
fn tight(address: usize, element: matrix.Type, columns: i64) Matrix {
    return .{
        .data = address,
        .row_stride = columns * element.bytes(),
        .column_stride = element.bytes(),
        .type = element,
    };
}

/// The elements that the records of one matrix take.
pub fn recordLength(element: matrix.Type, rows: i64, columns: i64, count: i64) i64 {
    return Level.of(element, rows, columns, count).recordLength(element);
}

fn top(system: *const types.System) Level {
    return .of(system.a.type, system.rows, system.columns, system.record_count);
}

/// Whether slabs are the way to a system's goal. To give LAPACK's own form, they must be rotated back. That
/// pays only for so many rows that a panel outgrows the caches, and would change reproducible bits.
fn suit(system: *const types.System, order: Shape.Order) bool {
    if (system.goal == .slab_qr) return true;
    const is_bare = system.goal == .qr and !system.is_factored and system.sides == 0 and !system.clears;
    const has_outputs = system.factors.data != 0 and system.records.data != 0 and system.record_count == system.columns;
    return is_bare and has_outputs and order == .free and top(system).slabs >= least_slabs * least_slabs;
}

fn asStack(slabs: *const Slabs) Stack {
    return .{ .engine = slabs.engine, .order = slabs.order, .system = slabs.system, .axes = slabs.axes };
}

/// For one item.
pub fn mostScratchBytes(slabs: *const Slabs, threads: i64) i64 {
    if (!suit(&slabs.system, slabs.order)) return threads * slabs.asStack().mostScratchBytes();
    return slabs.ownBytes() + threads * slabs.stackBytes();
}

/// Any system, in slabs if they suit it. Nothing is written before all the scratch memory has been reserved.
pub inline fn runAny(slabs: *Slabs, given: Worker) Error!types.Failure {
    if (suit(&slabs.system, slabs.order)) return slabs.run(given);
    var stack = slabs.asStack();
    return stack.run(given);
}

noinline fn run(slabs: *Slabs, given: Worker) Error!types.Failure {
    const first, const count = .{ &slabs.system, countItems(slabs.axes) };
    if (count == 0) return .{};
    // Threads take whole items if each can have one, and otherwise share the slabs of each.
    const ns = slabs.engine.core.arithmeticNs(count *| first.rows *| first.columns *| (first.record_count + 1));
    const shares: Shares = .make(given, slabs.engine.core, count, if (count < given.ceiling()) count else 1, ns);
    const threads = if (shares.workers() == 1) given.ceiling() else 1;
    const bytes_each = slabs.mostScratchBytes(threads);
    try shares.run(try given.reserve(shares.workers() * bytes_each), bytes_each, slabs, runItems);
    return .{ .suspect_item = @intFromBool(slabs.is_suspect.load(.monotonic)) };
}

/// For the records if the caller keeps none, for the shorter matrices of X, or for the squares of each slab.
fn ownBytes(slabs: *const Slabs) i64 {
    const s, const element = .{ &slabs.system, slabs.system.a.type };
    var level = top(s);
    var elements = if (s.goal == .qr) level.recordLength(element) else (level.slabs + 1) * (s.columns - s.record_count);
    while (level.slabs > 0) {
        level = level.next(element);
        elements += level.rows * s.sides;
    }
    return scratch.aligned(elements * element.bytes());
}

/// For each thread. No slab, and no last level, has more rows than this.
fn stackBytes(slabs: *const Slabs) i64 {
    const level = top(&slabs.system);
    var largest = slabs.asStack();
    largest.system.rows = @min(level.rows, level.count + least_slabs * level.slab_rows);
    // As if it needed both a panel and a working copy.
    largest.system.goal, largest.system.is_factored = .{ .qr, false };
    if (slabs.system.goal == .qr) largest.system.factors.data, largest.system.sides = .{ 0, level.count };
    return largest.mostScratchBytes();
}

fn runItems(slabs: *Slabs, given: Worker, share: matrix.Range, _: usize) Error!void {
    var worker = given;
    const own = worker.take(slabs.ownBytes());
    const t: Tools = .of(worker, slabs.engine, slabs.order);
    var item = share.start;
    while (item < share.end) : (item += 1) {
        const s = items.at(&slabs.system, slabs.axes, item);
        const level, const records = .{ top(&s), tight(if (s.goal == .qr) own else s.records.data, s.a.type, 0) };
        const factors = if (s.is_factored) s.a else s.factors;
        if (!s.is_factored and try factor(&t, level, s.a, factors, records, s.scrutiny)) {
            slabs.is_suspect.store(true, .monotonic);
        }
        if (s.goal == .qr) try rotateBack(&t, level, factors, records, tight(s.records.data, s.a.type, 0));
        if (s.reals.data != 0) try sumSquares(&t, level, factors, records, s.reals, own, true);
        if (s.sides > 0) try multiply(&t, level, factors, records, s.b, s.x, s.sides, own);
    }
}

/// A QR of the slabs of a level, or of all of the last level. The matrices are the level's whole ones, except
/// that B has only `count` rows for each slab.
fn stackOf(t: *const Tools, level: Level, given: types.System) Error!types.Failure {
    var stack: Stack = .{ .engine = t.engine, .order = t.order, .system = given };
    const s = &stack.system;
    var axis: [1]types.SystemAxis = .{.{ .size = level.slabs, .strides = @splat(0) }};
    if (level.slabs > 0) {
        inline for (types.System.matrices, &axis[0].strides) |name, *stride| if (@field(s, name).data != 0) {
            const m = &@field(s, name);
            if (m == &s.records) {
                stride.* = level.count * m.column_stride;
            } else {
                stride.* = m.row_stride * if (m == &s.b) level.count else level.slab_rows;
                m.data = m.at(level.head(), 0).data;
            }
        };
        s.rows, stack.axes = .{ level.slab_rows, &axis };
    }
    return stack.run(t.worker);
}

fn describe(level: Level, a: Matrix, records: Matrix) types.System {
    return .{
        .goal = .qr,
        .rows = level.rows,
        .columns = level.columns,
        .record_count = level.count,
        .a = a,
        .records = records,
    };
}

/// Leaves R in the first rows of `to`, and returns whether it is suspect.
fn factor(
    t: *const Tools,
    level: Level,
    from: Matrix,
    to: Matrix,
    records: Matrix,
    scrutiny: types.Scrutiny,
) Error!bool {
    var system = describe(level, from, records);
    system.factors, system.scrutiny = .{ to, if (level.slabs == 0) scrutiny else .none };
    const failure = try stackOf(t, level, system);
    if (level.slabs == 0) return failure.suspect_item != 0;

    const shorter, const more = level.below(records);
    try t.copy(.all, level.head(), level.columns, from, shorter);
    var slab: i64 = 0;
    while (slab < level.slabs) : (slab += 1) {
        const triangle = shorter.at(level.head() + slab * level.count, 0);
        try t.copy(.all, level.count, level.columns, to.at(level.head() + slab * level.slab_rows, 0), triangle);
        try t.fill(.{ .only_above = true }, level.count, level.count, triangle.transposed());
    }
    const is_suspect = try factor(t, level.next(to.type), shorter, shorter, more, scrutiny);
    try t.copy(.all, level.count, level.columns, shorter, to);
    return is_suspect;
}

/// X = Q B at one level, where each slab's part of B is padded with rows of zeros.
fn applyQ(
    t: *const Tools,
    level: Level,
    factors: Matrix,
    records: Matrix,
    b: Matrix,
    x: Matrix,
    sides: i64,
) Error!void {
    var system = describe(level, factors, records);
    system.is_factored, system.columns, system.b_rows = .{ true, level.count, level.count };
    system.b, system.x, system.sides = .{ b, x, sides };
    _ = try stackOf(t, level, system);
    if (level.slabs > 0) try t.copy(.all, level.head(), sides, b, x);
}

/// X = Q B, for a B of `count` rows. Without one, X is the first columns of Q.
fn multiply(
    t: *const Tools,
    level: Level,
    factors: Matrix,
    records: Matrix,
    b: Matrix,
    x: Matrix,
    sides: i64,
    room: usize,
) Error!void {
    if (level.slabs == 0) return applyQ(t, level, factors, records, b, x, sides);
    const shorter, const more = level.below(records);
    const next, const shorter_x = .{ level.next(x.type), tight(room, x.type, sides) };
    try multiply(t, next, shorter, more, b, shorter_x, sides, shorter_x.at(next.rows, 0).data);
    try applyQ(t, level, factors, records, shorter_x, x, sides);
}

/// Turns the factors into LAPACK's form, and writes its taus.
fn rotateBack(t: *const Tools, level: Level, factors: Matrix, records: Matrix, taus: Matrix) Error!void {
    std.debug.assert(level.columns == level.count);
    if (level.slabs == 0) return t.copy(.all, 1, level.count, records, taus);
    const shorter, const more = level.below(records);
    try rotateBack(t, level.next(factors.type), shorter, more, taus);
    try applyQ(t, level, factors, records, shorter, factors, level.count);
}

/// For each later column, the sum of the squares of what it has beyond the rows of R.
fn sumSquares(
    t: *const Tools,
    level: Level,
    factors: Matrix,
    records: Matrix,
    to: Matrix,
    room: usize,
    is_first: bool,
) Error!void {
    const sides, const pieces = .{ level.columns - level.count, @max(level.slabs, 1) };
    const rows = if (level.slabs > 0) level.slab_rows else level.rows;
    const corner = factors.at(level.rows - pieces * rows + level.count, level.count);
    const squares = tight(room, factors.type, pieces);
    var side: i64 = 0;
    while (side < sides) : (side += 1) {
        var column = corner.at(0, side);
        column.batch_stride = rows * column.row_stride;
        var each = squares.at(side, 0);
        each.batch_stride = each.column_stride;
        const a = Tools.adjoint(column);
        const dots: Shape = .{
            .m = 1,
            .n = 1,
            .k = rows - level.count,
            .batch = pieces,
            .a = a,
            .b = column,
            .c = each,
            .order = t.order,
        };
        var p: Problem = .{ .engine = t.engine, .shape = dots };
        try Job.multiply(t.worker, &p);
    }
    addUpRows(squares, sides, pieces, to, is_first);
    if (level.slabs == 0) return;
    const shorter, const more = level.below(records);
    try sumSquares(t, level.next(factors.type), shorter, more, to, room, false);
}

/// Adds the real parts of each row to `to`, in the order and with the roundings of the reproducible sum.
fn addUpRows(terms: Matrix, rows: i64, columns: i64, to: Matrix, is_first: bool) void {
    var row: i64 = 0;
    while (row < rows) : (row += 1) {
        var total: f64 = 0;
        var left: matrix.Range = .{ .end = columns };
        while (left.take(Shape.run_depth)) |steps| {
            var sum: f64 = 0;
            for (@intCast(steps.start)..@intCast(steps.end)) |j| {
                sum = rounded(to.type, sum + terms.get(row, @intCast(j))[0]);
            }
            total += sum;
        }
        to.put(row, 0, .{ rounded(to.type, total) + if (is_first) 0 else to.get(row, 0)[0], 0 });
    }
}

fn rounded(element: matrix.Type, x: f64) f64 {
    return if (element == .f32) @as(f32, @floatCast(x)) else x;
}
