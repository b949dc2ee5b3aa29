//! Turns a caller's description of a product into a problem that the driver can trust.
const std = @import("std");
const Call = @import("Call.zig");
const Machine = @import("Machine.zig");
const api = @import("api.zig");
const Packed = @import("packed/Packed.zig");
const Problem = @import("gemm/Problem.zig");
const Sums = @import("dispatch.zig").Sums;
const Kernel = @import("kernel.zig").Kernel;
const matrix = @import("matrix.zig");
const Matrix = matrix.Matrix;

pub const Error = error{ NullPointer, BadSize, BadType, Misaligned, VectorLength };
pub const Routine = enum { gemm, rank2k, trmm, trsm };

/// Sizes and extents stay below this, so that the driver's sums and small multiples cannot overflow.
const limit = 1 << 56;
/// A power of two. With a longer side, the general checks are no part of the time worth saving.
const small_side = 64;
/// For int4, as in GGUF.
const usual_group_size = 32;

/// The enums of a matrix come from C, and may hold anything.
pub fn enums(m: *const Matrix) Error!void {
    if (!isOneOf(matrix.Type, &m.type) or !isOneOf(matrix.Structure, &m.structure)) return error.BadType;
}

pub fn view(m: *const Matrix, rows: i64, columns: i64, batch: i64) Error!void {
    if (rows | columns | batch < 0 or rows | columns | batch >= limit) return error.BadSize;
    if (m.structure != .general and rows != columns) return error.BadSize;
    if (rows == 0 or columns == 0 or batch == 0) return;
    if (m.data == 0) return error.NullPointer;
    var extent: u64 = 0;
    var offsets = m.data;
    inline for (.{ rows, columns, batch }, .{ m.row_stride, m.column_stride, m.batch_stride }) |size, stride| {
        extent +|= @abs(stride) *| @as(u64, @intCast(size - 1));
        if (size > 1) offsets |= @abs(stride);
    }
    if (extent >= limit or rows *| columns *| batch >= limit) return error.BadSize;
    if (offsets & @as(usize, @intCast(m.type.scalarBytes() - 1)) != 0) return error.Misaligned;
}

/// A result holds the sums as they are, or narrowed to the operands' own kind.
inline fn givesResult(kernel: *const Kernel, a: matrix.Type, c: matrix.Type) bool {
    return c == kernel.descriptor.sum_type or if (a.isByte()) c.isByte() or c == .i16 else c == a;
}

/// The kernel of the operands' own types, or else that of the result's, to which they are widened.
inline fn chooseKernel(p: *Problem, machine: *const Machine, sums: Sums) Error!void {
    if (machine.kernel(p.a.type, p.b.type, sums)) |own| {
        p.kernel = own;
        if (givesResult(own, p.a.type, p.c.type)) return;
    } else |_| {}
    if (p.a.type == .bool and p.b.type == .bool and p.c.type == .bool) {
        // The true terms are counted, as a product of bytes.
        p.a.type = .u8;
        p.b.type = .u8;
        p.kernel = try machine.kernel(.u8, .u8, sums);
        return;
    }
    if (p.c.type != .f32 and p.c.type != .f64) return error.BadType;
    inline for (.{ p.a.type, p.b.type }) |t| if (t != p.c.type and !t.isHalf() and !t.isByte()) return error.BadType;
    p.kernel = try machine.kernel(p.c.type, p.c.type, sums);
    p.widens = true;
}

fn takePacked(p: *Problem, call: *Call, given: *const Packed) (Error || Packed.Error)!void {
    try usable(call.machine, given);
    const b = if (p.reproducible) try @constCast(given).forChains(call) else given;
    if (b.k != p.k or b.n != p.n) return error.BadSize;
    if (p.a.type.withSign() != b.type.withSign()) return error.BadType;
    p.b.type = b.type;
    if (b.form == .plain) p.b = b.form.plain else p.prepacked = &b.form;
    if (b.form == .panels) p.kernel = b.form.panels.kernel else {
        p.kernel = try call.machine.kernel(b.type.widened(), b.type.widened(), sumsFor(p.reproducible, false));
        p.widens = b.type.isHalf();
        // The reproducible sum gives a row the same bits in any batch, and on a unit as on a core.
        p.reproducible = true;
    }
    if (!givesResult(p.kernel, p.a.type, p.c.type)) return error.BadType;
}

