//! The functions of pysme.h, and those of pysme_private.h that compute.
const Call = @import("Call.zig");
const Machine = @import("Machine.zig");
const api = @import("api.zig");
const Job = @import("gemm/Job.zig");
const Problem = @import("gemm/Problem.zig");
const blocking = @import("gemm/blocking.zig");
const doubts = @import("gemm/doubts.zig");
const strassen = @import("gemm/strassen.zig");
const Stack = @import("lapack/Stack.zig");
const symmetric = @import("level3/symmetric.zig");
const triangular = @import("level3/triangular.zig");
const Packed = @import("packed/Packed.zig");
const narrow = @import("packed/narrow.zig");
const magnitudes = @import("magnitudes.zig");
const Axis = @import("matrix.zig").Axis;
const Matrix = @import("matrix.zig").Matrix;
const Type = @import("matrix.zig").Type;
const borrowed_stack = @import("runtime/borrowed_stack.zig");
const cpu = @import("runtime/cpu.zig");
const scratch = @import("runtime/scratch.zig");
const validate = @import("validate.zig");

pub const Product = api.Product;
const Status = api.Status;
const Error = validate.Error || Packed.Error;

fn status(result: Error!void) Status {
    result catch |err| return switch (err) {
        error.NullPointer => .null_pointer,
        error.BadSize => .bad_size,
        error.BadType => .bad_type,
        error.Misaligned => .misaligned,
        error.NoMemory => .no_memory,
        error.Cancelled => .cancelled,
        error.VectorLength => .vector_length,
        error.BadValue => .bad_value,
    };
    return .ok;
}

/// A call, and the floating-point state that its thread is to get back.
const Entry = struct {
    call: Call,
    float_state: cpu.FloatState,
    reproducible: bool,

    inline fn begin(entry: *Entry, given: ?*const api.Options, mode: api.Mode) Error!void {
        const machine = Machine.get();
        const options = given orelse &api.Options{};
        if (options.threads < 0) return error.BadSize;
        entry.float_state = .read();
        entry.reproducible = if (mode == .usual) machine.reproducible.load(.monotonic) else mode == .reproducible;
        if (entry.reproducible) entry.float_state.withStandardModes().restore();
        entry.call.begin(machine, if (options.threads > 0) options.threads else machine.threads.load(.monotonic), options.cancel, options.context);
    }

    inline fn end(entry: *Entry) void {
        entry.call.end();
        entry.float_state.restore();
    }
};

inline fn compute(comptime routine: validate.Routine, given: ?*const Product, axes: []Axis, options: ?*const api.Options, mode: api.Mode) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, mode);
    defer entry.end();
    if (routine == .gemm and axes.len == 0 and given != null) inline for (.{ .f32, .f64 }) |element| {
        var small: Problem = undefined;
        const is_small = @as(*const u8, @ptrCast(&given.?.a.type)).* == @backingInt(@as(Type, element)) and
            validate.smallAndPlain(&small, element, entry.call.machine, given.?, entry.reproducible);
        if (is_small) if (Job.planIfDirect(&small)) |direct| return Job.runDirect(&entry.call, &small, direct);
    };
    return computeAny(routine, &entry, given, axes, mode);
}

/// Apart, so that a small product does not pay for its registers and its stack.
noinline fn computeAny(comptime routine: validate.Routine, entry: *Entry, given: ?*const Product, axes: []Axis, mode: api.Mode) Error!void {
    var problem: Problem = undefined;
    try validate.product(&problem, &entry.call, given, routine, entry.reproducible);
    if (axes.len > 0) try validate.stack(&problem, axes);
    return switch (routine) {
        .gemm => if (mode == .strassen) strassen.multiply(&entry.call, &problem) else Job.multiply(&entry.call, &problem),
        .rank2k => symmetric.rank2K(&entry.call, &problem),
        .trmm, .trsm => triangular.run(&entry.call, &problem, routine == .trsm),
    };
}

pub export fn pysme_gemm(product: ?*const Product, options: ?*const api.Options) Status {
    return status(compute(.gemm, product, &.{}, options, .usual));
}

export fn pysme_gemm_reproducible(product: ?*const Product, options: ?*const api.Options) Status {
    return status(compute(.gemm, product, &.{}, options, .reproducible));
}

export fn _pysme_gemm_stack(product: ?*const Product, axes: [*]Axis, count: usize, options: ?*const api.Options, mode: api.Mode) Status {
    return status(compute(.gemm, product, axes[0..count], options, mode));
}

