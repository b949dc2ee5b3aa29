//! Keeps the columns of each row that score highest, and stores nothing. The product is float32, and no stack.
const Sift = @This();
const Shape = @import("../../engine/Shape.zig");
const Matrix = @import("../../matrix.zig").Matrix;
const Shortlists = @import("../Shortlists.zig");
const Section = @import("../sink.zig").Section;

/// They serve one thread at a time.
shortlists: *const Shortlists,

pub fn bias(sift: *const Sift, _: *const Shape) ?Matrix {
    return .dense(@intFromPtr(sift.shortlists.terms.ptr), .f32, 0, 0);
}

pub fn finish(sift: *const Sift, section: *const Section) void {
    var row = section.rows.start;
    while (row < section.rows.end) : (row += 1) {
        const products = section.sums.?.at(row - section.rows.start, 0);
        sift.shortlists.take(row, @ptrFromInt(products.data), section.columns, section.has_bias);
    }
}
