//! The entry that a shape suggests before any estimate of time, and the way round that it wants.
const Entry = @import("../contract/multiply.zig").Entry;
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const cores = @import("cores.zig");
const staging = @import("staging.zig");

pub fn arrange(e: *const Engine, s: *Shape) Entry {
    s.forgetUnusedStrides();
    if (cores.widensInRegisters(e, s)) return .narrow_block;
    if (suitsGemv(s)) {
        if (s.m > 1) s.transpose();
        return if (readsByRows(s)) .gemv_by_rows else .gemv_by_dots;
    }
    // Kernels write C a row at a time, so a column-major C is computed as its transpose.
    if (s.mayTranspose() and s.n > 1 and s.c.isColumnMajor() and !s.c.isRowMajor()) s.transpose();
    return .block;
}

fn suitsGemv(s: *const Shape) bool {
    if (@min(s.m, s.n) != 1 or !s.hasGeneralOperands() or s.c.structure != .general) return false;
    // A vector is conjugated by a dot product itself, or else as it is staged. A matrix cannot be.
    if (s.b.conjugate or (s.a.conjugate and s.m > 1)) return false;
    // No kernel keeps complex dot products in order if they share a vector.
    return s.mayTranspose() or (s.m == 1 and (s.n == 1 or readsByRows(s)));
}

/// The whole matrix decides in which order it is read: the strides of a block one column wide could not.
fn readsByRows(s: *const Shape) bool {
    return if (s.b.isContiguous()) !s.b.isColumnMajor() else staging.isByRows(s.b, s.k, s.n);
}