fn isOneOf(comptime Enum: type, value: *const Enum) bool {
    return @as(*const u8, @ptrCast(value)).* < std.enums.values(Enum).len;
}

/// `to` must outlive the problem.
pub fn layer(p: *Problem, given: *const api.Layer, to: *Problem.Layer) Error!void {
    const general = p.a.structure == .general and p.b.structure == .general and p.c.structure == .general;
    if (!isOneOf(matrix.Activation, &given.activation) or !general or !p.hasNoFactors() or p.kernel.core.descriptor.layer == null) return error.BadType;
    to.* = .{ .activation = given.activation };
    if (given.bias != 0) {
        if (!isOneOf(matrix.Type, &given.bias_type) or !given.bias_type.isRealFloat()) return error.BadType;
        to.bias = .{ .data = given.bias, .row_stride = 0, .column_stride = given.bias_type.bytes(), .type = given.bias_type };
        try view(&to.bias.?, 1, p.n, 1);
    }
    if (given.residual & @as(usize, @intCast(p.c.type.bytes() - 1)) != 0) return error.Misaligned;
    if (given.residual != 0) to.residual_offset = @bitCast(given.residual -% p.c.data);
    p.layer = to;
}

pub fn generalMatrix(given: ?*const Matrix, rows: i64, columns: i64) Error!Matrix {
    const m = given orelse return error.NullPointer;
    try enums(m);
    if (m.structure != .general) return error.BadType;
    try view(m, rows, columns, 1);
    return m.conjugatedIf(false);
}

/// With the group size filled in, and no larger than k.
pub fn weights(given: ?*const api.Weights) Error!api.Weights {
    const pointer = given orelse return error.NullPointer;
    if (!isOneOf(matrix.Storage, &pointer.storage) or !isOneOf(matrix.Type, &pointer.type)) return error.BadType;
    var w = pointer.*;
    w.b = try generalMatrix(&pointer.b, w.k, w.n);
    if (w.group_size < 0) return error.BadSize;
    w.group_size = std.math.clamp(if (w.group_size > 0) w.group_size else if (w.storage == .i4) usual_group_size else w.k, 1, @max(w.k, 1));
    const has_codes = w.scales.data != 0;
    if (!w.type.isRealFloat() or !if (has_codes) w.b.type.isByte() else w.b.type.isRealFloat() and w.zero_points.data == 0) return error.BadType;
    if (w.storage.float()) |stored| if (has_codes or (w.type.isHalf() and w.type != stored)) return error.BadType;
    for ([_]*const Matrix{ &pointer.scales, &pointer.zero_points }) |factors| {
        if (factors.data != 0 and !(try generalMatrix(factors, @divCeil(w.k, w.group_size), w.n)).type.isRealFloat()) return error.BadType;
    }
    return w;
}

/// Nearly every call is so far from each limit that a few operations on all its numbers at once
/// show it. Exact checks would take longer than a small product does.
inline fn isOrdinary(p: *const Problem) bool {
    const sizes: u64 = @bitCast(p.m | p.n | p.k | p.batch);
    var strides: u64 = 0;
    var addresses: u64 = 0;
    var is_usual = matrix.equals(p.alpha, 1) and matrix.equals(p.beta, 0);
    inline for (.{ &p.a, &p.b, &p.c }) |m| {
        strides |= @bitCast(m.row_stride | m.column_stride | m.batch_stride);
        addresses |= m.data;
        is_usual = is_usual and m.data != 0 and m.structure == .general and !m.conjugate;
    }
    const widest: u64 = @intCast(@max(p.a.type.scalarBytes(), p.b.type.scalarBytes(), p.c.type.scalarBytes()));
    return is_usual and sizes < 1 << 18 and strides < 1 << 36 and (strides | addresses) & (widest - 1) == 0;
}

