//! The queries or the points of a search, which are read a few at a time whatever their type and layout.
const Points = @This();
const staging = @import("../../engine/staging.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Packed = @import("../packed/Packed.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

count: i64,
width: i64,
/// A point in each row. If they are packed, it has only the type in which they are unpacked.
view: Matrix,
/// A point in each column.
packed_form: ?*const Packed = null,

pub fn ofPacked(b: *const Packed) Points {
    const element = if (b.form == .narrow) b.type.widened() else b.type;
    return .{ .count = b.n, .width = b.k, .view = .dense(0, element, 0, 0), .packed_form = b };
}

/// Null unless each point's elements lie side by side in memory.
pub fn rows(points: *const Points, range: Range) ?Matrix {
    return if (points.packed_form == null and points.view.isRowMajor()) points.view.at(range.start, 0) else null;
}

pub fn spareBytes(points: *const Points, count: i64) i64 {
    return staging.bytes(.f64, count, points.width);
}

/// Writes points to the rows of `to`, which is float32 or float64. Several packed ones need it to be column-major.
pub fn read(points: *const Points, range: Range, to: Matrix, spare: usize) void {
    const e, const count, const width = .{ table.coreFor(to.type), range.len(), points.width };
    var from = points.view.at(range.start, 0);
    if (points.packed_form) |b| {
        if (from.type == to.type) return b.unpack(range, to.transposed());
        from = staging.block(from.type, count, width, .by_columns, spare);
        b.unpack(range, from.transposed());
    } else if (from.type != to.type and count > 1 and from.isRowMajor() != to.isRowMajor()) {
        // Converting is fast only along contiguous lines, and transposing only within one type.
        const converted = staging.block(to.type, count, width, if (to.isRowMajor()) .by_columns else .by_rows, spare);
        staging.copy(e, count, width, from, converted);
        from = converted;
    }
    staging.copy(e, count, width, from, to);
}

/// Asks for the first 4 KB of a point, which will be read soon.
pub fn prefetch(points: *const Points, index: i64) void {
    const row = points.rows(.{ .start = index, .end = index + 1 }) orelse return;
    const line = 64;
    for (0..@intCast(@min(@divCeil(points.width * row.type.bytes(), line), 64))) |i| {
        @prefetch(@as(*allowzero const u8, @ptrFromInt(row.data + i * line)), .{});
    }
}
