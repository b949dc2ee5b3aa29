//! The level-3 routines as the reference BLAS defines them, for either storage order.
const std = @import("std");
const api = @import("../api/types.zig");
const matrix = api.matrix;
const Matrix = matrix.Matrix;

pub const Family = enum {
    gemm,
    symm,
    hemm,
    syrk,
    herk,
    syr2k,
    her2k,
    trmm,
    trsm,

    pub fn isHermitian(family: Family) bool {
        return family == .hemm or family == .herk or family == .her2k;
    }

    /// The function of the C API that computes it.
    pub fn routine(family: Family) api.Routine {
        return switch (family) {
            .gemm, .symm, .hemm, .syrk, .herk => .gemm,
            .syr2k, .her2k => .rank2k,
            .trmm => .trmm,
            .trsm => .trsm,
        };
    }

    pub fn isRank2k(family: Family) bool {
        return family == .syr2k or family == .her2k;
    }
};

/// A flag that was none of its legal values is null.
pub const Arguments = struct {
    pub const Transpose = enum { no, yes, conjugate };
    pub const Array = struct { data: usize = 0, leading: i64 = 0 };

    type: matrix.Type,
    row_major: bool = false,
    right: ?bool = false,
    upper: ?bool = false,
    has_ones: ?bool = false,
    trans_a: ?Transpose = .no,
    trans_b: ?Transpose = .no,
    m: i64 = 0,
    n: i64 = 0,
    k: i64 = 0,
    alpha: matrix.Factor,
    beta: matrix.Factor = matrix.zero,
    a: Array,
    b: Array = .{},
    c: Array = .{},

    /// Whether an array can hold an operand that is rows x columns once `trans` has been applied.
    fn holds(x: *const Arguments, array: Array, rows: i64, columns: i64, trans: ?Transpose) bool {
        return array.leading >= @max(1, if (x.row_major == (trans == .no)) columns else rows);
    }

    fn view(x: *const Arguments, array: Array, trans: Transpose, structure: matrix.Structure) Matrix {
        const bytes = x.type.bytes();
        const stored: Matrix = .{
            .data = array.data,
            .row_stride = if (x.row_major) array.leading *| bytes else bytes,
            .column_stride = if (x.row_major) bytes else array.leading *| bytes,
            .type = x.type,
            .structure = structure,
            .upper = x.upper.?,
            .conjugate = trans == .conjugate,
        };
        return if (trans == .no) stored else stored.transposed();
    }
};

/// Whether an argument is legal, and its place in the Fortran argument list, counted from 1.
pub const Check = struct { u8, bool };

/// The place of the first illegal argument, which is what xerbla is told.
pub fn firstIllegal(family: Family, x: *const Arguments) ?u8 {
    const order = if (x.right == true) x.n else x.m;
    const transposing: Arguments.Transpose = if (family.isHermitian()) .conjugate else .yes;
    const rank_trans = x.trans_a != null and (x.trans_a == .no or x.trans_a == transposing or !x.type.isComplex());
    const square_a = x.holds(x.a, order, order, .no);
    const whole_b = x.holds(x.b, x.m, x.n, .no);
    const whole_c = x.holds(x.c, x.m, x.n, .no);
    return switch (family) {
        // transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc
        .gemm => firstFailed(&.{
            .{
                1,
                x.trans_a != null,
            },
            .{ 2, x.trans_b != null },
            .{ 3, x.m >= 0 },
            .{ 4, x.n >= 0 },
            .{ 5, x.k >= 0 },
            .{ 8, x.holds(x.a, x.m, x.k, x.trans_a) },
            .{ 10, x.holds(x.b, x.k, x.n, x.trans_b) },
            .{ 13, whole_c },
        }),
        // side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc
        .symm, .hemm => firstFailed(&.{
            .{ 1, x.right != null },
            .{ 2, x.upper != null },
            .{ 3, x.m >= 0 },
            .{ 4, x.n >= 0 },
            .{ 7, square_a },
            .{ 9, whole_b },
            .{ 12, whole_c },
        }),
        // uplo, trans, n, k, alpha, a, lda, beta, c, ldc
        .syrk, .herk => firstFailed(&.{
            .{ 1, x.upper != null },
            .{ 2, rank_trans },
            .{ 3, x.n >= 0 },
            .{ 4, x.k >= 0 },
            .{ 7, x.holds(x.a, x.n, x.k, x.trans_a) },
            .{ 10, whole_c },
        }),
        // uplo, trans, n, k, alpha, a, lda, b, ldb, beta, c, ldc
        .syr2k, .her2k => firstFailed(&.{
            .{
                1,
                x.upper != null,
            },
            .{ 2, rank_trans },
            .{ 3, x.n >= 0 },
            .{ 4, x.k >= 0 },
            .{ 7, x.holds(x.a, x.n, x.k, x.trans_a) },
            .{ 9, x.holds(x.b, x.n, x.k, x.trans_a) },
            .{ 12, whole_c },
        }),
        // side, uplo, transa, diag, m, n, alpha, a, lda, b, ldb
        .trmm, .trsm => firstFailed(&.{
            .{ 1, x.right != null }, .{ 2, x.upper != null }, .{ 3, x.trans_a != null }, .{ 4, x.has_ones != null },
            .{ 5, x.m >= 0 },        .{ 6, x.n >= 0 },        .{ 9, square_a },          .{ 11, whole_b },
        }),
    };
}

pub fn firstFailed(checks: []const Check) ?u8 {
    for (checks) |check| if (!check[1]) return check[0];
    return null;
}

/// For legal arguments.
pub fn product(family: Family, x: *const Arguments) api.Product {
    const structure: matrix.Structure = if (family.isHermitian()) .hermitian else .symmetric;
    const right = x.right.?;
    var p: api.Product = .{
        .m = x.m,
        .n = x.n,
        .k = x.k,
        .a = x.view(x.a, x.trans_a.?, .general),
        .b = x.view(x.b, x.trans_b.?, .general),
        .c = x.view(x.c, .no, .general),
        .alpha = x.alpha,
        .beta = x.beta,
    };
    switch (family) {
        .gemm => {},
        .symm, .hemm => {
            p.k = if (right) x.n else x.m;
            p.a.structure = structure;
            if (right) std.mem.swap(Matrix, &p.a, &p.b);
        },
        .syrk, .herk, .syr2k, .her2k => {
            p.b = x.view(
                if (family.isRank2k()) x.b else x.a,
                x.trans_a.?,
                .general,
            ).transposed().conjugatedIf(family.isHermitian());
            p.c.structure = structure;
        },
        .trmm, .trsm => {
            p.a.structure = if (x.has_ones.?) .unit_triangular else .triangular;
            if (right) p.m, p.n, p.a, p.b = .{ x.n, x.m, p.a.transposed(), p.b.transposed() };
            p.c = p.b;
            p.k = p.m;
        },
    }
    return p;
}