fn linear(given: ?*const Product, given_layer: ?*const api.Layer, axes: []Axis, options: ?*const api.Options, mode: api.Mode) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, mode);
    defer entry.end();
    var product = (given orelse return error.NullPointer).*;
    product.allow_f16_sums = false;
    var problem: Problem = undefined;
    var layer: Problem.Layer = undefined;
    try validate.product(&problem, &entry.call, &product, .gemm, entry.reproducible);
    try validate.layer(&problem, given_layer orelse return error.NullPointer, &layer);
    if (axes.len > 0) try validate.stack(&problem, axes);
    try Job.multiply(&entry.call, &problem);
}

export fn pysme_linear(product: ?*const Product, layer: ?*const api.Layer, options: ?*const api.Options) Status {
    return status(linear(product, layer, &.{}, options, .usual));
}

export fn _pysme_linear_stack(product: ?*const Product, layer: ?*const api.Layer, axes: [*]Axis, count: usize, options: ?*const api.Options, mode: api.Mode) Status {
    return status(linear(product, layer, axes[0..count], options, mode));
}

pub export fn pysme_rank2k(product: ?*const Product, options: ?*const api.Options) Status {
    return status(compute(.rank2k, product, &.{}, options, .usual));
}

pub export fn pysme_trmm(product: ?*const Product, options: ?*const api.Options) Status {
    return status(compute(.trmm, product, &.{}, options, .usual));
}

pub export fn pysme_trsm(product: ?*const Product, options: ?*const api.Options) Status {
    return status(compute(.trsm, product, &.{}, options, .usual));
}

fn solve(given: *const api.System, axes: []const api.SystemAxis, options: ?*const api.Options, failure: *api.Failure) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .usual);
    defer entry.end();
    var stack: Stack = .{ .call = &entry.call, .system = given.*, .axes = axes, .reproducible = entry.reproducible, .kernel = undefined };
    try validate.system(&stack.system);
    stack.kernel = try entry.call.machine.kernel(given.a.type, given.a.type, validate.sumsFor(entry.reproducible, false));
    failure.* = try stack.run();
}

export fn _pysme_solve(system: *const api.System, axes: ?[*]const api.SystemAxis, count: usize, options: ?*const api.Options, failure: *api.Failure) Status {
    return status(solve(system, if (axes) |given| given[0..count] else &.{}, options, failure));
}

/// A product inside NumPy's own matmul, which leaves a few KB of the smallest stack that Python allows.
const Patched = struct {
    entry: Entry,
    problem: Problem,
    job: Job,
    outcome: Call.Error!void,
    /// The floating-point flags afterwards, which a matrix unit does not keep.
    flags: ?u64,

    fn multiply(patched: *Patched, given: *const Product) Error!void {
        try validate.product(&patched.problem, &patched.entry.call, given, .gemm, patched.entry.reproducible);
        patched.job.prepare(&patched.entry.call, &patched.problem);
        if (patched.job.plan == .direct) run(patched) else try borrowed_stack.call(patched, run);
        return patched.outcome;
    }

    fn run(patched: *Patched) void {
        patched.outcome = patched.job.run();
        patched.flags = if (patched.problem.kernel.onUnit()) null else cpu.FloatState.read().raised();
    }
};

export fn _pysme_gemm_wary(product: *const Product, reports_underflow: api.Reports) api.Verdict {
    var patched: Patched = undefined;
    patched.entry.begin(null, .usual) catch return .undone;
    const outcome = patched.multiply(product);
    patched.entry.end();
    outcome catch {
        // The original must find as much memory as it would have without pysme.
        scratch.releaseIdle();
        return .undone;
    };
    // Looking for doubts can raise flags of its own.
    defer patched.entry.float_state.restore();
    return if (doubts.has(product, patched.flags, reports_underflow)) .doubtful else .sure;
}

export fn _pysme_is_finite(row: *const Matrix, columns: i64) bool {
    return magnitudes.Block.isFinite(.{ .m = row.*, .rows = 1, .columns = columns });
}

fn explain(given: ?*const Product, axes: []Axis, options: ?*const api.Options, mode: api.Mode, result: ?*api.Plan) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, mode);
    defer entry.end();
    var p: Problem = undefined;
    try validate.product(&p, &entry.call, given, .gemm, entry.reproducible);
    if (axes.len > 0) try validate.stack(&p, axes);
    if (mode == .strassen) strassen.takeOneProduct(&entry.call, &p);
    var job: Job = undefined;
    job.prepare(&entry.call, &p);
    const d = &p.kernel.descriptor;
    const blocks: blocking.Blocks = if (job.plan.nest()) |nest| nest.blocks else if (p.hasNoProduct()) .{ .mc = 0, .nc = 0, .kc = 0 } else .{ .mc = p.m, .nc = p.n, .kc = p.k };
    (result orelse return error.NullPointer).* = .{
        .backend = p.kernel.backend,
        .kernel = p.kernel.name,
        .route = job.plan.name(&p),
        .threads = @intCast(job.sharing.workers()),
        .mc = blocks.mc,
        .nc = blocks.nc,
        .kc = blocks.kc,
        .mr = d.mr,
        .nr = d.nr,
        .scratch_bytes = job.scratchBytes(),
        .sum_type = d.sum_type,
    };
}

