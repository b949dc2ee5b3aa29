//! Whether another library might have given a product otherwise than pysme has, beyond rounding.
//!
//! A real infinity or NaN that raises no error falls in the same places in any library. Where a sum
//! overflows, and what becomes of a complex infinity, depend on how each arranges its arithmetic.
const api = @import("types.zig");
const Block = @import("../magnitudes.zig").Block;
const matrix = @import("../matrix.zig");
const Exceptions = @import("../runtime/cpu.zig").Exceptions;

/// `flags` are those that were raised meanwhile, or null if a matrix unit, which raises none, did the work.
pub fn has(p: *const api.Product, flags: ?u64, reports_underflow: api.Reports) bool {
    if (!p.c.type.isFloat()) return false;
    // Rounding to float16 may be done in software, which raises nothing either.
    const known = if (p.c.type == .f16) null else flags;
    // Reading a unit's result takes a good part of its time, which only a report would repay.
    const raised = known orelse if (flags == null and reports_underflow == null) 0 else ~@as(u64, 0);
    const may_have_overflowed = raised & (Exceptions.overflow | Exceptions.invalid) != 0;
    if (if (may_have_overflowed) !isFinite(p) else p.c.type.isComplex() and !hadFiniteOperands(p)) return true;
    if (raised & Exceptions.underflow == 0 or !(reports_underflow orelse return false)()) return false;
    return known != null or result(p).floor() <= nearUnderflow(p.c.type);
}

/// A sum that ends above this has seldom been below the normal range on its way. float16 is summed in float32.
fn nearUnderflow(element: matrix.Type) f64 {
    return if (element == .f16) 0 else if (element.scalarBytes() == 4) 0x1p-100 else 0x1p-970;
}

fn result(p: *const api.Product) Block {
    return .{ .m = p.c, .rows = p.m, .columns = p.n, .items = p.batch };
}

fn operands(p: *const api.Product) [2]Block {
    return .{
        .{ .m = p.a, .rows = p.m, .columns = p.k, .items = p.batch },
        .{ .m = p.b, .rows = p.k, .columns = p.n, .items = p.batch },
    };
}

/// An infinity or a NaN in an operand spoils a whole row or column of the result, and so one of its edges.
fn hadFiniteOperands(p: *const api.Product) bool {
    // A column is read one element at a time.
    const least_side = 24;
    if (@min(p.m, p.n) < least_side) return isFinite(p);
    var top, var left = .{ result(p), result(p) };
    top.rows, left.columns = .{ 1, 1 };
    return top.isFinite() and left.isFinite();
}

/// Dividing by a complex infinity gives zero in some libraries and NaN in others, so a finite result proves nothing.
pub fn mayDivideOtherwise(triangle: matrix.Matrix, order: i64) bool {
    if (!triangle.type.isComplex() or triangle.structure == .unit_triangular) return false;
    var diagonal = triangle;
    diagonal.row_stride +%= triangle.column_stride;
    return !Block.isFinite(.{ .m = diagonal, .rows = order, .columns = 1 });
}

/// Of a finished product. It reads the operands instead of the result if they are smaller.
pub fn isFinite(p: *const api.Product) bool {
    const a, const b = operands(p);
    return (a.elements() +| b.elements() < result(p).elements() and cannotOverflow(p)) or result(p).isFinite();
}

/// Whether A and B are finite, and so small that every sum of their products is.
pub fn cannotOverflow(p: *const api.Product) bool {
    const a, const b = operands(p);
    const most: f64 = if (p.c.type == .f16) 0x1p15 else if (p.c.type.scalarBytes() == 4) 0x1p127 else 0x1p1023;
    const term = (a.ceiling() orelse return false) * (b.ceiling() orelse return false);
    // A complex step has two terms in each part, and a rank-2k update has two products.
    return 4 * matrix.real(p.k) * term * @max(@abs(p.alpha[0]) + @abs(p.alpha[1]), 1) < most;
}
