//! How routines compute when they stand in for those of another library, the original. They keep a
//! backup of what they overwrite, and put it back unless they are sure of the result.
const Direct = @import("../engine/Direct.zig");
const choice = @import("../engine/choice.zig");
const staging = @import("../engine/staging.zig");
const table = @import("../engine/table.zig");
const magnitudes = @import("../magnitudes.zig");
const matrix = @import("../matrix.zig");
const Job = @import("../ops/matmul/Job.zig");
const Problem = @import("../product/Problem.zig");
const Call = @import("../runtime/Call.zig");
const borrowed_stack = @import("../runtime/borrowed_stack.zig");
const cpu = @import("../runtime/cpu.zig");
const Host = @import("../runtime/pool.zig").Host;
const scratch = @import("../runtime/scratch.zig");
const Entry = @import("Entry.zig");
const Machine = @import("Machine.zig");
const doubts = @import("doubts.zig");
const products = @import("products.zig");
const systems_api = @import("systems.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");
const Block = magnitudes.Block;
const Matrix = matrix.Matrix;
const Verdict = api.Verdict;

/// A call whose copies would take more memory is left to the original, which works in place.
const most_copied_bytes = 256 << 20;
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
        staging.copy(table.coreFor(from.type), block.rows, block.columns, from, to);
    }
};

export fn _pysme_be_guest_of(host: ?*const Host) void {
    Call.beGuestOf(host);
}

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

/// A product inside NumPy's own matmul, which leaves a few KB of the smallest stack that Python allows.
const Patched = struct {
    entry: Entry,
    problem: Problem,
    outcome: Entry.Error!void,
    /// The floating-point flags afterwards, which a matrix unit does not keep.
    flags: ?u64,

    fn multiply(patched: *Patched, given: *const api.Product) Entry.Error!void {
        const p = &patched.problem;
        try validate.product(p, &patched.entry, given, .gemm);
        p.engine = choice.atSight(p.engine, &p.shape) orelse return patched.onBorrowedStack();
        if (p.shape.hasNoProduct() or (p.shape.a.type.isComplex() and p.shape.isGram())) {
            return patched.onBorrowedStack();
        }
        const direct = Direct.of(p.engine, &p.shape) orelse return patched.onBorrowedStack();
        try direct.run(patched.entry.worker(), p.engine, &p.shape);
        patched.noteFlags();
    }

    fn onBorrowedStack(patched: *Patched) Entry.Error!void {
        try borrowed_stack.call(patched, runJob);
        return patched.outcome;
    }

    fn runJob(patched: *Patched) void {
        patched.outcome = Job.multiply(patched.entry.worker(), &patched.problem);
        patched.noteFlags();
    }

    fn noteFlags(patched: *Patched) void {
        patched.flags = if (patched.problem.engine.kind == .units) null else cpu.FloatState.read().raised();
    }
};

export fn _pysme_gemm_wary(product: *const api.Product, reports_underflow: api.Reports) Verdict {
    var patched: Patched = undefined;
    patched.entry.begin(null, .as_set) catch return .undone;
    const outcome = patched.multiply(product);
    patched.entry.end();
    outcome catch return leaving(.undone);
    // Looking for doubts can raise flags of its own.
    defer patched.entry.float_state.restore();
    return if (doubts.has(product, patched.flags, reports_underflow)) .doubtful else .sure;
}

export fn _pysme_level3_wary(routine: api.Routine, p: *const api.Product) Verdict {
    const c: Block = .{ .m = p.c, .rows = p.m, .columns = p.n };
    const is_triangular = routine == .trmm or routine == .trsm;
    // A real product has its infinities and NaNs in the same places in any library.
    if (isReproducible() or !(is_triangular or p.c.type.isComplex())) return leaving(run(routine, p));
    const flags: cpu.FloatState = .read();
    defer flags.restore();

    // Operands that will not be read need not exist.
    if (matrix.equals(p.alpha, 0)) return .doubtful;
    if (routine == .trsm) {
        if (!fits(p.c.type, c.elements()) or doubts.mayDivideOtherwise(p.a, p.m)) return .doubtful;
        var backup: Backup = .{};
        var verdict: Verdict = if (backup.keep(c)) run(routine, p) else |_| .undone;
        if (verdict == .sure and !c.isFinite()) verdict = .doubtful;
        backup.end(verdict);
        return leaving(verdict);
    }
    if (routine == .trmm) {
        return if (p.m >= least_trmm_order and doubts.cannotOverflow(p)) leaving(run(routine, p)) else .doubtful;
    }
    const reads_c = !matrix.equals(p.beta, 0);
    if (reads_c and !(doubts.cannotOverflow(p) and (matrix.equals(p.beta, 1) or c.isFinite()))) return .doubtful;
    const verdict = leaving(run(routine, p));
    return if (verdict == .sure and !reads_c and !doubts.isFinite(p)) .doubtful else verdict;
}

