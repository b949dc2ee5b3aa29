//! A stack of products C = alpha A B + beta C, as an engine sees it: sizes, views, and what the sources
//! and the sink allow. Its methods are the rewritings that leave the result the same.
const Shape = @This();
const std = @import("std");
const contract = @import("../contract/multiply.zig");
const matrix = @import("../matrix.zig");
const axes = @import("../runtime/axes.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const assert = std.debug.assert;

pub const Tuning = struct {
    /// With no more rows or columns than this, packing the other operand costs more than it repays.
    thin_side: i64 = 32,
    /// With no more rows than this, a product spends much of its time waiting for B.
    few_rows: i64 = 256,
    /// From this many steps on, a small tile repays spreading them over spare sums and adding those up.
    spread_steps: i64 = 32,
    /// A float32 sum stops growing once it is 2^24 times its terms, and rounds badly long before. So no
    /// sum of the default mode takes more terms than this one after another.
    chain_depth: i64 = 1 << 16,
    /// The least depth of a piece of k that repays adding its sums to the others'.
    piece_depth: i64 = 512,
    /// With a longer side than this, the result has enough tiles to share out.
    split_side: i64 = 256,
    /// k is cut only if it is this many times as long as either side of the result.
    split_depth_ratio: i64 = 8,
};
pub var tuning: Tuning = .{};

/// The steps of k in a run of the reproducible sum. It decides bits, and so is the same in every release.
pub const run_depth = 4096;

/// With the strides of A, B and C.
pub const Axis = axes.Axis(3);

/// How the terms of each sum may be arranged.
pub const Order = enum(u8) {
    /// In any way that does not depend on threads.
    free,
    /// In a way that depends on k alone, so that a row has the same bits in any batch.
    by_depth,
    /// As product/runs.zig defines, so that the bits are the same on any machine.
    runs,
};

/// How B reaches a kernel.
pub const Form = enum(u8) {
    /// From the elements that its view shows.
    plain,
    /// As panels that exist already, and that only their own engine can read.
    panels,
    /// As narrow weights.
    narrow,
    /// As narrow weights that only a core can widen.
    awkward_narrow,

    pub fn isNarrow(form: Form) bool {
        return form == .narrow or form == .awkward_narrow;
    }
};

/// What a sink allows. The defaults are safe for any sink.
pub const Allowance = struct {
    /// Sums may grow in C itself, if its type and strides suit. Otherwise only the sink touches C.
    sums_in_c: bool = false,
    /// The sink does nothing to sums that are in C.
    only_stores: bool = false,
    /// Threads may finish different columns of one row at the same time.
    cuts_rows: bool = false,
    rewriting: enum(u8) {
        none,
        /// The product may be transposed, and items may become more rows, but a column stays a column.
        keeping_columns,
        any,
    } = .none,
    /// If not 0, the sink is asked after this many steps whether further terms could change anything.
    check_depth: i32 = 0,

    pub const all: Allowance = .{ .sums_in_c = true, .only_stores = true, .cuts_rows = true, .rewriting = .any };
};

m: i64,
n: i64,
k: i64,
/// The length of the batch axis that kernels see. The matrices hold its strides.
batch: i64 = 1,
/// Any further batch axes, outermost first. Planning rearranges them in place.
outer: []Axis = &.{},
a: Matrix,
b: Matrix,
c: Matrix,
alpha: matrix.Factor = matrix.one,
beta: matrix.Factor = matrix.zero,
/// If not 0, the source of B fixes the depth of a block.
b_depth: i64 = 0,
/// If not 0, each element of B takes this many bits of memory, in place of its type's.
b_bits: u8 = 0,
b_form: Form = .plain,
/// Integers need no order, so it is always free for them.
order: Order = .free,
allowance: Allowance = .all,
is_transposed: bool = false,

pub fn region(s: *const Shape) contract.Region {
    return if (s.c.structure == .general) .full else if (s.c.upper) .upper else .lower;
}

/// The columns of `within` that some row of `rows` has in the region.
pub fn columnsInRegion(s: *const Shape, rows: Range, within: Range) Range {
    return switch (s.region()) {
        .full => within,
        .lower => within.within(.{ .end = rows.end }),
        .upper => within.within(.{ .start = rows.start, .end = s.n }),
    };
}

/// The multiply-adds of one item.
pub fn macs(s: *const Shape) i64 {
    return s.m *| s.n *| s.k;
}

/// A rough measure of time, in which a block pays for its edges and a small item for its set-up.
pub fn paddedMacs(m: i64, n: i64, k: i64) i64 {
    const padding = 16;
    return (m + padding) *| (n + padding) *| (k + padding);
}

pub fn items(s: *const Shape) i64 {
    return s.batch * axes.items(s.outer);
}

pub inline fn isStack(s: *const Shape) bool {
    return s.batch > 1 or s.outer.len > 0;
}

pub fn hasNoProduct(s: *const Shape) bool {
    return s.m == 0 or s.n == 0 or s.k == 0 or s.batch == 0 or matrix.equals(s.alpha, 0);
}

/// Whether both operands are general matrices, whose views show their elements.
pub inline fn hasGeneralOperands(s: *const Shape) bool {
    return s.a.structure == .general and s.b.structure == .general and s.b_form == .plain;
}

/// Whether all three matrices are general, and neither operand is conjugated.
pub inline fn isPlain(s: *const Shape) bool {
    return s.hasGeneralOperands() and s.c.structure == .general and !s.a.conjugate and !s.b.conjugate;
}

/// Whether B is A's own transpose in every item, so that the product is symmetric.
pub fn isGram(s: *const Shape) bool {
    if (s.a.data != s.b.data or s.m != s.n or s.a.type != s.b.type) return false;
    if (s.batch > 1 and s.a.batch_stride != s.b.batch_stride) return false;
    for (s.outer) |axis| if (axis.strides[0] != axis.strides[1]) return false;
    return s.a.row_stride == s.b.column_stride and s.a.column_stride == s.b.row_stride;
}

/// Whether C is the bare product.
pub fn hasNoFactors(s: *const Shape) bool {
    return matrix.equals(s.alpha, 1) and matrix.equals(s.beta, 0);
}

/// Whether a kernel with sums of this type can keep them in C itself, and apply both factors on the way.
pub inline fn cHolds(s: *const Shape, sum_type: matrix.Type) bool {
    const are_real = s.alpha[1] == 0 and s.beta[1] == 0;
    return s.allowance.sums_in_c and s.c.type == sum_type and (s.n == 1 or s.c.isRowMajor()) and are_real;
}

pub inline fn mayTranspose(s: *const Shape) bool {
    // Swapping complex factors swaps the two terms of each imaginary part, and so changes its rounding.
    const keeps_bits = s.order != .runs or !(s.a.type.isComplex() or s.b.type.isComplex());
    return keeps_bits and s.b_form == .plain and s.allowance.rewriting != .none;
}

/// C' = B' A'.
pub inline fn transpose(s: *Shape) void {
    assert(s.b_form == .plain and s.allowance.rewriting != .none);
    const a = s.a;
    s.a = s.b.transposed();
    s.b = a.transposed();
    s.c = s.c.transposed();
    s.is_transposed = !s.is_transposed;
    std.mem.swap(i64, &s.m, &s.n);
    for (s.outer) |*axis| std.mem.swap(i64, &axis.strides[0], &axis.strides[1]);
}

pub fn mayMakeItemsOfRows(s: *const Shape) bool {
    return !s.isStack() and s.hasNoFactors() and s.isPlain() and s.allowance.rewriting == .any;
}

/// One product becomes a stack that shares B, with one row in each item.
pub fn makeItemsOfRows(s: *Shape) void {
    assert(s.mayMakeItemsOfRows());
    s.batch = s.m;
    s.m = 1;
    s.a.batch_stride = s.a.row_stride;
    s.c.batch_stride = s.c.row_stride;
    s.forgetUnusedStrides();
}

/// The stride along a side of length 1 could be anything, and would confuse tests of the layout.
pub fn forgetUnusedStrides(s: *Shape) void {
    forget(&s.a, s.m, s.k, s.batch);
    forget(&s.b, s.k, s.n, s.batch);
    forget(&s.c, s.m, s.n, s.batch);
}

fn forget(m: *Matrix, rows: i64, columns: i64, batch: i64) void {
    const unused: i64 = if (rows == 1 and columns == 1) m.type.bytes() else 0;
    if (rows == 1) m.row_stride = unused;
    if (columns == 1) m.column_stride = unused;
    if (batch == 1) m.batch_stride = 0;
}

/// Whether each sum is made of several runs, which must be totalled.
pub fn hasRuns(s: *const Shape) bool {
    return s.order == .runs and s.k > run_depth;
}

/// Into how many pieces k could be cut, to be summed apart. It is 1 unless the result is too small to share out.
pub fn mostPieces(s: *const Shape, entry: contract.Entry) i64 {
    if (if (s.order == .runs) !s.hasRuns() else s.k < 2 * tuning.piece_depth) return 1;
    // A sink that can end a sum early seldom needs all of its k.
    if (entry == .tiny or !s.hasGeneralOperands() or s.allowance.check_depth != 0) return 1;
    // A stack has its items to share out. It is cut only where one sum would grow too long.
    if (s.isStack() and s.k <= tuning.chain_depth) return 1;
    // A gemv by rows is better cut into whole rows than into strips, however wide it is.
    const longest_side = @min(tuning.split_side, @divFloor(s.k, tuning.split_depth_ratio));
    if (entry != .gemv_by_rows and @max(s.m, s.n) > longest_side) return 1;
    return if (s.order == .runs) @divCeil(s.k, run_depth) else @divFloor(s.k, tuning.piece_depth);
}

/// The same product over some of its depth alone.
pub fn withDepth(s: *const Shape, depth: Range) Shape {
    var part = s.*;
    part.k = depth.len();
    part.a.data = s.a.at(0, depth.start).data;
    part.b.data = s.b.at(depth.start, 0).data;
    return part;
}

/// The batch axis that kernels see.
pub fn innerAxis(s: *const Shape) Axis {
    return .{ .size = s.batch, .strides = .{ s.a.batch_stride, s.b.batch_stride, s.c.batch_stride } };
}

/// Takes up to `most` items from the front of `left`, as a shape with one batch axis.
pub fn takeItems(s: *const Shape, left: *Range, most: i64) ?Shape {
    if (left.len() <= 0) return null;
    const first = @mod(left.start, s.batch);
    const offsets = axes.offsets(s.outer, @divFloor(left.start, s.batch));
    var part = s.*;
    part.batch = left.take(@min(most, s.batch - first)).?.len();
    part.outer = &.{};
    inline for (.{ &part.a, &part.b, &part.c }, offsets) |m, offset| {
        m.data = matrix.offset(m.data, offset +% first *% m.batch_stride);
    }
    return part;
}
