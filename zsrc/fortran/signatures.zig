//! The Fortran and CBLAS signatures of each routine of level 3.
const std = @import("std");
const api = @import("../api/types.zig");
const level3 = @import("level3.zig");
const Arguments = level3.Arguments;
const Factor = api.matrix.Factor;

/// How the routines compute and fail. In libpysme_blas nothing stands behind them, and in libpysme
/// they stand in for those of another library.
pub const is_standalone = @hasDecl(@import("root"), "is_standalone");
pub const client = if (is_standalone) @import("standalone.zig") else @import("stand_in.zig");

/// A flag is a letter to Fortran, and to CBLAS a number counted from `first`.
fn choice(flag: anytype, letters: []const u8, first: c_int) ?usize {
    if (@TypeOf(flag) != c_int) return std.mem.findScalar(u8, letters, std.ascii.toUpper(flag.*));
    return if (flag >= first and flag - first < letters.len) @intCast(flag - first) else null;
}

fn isRight(flag: anytype) ?bool {
    return (choice(flag, "LR", 141) orelse return null) == 1;
}

pub fn isUpper(flag: anytype) ?bool {
    return (choice(flag, "UL", 121) orelse return null) == 0;
}

pub fn hasOnes(flag: anytype) ?bool {
    return (choice(flag, "NU", 131) orelse return null) == 1;
}

pub fn transpose(flag: anytype) ?Arguments.Transpose {
    return std.enums.values(Arguments.Transpose)[choice(flag, "NTC", 111) orelse return null];
}

fn value(argument: anytype) if (@typeInfo(@TypeOf(argument)) == .pointer) @TypeOf(argument.*) else @TypeOf(argument) {
    return if (@typeInfo(@TypeOf(argument)) == .pointer) argument.* else argument;
}

fn factor(argument: anytype) Factor {
    const x = value(argument);
    return if (@typeInfo(@TypeOf(x)) == .float) .{ x, 0 } else .{ x[0], x[1] };
}

fn array(data: usize, leading: anytype) Arguments.Array {
    return .{ .data = data, .leading = value(leading) };
}

