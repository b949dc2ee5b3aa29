//! Work that can be cut into boxes along three axes, and where it is best cut.
const Space = @This();
const std = @import("std");
const Region = @import("../../contract/multiply.zig").Region;
const matrix = @import("../../matrix.zig");
const Range = matrix.Range;
const real = matrix.real;

pub const Axis = enum(u2) { items, rows, columns };
pub const Box = std.EnumArray(Axis, Range);

size: std.EnumArray(Axis, i64),
/// Cuts fall on multiples of these.
grain: std.EnumArray(Axis, i64),
region: Region = .full,
/// What it costs to pack a row of A or a column of B again, in elements of C.
repack_cost: f64 = 0,
/// The time that one worker would take over it all.
ns: f64,

/// Independent items, rows or columns, which are cut on multiples of `grain`.
pub fn line(count: i64, grain: i64, ns: f64) Space {
    return .{
        .size = .init(.{ .items = count, .rows = 1, .columns = 1 }),
        .grain = .init(.{ .items = grain, .rows = 1, .columns = 1 }),
        .ns = ns,
    };
}

pub fn whole(space: *const Space) Box {
    var box: Box = .initUndefined();
    for (std.enums.values(Axis)) |axis| box.set(axis, .{ .end = space.size.get(axis) });
    return box;
}

/// The most boxes that it can be cut into.
pub fn grains(space: *const Space) f64 {
    var count: f64 = 1;
    for (std.enums.values(Axis)) |axis| count *= real(@divCeil(space.size.get(axis), space.grain.get(axis)));
    return count;
}

pub const Cut = struct { axis: Axis, at: i64, cost: f64 };

/// The cut that leaves `share` of a box before it. Each element by which it misses that costs `miss_cost`.
/// It may lie at either end, and so cut nothing.
pub fn bestCut(space: *const Space, box: Box, share: f64, miss_cost: f64) Cut {
    const items = real(box.get(.items).len());
    var best: Cut = .{ .axis = .items, .at = 0, .cost = std.math.inf(f64) };
    for (std.enums.values(Axis)) |axis| {
        var cut = space.nearestCut(box, axis, share * space.area(box));
        const range = box.get(axis);
        cut.cost *= miss_cost;
        if (cut.at > range.start and cut.at < range.end) cut.cost += items * switch (axis) {
            .items => 0,
            .rows => space.repack_cost * real(box.get(.columns).len()),
            .columns => space.repack_cost * real(box.get(.rows).len()),
        };
        if (cut.cost < best.cost) best = cut;
    }
    return best;
}

/// The cut that leaves most nearly `wanted` elements before it; its cost is by how many it misses.
fn nearestCut(space: *const Space, box: Box, axis: Axis, wanted: f64) Cut {
    const range = box.get(axis);
    const grain = space.grain.get(axis);
    var below: Cut = .{ .axis = axis, .at = range.start, .cost = wanted };
    var above: Cut = .{ .axis = axis, .at = range.end, .cost = space.area(box) - wanted };
    while (above.at - below.at > grain) {
        var part = box;
        const at = below.at + @divFloor(@divCeil(above.at - below.at, grain), 2) * grain;
        part.getPtr(axis).end = at;
        const excess = space.area(part) - wanted;
        (if (excess < 0) &below else &above).* = .{ .axis = axis, .at = at, .cost = @abs(excess) };
    }
    return if (below.cost < above.cost) below else above;
}

/// The elements of a box that lie in the region.
pub fn area(space: *const Space, b: Box) f64 {
    const rows = b.get(.rows);
    const columns = b.get(.columns);
    return real(b.get(.items).len()) * switch (space.region) {
        .full => real(rows.len()) * real(columns.len()),
        .lower => belowDiagonal(rows, columns),
        .upper => belowDiagonal(columns, rows),
    };
}

fn belowDiagonal(rows: Range, columns: Range) f64 {
    return triangle(rows.end - columns.start) - triangle(rows.start - columns.start) -
        triangle(rows.end - columns.end) + triangle(rows.start - columns.end);
}

fn triangle(side: i64) f64 {
    const x = real(@max(side, 0));
    return x * (x + 1) / 2;
}
