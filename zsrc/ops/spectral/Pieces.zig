//! A tridiagonal or bidiagonal matrix while it is divided and conquered: the values and vectors of its pieces.
//!
//! Each value lies in a slot of its own piece. A bidiagonal piece has one more column than rows, and so one more slot,
//! for its null vector. All is in float64 but the vectors, and no value depends on those.
const Pieces = @This();
const std = @import("std");
const contract = @import("../../contract/decompose.zig");
const matrix = @import("../../matrix.zig");
const Arena = @import("../Arena.zig");
const Method = @import("Method.zig");
const Wanted = @import("types.zig").Wanted;
const Matrix = matrix.Matrix;
const Range = matrix.Range;

method: Method,
/// By slot. At first they are the diagonal.
values: []f64,
beside: []f64,
/// The first and the last element of each right vector, within its piece.
edges: [2][]f64,
/// The slots of each piece, by rising value.
sorted: []i32,
/// For each of `Method.sides`, a real matrix with a row for each slot.
vectors: [2]Matrix = undefined,
/// As large as one of those.
spare: Matrix = undefined,
wanted: Wanted = .{},
secular: *const fn (*const contract.Secular) callconv(.c) void = undefined,

pub fn make(arena: *Arena, method: Method) Pieces {
    return .{
        .method = method,
        .values = arena.array(f64, method.order),
        .beside = arena.array(f64, method.order),
        .edges = .{ arena.array(f64, method.order + 1), arena.array(f64, method.order + 1) },
        .sorted = arena.array(i32, method.order),
    };
}

/// Once there is only one piece, the slot at a place among the results. Eigenvalues rise, and singular values fall.
pub fn slotAt(pieces: *const Pieces, place: i64) i32 {
    return pieces.sorted[@intCast(if (pieces.method.is_hermitian) place else pieces.method.order - 1 - place)];
}

pub fn valueAt(pieces: *const Pieces, place: i64) f64 {
    return pieces.values[@intCast(pieces.slotAt(place))];
}

/// The places of the wanted values.
pub fn chosen(pieces: *const Pieces) Range {
    const wanted = pieces.wanted;
    if (wanted.isAll()) return .{ .end = pieces.method.order };
    var places: Range = .{ .start = wanted.first, .end = @min(wanted.end, pieces.method.order) };
    while (places.len() > 0 and pieces.valueAt(places.start) <= wanted.above) places.start += 1;
    while (places.len() > 0 and pieces.valueAt(places.end - 1) > wanted.up_to) places.end -= 1;
    return places;
}

/// A piece is cut in two at its middle. A bidiagonal one keeps that row for itself.
pub fn halves(pieces: *const Pieces, piece: Range) [2]Range {
    const middle = piece.start + @divFloor(piece.len(), 2);
    return .{
        .{ .start = piece.start, .end = middle },
        .{ .start = middle + @intFromBool(!pieces.method.is_hermitian), .end = piece.end },
    };
}

pub fn isWhole(pieces: *const Pieces, piece: Range) bool {
    return piece.len() <= @intFromBool(pieces.method.is_hermitian);
}

/// The elements that a piece's vectors have.
pub fn columnsOf(pieces: *const Pieces, piece: Range, side: usize) Range {
    const has_more = !pieces.method.is_hermitian and side == 0;
    return .{ .start = piece.start, .end = @min(piece.end + @intFromBool(has_more), pieces.method.order) };
}

/// The vectors of slots x and y become c x + s y and c y - s x: only the right ones, or the left ones too.
pub fn rotate(pieces: *const Pieces, piece: Range, which: enum { right, both }, slots: [2]usize, c: f64, s: f64) void {
    for (pieces.edges) |edge| rotateAs(f64, edge[slots[0]..][0..1], edge[slots[1]..].ptr, c, s);
    for (0..@min(pieces.method.sides(), @as(usize, if (which == .both) 2 else 1))) |side| {
        const m, const columns = .{ pieces.vectors[side], pieces.columnsOf(piece, side) };
        const x = m.at(@intCast(slots[0]), columns.start).data;
        const y = m.at(@intCast(slots[1]), columns.start).data;
        inline for (.{ f32, f64 }) |T| if (m.type.bytes() == @sizeOf(T)) {
            const xs: [*]T = @ptrFromInt(x);
            rotateAs(T, xs[0..@intCast(columns.len())], @ptrFromInt(y), @floatCast(c), @floatCast(s));
        };
    }
}

fn rotateAs(comptime T: type, xs: []T, ys: [*]T, c: T, s: T) void {
    for (xs, ys) |*x, *y| {
        const first, const second = .{ x.*, y.* };
        x.*, y.* = .{ c * first + s * second, c * second - s * first };
    }
}

extern "c" fn memcpy(to: usize, from: usize, bytes: usize) usize;

pub fn copyRow(columns: Range, from: Matrix, from_row: i64, to: Matrix, to_row: i64) void {
    std.debug.assert(from.isRowMajor() and to.isRowMajor() and columns.len() >= 0);
    const bytes: usize = @intCast(columns.len() * from.type.bytes());
    _ = memcpy(to.at(to_row, columns.start).data, from.at(from_row, columns.start).data, bytes);
}