/// The commonest small call, told from a few bits: one product of dense rows, with no factors. Most
/// of the problem's fields are then constants, and the compiler drops the code for other values.
pub inline fn smallAndPlain(p: *Problem, comptime element: matrix.Type, machine: *const Machine, given: *const api.Product, reproducible: bool) bool {
    // A matrix's type, structure, triangle and conjugation lie in four adjacent bytes.
    const tags: [3]*const u32 = .{ @ptrCast(@alignCast(&given.a.type)), @ptrCast(@alignCast(&given.b.type)), @ptrCast(@alignCast(&given.c.type)) };
    const factors: [4]u64 = @bitCast([4]f64{ given.alpha[0], given.alpha[1], given.beta[0], given.beta[1] });
    const unusual = (factors[0] ^ @as(u64, @bitCast(@as(f64, 1)))) | factors[1] | factors[2] | factors[3] | @intFromPtr(given.packed_b) | @as(u64, @bitCast(given.batch ^ 1));
    const sizes: u64 = @bitCast((given.m -% 1) | (given.n -% 1) | (given.k -% 1));
    const tag: u32 = @backingInt(element);
    if (unusual | sizes / small_side | (tags[0].* ^ tag) | (tags[1].* ^ tag) | (tags[2].* ^ tag) != 0) return false;

    const bytes = comptime element.bytes();
    const strides: u64 = @bitCast(given.a.row_stride | given.b.row_stride | given.c.row_stride);
    const misaligned = (strides | given.a.data | given.b.data | given.c.data) & @as(u64, @intCast(element.scalarBytes() - 1));
    const gaps: u64 = @bitCast((given.a.column_stride ^ bytes) | (given.b.column_stride ^ bytes) | (given.c.column_stride ^ bytes));
    if (misaligned | gaps | strides >> 36 != 0 or given.a.data == 0 or given.b.data == 0 or given.c.data == 0) return false;
    p.* = .{
        .kernel = machine.kernel(element, element, sumsFor(reproducible, false)) catch return false,
        .tuning = &machine.tuning,
        .m = given.m,
        .n = given.n,
        .k = given.k,
        .a = .{ .data = given.a.data, .row_stride = given.a.row_stride, .column_stride = bytes, .type = element },
        .b = .{ .data = given.b.data, .row_stride = given.b.row_stride, .column_stride = bytes, .type = element },
        .c = .{ .data = given.c.data, .row_stride = given.c.row_stride, .column_stride = bytes, .type = element },
        .reproducible = reproducible,
    };
    return true;
}

fn structures(p: *const Problem, routine: Routine) Error!void {
    const general = p.a.structure == .general and p.b.structure == .general and p.c.structure == .general;
    if (routine == .gemm and general and matrix.equals(p.alpha, 1) and matrix.equals(p.beta, 0)) return;
    if (!p.a.type.isBlas() or p.widens or (!p.a.type.isComplex() and (p.alpha[1] != 0 or p.beta[1] != 0))) return error.BadType;
    const valid = switch (routine) {
        .gemm => !isTriangular(p.a) and !isTriangular(p.b) and !isTriangular(p.c) and (general or p.prepacked == null),
        .rank2k => p.a.structure == .general and p.b.structure == .general and p.c.structure != .general and !isTriangular(p.c) and p.prepacked == null,
        .trmm, .trsm => isTriangular(p.a) and p.c.structure == .general and p.prepacked == null,
    };
    if (!valid) return error.BadType;
}

fn isTriangular(m: Matrix) bool {
    return m.structure == .triangular or m.structure == .unit_triangular;
}