/// `fortran` and `cblas` take the same arguments, but for the storage order and for how they are passed.
/// Sizes and leading dimensions are of the integer type `Size`. Both return a verdict,
/// which a caller who expects nothing never sees.
pub fn Of(
    comptime element: api.matrix.Type,
    comptime Size: type,
    comptime family: level3.Family,
    comptime name: [:0]const u8,
) type {
    const Real = if (element.scalarBytes() == 4) f32 else f64;
    const T = if (element.isComplex()) [2]Real else Real;
    const Alpha = if (family == .herk) Real else T;
    const Beta = if (family == .herk or family == .her2k) Real else T;
    // Fortran passes everything by reference; CBLAS only its complex factors.
    const FAlpha = *const Alpha;
    const FBeta = *const Beta;
    const CAlpha = if (Alpha == Real) Real else FAlpha;
    const CBeta = if (Beta == Real) Real else FBeta;
    const Letter = *const u8;
    const Int = *const Size;

    const shared = struct {
        fn call(order: anytype, given: Arguments) api.Verdict {
            const is_cblas = @TypeOf(order) == c_int;
            var x = given;
            if (is_cblas) x.row_major = choice(order, "RC", 101) == 0;
            const illegal = if (is_cblas and choice(order, "RC", 101) == null) 0 else level3.firstIllegal(family, &x);
            if (illegal) |place| {
                if (is_standalone) client.reportIllegal(name, place + @intFromBool(is_cblas), is_cblas);
                return .doubtful;
            }
            return client.multiply(family, &level3.product(family, &x));
        }

        fn gemm(
            order: anytype,
            ta: anytype,
            tb: anytype,
            m: anytype,
            n: anytype,
            k: anytype,
            alpha: anytype,
            a: Arguments.Array,
            b: Arguments.Array,
            beta: anytype,
            c: Arguments.Array,
        ) api.Verdict {
            return call(order, .{
                .type = element,
                .trans_a = transpose(ta),
                .trans_b = transpose(tb),
                .m = value(m),
                .n = value(n),
                .k = value(k),
                .alpha = factor(alpha),
                .beta = factor(beta),
                .a = a,
                .b = b,
                .c = c,
            });
        }

        fn symm(
            order: anytype,
            side: anytype,
            uplo: anytype,
            m: anytype,
            n: anytype,
            alpha: anytype,
            a: Arguments.Array,
            b: Arguments.Array,
            beta: anytype,
            c: Arguments.Array,
        ) api.Verdict {
            return call(order, .{
                .type = element,
                .right = isRight(side),
                .upper = isUpper(uplo),
                .m = value(m),
                .n = value(n),
                .alpha = factor(alpha),
                .beta = factor(beta),
                .a = a,
                .b = b,
                .c = c,
            });
        }

        fn rank(
            order: anytype,
            uplo: anytype,
            trans: anytype,
            n: anytype,
            k: anytype,
            alpha: anytype,
            a: Arguments.Array,
            b: Arguments.Array,
            beta: anytype,
            c: Arguments.Array,
        ) api.Verdict {
            return call(order, .{
                .type = element,
                .upper = isUpper(uplo),
                .trans_a = transpose(trans),
                .m = value(n),
                .n = value(n),
                .k = value(k),
                .alpha = factor(alpha),
                .beta = factor(beta),
                .a = a,
                .b = b,
                .c = c,
            });
        }

        fn triangular(
            order: anytype,
            side: anytype,
            uplo: anytype,
            trans: anytype,
            diag: anytype,
            m: anytype,
            n: anytype,
            alpha: anytype,
            a: Arguments.Array,
            b: Arguments.Array,
        ) api.Verdict {
            return call(order, .{
                .type = element,
                .right = isRight(side),
                .upper = isUpper(uplo),
                .trans_a = transpose(trans),
                .has_ones = hasOnes(diag),
                .m = value(m),
                .n = value(n),
                .alpha = factor(alpha),
                .a = a,
                .b = b,
            });
        }
    };

    return switch (family) {
        .gemm => struct {
            pub fn fortran(
                ta: Letter,
                tb: Letter,
                m: Int,
                n: Int,
                k: Int,
                alpha: FAlpha,
                a: usize,
                lda: Int,
                b: usize,
                ldb: Int,
                beta: FBeta,
                c: usize,
                ldc: Int,
            ) callconv(.c) api.Verdict {
                return shared.gemm({}, ta, tb, m, n, k, alpha, array(a, lda), array(b, ldb), beta, array(c, ldc));
            }
            pub fn cblas(
                order: c_int,
                ta: c_int,
                tb: c_int,
                m: Size,
                n: Size,
                k: Size,
                alpha: CAlpha,
                a: usize,
                lda: Size,
                b: usize,
                ldb: Size,
                beta: CBeta,
                c: usize,
                ldc: Size,
            ) callconv(.c) api.Verdict {
                return shared.gemm(order, ta, tb, m, n, k, alpha, array(a, lda), array(b, ldb), beta, array(c, ldc));
            }
        },
        .symm, .hemm => struct {
            pub fn fortran(
                side: Letter,
                uplo: Letter,
                m: Int,
                n: Int,
                alpha: FAlpha,
                a: usize,
                lda: Int,
                b: usize,
                ldb: Int,
                beta: FBeta,
                c: usize,
                ldc: Int,
            ) callconv(.c) api.Verdict {
                return shared.symm({}, side, uplo, m, n, alpha, array(a, lda), array(b, ldb), beta, array(c, ldc));
            }
            pub fn cblas(
                order: c_int,
                side: c_int,
                uplo: c_int,
                m: Size,
                n: Size,
                alpha: CAlpha,
                a: usize,
                lda: Size,
                b: usize,
                ldb: Size,
                beta: CBeta,
                c: usize,
                ldc: Size,
            ) callconv(.c) api.Verdict {
                return shared.symm(order, side, uplo, m, n, alpha, array(a, lda), array(b, ldb), beta, array(c, ldc));
            }
        },
        .syrk, .herk => struct {
            pub fn fortran(
                uplo: Letter,
                trans: Letter,
                n: Int,
                k: Int,
                alpha: FAlpha,
                a: usize,
                lda: Int,
                beta: FBeta,
                c: usize,
                ldc: Int,
            ) callconv(.c) api.Verdict {
                return shared.rank({}, uplo, trans, n, k, alpha, array(a, lda), .{}, beta, array(c, ldc));
            }
            pub fn cblas(
                order: c_int,
                uplo: c_int,
                trans: c_int,
                n: Size,
                k: Size,
                alpha: CAlpha,
                a: usize,
                lda: Size,
                beta: CBeta,
                c: usize,
                ldc: Size,
            ) callconv(.c) api.Verdict {
                return shared.rank(order, uplo, trans, n, k, alpha, array(a, lda), .{}, beta, array(c, ldc));
            }
        },
        .syr2k, .her2k => struct {
            pub fn fortran(
                uplo: Letter,
                trans: Letter,
                n: Int,
                k: Int,
                alpha: FAlpha,
                a: usize,
                lda: Int,
                b: usize,
                ldb: Int,
                beta: FBeta,
                c: usize,
                ldc: Int,
            ) callconv(.c) api.Verdict {
                return shared.rank({}, uplo, trans, n, k, alpha, array(a, lda), array(b, ldb), beta, array(c, ldc));
            }
            pub fn cblas(
                order: c_int,
                uplo: c_int,
                trans: c_int,
                n: Size,
                k: Size,
                alpha: CAlpha,
                a: usize,
                lda: Size,
                b: usize,
                ldb: Size,
                beta: CBeta,
                c: usize,
                ldc: Size,
            ) callconv(.c) api.Verdict {
                return shared.rank(order, uplo, trans, n, k, alpha, array(a, lda), array(b, ldb), beta, array(c, ldc));
            }
        },
        .trmm, .trsm => struct {
            pub fn fortran(
                side: Letter,
                uplo: Letter,
                trans: Letter,
                diag: Letter,
                m: Int,
                n: Int,
                alpha: FAlpha,
                a: usize,
                lda: Int,
                b: usize,
                ldb: Int,
            ) callconv(.c) api.Verdict {
                return shared.triangular({}, side, uplo, trans, diag, m, n, alpha, array(a, lda), array(b, ldb));
            }
            pub fn cblas(
                order: c_int,
                side: c_int,
                uplo: c_int,
                trans: c_int,
                diag: c_int,
                m: Size,
                n: Size,
                alpha: CAlpha,
                a: usize,
                lda: Size,
                b: usize,
                ldb: Size,
            ) callconv(.c) api.Verdict {
                return shared.triangular(order, side, uplo, trans, diag, m, n, alpha, array(a, lda), array(b, ldb));
            }
        },
    };
}
