//! The routines of levels 1 and 2 that round more than once. They stand in for another library's only in reproducible
//! mode, since they run at the speed of memory in any. Each returns null for an illegal argument or an empty operand.
const api = @import("../api/types.zig");
const Call = @import("Call.zig");
const client = @import("stand_in.zig");
const matrix = api.matrix;
const Matrix = matrix.Matrix;
const Verdict = api.Verdict;

/// As a column. With a negative step it begins at its far end.
fn vector(call: Call, comptime name: Call.Name, length: i64) ?Matrix {
    const step = call.size(@field(Call.Name, "inc" ++ @tagName(name)));
    if (length < 1 or (step == 0 and call.has(.a))) return null;
    var m = Call.byColumns(call.address(name), call.element, 1);
    m.row_stride *|= step;
    return if (step < 0) m.at(1 - length, 0) else m;
}

fn matrixOf(call: Call, rows: i64, columns: i64, structure: matrix.Structure) ?Matrix {
    const is_by_rows = call.has(.order) and (call.letter(.order, "RC") orelse return null) == 'R';
    var a = call.view(.a, .lda, if (is_by_rows) columns else rows) orelse return null;
    if (is_by_rows) a = a.transposed();
    a.structure, a.upper = .{ structure, call.has(.uplo) and (call.letter(.uplo, "UL") orelse return null) == 'U' };
    const trans = if (call.has(.trans)) call.letter(.trans, "NTC") orelse return null else 'N';
    return if (trans == 'N') a else a.transposed().conjugatedIf(trans == 'C');
}

fn selfAdjoint(call: Call) matrix.Structure {
    return if (call.element.isComplex()) .hermitian else .symmetric;
}

fn innerProduct(call: Call, conjugates: bool) ?Verdict {
    const length = call.size(.n);
    const x, const y = .{ vector(call, .x, length) orelse return null, vector(call, .y, length) orelse return null };
    var own: matrix.Factor = undefined;
    const sum = Call.byColumns(if (call.has(.result)) call.address(.result) else @intFromPtr(&own), call.element, 1);
    const a = x.transposed().conjugatedIf(conjugates);
    const verdict = client.multiply(.gemm, &.{ .m = 1, .n = 1, .k = length, .a = a, .b = y, .c = sum });
    if (verdict == .sure) call.given.reals = sum.get(0, 0);
    return verdict;
}

pub fn dotu(call: Call) ?Verdict {
    return innerProduct(call, false);
}

pub fn dotc(call: Call) ?Verdict {
    return innerProduct(call, true);
}

/// Of the parts of the elements, in float64 and in turn.
fn total(x: Matrix, length: i64, scale: f64, comptime squares: bool) f64 {
    var sum: f64 = 0;
    for (0..@intCast(length)) |i| for (x.get(@intCast(i), 0)) |part| {
        sum += if (squares) (part * scale) * (part * scale) else @abs(part);
    };
    return sum;
}

pub fn nrm2(call: Call) ?Verdict {
    const length = call.size(.n);
    const x = vector(call, .x, length) orelse return null;
    const squares = total(x, length, 1, true);
    const scale: f64 = if (squares > 0x1p900) 0x1p-600 else if (squares < 0x1p-900) 0x1p600 else 1;
    call.given.reals = .{ @sqrt(if (scale == 1) squares else total(x, length, scale, true)) / scale, 0 };
    return if (x.row_stride > 0) .sure else null;
}

pub fn asum(call: Call) ?Verdict {
    const x = vector(call, .x, call.size(.n)) orelse return null;
    call.given.reals = .{ total(x, call.size(.n), 1, false), 0 };
    return if (x.row_stride > 0) .sure else null;
}

pub fn axpy(call: Call) ?Verdict {
    const length, const alpha = .{ call.size(.n), call.factor(.alpha) };
    const x, const y = .{ vector(call, .x, length) orelse return null, vector(call, .y, length) orelse return null };
    if (matrix.equals(alpha, 0)) return null;
    for (0..@intCast(length)) |i| {
        const term, const sum = .{ x.get(@intCast(i), 0), y.get(@intCast(i), 0) };
        const real = if (x.type.isComplex()) alpha[0] * term[0] - alpha[1] * term[1] else alpha[0] * term[0];
        y.put(@intCast(i), 0, .{ sum[0] + real, sum[1] + (alpha[0] * term[1] + alpha[1] * term[0]) });
    }
    return .sure;
}

/// Also for a symmetric or Hermitian matrix.
pub fn gemv(call: Call) ?Verdict {
    const rows, const columns = .{ call.size(if (call.has(.m)) .m else .n), call.size(.n) };
    const is_transposed = call.has(.trans) and call.letter(.trans, "NTC") != 'N';
    const m, const k = if (is_transposed) .{ columns, rows } else .{ rows, columns };
    return client.multiply(.gemm, &.{
        .m = m,
        .n = 1,
        .k = k,
        .a = matrixOf(call, rows, columns, if (call.has(.uplo)) selfAdjoint(call) else .general) orelse return null,
        .b = vector(call, .x, k) orelse return null,
        .c = vector(call, .y, m) orelse return null,
        .alpha = call.factor(.alpha),
        .beta = call.factor(.beta),
    });
}

fn triangular(call: Call, comptime family: anytype) ?Verdict {
    const order, const has_ones = .{ call.size(.n), (call.letter(.diag, "NU") orelse return null) == 'U' };
    const a = matrixOf(call, order, order, if (has_ones) .unit_triangular else .triangular) orelse return null;
    const x = vector(call, .x, order) orelse return null;
    return client.multiply(family, &.{ .m = order, .n = 1, .k = order, .a = a, .b = x, .c = x });
}

pub fn trmv(call: Call) ?Verdict {
    return triangular(call, .trmm);
}

pub fn trsv(call: Call) ?Verdict {
    return triangular(call, .trsm);
}

/// Also of one triangle, with one vector or two.
fn update(call: Call, conjugates: bool) ?Verdict {
    const rows, const columns = .{ call.size(if (call.has(.m)) .m else .n), call.size(.n) };
    const x = vector(call, .x, rows) orelse return null;
    const y = if (call.has(.y)) vector(call, .y, columns) orelse return null else x;
    return client.multiply(if (call.has(.uplo) and call.has(.y)) .syr2k else .gemm, &.{
        .m = rows,
        .n = columns,
        .k = 1,
        .a = x,
        .b = y.transposed().conjugatedIf(conjugates),
        .c = matrixOf(call, rows, columns, if (call.has(.uplo)) selfAdjoint(call) else .general) orelse return null,
        .alpha = call.factor(if (call.has(.y)) .alpha else .real_alpha),
        .beta = matrix.one,
    });
}

pub fn geru(call: Call) ?Verdict {
    return update(call, false);
}

pub fn gerc(call: Call) ?Verdict {
    return update(call, true);
}
