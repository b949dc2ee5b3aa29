//! Small matrices, which a kernel takes many at a time, one in each lane of its vectors.
const std = @import("std");
const contract = @import("../../contract/decompose.zig");
const Engine = @import("../../engine/Engine.zig");
const matrix = @import("../../matrix.zig");
const items = @import("../linalg/items.zig");
const SystemAxis = @import("../linalg/types.zig").SystemAxis;
const Upright = @import("Singular.zig").Upright;
const Decomposition = @import("types.zig").Decomposition;

/// These depend on nothing, and least of all on the stack, so that a matrix has the same bits alone and on any
/// machine. Beyond them, rotations take several times the work of a reduction, and the lanes outgrow the caches.
const most_columns = 16;
const most_rows = 128;
const most_elements = 1024;

/// The items that go into one call of the kernel.
pub const at_once = 64;

pub fn suits(given: *const Decomposition) bool {
    const rows, const columns = .{ @max(given.rows, given.columns), @min(given.rows, given.columns) };
    const is_plain = given.goal != .least_squares and given.b.data == 0 and given.wanted.isAll();
    return is_plain and columns <= most_columns and rows <= most_rows and rows * columns <= most_elements;
}

/// Of each matrix of each item.
const Addresses = [Decomposition.matrices.len][at_once]usize;

pub fn scratchBytes(given: *const Decomposition) i64 {
    const up: Upright = .of(given);
    return @sizeOf(Addresses) + contract.Spectra.workBytes(given.a.type, up.rows, up.columns, up.sides);
}

/// Takes up to `at_once` items, and returns the first that is not finite.
pub fn run(
    e: *const Engine,
    given: *const Decomposition,
    axes: []const SystemAxis,
    some: matrix.Range,
    scratch: usize,
) ?i64 {
    std.debug.assert(suits(given) and some.len() <= at_once);
    const tables: *Addresses = @ptrFromInt(scratch);
    items.list(given, axes, some, tables);
    const a, const values, const left, const right = .{ &tables[0], &tables[2], &tables[3], &tables[4] };
    const up: Upright, const is_hermitian = .{ .of(given), given.goal == .eigenvalues };
    const is_upper = is_hermitian and given.a.upper;
    var failure: i64 = 0;
    e.decompose.small_spectra.?(&.{
        .count = some.len(),
        .rows = up.rows,
        .columns = up.columns,
        .sides = up.sides,
        .a = .of(a, if (is_upper) up.a.transposed() else up.a),
        .values = .of(values, given.values),
        .left = .of(if (up.long_leads) right else left, up.long),
        .right = .of(if (up.long_leads) left else right, up.short.transposed()),
        .failure = &failure,
        .work = scratch + @sizeOf(Addresses),
        .is_hermitian = is_hermitian,
        .conjugate = is_upper,
        .left_leads = up.long_leads,
    });
    return if (failure == 0) null else some.start + failure - 1;
}