pub fn usable(machine: *const Machine, b: *const Packed) Error!void {
    if (b.form == .panels and b.form.panels.kernel.onUnit() and !machine.threadHasVectorLength()) return error.VectorLength;
}

/// The axes take the place of the product's own batch, and come from NumPy's aligned arrays.
pub fn stack(p: *Problem, axes: []matrix.Axis) Error!void {
    var items: i64 = 1;
    for (axes) |axis| items *|= if (axis.size >= 1) axis.size else return error.BadSize;
    if (p.batch != 1 or items *| @max(p.m, 1) *| @max(p.n, 1) >= limit) return error.BadSize;
    p.outer = axes;
}

/// Only the library's own clients make systems, and they answer for matching types and shapes.
pub fn system(s: *api.System) Error!void {
    if (!s.a.type.isBlas()) return error.BadType;
    // A pivot is a 32-bit row.
    if (@max(s.rows, s.columns) > std.math.maxInt(i32) - 256) return error.BadSize;
    s.a = s.a.conjugatedIf(false);
    try view(&s.a, s.rows, s.columns, 1);
    if (s.factors.data != 0) try view(&s.factors, s.rows, s.columns, 1);
    if (s.b.data != 0) try view(&s.b, s.b_rows, s.sides, 1);
    if (s.sides > 0) try view(&s.x, s.rows, s.sides, 1);
}

pub fn sumsFor(reproducible: bool, allow_f16_sums: bool) Sums {
    return if (reproducible) .reproducible else if (allow_f16_sums) .in_f16_if_faster else .usual;
}

pub inline fn product(p: *Problem, call: *Call, pointer: ?*const api.Product, routine: Routine, reproducible: bool) (Error || Packed.Error)!void {
    const machine = call.machine;
    const given = pointer orelse return error.NullPointer;
    const has_b = (routine == .gemm or routine == .rank2k) and given.packed_b == null;
    try enums(&given.a);
    try enums(&given.c);
    if (has_b) try enums(&given.b);
    p.* = .{
        .kernel = undefined,
        .tuning = &machine.tuning,
        .m = given.m,
        .n = given.n,
        .k = given.k,
        .batch = given.batch,
        .a = given.a,
        .b = if (has_b) given.b else .dense(0, given.a.type, 0, 0),
        .c = given.c,
        .alpha = given.alpha,
        .beta = given.beta,
        .reproducible = reproducible and given.c.type.isFloat(),
    };
    if (given.packed_b) |b| try takePacked(p, call, @ptrCast(@alignCast(b))) else try chooseKernel(p, machine, sumsFor(reproducible, given.allow_f16_sums and p.c.type == .f16));
    if (routine != .gemm or !isOrdinary(p)) try exactly(p, routine);
}

fn exactly(p: *Problem, routine: Routine) Error!void {
    const has_b = (routine == .gemm or routine == .rank2k) and p.prepacked == null;
    // So that every route agrees on which factors are 0 or 1.
    if (p.a.type == .f32 or p.a.type == .c64) for ([_]*f64{ &p.alpha[0], &p.alpha[1], &p.beta[0], &p.beta[1] }) |part| {
        part.* = @as(f32, @floatCast(part.*));
    };
    // Only a complex matrix stays marked as conjugated.
    p.a = p.a.conjugatedIf(false);
    p.b = p.b.conjugatedIf(false);
    try structures(p, routine);
    if (p.c.conjugate) return error.BadType;
    if (p.k < 0 or ((routine == .trmm or routine == .trsm) and (p.k != p.m or p.batch != 1))) return error.BadSize;
    try view(&p.c, p.m, p.n, p.batch);
    // Operands that will not be read need not exist.
    const batch = if (matrix.equals(p.alpha, 0) or p.m == 0 or p.n == 0) 0 else p.batch;
    try view(&p.a, p.m, p.k, batch);
    if (has_b) try view(&p.b, p.k, p.n, batch);
}
