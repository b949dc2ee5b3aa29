//! One system of a stack, from its matrix to its goal.
const System = @This();
const api = @import("../api.zig");
const Method = @import("../kernel.zig").Method;
const matrix = @import("../matrix.zig");
const Layout = @import("../runtime/scratch.zig").Layout;
const Qr = @import("Qr.zig");
const Steps = @import("Steps.zig");
const cholesky = @import("cholesky.zig");
const determinant = @import("determinant.zig");
const lu = @import("lu.zig");
const Matrix = matrix.Matrix;

steps: Steps,
workspace: Workspace,
scratch: usize,
/// The matrix whose factors the working copy holds, and its failure. A stack may repeat one.
factored: struct { data: usize = 0, failure: i64 = 0 } = .{},

pub fn methodOf(given: *const api.System) Method {
    return switch (given.a.structure) {
        .general => if (given.goal == .qr) .qr else .lu,
        .symmetric, .hermitian => .cholesky,
        .triangular, .unit_triangular => .triangle,
    };
}

/// Offsets into one worker's scratch memory.
pub const Workspace = struct {
    panel: usize = 0,
    copy: usize = 0,
    steps: usize = 0,
    /// QR's blocks, or the permutation of an inverse.
    more: usize = 0,
    bytes: i64 = 0,

    pub fn of(given: *const api.System, sizes: Steps.Sizes) Workspace {
        const element = given.a.type;
        const method = methodOf(given);
        var layout: Layout = .{};
        var w: Workspace = .{};
        if (!given.is_factored) w.panel = layout.add(sizes.panelBytes(method, element, given.rows, given.columns));
        if (!given.is_factored and given.factors.data == 0) w.copy = layout.add(Matrix.dense(0, element, given.rows, given.columns).batch_stride);
        if (given.steps.data == 0) w.steps = layout.add(given.step_count * element.bytes());
        if (method == .qr) w.more = layout.add(Qr.scratchBytes(sizes, element, given.step_count, @max(given.columns, given.sides)));
        if (given.goal == .invert) w.more = layout.add(given.rows * @sizeOf(i32));
        w.bytes = layout.bytes;
        return w;
    }
};

/// Returns its failure, as kernel.h defines that.
pub fn run(system: *System, given: *const api.System) Steps.Error!i64 {
    const s = &system.steps;
    const w = &system.workspace;
    const method = methodOf(given);
    const order = given.rows;
    var factors = if (given.is_factored) given.a else if (given.factors.data != 0) given.factors else Matrix.dense(system.scratch + w.copy, given.a.type, order, given.columns);
    factors.batch_stride = 0;
    factors.conjugate = false;
    const steps = if (given.steps.data != 0) given.steps.data else system.scratch + w.steps;
    const count: usize = @intCast(given.step_count);

    if (method == .qr) {
        const qr: Qr = .{ .steps = s, .scratch = system.scratch + w.more };
        const taus: Matrix = .dense(steps, given.a.type, 1, given.step_count);
        if (!given.is_factored) try qr.factor(order, given.columns, given.step_count, given.a, factors, taus);
        if (given.sides > 0) try qr.multiply(.{ .v = factors, .rows = order, .count = given.step_count, .taus = taus }, if (given.b.data == 0) null else given.b, given.b_rows, given.x, given.sides);
        if (given.clears) try s.fill(.{ .only_above = true }, given.step_count, @max(given.step_count, given.sides), factors.transposed());
        return 0;
    }

    const pivots = if (method == .lu) @as([*]i32, @ptrFromInt(steps))[0..count] else @as([]i32, &.{});
    var failure: i64 = 0;
    if (system.factored.data == given.a.data) failure = system.factored.failure else if (!given.is_factored) {
        const from, const to = .{ given.a.at(0, 0), factors.at(0, 0) };
        failure = if (method == .lu) try lu.factor(s, order, given.columns, from, to, pivots) else try cholesky.factor(s, order, from, to, given.clears);
        const is_kept = given.factors.data == 0 and given.steps.data == 0 and given.goal != .invert and !s.is_rehearsal;
        if (is_kept) system.factored = .{ .data = given.a.data, .failure = failure };
    }
    if (given.goal == .determinant and !s.is_rehearsal) determinant.write(factors, pivots, given.x, given.logarithm);
    if (given.sides == 0 or failure != 0) return failure;

    factors.conjugate = given.a.conjugate;
    if (given.goal == .invert) {
        try lu.invert(s, factors, pivots, given.x, @as([*]i32, @ptrFromInt(system.scratch + w.more))[0..count]);
        return 0;
    }
    try s.copy(.all, order, given.sides, given.b, given.x);
    try switch (method) {
        .lu => lu.solve(s, given.sides, factors, pivots, given.x, given.goal == .solve_transposed),
        .cholesky => cholesky.solve(s, order, given.sides, factors, given.x),
        else => s.solve(order, given.sides, factors, given.x),
    };
    return 0;
}
