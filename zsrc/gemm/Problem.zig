//! A stack of products C = alpha A B + beta C, and the rewritings that leave its result the same.
const Problem = @This();
const std = @import("std");
const Tuning = @import("../Tuning.zig");
const contract = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const Terms = @import("Terms.zig");
const runs = @import("runs.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const assert = std.debug.assert;

/// B, packed ahead of time. A plain copy becomes the problem's own `b`.
pub const Prepacked = union(enum) { panels: Panels, narrow: contract.Narrow, plain: Matrix };

/// For each chunk of `kc` rows, the panels of all the columns. Only their own kernel can read them.
pub const Panels = struct {
    kernel: *const contract.Kernel,
    data: usize,
    kc: i64,
    chunk_bytes: i64,

    pub fn address(b: *const Panels, depth: Range, column: i64) usize {
        const d = &b.kernel.descriptor;
        assert(depth.len() <= b.kc and @mod(column, d.nr) == 0);
        const chunk = @divExact(depth.start, b.kc) * b.chunk_bytes;
        return matrix.offset(b.data, chunk + d.packed_bytes(.b, column, depth.len()));
    }
};

/// C = activation(A B + bias) + residual.
pub const Layer = struct {
    /// With the shape of C, before any transposition.
    bias: ?Matrix = null,
    activation: matrix.Activation = .identity,
    /// The residual has the strides of C, so each of its elements lies this far from C's.
    residual_offset: ?i64 = null,
};

kernel: *const contract.Kernel,
tuning: *const Tuning,
m: i64,
n: i64,
k: i64,
/// The length of the batch axis that kernels see. The matrices hold its strides.
batch: i64 = 1,
/// Any further batch axes, outermost first. Planning rearranges them in place.
outer: []matrix.Axis = &.{},
a: Matrix,
b: Matrix,
c: Matrix,
alpha: matrix.Factor = matrix.one,
beta: matrix.Factor = matrix.zero,
prepacked: ?*const Prepacked = null,
layer: ?*const Layer = null,
/// If set, each matrix stands for a sum of blocks like it.
terms: ?*const Terms = null,
/// Whether A or B, or both, must be widened to the kernel's type.
widens: bool = false,
is_transposed: bool = false,
/// C is wanted whole, but only its triangle is computed, and then copied to the other.
mirrors: bool = false,
/// Each sum must be the one that runs.zig defines. It is never set for integers, which need no order.
reproducible: bool = false,

pub inline fn panels(p: *const Problem) ?*const Panels {
    const b = p.prepacked orelse return null;
    return if (b.* == .panels) &b.panels else null;
}

pub inline fn narrow(p: *const Problem) ?*const contract.Narrow {
    const b = p.prepacked orelse return null;
    return if (b.* == .narrow) &b.narrow else null;
}

pub fn bias(p: *const Problem) ?Matrix {
    const given = (p.layer orelse return null).bias orelse return null;
    return if (p.is_transposed) given.transposed() else given;
}

pub fn region(p: *const Problem) contract.Region {
    return if (p.c.structure == .general) .full else if (p.c.upper) .upper else .lower;
}

/// The columns of `within` that some row of `rows` has in the region.
pub fn columnsInRegion(p: *const Problem, rows: Range, within: Range) Range {
    return switch (p.region()) {
        .full => within,
        .lower => within.within(.{ .end = rows.end }),
        .upper => within.within(.{ .start = rows.start, .end = p.n }),
    };
}

/// Of one item.
pub fn macs(p: *const Problem) i64 {
    return p.m *| p.n *| p.k;
}

pub fn items(p: *const Problem) i64 {
    var count = p.batch;
    for (p.outer) |axis| count *= axis.size;
    return count;
}

pub inline fn isStack(p: *const Problem) bool {
    return p.batch > 1 or p.outer.len > 0;
}

pub fn hasNoProduct(p: *const Problem) bool {
    return p.m == 0 or p.n == 0 or p.k == 0 or p.batch == 0 or matrix.equals(p.alpha, 0);
}

/// No structure, no conjugation, and B as the caller holds it.
pub inline fn isPlain(p: *const Problem) bool {
    return p.hasPlainStructure() and !p.a.conjugate and !p.b.conjugate;
}

inline fn hasPlainStructure(p: *const Problem) bool {
    return p.a.structure == .general and p.b.structure == .general and p.c.structure == .general and p.prepacked == null;
}

pub fn isGemv(p: *const Problem) bool {
    const are_dots = p.isStack() and p.m * p.n == 1 and (p.k >= p.tuning.stacked_dots_depth or p.a.type.isComplex());
    if (@min(p.m, p.n) != 1 or (p.macs() <= p.tuning.gemv_least_macs and !are_dots)) return false;
    // A vector is conjugated by a dot product itself, or else as it is staged.
    return p.hasPlainStructure() and !p.b.conjugate and (!p.a.conjugate or p.m == 1);
}

/// Whether B is A's own transpose in every item, so that the product is symmetric.
pub fn isGram(p: *const Problem) bool {
    if (p.a.data != p.b.data or p.m != p.n or p.a.type != p.b.type) return false;
    if (p.batch > 1 and p.a.batch_stride != p.b.batch_stride) return false;
    for (p.outer) |axis| if (axis.a_stride != axis.b_stride) return false;
    return p.a.row_stride == p.b.column_stride and p.a.column_stride == p.b.row_stride;
}

/// Whether each sum is made of several runs, which must be totalled.
pub fn hasRuns(p: *const Problem) bool {
    return p.reproducible and p.k > runs.depth;
}

/// The same product over some of its steps alone.
pub fn withSteps(p: *const Problem, steps: Range) Problem {
    var part = p.*;
    part.k = steps.len();
    part.a.data = p.a.at(0, steps.start).data;
    part.b.data = p.b.at(steps.start, 0).data;
    return part;
}

/// Whether a kernel can keep its sums in C itself, and apply both factors on the way.
pub inline fn cHoldsSums(p: *const Problem) bool {
    if (p.layer) |layer| if (layer.residual_offset == 0) return false;
    return p.c.type == p.kernel.descriptor.sum_type and (p.n == 1 or p.c.isRowMajor()) and p.alpha[1] == 0 and p.beta[1] == 0;
}

/// Whether C is the bare product.
pub fn hasNoFactors(p: *const Problem) bool {
    return matrix.equals(p.alpha, 1) and matrix.equals(p.beta, 0);
}

/// Whether a kernel may sum in an order of its own. A packed matrix's rows keep their bits in any batch.
pub inline fn mayReorder(p: *const Problem) bool {
    return !p.reproducible and p.prepacked == null;
}

/// The same for a block. Its order may depend on its size, so it must be one that threads never cut.
pub inline fn maySpread(p: *const Problem) bool {
    const d = &p.kernel.descriptor;
    if (!p.mayReorder()) return false;
    if (d.on_matrix_unit) return p.m <= d.mr and p.n <= d.nr;
    // In a triangle, a cut between rows narrows the tiles too.
    return p.n <= if (p.region() == .full) d.nr else d.lanes;
}

/// Swapping complex factors swaps the two terms of each imaginary part, and so changes its rounding.
pub inline fn mayTranspose(p: *const Problem) bool {
    return !p.reproducible or !p.a.type.isComplex();
}

/// C' = B' A'.
pub inline fn transpose(p: *Problem) void {
    assert(p.prepacked == null);
    const a = p.a;
    p.a = p.b.transposed();
    p.b = a.transposed();
    p.c = p.c.transposed();
    p.is_transposed = !p.is_transposed;
    std.mem.swap(i64, &p.m, &p.n);
    for (p.outer) |*axis| std.mem.swap(i64, &axis.a_stride, &axis.b_stride);
}

/// A stride along which no step is taken could be anything, and would confuse tests of the layout.
pub fn forgetUnusedStrides(p: *Problem) void {
    forget(&p.a, p.m, p.k, p.batch);
    forget(&p.b, p.k, p.n, p.batch);
    forget(&p.c, p.m, p.n, p.batch);
}

fn forget(m: *Matrix, rows: i64, columns: i64, batch: i64) void {
    const unused: i64 = if (rows == 1 and columns == 1) m.type.bytes() else 0;
    if (rows == 1) m.row_stride = unused;
    if (columns == 1) m.column_stride = unused;
    if (batch == 1) m.batch_stride = 0;
}

/// Takes up to `most` items from the front of `left`, as a problem with one batch axis.
pub fn takeItems(p: *const Problem, left: *Range, most: i64) ?Problem {
    if (left.len() <= 0) return null;
    const first = @mod(left.start, p.batch);
    var rest = @divFloor(left.start, p.batch);
    var part = p.*;
    part.batch = left.take(@min(most, p.batch - first)).?.len();
    part.outer = &.{};
    part.advance(first, .{ .size = p.batch, .a_stride = p.a.batch_stride, .b_stride = p.b.batch_stride, .c_stride = p.c.batch_stride });
    var index = p.outer.len;
    while (index > 0) : (index -= 1) {
        const axis = p.outer[index - 1];
        part.advance(@mod(rest, axis.size), axis);
        rest = @divFloor(rest, axis.size);
    }
    assert(rest == 0);
    return part;
}

fn advance(p: *Problem, steps: i64, axis: matrix.Axis) void {
    p.a.data = matrix.offset(p.a.data, steps *% axis.a_stride);
    p.b.data = matrix.offset(p.b.data, steps *% axis.b_stride);
    p.c.data = matrix.offset(p.c.data, steps *% axis.c_stride);
}