export fn pysme_explain(product: ?*const Product, options: ?*const api.Options, result: ?*api.Plan) Status {
    return status(explain(product, &.{}, options, .usual, result));
}

export fn _pysme_explain_stack(product: ?*const Product, axes: [*]Axis, count: usize, options: ?*const api.Options, mode: api.Mode, result: ?*api.Plan) Status {
    return status(explain(product, axes[0..count], options, mode, result));
}

fn pack(given: ?*const Matrix, k: i64, n: i64, allow_f16_sums: bool, options: ?*const api.Options, result: ?**Packed) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .usual);
    defer entry.end();
    const b = try validate.generalMatrix(given, k, n);
    const to = result orelse return error.NullPointer;
    to.* = try .create(&entry.call, try entry.call.machine.kernel(b.type, b.type, validate.sumsFor(entry.reproducible, allow_f16_sums)), b, k, n);
}

export fn pysme_pack(b: ?*const Matrix, k: i64, n: i64, allow_f16_sums: bool, result: ?**Packed) Status {
    return status(pack(b, k, n, allow_f16_sums, null, result));
}

export fn _pysme_pack_with(b: ?*const Matrix, k: i64, n: i64, allow_f16_sums: bool, options: ?*const api.Options, result: ?**Packed) Status {
    return status(pack(b, k, n, allow_f16_sums, options, result));
}

fn packNarrow(given: ?*const api.Weights, options: ?*const api.Options, result: ?**Packed) Error!void {
    var entry: Entry = undefined;
    // In the standard modes, so that weights are quantised alike everywhere.
    try entry.begin(options, .reproducible);
    defer entry.end();
    const weights = try validate.weights(given);
    const to = result orelse return error.NullPointer;
    to.* = try .createNarrow(&entry.call, weights);
}

export fn pysme_pack_narrow(weights: ?*const api.Weights, options: ?*const api.Options, result: ?**Packed) Status {
    return status(packNarrow(weights, options, result));
}

export fn _pysme_unpack_codes(b: *const Packed, codes: [*]i16, scales: [*]f64, zero_points: [*]f64) void {
    narrow.unpackCodes(&b.form.narrow, b.k, b.n, codes, scales, zero_points);
}

fn unpack(given: ?*const Packed, destination: ?*const Matrix) Error!void {
    const float_state: cpu.FloatState = .read();
    defer float_state.restore();
    float_state.withStandardModes().restore();
    const b = given orelse return error.NullPointer;
    const to = try validate.generalMatrix(destination, b.k, b.n);
    if (to.type != b.type or to.conjugate) return error.BadType;
    try validate.usable(Machine.get(), b);
    try b.unpack(Machine.get(), to);
}

export fn pysme_unpack(b: ?*const Packed, to: ?*const Matrix) Status {
    return status(unpack(b, to));
}

export fn pysme_packed_bytes(b: ?*const Packed) usize {
    return (b orelse return 0).bytes();
}

export fn pysme_packed_free(b: ?*Packed) void {
    (b orelse return).destroy();
}

export fn pysme_get_num_threads() c_int {
    return @intCast(Machine.get().threads.load(.monotonic));
}

export fn pysme_set_num_threads(count: c_int) void {
    if (count >= 1) Machine.get().threads.store(count, .monotonic);
}

export fn pysme_get_reproducible() bool {
    return Machine.get().reproducible.load(.monotonic);
}

export fn pysme_set_reproducible(wanted: bool) void {
    Machine.get().reproducible.store(wanted, .monotonic);
}

export fn pysme_version() [*:0]const u8 {
    return "0.2.0";
}

export fn pysme_status_message(code: Status) [*:0]const u8 {
    return switch (code) {
        .ok => "no error",
        .null_pointer => "a pointer is null",
        .bad_size => "a size is negative, too large, or does not match",
        .bad_type => "no kernel takes these types, structures or factors together",
        .misaligned => "a pointer or stride is not aligned to its type",
        .no_memory => "there is not enough memory for pysme's scratch space",
        .cancelled => "the call was cancelled",
        .vector_length => "this thread's SME vector length is not the one that the matrix was packed for",
        .bad_value => "a weight, code or scale is not finite, or is out of the storage's range",
        _ => "unknown status",
    };
}

export fn pysme_environment_error() ?[*:0]const u8 {
    const text = &Machine.get().error_text;
    return if (text[0] == 0) null else text;
}
