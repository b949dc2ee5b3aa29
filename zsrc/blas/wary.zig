//! How routines compute when they stand in for those of another library, the original. They keep a
//! backup of what they overwrite, and put it back unless they are sure of the result.
const Machine = @import("../Machine.zig");
const api = @import("../api.zig");
const doubts = @import("../gemm/doubts.zig");
const staging = @import("../gemm/staging.zig");
const Block = @import("../magnitudes.zig").Block;
const matrix = @import("../matrix.zig");
const borrowed_stack = @import("../runtime/borrowed_stack.zig");
const cpu = @import("../runtime/cpu.zig");
const scratch = @import("../runtime/scratch.zig");
const routines = @import("routines.zig");
const Matrix = matrix.Matrix;
const Verdict = api.Verdict;

extern fn _pysme_solve(*const api.System, axes: ?[*]const api.SystemAxis, count: usize, ?*const api.Options, *api.Failure) api.Status;

/// A call whose copies would take more memory is left to the original, which works in place.
const most_copied_bytes = scratch.retained_limit;
/// A factorisation also copies a panel of about this many columns.
const panel_columns = 33;

/// With a smaller triangle, reading the operands for doubts costs more than the product gains.
const least_trmm_order = 96;

const Backup = struct {
    lease: scratch.Lease = .{},
    of: ?Block = null,
    copy: Matrix = undefined,

    fn keep(backup: *Backup, block: Block) error{NoMemory}!void {
        const order: staging.Order = if (block.m.isColumnMajor()) .by_columns else .by_rows;
        backup.copy = staging.block(block.m.type, block.rows, block.columns, order, 0);
        backup.copy.data = try backup.lease.reserve(backup.copy.batch_stride);
        backup.of = block;
        move(block, block.m, backup.copy);
    }

    /// Restores the operand if the original is to have it.
    fn end(backup: *Backup, verdict: Verdict) void {
        if (verdict != .sure) if (backup.of) |block| move(block, backup.copy, block.m);
        backup.lease.release();
    }

    fn move(block: Block, from: Matrix, to: Matrix) void {
        const machine = Machine.get();
        const kernel = machine.kernel(from.type, from.type, .usual) catch unreachable;
        const copier: staging.Copier = .{ .kernel = kernel.core, .tuning = &machine.tuning };
        copier.copy(block.rows, block.columns, from, to);
    }
};

fn isReproducible() bool {
    return Machine.get().reproducible.load(.monotonic);
}

/// The original is about to need memory, and must find as much as it would have without pysme.
fn leaving(verdict: Verdict) Verdict {
    if (verdict == .undone) scratch.releaseIdle();
    return verdict;
}

fn fits(element: matrix.Type, copied_elements: i64) bool {
    return copied_elements *| element.bytes() <= most_copied_bytes;
}

pub fn multiply(family: routines.Family, p: *const api.Product) Verdict {
    const c: Block = .{ .m = p.c, .rows = p.m, .columns = p.n };
    const is_triangular = family == .trmm or family == .trsm;
    // A real product has its infinities and NaNs in the same places in any library.
    if (isReproducible() or !(is_triangular or p.c.type.isComplex())) return leaving(run(family, p));
    const flags: cpu.FloatState = .read();
    defer flags.restore();

    if (family == .trsm) {
        if (!fits(p.c.type, c.elements())) return .doubtful;
        var backup: Backup = .{};
        var verdict: Verdict = if (backup.keep(c)) run(family, p) else |_| .undone;
        if (verdict == .sure and !c.isFinite()) verdict = .doubtful;
        backup.end(verdict);
        return leaving(verdict);
    }
    // Operands that will not be read need not exist.
    if (matrix.equals(p.alpha, 0)) return .doubtful;
    if (family == .trmm) return if (p.m >= least_trmm_order and doubts.cannotOverflow(p)) leaving(run(family, p)) else .doubtful;
    const reads_c = !matrix.equals(p.beta, 0);
    if (reads_c and !(doubts.cannotOverflow(p) and (matrix.equals(p.beta, 1) or c.isFinite()))) return .doubtful;
    const verdict = leaving(run(family, p));
    return if (verdict == .sure and !reads_c and !doubts.isFinite(p)) .doubtful else verdict;
}

fn run(family: routines.Family, p: *const api.Product) Verdict {
    return verdictOf(routines.run(family, p, 0));
}

fn verdictOf(status: api.Status) Verdict {
    return if (status == .ok) .sure else .undone;
}

/// What a system both reads and writes.
fn overwritten(s: *const api.System) ?Block {
    if (s.factors.data == s.a.data) return .{ .m = s.a, .rows = s.rows, .columns = s.columns };
    return if (s.b.data != 0 and s.x.data == s.b.data) .{ .m = s.x, .rows = s.rows, .columns = s.sides } else null;
}

