//! The first half of merging two pieces. What joins them is of rank one, and in their own vectors it is z z', or for
//! singular values a row z. A slot whose z is negligible is finished as it is, and a rotation can make that so for
//! one of two close values. The slots that are kept are the poles of a secular equation.
const Deflation = @This();
const std = @import("std");
const magnitudes = @import("../../magnitudes.zig");
const matrix = @import("../../matrix.zig");
const Arena = @import("../Arena.zig");
const Pieces = @import("Pieces.zig");
const Range = matrix.Range;

/// In which halves of the piece a vector has elements. A product can skip the rest.
pub const Reach = enum(u8) { first, both, second };

/// Far below every tolerance, and yet its powers are in range.
const least_z = 0x1p-100;

/// By slot, counted from the piece's first.
z: []f64,
reaches: []Reach,
/// Slots, each list by rising value.
kept: std.ArrayList(i32),
dropped: std.ArrayList(i32),
pieces: *const Pieces = undefined,
piece: Range = undefined,
/// A power of two that makes the largest number of the problem 1 to 2. z has been scaled to suit.
scale: f64 = 1,
tolerance: f64 = 0,

pub fn make(arena: *Arena, most: i64) Deflation {
    return .{
        .z = arena.array(f64, most + 1),
        .reaches = arena.array(Reach, most + 1),
        .kept = .initBuffer(arena.array(i32, most)),
        .dropped = .initBuffer(arena.array(i32, most)),
    };
}

pub fn own(d: *const Deflation, slot: anytype) usize {
    return @as(usize, @intCast(slot)) - @as(usize, @intCast(d.piece.start));
}

pub fn run(d: *Deflation, pieces: *const Pieces, piece: Range) void {
    d.pieces, d.piece = .{ pieces, piece };
    d.kept.clearRetainingCapacity();
    d.dropped.clearRetainingCapacity();
    const halves, const values = .{ pieces.halves(piece), pieces.values };
    const negligible = d.findZ(halves);
    var lists: [2][]const i32 = undefined;
    for (&lists, halves) |*list, half| list.* = pieces.sorted[@intCast(half.start)..@intCast(half.end)];
    while (takeLeast(values, &lists)) |slot| {
        if (@abs(d.z[d.own(slot)]) <= negligible) d.dropped.appendAssumeCapacity(slot) else d.keep(slot);
    }
    std.sort.insertion(i32, d.dropped.items, values, isLess);
    if (!pieces.method.is_hermitian) d.settleOwnRow();
}

fn isLess(values: []f64, x: i32, y: i32) bool {
    return values[@intCast(x)] < values[@intCast(y)];
}

/// From the front of one of two rising lists.
pub fn takeLeast(values: []f64, lists: *[2][]const i32) ?i32 {
    const is_second = lists[0].len == 0 or (lists[1].len > 0 and isLess(values, lists[1][0], lists[0][0]));
    const list = &lists[@intFromBool(is_second)];
    if (list.len == 0) return null;
    defer list.* = list.*[1..];
    return list.*[0];
}

