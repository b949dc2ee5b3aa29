//! One system of a stack, from its matrix to its goal.
const System = @This();
const std = @import("std");
const types = @import("types.zig");
const Method = @import("../../contract/factor.zig").Method;
const matrix = @import("../../matrix.zig");
const Layout = @import("../../runtime/scratch.zig").Layout;
const Qr = @import("Qr.zig");
const Tools = @import("Tools.zig");
const cholesky = @import("cholesky.zig");
const determinant = @import("determinant.zig");
const lu = @import("lu.zig");
const scrutiny = @import("scrutiny.zig");
const Matrix = matrix.Matrix;

tools: Tools,
workspace: Workspace,
scratch: usize,
/// The matrix whose factors the working copy holds, and how that went. A stack may repeat one.
factored: struct { data: usize = 0, outcome: Outcome = .{} } = .{},

/// A failure is as factor.h defines it.
pub const Outcome = struct { failure: i64 = 0, is_suspect: bool = false };

pub fn methodOf(given: *const types.System) Method {
    return switch (given.a.structure) {
        .general => if (given.goal == .qr or given.goal == .slab_qr) .qr else .lu,
        .symmetric, .hermitian => .cholesky,
        .triangular, .unit_triangular => .triangle,
    };
}

/// Whether the factors must lie in scratch memory: because they are not wanted, or because Q's product takes
/// their place.
fn needsCopy(given: *const types.System) bool {
    if (!given.is_factored) return given.factors.data == 0;
    return methodOf(given) == .qr and given.x.data == given.a.data;
}

/// Offsets into one worker's scratch memory.
pub const Workspace = struct {
    panel: usize = 0,
    copy: usize = 0,
    records: usize = 0,
    /// QR's blocks, or the permutation of an inverse.
    more: usize = 0,
    bytes: i64 = 0,

    pub fn of(given: *const types.System, sizes: Tools.Sizes) Workspace {
        const element = given.a.type;
        const method = methodOf(given);
        var layout: Layout = .{};
        var w: Workspace = .{};
        if (!given.is_factored) w.panel = layout.add(sizes.panelBytes(method, element, given.rows, given.columns));
        if (needsCopy(given)) w.copy = layout.add(Matrix.dense(0, element, given.rows, given.columns).batch_stride);
        if (given.records.data == 0) w.records = layout.add(given.record_count * element.bytes());
        if (method == .qr) {
            w.more = layout.add(Qr.scratchBytes(element, given.record_count, @max(given.columns, given.sides)));
        }
        if (given.goal == .invert) w.more = layout.add(given.rows * @sizeOf(i32));
        w.bytes = layout.bytes;
        return w;
    }
};

pub fn run(system: *System, given: *const types.System) Tools.Error!Outcome {
    std.debug.assert(given.record_count <= @min(given.rows, given.columns));
    const t = &system.tools;
    const w = &system.workspace;
    const method = methodOf(given);
    const order = given.rows;
    var factors = if (given.is_factored) given.a else given.factors;
    if (needsCopy(given)) factors = .dense(system.scratch + w.copy, given.a.type, order, given.columns);
    factors.batch_stride = 0;
    factors.conjugate = false;
    const records = if (given.records.data != 0) given.records.data else system.scratch + w.records;
    if (method == .qr) return system.runQr(given, factors, .dense(records, given.a.type, 1, given.record_count));

    const count: usize = @intCast(given.record_count);
    const pivots = if (method == .lu) @as([*]i32, @ptrFromInt(records))[0..count] else @as([]i32, &.{});
    var outcome: Outcome = .{};
    if (system.factored.data == given.a.data) outcome = system.factored.outcome else if (!given.is_factored) {
        outcome = try system.factor(given, factors.at(0, 0), pivots);
        const is_kept = given.factors.data == 0 and given.records.data == 0 and given.goal != .invert;
        if (is_kept) system.factored = .{ .data = given.a.data, .outcome = outcome };
    }
    if (given.goal == .determinant) determinant.write(factors, pivots, given.x, given.reals);
    if (given.sides == 0 or outcome.failure != 0 or (outcome.is_suspect and given.stops_if_suspect)) return outcome;

    factors.conjugate = given.a.conjugate;
    if (given.goal != .invert) try t.copy(.all, order, given.sides, given.b, given.x);
    try switch (method) {
        .lu => if (given.goal == .invert)
            lu.invertTriangles(t, order, factors, given.x)
        else
            lu.solve(t, given.sides, factors, pivots, given.x, given.goal == .solve_transposed),
        .cholesky => cholesky.solve(t, order, given.sides, factors, given.x),
        else => t.solve(order, given.sides, factors, given.x),
    };
    outcome.is_suspect = outcome.is_suspect or try hasSuspectResult(t, given);
    if (given.goal == .invert and !(outcome.is_suspect and given.stops_if_suspect)) {
        try lu.permuteColumns(t, factors, pivots, given.x, @as([*]i32, @ptrFromInt(system.scratch + w.more))[0..count]);
    }
    return outcome;
}

fn hasSuspectResult(t: *const Tools, given: *const types.System) Tools.Error!bool {
    return given.scrutiny == .wary and try t.ceiling(.all, given.rows, given.sides, given.x) == null;
}

fn factor(system: *const System, given: *const types.System, to: Matrix, pivots: []i32) Tools.Error!Outcome {
    const t = &system.tools;
    const method = methodOf(given);
    const from = given.a.at(0, 0);
    const is_scrutinised = given.scrutiny != .none;
    const ceiling = if (is_scrutinised and method == .cholesky) scrutiny.choleskyCeiling(from, given.rows) else 0;
    var failure = if (method == .lu)
        try lu.factor(t, given.rows, given.columns, from, to, pivots)
    else
        try cholesky.factor(t, given.rows, from, to, given.clears);
    if (failure != 0) return .{ .failure = failure };
    if (method == .cholesky and given.scrutiny != .wary) failure = scrutiny.firstNan(to, given.rows);
    if (method == .lu and is_scrutinised and given.sides > 0) failure = scrutiny.firstCancelled(to, given.rows);
    const is_suspect = is_scrutinised and try scrutiny.isSuspect(t, given, method, to, ceiling);
    return .{ .failure = failure, .is_suspect = is_suspect };
}

fn runQr(system: *const System, given: *const types.System, factors: Matrix, taus: Matrix) Tools.Error!Outcome {
    const t = &system.tools;
    const qr: Qr = .{ .tools = t, .scratch = system.scratch + system.workspace.more };
    if (given.is_factored) try t.copy(.all, given.rows, given.columns, given.a, factors);
    if (!given.is_factored) try qr.factor(given.rows, given.columns, given.record_count, given.a, factors, taus);
    // The columns of Q that belong to a small diagonal of R are made of rounding errors.
    const is_weak = given.scrutiny == .wary and !given.is_factored and
        try scrutiny.isSuspect(t, given, .qr, factors, 0);
    const all: Qr.Reflections = .{ .v = factors, .rows = given.rows, .count = given.record_count, .taus = taus };
    if (given.sides > 0) {
        try qr.multiply(all, if (given.b.data == 0) null else given.b, given.b_rows, given.x, given.sides);
    }
    if (given.clears) {
        try t.fill(
            .{ .only_above = true },
            given.record_count,
            @max(given.record_count, given.sides),
            factors.transposed(),
        );
    }
    return .{ .is_suspect = is_weak or try hasSuspectResult(t, given) };
}
