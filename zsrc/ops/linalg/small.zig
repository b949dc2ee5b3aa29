//! Small systems, which a kernel takes many at a time, one in each lane of its vectors.
const std = @import("std");
const types = @import("types.zig");
const contract = @import("../../contract/factor.zig");
const Engine = @import("../../engine/Engine.zig");
const matrix = @import("../../matrix.zig");
const Layout = @import("../../runtime/scratch.zig").Layout;
const System = @import("System.zig");
const determinant = @import("determinant.zig");
const items = @import("items.zig");
const scrutiny = @import("scrutiny.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The largest order and count of sides depend on nothing, and least of all on the stack, so that a system has the
/// same bits alone and on any machine. Beyond them a lone system would leave too much of each vector idle.
const most_order = 16;
const most_sides = 16;

/// The items that go into one call of the kernel.
pub const at_once = 64;

pub fn suits(given: *const types.System) bool {
    return given.goal != .qr and given.rows == given.columns and given.rows <= most_order and given.sides <= most_sides;
}

/// Of each matrix of each item.
const Addresses = [types.System.matrices.len][at_once]usize;

/// Offsets into one worker's scratch memory, which begins with the addresses.
pub const Workspace = struct {
    work: usize,
    factors: usize,
    pivots: usize,
    bytes: i64,

    pub fn of(given: *const types.System) Workspace {
        var layout: Layout = .{};
        _ = layout.add(@sizeOf(Addresses));
        const kept: i64 = if (given.goal == .determinant) at_once * given.rows else 0;
        return .{
            .work = layout.add(contract.Systems.workBytes(given.a.type, given.rows, given.sides)),
            .factors = layout.add(kept * given.rows * given.a.type.bytes()),
            .pivots = layout.add(kept * @sizeOf(i32)),
            .bytes = layout.bytes,
        };
    }
};

/// Takes up to `at_once` items.
pub fn run(
    e: *const Engine,
    given: *const types.System,
    axes: []const types.SystemAxis,
    some: Range,
    scratch: usize,
) types.Failure {
    std.debug.assert(suits(given) and some.len() <= at_once);
    const w: Workspace = .of(given);
    const tables: *Addresses = @ptrFromInt(scratch);
    const count: usize = @intCast(some.len());
    const order = given.rows;
    const a, const factors, const pivots, const b, const x, const logarithms = .{
        &tables[0],
        &tables[1],
        &tables[2],
        &tables[3],
        &tables[4],
        &tables[5],
    };
    items.list(given, axes, some, tables);
    var failure: [3]i64 = @splat(0);

    const wants_determinant = given.goal == .determinant;
    var kept: Matrix = .{
        .data = scratch + w.factors,
        .row_stride = order * given.a.type.bytes(),
        .column_stride = given.a.type.bytes(),
        .type = given.a.type,
    };
    if (wants_determinant) for (0..count) |i| {
        factors[i] = kept.at(@as(i64, @intCast(i)) * order, 0).data;
        pivots[i] = scratch + w.pivots + i * @as(usize, @intCast(order)) * @sizeOf(i32);
    };
    e.factor.solve_systems.?(&.{
        .count = some.len(),
        .order = order,
        .sides = given.sides,
        .a = .of(a, given.a),
        .factors = .of(factors, if (wants_determinant) kept else given.factors),
        .b = .of(b, given.b),
        .x = if (given.sides == 0) .{} else .of(x, given.x),
        .pivots = if (wants_determinant or given.records.data != 0) pivots else null,
        .failure = &failure,
        .work = scratch + w.work,
        .least_pivot = scrutiny.leastPivot(given),
        .is_wary = given.scrutiny == .wary,
        .method = System.methodOf(given),
        .is_factored = given.is_factored,
        .conjugate = given.a.conjugate,
        .transposed = given.goal == .solve_transposed,
        .clears = given.clears,
        .upper = given.a.upper,
        .has_ones = given.a.structure == .unit_triangular,
    });
    var value, var logarithm = .{ given.x, given.reals };
    if (wants_determinant) for (0..count) |i| {
        kept.data, value.data = .{ factors[i], x[i] };
        if (given.reals.data != 0) logarithm.data = logarithms[i];
        determinant.write(kept, @as([*]const i32, @ptrFromInt(pivots[i]))[0..@intCast(order)], value, logarithm);
    };
    return .{
        .item = some.start + failure[0],
        .column = failure[1],
        .suspect_item = if (failure[2] == 0) 0 else some.start + failure[2],
    };
}