fn run(routine: api.Routine, p: *const api.Product) Verdict {
    return verdictOf(switch (routine) {
        inline else => |known| @field(products, "pysme_" ++ @tagName(known))(p, null),
    });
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
    axes: []api.SystemAxis = &.{},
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
            const axes = attempt.axes;
            const status = systems_api._pysme_solve(&system, axes.ptr, axes.len, null, .as_set, attempt.failure);
            const has_failed = status != .ok or attempt.failure.column != 0;
            if (has_failed or attempt.failure.suspect_item != 0)
                attempt.verdict = if (status == .ok) .doubtful else .undone;
            if (has_failed or (attempt.verdict == .doubtful and !attempt.is_reproducible)) return;
        }
    }

    fn keep(attempt: *const Attempt, backups: *[2]Backup) Verdict {
        const first = attempt.systems[0];
        // Libraries differ on the last element of R's diagonal here: LAPACK makes it real, and MKL does not.
        const factors_complex = first.goal == .qr and !first.is_factored and first.a.type.isComplex();
        if (factors_complex and first.rows <= first.columns) return .doubtful;
        const has_given_pivots = first.is_factored and first.goal != .qr;
        if (has_given_pivots and doubts.mayDivideOtherwise(first.a, first.rows)) return .doubtful;
        var elements: i64 = 0;
        for (attempt.systems, backups[0..attempt.systems.len]) |*system, *backup| if (overwritten(system)) |block| {
            const panel = if (system.is_factored) 0 else system.rows * @min(system.columns + 1, panel_columns);
            elements +|= block.elements() +| panel;
            if (!fits(system.a.type, elements)) return .doubtful;
            backup.keep(block) catch return .undone;
        };
        return .sure;
    }
};

export fn _pysme_solve_wary(
    system: *const api.System,
    axes: [*]api.SystemAxis,
    count: usize,
    failure: *api.Failure,
) Verdict {
    var attempt: Attempt = .{
        .systems = system[0..1],
        .axes = axes[0..count],
        .failure = failure,
        .is_reproducible = isReproducible(),
    };
    // NumPy's own frames leave a few KB of the smallest stack that Python allows.
    borrowed_stack.call(&attempt, Attempt.run) catch return leaving(.undone);
    return leaving(attempt.verdict);
}

/// Runs the systems in turn, until one fails.
export fn _pysme_solve_each_wary(systems: [*]const api.System, count: usize, failure: *api.Failure) Verdict {
    var attempt: Attempt = .{ .systems = systems[0..count], .failure = failure, .is_reproducible = isReproducible() };
    attempt.run();
    // LAPACK reports nothing but a failure, so a reproducible result needs no word from the original.
    return leaving(if (attempt.verdict == .doubtful and attempt.is_reproducible) .sure else attempt.verdict);
}

/// Solves a system whose X takes the place of its factors, which are then read from their backup.
/// With a triangle of factors, B is the identity, and only that triangle of X is kept.
export fn _pysme_replace_factors_wary(given: *const api.System) Verdict {
    const factors: Block = .{ .m = given.a, .rows = given.rows, .columns = given.columns };
    const is_triangle = given.a.structure != .general;
    if (!isReproducible() and !fits(given.a.type, factors.elements())) return .doubtful;
    var backup: Backup = .{};
    backup.keep(factors) catch return leaving(.undone);

    var system, var failure: api.Failure = .{ given.*, .{} };
    system.a.data = backup.copy.data;
    system.a.row_stride, system.a.column_stride = .{ backup.copy.row_stride, backup.copy.column_stride };
    if (is_triangle) for (0..@intCast(given.rows)) |j| for (0..@intCast(given.rows)) |i| {
        given.x.put(@intCast(i), @intCast(j), if (i == j) matrix.one else matrix.zero);
    };
    const verdict = _pysme_solve_each_wary((&system)[0..1], 1, &failure);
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

/// It needs no backup, since it fails before it writes, and least squares has room of its own for X.
export fn _pysme_decompose_wary(given: *const api.Decomposition, count: *i64) Verdict {
    var findings: api.Findings = .{};
    if (systems_api._pysme_decompose(given, null, 0, null, .as_set, &findings) != .ok) return leaving(.undone);
    count.* = findings.count;
    const is_fit = given.goal == .least_squares and !isReproducible();
    return if (findings.failed_item != 0 or (is_fit and isDoubtfulFit(given))) .doubtful else .sure;
}

/// Another library could put a singular value near the cutoff on its other side.
fn isDoubtfulFit(given: *const api.Decomposition) bool {
    const largest, const margin = .{ given.values.get(0, 0)[0], 64 * magnitudes.epsilon(given.a.type) };
    for (0..@intCast(@min(given.rows, given.columns))) |i| {
        if (!(@abs(given.values.get(@intCast(i), 0)[0] / largest - given.cutoff) > margin)) return true;
    }
    const squares: Block = .{
        .m = given.squares,
        .rows = given.sides,
        .columns = @intFromBool(given.rows > given.columns),
    };
    return !squares.isFinite() or !Block.isFinite(.{ .m = given.left, .rows = given.columns, .columns = given.sides });
}