/// Returns the size up to which a z is negligible.
fn findZ(d: *Deflation, halves: [2]Range) f64 {
    const pieces, const is_hermitian = .{ d.pieces, d.pieces.method.is_hermitian };
    const start: usize, const end: usize = .{ @intCast(d.piece.start), @intCast(d.piece.end) };
    const cut: usize = @intCast(halves[1].start);
    const link = pieces.beside[cut - 1];
    var largest = @abs(link);
    for (pieces.values[start..end]) |value| largest = if (@abs(value) > largest) @abs(value) else largest;
    d.scale = normaliser(largest);
    d.tolerance = 2 * magnitudes.epsilon(pieces.method.element);

    const root = @sqrt(@abs(link) * d.scale);
    const first = if (is_hermitian) root else pieces.values[cut - 1] * d.scale;
    const second = if (!is_hermitian) link * d.scale else if (link < 0) -root else root;
    for (start..end + @intFromBool(!is_hermitian)) |slot| {
        // The elements at the cut are now inside the piece, and a vector is zero at the far end of the other half.
        const edge = &pieces.edges[@intFromBool(slot < cut)][slot];
        d.z[slot - start] = edge.* * if (slot < cut) first else second;
        d.reaches[slot - start], edge.* = .{ if (slot < cut) .first else .second, 0 };
    }
    if (is_hermitian) return if (root > 0) d.tolerance / root else 0;

    // The two null vectors become that of the piece, and the vector of a pole at zero.
    pieces.values[cut - 1] = 0;
    d.kept.appendAssumeCapacity(@intCast(cut - 1));
    if (@abs(d.z[end - start]) > least_z) _ = d.gather(.right, cut - 1, end);
    return d.tolerance;
}

fn normaliser(size: f64) f64 {
    const biased_exponent = @as(u64, @bitCast(std.math.clamp(size, 0x1p-1000, 0x1p1000))) >> 52;
    return @bitCast((2 * 1023 - biased_exponent) << 52);
}

/// Rotates all the z of two slots into the first, and returns the cosine, which is not negative, and the sine.
fn gather(d: *Deflation, comptime which: anytype, into: usize, from: usize) [2]f64 {
    const x, const y = .{ &d.z[d.own(into)], &d.z[d.own(from)] };
    const length = std.math.copysign(@sqrt(x.* * x.* + y.* * y.*), x.*);
    const c, const s = .{ x.* / length, y.* / length };
    x.*, y.* = .{ length, 0 };
    d.pieces.rotate(d.piece, which, .{ into, from }, c, s);
    if (d.reaches[d.own(into)] != d.reaches[d.own(from)]) d.reaches[d.own(into)] = .both;
    return .{ c, s };
}

fn keep(d: *Deflation, slot: i32) void {
    if (d.kept.items.len == 0) return d.kept.appendAssumeCapacity(slot);
    const last = &d.kept.items[d.kept.items.len - 1];
    const value, const earlier = .{ &d.pieces.values[@intCast(slot)], &d.pieces.values[@intCast(last.*)] };
    const gap, const x, const y = .{ value.* - earlier.*, d.z[d.own(slot)], d.z[d.own(last.*)] };
    if (!d.pieces.method.is_hermitian and d.kept.items.len == 1) {
        if (gap * d.scale > d.tolerance) return d.kept.appendAssumeCapacity(slot);
        value.* *= d.gather(.right, @intCast(last.*), @intCast(slot))[0];
        return d.dropped.appendAssumeCapacity(slot);
    }
    // This is what the rotation would leave beside the diagonal.
    if (@abs(gap * d.scale * x * y) > d.tolerance * (x * x + y * y)) return d.kept.appendAssumeCapacity(slot);
    const sine = d.gather(.both, @intCast(slot), @intCast(last.*))[1];
    const shift = sine * sine * gap;
    value.*, earlier.* = .{ value.* - shift, earlier.* + shift };
    d.dropped.appendAssumeCapacity(last.*);
    last.* = slot;
}

/// The pole at zero has no row of its own to be finished with. Alone, its z is its singular value. Otherwise the
/// equation needs it to have one.
fn settleOwnRow(d: *Deflation) void {
    const slot: usize = @intCast(d.kept.items[0]);
    const z = &d.z[d.own(slot)];
    if (d.kept.items.len > 1) {
        if (@abs(z.*) < least_z) z.* = least_z;
        return;
    }
    if (z.* < 0) d.pieces.rotate(d.piece, .right, .{ slot, slot }, -1, 0);
    d.pieces.values[slot] = @abs(z.*) / d.scale;
    d.dropped.appendAssumeCapacity(d.kept.pop().?);
    std.sort.insertion(i32, d.dropped.items, d.pieces.values, isLess);
}
