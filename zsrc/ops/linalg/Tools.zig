//! What every factorisation is made with: products, triangular solves, panels and moves.
const Tools = @This();
const std = @import("std");
const contract = @import("../../contract/factor.zig");
const Cut = @import("../../engine/Cut.zig");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const magnitudes = @import("../../magnitudes.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const scratch = @import("../../runtime/scratch.zig");
const triangular = @import("../level3/triangular.zig");
const Job = @import("../matmul/Job.zig");
const Shares = @import("../sharing/Shares.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Error = Worker.Error;

/// Columns are halved down to a panel, which a core factors faster than small products would.
pub const Tuning = struct {
    lu_panel_columns: i64 = 32,
    /// Factoring a larger Cholesky panel would outlast the spinning of the other workers.
    cholesky_panel_order: i64 = 112,
    /// A unit's products pay from a smaller size than a core's.
    unit_lu_panel_columns: i64 = 16,
    unit_cholesky_panel_order: i64 = 64,
    /// A large matrix is factored in strips of a few times this many columns, which is the depth of their updates.
    strip_step_columns: i64 = 64,
};
pub var tuning: Tuning = .{};

/// With `mostScratchBytes` reserved for each thread that it may use.
worker: Worker,
engine: *const Engine,
order: Shape.Order,
sizes: Sizes,
/// Room for `sizes.panelBytes`.
panel_work: usize = 0,
/// What one thread is to do during a product.
errand: ?*const Job.Errand = null,

pub fn of(worker: Worker, e: *const Engine, order: Shape.Order) Tools {
    return .{ .worker = worker, .engine = e, .order = order, .sizes = .of(e, order) };
}

/// For one thread, if every matrix or its transpose fits in `rows` x `columns`.
pub fn mostScratchBytes(e: *const Engine, rows: i64, columns: i64) i64 {
    const order = @min(rows, columns);
    return @max(Job.mostScratchBytes(e, rows, columns), triangular.mostScratchBytes(e, order, @max(rows, columns)));
}

/// A thread's part of the free scratch memory, which is enough for any product of the system.
pub fn bytesEach(t: *const Tools) i64 {
    return matrix.roundDown(@divFloor(t.worker.free_bytes, t.worker.ceiling()), scratch.alignment);
}

/// Where the recursions stop. That decides the bits of a result.
pub const Sizes = struct {
    lu_panel: i64,
    cholesky_panel: i64,

    pub fn of(e: *const Engine, order: Shape.Order) Sizes {
        // These are the same in every release.
        if (order == .runs) return .{ .lu_panel = 32, .cholesky_panel = 64 };
        if (e.kind == .cores) {
            return .{ .lu_panel = tuning.lu_panel_columns, .cholesky_panel = tuning.cholesky_panel_order };
        }
        return .{ .lu_panel = tuning.unit_lu_panel_columns, .cholesky_panel = tuning.unit_cholesky_panel_order };
    }

    pub fn panelBytes(sizes: Sizes, method: contract.Method, element: matrix.Type, rows: i64, columns: i64) i64 {
        const widest = @min(columns, switch (method) {
            .lu => sizes.lu_panel,
            .qr => @import("Qr.zig").panel_columns,
            else => sizes.cholesky_panel,
        });
        return (widest + 1) * contract.workStride(element, if (method == .cholesky) widest else rows);
    }
};

/// The width of the strips in which a matrix is factored with look-ahead. Null if it is halved instead, as a small
/// one is, and as every one is in reproducible mode, whose bits the halving defines.
pub fn stripColumns(t: *const Tools, method: contract.Method, order: i64) ?i64 {
    // Each strip must be a small part of the work that it is to hide behind. Of Cholesky's, only a square has to hide.
    const least_strips: i64, const widest: i64 = if (method == .lu) .{ 6, 4 } else .{ 4, 6 };
    const step = stripStep();
    if (t.order == .runs or order < 12 * step) return null;
    return @min(matrix.roundDown(@divFloor(order, least_strips), step), widest * step);
}

pub fn stripStep() i64 {
    return @max(tuning.strip_step_columns, 1);
}

/// Cuts on multiples of this leave whole tiles on a core, and on a unit at 512 bits.
pub const widest_tile = 64;

/// Near the middle, but on a multiple of a power of two, so that tiles and panels are whole.
pub fn half(count: i64) i64 {
    const multiple: i64 = @min(std.math.floorPowerOfTwo(u32, @intCast(@max(@divFloor(count, 3), 1))), widest_tile);
    return @divFloor(count + multiple, 2 * multiple) * multiple;
}

/// The conjugate transpose.
pub fn adjoint(m: Matrix) Matrix {
    return m.transposed().conjugatedIf(true);
}

pub fn triangle(m: Matrix, side: enum { lower, upper }, diagonal: enum { ones, stored }) Matrix {
    var result = m;
    result.structure = if (diagonal == .ones) .unit_triangular else .triangular;
    result.upper = side == .upper;
    return result;
}

/// C = A B, half of that, or C - A B. Not inlined, so that each level of a recursion takes little stack.
pub noinline fn multiply(
    t: *const Tools,
    how: enum { set, halve, subtract },
    m: i64,
    n: i64,
    k: i64,
    a: Matrix,
    b: Matrix,
    c: Matrix,
) Error!void {
    var p: Problem = .{ .engine = t.engine, .shape = .{ .m = m, .n = n, .k = k, .a = a, .b = b, .c = c } };
    p.shape.order = t.order;
    if (how == .halve) p.shape.alpha = .{ 0.5, 0 };
    if (how == .subtract) p.shape.alpha, p.shape.beta = .{ .{ -1, 0 }, matrix.one };
    try Job.multiplyBeside(t.worker, &p, t.errand);
}

/// C = C - A B, while one thread calls `ahead.run(tools)`. That has the same effect before or after the product.
pub inline fn subtractBeside(
    t: *const Tools,
    ahead: anytype,
    sizes: [3]i64,
    a: Matrix,
    b: Matrix,
    c: Matrix,
) Error!void {
    const Context = struct {
        tools: *const Tools,
        ahead: @TypeOf(ahead),

        fn run(erased: *anyopaque, worker: Worker) Error!void {
            const context: *@This() = @ptrCast(@alignCast(erased));
            var own = context.tools.*;
            own.worker = worker;
            try context.ahead.run(&own);
        }
    };
    // Many threads would be done with the product before one was with the other work, so they then share both.
    const others = @min(t.worker.ceiling(), t.engine.traits.count) - 1;
    if (ahead.sharableMacs() *| others > sizes[0] *| sizes[1] *| sizes[2] >> @intFromBool(c.structure != .general)) {
        try ahead.run(t);
        return t.multiply(.subtract, sizes[0], sizes[1], sizes[2], a, b, c);
    }
    var context: Context = .{ .tools = t, .ahead = ahead };
    var busy = t.*;
    busy.errand = &.{ .context = &context, .function = Context.run, .scratch_bytes = t.bytesEach() };
    try busy.multiply(.subtract, sizes[0], sizes[1], sizes[2], a, b, c);
}

/// X = inverse(A) X, for a triangular A.
pub noinline fn solve(t: *const Tools, order: i64, sides: i64, a: Matrix, x: Matrix) Error!void {
    const s: Shape = .{ .m = order, .n = sides, .k = order, .a = a, .b = x, .c = x, .order = t.order };
    try triangular.run(t.worker, t.engine, &s, true);
}

/// X = A X, for a triangular A.
pub noinline fn multiplyByTriangle(t: *const Tools, order: i64, sides: i64, a: Matrix, x: Matrix) Error!void {
    const s: Shape = .{ .m = order, .n = sides, .k = order, .a = a, .b = x, .c = x, .order = t.order };
    try triangular.run(t.worker, t.engine, &s, false);
}

/// What a panel yields beside its factors, or for Cholesky whether it clears the other triangle.
pub const Extras = struct { records: usize = 0, record_count: i64 = 0, clears: bool = false };

/// Returns its failure, as factor.h defines that.
pub noinline fn panel(
    t: *const Tools,
    method: contract.Method,
    rows: i64,
    columns: i64,
    from: Matrix,
    to: Matrix,
    extras: Extras,
) Error!i64 {
    std.debug.assert(t.panel_work != 0 and from.type == to.type and (method != .lu or columns <= rows));
    try t.worker.pollBefore(t.engine.core.arithmeticNs(rows *| columns *| columns));
    return t.engine.factor.factor_panel.?(&.{
        .rows = rows,
        .columns = columns,
        .from = .of(from),
        .to = .of(to),
        .records = extras.records,
        .record_count = extras.record_count,
        .clears = extras.clears,
        .work = t.panel_work,
        .work_stride = contract.workStride(to.type, rows),
        .method = method,
    });
}

/// Rows or columns are moved in strips of this many, which are whole cache lines of any type.
pub const strip = 64;

/// Calls `mover.move(some)` for up to `at_once` of `count` lines, each of which moves `length` elements.
pub noinline fn inStrips(t: *const Tools, count: i64, length: i64, at_once: i64, mover: anytype) Error!void {
    if (count <= 0 or length <= 0) return;
    const Strips = struct {
        mover: @TypeOf(mover),
        line_ns: f64,
        at_once: i64,

        fn run(strips: *const @This(), worker: Worker, share: Range, _: usize) Error!void {
            var left = share;
            while (left.take(strips.at_once)) |some| {
                try worker.pollBefore(matrix.real(some.len()) * strips.line_ns);
                strips.mover.move(some);
            }
        }
    };
    const strips: Strips = .{ .mover = mover, .line_ns = t.engine.movingNs(length), .at_once = at_once };
    const shares: Shares = .make(t.worker, t.engine.core, count, strip, matrix.real(count) * strips.line_ns);
    try shares.run(t.worker, 0, &strips, Strips.run);
}

pub noinline fn swapRows(
    t: *const Tools,
    a: Matrix,
    columns: i64,
    pivots: []const i32,
    direction: enum { forwards, backwards },
) Error!void {
    const Mover = struct {
        engine: *const Engine,
        a: Matrix,
        pivots: []const i32,
        backwards: bool,

        fn move(m: @This(), some: Range) void {
            m.engine.factor.swap_rows.?(&.{
                .count = @intCast(m.pivots.len),
                .columns = some.len(),
                .a = .of(m.a.at(0, some.start)),
                .pivots = m.pivots.ptr,
                .backwards = m.backwards,
            });
        }
    };
    const count: i64 = @intCast(pivots.len);
    const at_once = matrix.roundDown(@divFloor(Cut.tuning.block_outputs, @max(count, 1)), strip);
    const mover: Mover = .{ .engine = t.engine, .a = a, .pivots = pivots, .backwards = direction == .backwards };
    try t.inStrips(columns, 2 * count, at_once, mover);
}

/// With `.lower`, some of what lies above the diagonal is copied too.
pub const Part = enum { all, lower };

/// The elements as they are stored.
pub inline fn copy(t: *const Tools, part: Part, rows: i64, columns: i64, from: Matrix, to: Matrix) Error!void {
    if (from.data != to.data) try t.copyAsSeen(part, rows, columns, from.conjugatedIf(from.conjugate), to);
}

/// Conjugated, if `from` says so.
pub noinline fn copyAsSeen(t: *const Tools, part: Part, rows: i64, columns: i64, from: Matrix, to: Matrix) Error!void {
    const Mover = struct {
        engine: *const Engine,
        columns: i64,
        from: Matrix,
        to: Matrix,
        is_lower: bool,

        fn move(m: @This(), some: Range) void {
            const width = if (m.is_lower) some.end else m.columns;
            staging.copy(m.engine, some.len(), width, m.from.at(some.start, 0), m.to.at(some.start, 0));
        }
    };
    const mover: Mover = .{
        .engine = t.engine.core,
        .columns = columns,
        .from = from,
        .to = to,
        .is_lower = part == .lower,
    };
    try t.inStrips(rows, columns, strip * if (columns < strip) @as(i64, strip) else 1, mover);
}

/// As `magnitudes.Block.ceiling`. With `.upper`, some of what lies below the diagonal is read too.
pub noinline fn ceiling(t: *const Tools, part: enum { all, upper }, rows: i64, columns: i64, m: Matrix) Error!?f64 {
    const Reader = struct {
        m: Matrix,
        length: i64,
        is_upper: bool,
        by_columns: bool,
        /// Positive numbers are in the same order as their bits.
        largest: *std.atomic.Value(u64),

        fn move(r: @This(), some: Range) void {
            var along: Range = .{ .end = r.length };
            if (r.is_upper) {
                if (r.by_columns) along.end = @min(some.end, r.length) else along.start = some.start;
            }
            if (along.len() <= 0) return;
            const corner = r.m.at(some.start, along.start);
            const block: magnitudes.Block = .{ .m = corner, .rows = some.len(), .columns = along.len() };
            _ = r.largest.fetchMax(@bitCast(block.ceiling() orelse std.math.inf(f64)), .monotonic);
        }
    };
    var largest: std.atomic.Value(u64) = .init(0);
    const by_columns = !m.isRowMajor();
    const lines, const length = if (by_columns) .{ columns, rows } else .{ rows, columns };
    try t.inStrips(lines, length, strip, Reader{
        .m = if (by_columns) m.transposed() else m,
        .length = length,
        .is_upper = part == .upper,
        .by_columns = by_columns,
        .largest = &largest,
    });
    const found: f64 = @bitCast(largest.raw);
    return if (std.math.isInf(found)) null else found;
}

/// Zeros in all of a matrix or above its diagonal, or the identity there, diagonal included.
pub const Filling = struct { only_above: bool = false, ones: bool = false };

pub noinline fn fill(t: *const Tools, filling: Filling, rows: i64, columns: i64, to: Matrix) Error!void {
    const Mover = struct {
        filling: Filling,
        length: i64,
        /// Transposed, if that makes its rows contiguous.
        to: Matrix,
        is_transposed: bool,

        fn move(m: @This(), some: Range) void {
            const is_one_run = m.to.isRowMajor() and m.to.row_stride == m.length * m.to.column_stride;
            if (is_one_run and !m.filling.only_above and !m.filling.ones) {
                return clear(m.to.at(some.start, 0), .{ .end = some.len() * m.length });
            }
            var i = some.start;
            while (i < some.end) : (i += 1) {
                const whole: Range = .{ .end = m.length };
                const above: Range = if (m.is_transposed) .{ .end = i } else .{ .start = i + 1, .end = m.length };
                clear(m.to.at(i, 0), if (m.filling.only_above) whole.within(above) else whole);
                if (m.filling.ones and i < m.length) m.to.put(i, i, matrix.one);
            }
        }
    };
    const flips = to.isColumnMajor() and !to.isRowMajor();
    const length = if (flips) rows else columns;
    try t.inStrips(if (flips) columns else rows, length, strip, Mover{
        .filling = filling,
        .length = length,
        .to = if (flips) to.transposed() else to,
        .is_transposed = flips,
    });
}

/// Much faster than the one in Zig's runtime.
pub extern "c" fn bzero(usize, usize) void;

fn clear(row: Matrix, columns: Range) void {
    var left = columns;
    while (left.take(if (row.isRowMajor()) columns.len() else 1)) |run| {
        bzero(row.at(0, run.start).data, @intCast(run.len() * row.type.bytes()));
    }
}
