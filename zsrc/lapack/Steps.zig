//! The steps of which every factorisation is made: products, triangular solves, panels and moves.
//! In a rehearsal they write nothing, and only reserve the scratch memory that they will need.
const Steps = @This();
const std = @import("std");
const Call = @import("../Call.zig");
const Job = @import("../gemm/Job.zig");
const Problem = @import("../gemm/Problem.zig");
const staging = @import("../gemm/staging.zig");
const contract = @import("../kernel.zig");
const triangular = @import("../level3/triangular.zig");
const matrix = @import("../matrix.zig");
const Shares = @import("Shares.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Error = Call.Error;

call: *Call,
kernel: *const contract.Kernel,
reproducible: bool,
sizes: Sizes,
/// Room for `sizes.panelBytes`.
panel_work: usize,
is_rehearsal: bool = false,

/// Where the recursions stop. They decide the bits of a result.
pub const Sizes = struct {
    lu_panel: i64,
    cholesky_panel: i64,
    qr_panel: i64,
    qr_least_block: i64,
    qr_block: i64,
    qr_blocks: i64,
    inverse_strips: i64,

    /// The same in every release.
    const when_reproducible: Sizes = .{ .lu_panel = 32, .cholesky_panel = 64, .qr_panel = 16, .qr_least_block = 32, .qr_block = 96, .qr_blocks = 12, .inverse_strips = 8 };

    pub fn of(call: *const Call, kernel: *const contract.Kernel, reproducible: bool) Sizes {
        const t = call.tuning();
        return if (reproducible) when_reproducible else .{
            .lu_panel = if (kernel.onUnit()) t.unit_lu_panel_columns else t.lu_panel_columns,
            .cholesky_panel = if (kernel.onUnit()) t.unit_cholesky_panel_order else t.cholesky_panel_order,
            .qr_panel = t.qr_panel_columns,
            .qr_least_block = @max(t.qr_least_block_columns, t.qr_panel_columns),
            .qr_block = @max(t.qr_block_columns, t.qr_least_block_columns, t.qr_panel_columns),
            .qr_blocks = t.qr_blocks,
            .inverse_strips = t.inverse_strips,
        };
    }

    /// How many reflections go together on to a matrix of this width.
    pub fn qrBlock(sizes: Sizes, width: i64) i64 {
        return std.math.clamp(matrix.roundUp(@divFloor(width, sizes.qr_blocks), sizes.qr_panel), sizes.qr_least_block, sizes.qr_block);
    }

    pub fn panelBytes(sizes: Sizes, method: contract.Method, element: matrix.Type, rows: i64, columns: i64) i64 {
        const widest = @min(columns, if (method == .lu) sizes.lu_panel else if (method == .qr) sizes.qr_panel else sizes.cholesky_panel);
        return (widest + 1) * contract.workStride(element, if (method == .cholesky) widest else rows);
    }
};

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

pub fn triangle(m: Matrix, side: enum { lower, upper }, diagonal: enum { unit, stored }) Matrix {
    var result = m;
    result.structure = if (diagonal == .unit) .unit_triangular else .triangular;
    result.upper = side == .upper;
    return result;
}

fn problem(s: *const Steps, m: i64, n: i64, k: i64, a: Matrix, b: Matrix, c: Matrix) Problem {
    return .{ .kernel = s.kernel, .tuning = s.call.tuning(), .m = m, .n = n, .k = k, .a = a, .b = b, .c = c, .reproducible = s.reproducible };
}

/// C = A B, or C = C - A B. Not inlined, so that each level of a recursion takes little stack.
pub noinline fn multiply(s: *const Steps, how: enum { set, subtract }, m: i64, n: i64, k: i64, a: Matrix, b: Matrix, c: Matrix) Error!void {
    var p = s.problem(m, n, k, a, b, c);
    if (how == .subtract) p.alpha, p.beta = .{ .{ -1, 0 }, matrix.one };
    var job: Job = undefined;
    job.prepare(s.call, &p);
    try s.call.pollBefore(0, if (s.is_rehearsal) s.call.tuning().unit_least_macs else p.macs());
    if (s.is_rehearsal) _ = try s.call.lease.reserve(job.scratchBytes()) else try job.run();
}

/// X = inverse(A) X, for a triangular A.
pub noinline fn solve(s: *const Steps, order: i64, sides: i64, a: Matrix, x: Matrix) Error!void {
    var p = s.problem(order, sides, order, a, x, x);
    if (s.is_rehearsal) return triangular.reserve(s.call, &p, true);
    try s.call.pollBefore(0, p.macs());
    try triangular.run(s.call, &p, true);
}

/// What a panel yields beside its factors, or for Cholesky whether it clears the other triangle.
pub const Extras = struct { steps: usize = 0, step_count: i64 = 0, clears: bool = false };

/// Returns its failure, as kernel.h defines that.
pub noinline fn panel(s: *const Steps, method: contract.Method, rows: i64, columns: i64, from: Matrix, to: Matrix, extras: Extras) Error!i64 {
    if (s.is_rehearsal) return 0;
    try s.call.pollBefore(0, rows *| columns *| columns);
    return s.kernel.core.descriptor.factor_panel.?(&.{
        .rows = rows,
        .columns = columns,
        .from = .of(from),
        .to = .of(to),
        .steps = extras.steps,
        .step_count = extras.step_count,
        .clears = extras.clears,
        .work = s.panel_work,
        .work_stride = contract.workStride(to.type, rows),
        .method = method,
    });
}

/// Rows or columns are moved in strips of this many, which are whole cache lines of any type.
const strip = 64;

/// Calls `mover.move(some)` for strips of `count` lines, each of which moves `length` elements.
pub noinline fn inStrips(s: *const Steps, element: matrix.Type, count: i64, length: i64, at_once: i64, mover: anytype) Error!void {
    if (s.is_rehearsal or count <= 0 or length <= 0) return;
    const Strips = struct {
        call: *Call,
        mover: @TypeOf(mover),
        line_macs: i64,
        at_once: i64,

        fn run(strips: *const @This(), share: Range, worker: usize) Error!void {
            var left = share;
            while (left.take(strips.at_once)) |some| {
                try strips.call.pollBefore(worker, some.len() *| strips.line_macs);
                strips.mover.move(some);
            }
        }
    };
    const strips: Strips = .{ .call = s.call, .mover = mover, .line_macs = length *| s.call.tuning().move_macs * @divExact(element.bytes(), 4), .at_once = at_once };
    const shares: Shares = .make(s.call, s.kernel, count, strip, matrix.real(count *| strips.line_macs));
    try shares.run(s.call, &strips, Strips.run);
}

pub noinline fn swapRows(s: *const Steps, a: Matrix, columns: i64, pivots: []const i32, order: enum { forwards, backwards }) Error!void {
    const Mover = struct {
        kernel: *const contract.Kernel,
        a: Matrix,
        pivots: []const i32,
        backwards: bool,

        fn move(m: @This(), some: Range) void {
            m.kernel.descriptor.swap_rows.?(&.{ .count = @intCast(m.pivots.len), .columns = some.len(), .a = .of(m.a.at(0, some.start)), .pivots = m.pivots.ptr, .backwards = m.backwards });
        }
    };
    const count: i64 = @intCast(pivots.len);
    const at_once = matrix.roundDown(@divFloor(s.call.tuning().block_outputs, @max(count, 1)), strip);
    try s.inStrips(a.type, columns, 2 * count, at_once, Mover{ .kernel = s.kernel.core, .a = a, .pivots = pivots, .backwards = order == .backwards });
}

/// With `.lower`, some of what lies above the diagonal is copied too.
pub noinline fn copy(s: *const Steps, part: enum { all, lower }, rows: i64, columns: i64, from: Matrix, to: Matrix) Error!void {
    if (from.data == to.data) return;
    const Mover = struct {
        copier: staging.Copier,
        columns: i64,
        from: Matrix,
        to: Matrix,
        is_lower: bool,

        fn move(m: @This(), some: Range) void {
            m.copier.copy(some.len(), if (m.is_lower) some.end else m.columns, m.from.at(some.start, 0), m.to.at(some.start, 0));
        }
    };
    var plain = from;
    plain.conjugate = false;
    const mover: Mover = .{ .copier = .{ .kernel = s.kernel.core, .tuning = s.call.tuning() }, .columns = columns, .from = plain, .to = to, .is_lower = part == .lower };
    try s.inStrips(to.type, rows, columns, strip * if (columns < strip) @as(i64, strip) else 1, mover);
}

/// Zeros in all of a matrix or above its diagonal, or the identity there, diagonal included.
pub const Filling = struct { only_above: bool = false, ones: bool = false };

pub noinline fn fill(s: *const Steps, filling: Filling, rows: i64, columns: i64, to: Matrix) Error!void {
    const Mover = struct {
        filling: Filling,
        length: i64,
        /// Transposed, if that makes its rows contiguous.
        to: Matrix,
        is_transposed: bool,

        fn move(m: @This(), some: Range) void {
            var i = some.start;
            while (i < some.end) : (i += 1) {
                const whole: Range = .{ .end = m.length };
                clear(m.to.at(i, 0), if (!m.filling.only_above) whole else whole.within(if (m.is_transposed) .{ .end = i } else .{ .start = i + 1, .end = m.length }));
                if (m.filling.ones and i < m.length) m.to.put(i, i, matrix.one);
            }
        }
    };
    const flips = to.isColumnMajor() and !to.isRowMajor();
    const length = if (flips) rows else columns;
    try s.inStrips(to.type, if (flips) columns else rows, length, strip, Mover{ .filling = filling, .length = length, .to = if (flips) to.transposed() else to, .is_transposed = flips });
}

/// Much faster than the one in Zig's runtime.
extern "c" fn bzero(usize, usize) void;

fn clear(row: Matrix, columns: Range) void {
    var left = columns;
    while (left.take(if (row.isRowMajor()) columns.len() else 1)) |run| bzero(row.at(0, run.start).data, @intCast(run.len() * row.type.bytes()));
}