/// A system, or a factorisation and then a solve.
const Attempt = struct {
    systems: []const api.System,
    axes: []const api.SystemAxis = &.{},
    failure: *api.Failure,
    is_reproducible: bool,
    verdict: Verdict = .sure,

    fn run(attempt: *Attempt) void {
        var backups: [2]Backup = @splat(.{});
        defer for (&backups) |*backup| backup.end(attempt.verdict);
        if (!attempt.is_reproducible) attempt.verdict = attempt.keep(&backups);
        if (attempt.verdict != .sure) return;
        for (attempt.systems) |given| {
            var system = given;
            system.scrutiny, system.stops_if_suspect = .{ .wary, !attempt.is_reproducible };
            const status = _pysme_solve(&system, attempt.axes.ptr, attempt.axes.len, null, attempt.failure);
            const has_failed = status != .ok or attempt.failure.column != 0;
            if (has_failed or attempt.failure.suspect_item != 0) attempt.verdict = if (status == .ok) .doubtful else .undone;
            if (has_failed or (attempt.verdict == .doubtful and !attempt.is_reproducible)) return;
        }
    }

    fn keep(attempt: *const Attempt, backups: *[2]Backup) Verdict {
        const first = attempt.systems[0];
        // Libraries differ on the last element of R's diagonal here: LAPACK makes it real, and MKL does not.
        if (first.goal == .qr and !first.is_factored and first.a.type.isComplex() and first.rows <= first.columns) return .doubtful;
        var elements: i64 = 0;
        for (attempt.systems, backups[0..attempt.systems.len]) |*system, *backup| if (overwritten(system)) |block| {
            elements +|= block.elements() +| if (system.is_factored) 0 else system.rows * @min(system.columns + 1, panel_columns);
            if (!fits(system.a.type, elements)) return .doubtful;
            backup.keep(block) catch return .undone;
        };
        return .sure;
    }
};

export fn _pysme_solve_wary(system: *const api.System, axes: [*]const api.SystemAxis, count: usize, failure: *api.Failure) Verdict {
    var attempt: Attempt = .{ .systems = system[0..1], .axes = axes[0..count], .failure = failure, .is_reproducible = isReproducible() };
    // NumPy's own frames leave a few KB of the smallest stack that Python allows.
    borrowed_stack.call(&attempt, Attempt.run) catch return leaving(.undone);
    return leaving(attempt.verdict);
}

/// Runs the systems in turn, until one fails.
pub fn solve(systems: []const api.System, failure: *api.Failure) Verdict {
    var attempt: Attempt = .{ .systems = systems, .failure = failure, .is_reproducible = isReproducible() };
    attempt.run();
    // LAPACK reports nothing but a failure, so a reproducible result needs no word from the original.
    return leaving(if (attempt.verdict == .doubtful and attempt.is_reproducible) .sure else attempt.verdict);
}

/// Solves a system whose X takes the place of its factors, which are then read from their backup.
/// With a triangle of factors, B is the identity, and only that triangle of X is kept.
pub fn replaceFactors(given: api.System) Verdict {
    const factors: Block = .{ .m = given.a, .rows = given.rows, .columns = given.columns };
    const is_triangle = given.a.structure != .general;
    // Solving for all of the identity takes three times the work that the original does with a triangle.
    if (!isReproducible() and (is_triangle or !fits(given.a.type, factors.elements()))) return .doubtful;
    var backup: Backup = .{};
    backup.keep(factors) catch return leaving(.undone);

    var system, var failure: api.Failure = .{ given, .{} };
    system.a.data, system.a.row_stride, system.a.column_stride = .{ backup.copy.data, backup.copy.row_stride, backup.copy.column_stride };
    if (is_triangle) for (0..@intCast(given.rows)) |j| for (0..@intCast(given.rows)) |i| {
        given.x.put(@intCast(i), @intCast(j), if (i == j) matrix.one else matrix.zero);
    };
    const verdict = solve(&.{system}, &failure);
    if (is_triangle) restoreOtherTriangle(given.a, backup.copy, given.rows);
    backup.end(verdict);
    return leaving(verdict);
}

fn restoreOtherTriangle(a: Matrix, from: Matrix, order: i64) void {
    for (0..@intCast(order)) |column| for (0..@intCast(order)) |row| {
        const i: i64, const j: i64 = .{ @intCast(row), @intCast(column) };
        if (if (i == j) a.structure == .unit_triangular else (i > j) == a.upper) a.put(i, j, from.get(i, j));
        if (i == j and a.structure == .hermitian) a.put(i, j, .{ a.get(i, j)[0], 0 });
    };
}
