//! Turns a caller's description of a product into a problem that the driver can trust.
const std = @import("std");
const Engine = @import("../engine/Engine.zig");
const Shape = @import("../engine/Shape.zig");
const table = @import("../engine/table.zig");
const matrix = @import("../matrix.zig");
const Packed = @import("../ops/packed/Packed.zig");
const Problem = @import("../product/Problem.zig");
const Layer = @import("../product/sinks/Layer.zig");
const Entry = @import("Entry.zig");
const api = @import("types.zig");
const Error = Entry.Error;
const Routine = api.Routine;
const Matrix = matrix.Matrix;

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

/// A result holds the sums as they are, or rounded or wrapped to the operands' own kind.
inline fn givesResult(e: *const Engine, a: matrix.Type, c: matrix.Type) bool {
    return c == e.multiply.sum_type or if (a.isByte()) c.isByte() or c == .i16 else c == a;
}

/// The engine of the operands' own types, or else that of the result's, to which they are converted.
inline fn chooseEngine(p: *Problem, sums: table.Sums) Error!void {
    const s = &p.shape;
    if (table.find(s.a.type, s.b.type, sums)) |own| {
        p.engine = own;
        if (givesResult(own, s.a.type, s.c.type)) return;
    } else |_| {}
    if (s.a.type == .bool and s.b.type == .bool and s.c.type == .bool) {
        // The true terms are counted, as a product of bytes.
        s.a.type, s.b.type = .{ .u8, .u8 };
        p.engine = try table.find(.u8, .u8, sums);
        return p.setSink(.{ .truth = .{} });
    }
    const c = s.c.type;
    if (!c.isBlas() or (c.isComplex() and s.a.type != c and s.b.type != c)) return error.BadType;
    inline for (.{ s.a.type, s.b.type }) |t| {
        const converts = if (c.isComplex()) t == c.realPart() else t.isHalf() or t.isByte();
        if (t != c and !converts) return error.BadType;
    }
    p.engine = try table.find(c, c, sums);
}

fn takePacked(p: *Problem, entry: *Entry, given: *const Packed) Error!void {
    const s = &p.shape;
    try usable(given);
    const b = if (s.order == .runs) try @constCast(given).forChains(entry.worker()) else given;
    if (b.k != s.k or b.n != s.n) return error.BadSize;
    if (s.a.type.withSign() != b.type.withSign()) return error.BadType;
    s.b.type = b.type;
    const wide = b.type.widened();
    p.engine = if (b.form == .panels)
        b.form.panels.engine
    else
        try table.find(wide, wide, if (b.rounds_a) .of_rounded else sumsFor(s.order == .runs, false));
    if (b.rounds_a and !s.hasNoFactors()) return error.BadType;
    switch (b.form) {
        .panels => |panels| p.setSources(p.sources[0], .{ .panels = panels }),
        .narrow => |*narrow| p.setSources(
            p.sources[0],
            .{ .narrow = .{ .weights = narrow, .is_for_rounding = b.rounds_a } },
        ),
        .plain => |plain| {
            // The reproducible sum gives a row the same bits in any batch.
            s.b, s.order = .{ plain, .runs };
        },
    }
    if (!givesResult(p.engine, s.a.type, s.c.type)) return error.BadType;
    // A float32 kernel's own `store` cannot round to 16 bits.
    if (b.form == .narrow and s.c.type.isHalf()) p.setSink(.{ .layer = .{} });
}

pub fn isOneOf(comptime Enum: type, value: *const Enum) bool {
    return @as(*const u8, @ptrCast(value)).* < std.enums.values(Enum).len;
}

fn areGeneral(s: *const Shape) bool {
    return s.a.structure == .general and s.b.structure == .general and s.c.structure == .general;
}

pub fn layer(p: *Problem, given: *const api.Layer) Error!void {
    const s = &p.shape;
    if (!isOneOf(matrix.Activation, &given.activation)) return error.BadType;
    if (!areGeneral(s) or !s.hasNoFactors() or p.engine.finish.layer == null) return error.BadType;
    var sink: Layer = .{ .activation = given.activation };
    if (given.bias != 0) {
        if (!isOneOf(matrix.Type, &given.bias_type) or !given.bias_type.isRealFloat()) return error.BadType;
        sink.bias_row, sink.bias_type = .{ given.bias, given.bias_type };
        try view(&sink.bias(s).?, 1, s.n, 1);
    }
    if (given.residual & @as(usize, @intCast(s.c.type.bytes() - 1)) != 0) return error.Misaligned;
    if (given.residual != 0) sink.residual_offset = @bitCast(given.residual -% s.c.data);
    p.setSink(.{ .layer = sink });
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
    if (w.group_size == 0) w.group_size = if (w.storage == .i4) usual_group_size else w.k;
    w.group_size = std.math.clamp(w.group_size, 1, @max(w.k, 1));
    const has_codes = w.scales.data != 0;
    const is_b_right = if (has_codes) w.b.type.isByte() else w.b.type.isRealFloat() and w.zero_points.data == 0;
    if (!w.type.isRealFloat() or !is_b_right) return error.BadType;
    if (w.storage.float()) |stored| if (has_codes or (w.type.isHalf() and w.type != stored)) return error.BadType;
    for ([_]*const Matrix{ &pointer.scales, &pointer.zero_points }) |factors| {
        if (factors.data != 0 and !(try generalMatrix(factors, @divCeil(w.k, w.group_size), w.n)).type.isRealFloat()) {
            return error.BadType;
        }
    }
    return w;
}

/// Nearly every call is so far from each limit that a few operations on all its numbers at once
/// show it. Exact checks would take longer than a small product does.
inline fn isOrdinary(s: *const Shape) bool {
    const sizes: u64 = @bitCast(s.m | s.n | s.k | s.batch);
    var strides: u64 = 0;
    var addresses: u64 = 0;
    var is_usual = matrix.equals(s.alpha, 1) and matrix.equals(s.beta, 0);
    inline for (.{ &s.a, &s.b, &s.c }) |m| {
        strides |= @bitCast(m.row_stride | m.column_stride | m.batch_stride);
        addresses |= m.data;
        is_usual = is_usual and m.data != 0 and m.structure == .general and !m.conjugate;
    }
    const widest: u64 = @intCast(@max(s.a.type.scalarBytes(), s.b.type.scalarBytes(), s.c.type.scalarBytes()));
    return is_usual and sizes < 1 << 18 and strides < 1 << 36 and (strides | addresses) & (widest - 1) == 0;
}

/// The commonest small call, told from a few bits: one product of dense rows, with no factors. Most
/// of the shape's fields are then constants, and the compiler drops the code for other values.
/// Returns its engine, or null for any other call.
pub inline fn smallAndPlain(
    s: *Shape,
    comptime element: matrix.Type,
    given: *const api.Product,
    reproducible: bool,
) ?*const Engine {
    // A matrix's type, structure, triangle and conjugation lie in four adjacent bytes.
    const tags: [3]*const u32 = .{
        @ptrCast(@alignCast(&given.a.type)),
        @ptrCast(@alignCast(&given.b.type)),
        @ptrCast(@alignCast(&given.c.type)),
    };
    const factors: [4]u64 = @bitCast([4]f64{ given.alpha[0], given.alpha[1], given.beta[0], given.beta[1] });
    const scaled = (factors[0] ^ @as(u64, @bitCast(@as(f64, 1)))) | factors[1] | factors[2] | factors[3];
    const unusual = scaled | @intFromPtr(given.packed_b) | @as(u64, @bitCast(given.batch ^ 1));
    const sizes: u64 = @bitCast((given.m -% 1) | (given.n -% 1) | (given.k -% 1));
    const tag: u32 = @backingInt(element);
    if (unusual | sizes / small_side | (tags[0].* ^ tag) | (tags[1].* ^ tag) | (tags[2].* ^ tag) != 0) return null;

    const bytes = comptime element.bytes();
    const strides: u64 = @bitCast(given.a.row_stride | given.b.row_stride | given.c.row_stride);
    const addresses = given.a.data | given.b.data | given.c.data;
    const misaligned = (strides | addresses) & @as(u64, @intCast(element.scalarBytes() - 1));
    const gaps: u64 = @bitCast((given.a.column_stride ^ bytes) |
        (given.b.column_stride ^ bytes) | (given.c.column_stride ^ bytes));
    if (misaligned | gaps | strides >> 36 != 0 or given.a.data == 0 or given.b.data == 0 or given.c.data == 0) {
        return null;
    }
    s.* = .{
        .m = given.m,
        .n = given.n,
        .k = given.k,
        .a = .{ .data = given.a.data, .row_stride = given.a.row_stride, .column_stride = bytes, .type = element },
        .b = .{ .data = given.b.data, .row_stride = given.b.row_stride, .column_stride = bytes, .type = element },
        .c = .{ .data = given.c.data, .row_stride = given.c.row_stride, .column_stride = bytes, .type = element },
        .order = if (reproducible) .runs else .free,
    };
    return table.find(element, element, sumsFor(reproducible, false)) catch null;
}

fn structures(p: *const Problem, routine: Routine) Error!void {
    const s = &p.shape;
    if (routine == .gemm and areGeneral(s) and s.hasNoFactors()) return;
    const has_complex_factor = s.alpha[1] != 0 or s.beta[1] != 0;
    if (!s.a.type.isBlas() or p.engine.converts(s) or (has_complex_factor and !s.a.type.isComplex())) {
        return error.BadType;
    }
    const is_plain_b = s.b_form == .plain;
    const valid = switch (routine) {
        .gemm => !isTriangular(s.a) and !isTriangular(s.b) and !isTriangular(s.c) and (areGeneral(s) or is_plain_b),
        .rank2k => s.hasGeneralOperands() and s.c.structure != .general and !isTriangular(s.c),
        .trmm, .trsm => isTriangular(s.a) and s.c.structure == .general and is_plain_b,
    };
    if (!valid) return error.BadType;
}

fn isTriangular(m: Matrix) bool {
    return m.structure == .triangular or m.structure == .unit_triangular;
}

pub fn usable(b: *const Packed) Error!void {
    const needs_units = b.form == .panels and b.form.panels.engine.kind == .units;
    if (needs_units and !table.threadCanUseUnits()) return error.VectorLength;
}

/// The axes take the place of the product's own batch, and come from NumPy's aligned arrays.
pub inline fn stack(s: *Shape, axes: []Shape.Axis) Error!void {
    if (axes.len == 0) return;
    var items: i64 = 1;
    for (axes) |axis| items *|= if (axis.size >= 1) axis.size else return error.BadSize;
    if (s.batch != 1 or items *| @max(s.m, 1) *| @max(s.n, 1) >= limit) return error.BadSize;
    s.outer = axes;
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

pub fn decomposition(d: *const api.Decomposition) Error!void {
    if (!d.a.type.isBlas()) return error.BadType;
    // A slot is a 32-bit row.
    if (@max(d.rows, d.columns) > std.math.maxInt(i32) - 256) return error.BadSize;
    // No memory could hold the working copies of more, and their sizes would overflow.
    if (@max(d.rows, d.columns) *| @max(@min(d.rows, d.columns), d.sides) >= limit >> 8) return error.NoMemory;
    try view(&d.a, d.rows, d.columns, 1);
}

pub fn sumsFor(reproducible: bool, allow_f16_sums: bool) table.Sums {
    return if (reproducible) .reproducible else if (allow_f16_sums) .in_f16_if_faster else .usual;
}

pub inline fn product(p: *Problem, entry: *Entry, pointer: ?*const api.Product, routine: Routine) Error!void {
    const given = pointer orelse return error.NullPointer;
    const has_b = (routine == .gemm or routine == .rank2k) and given.packed_b == null;
    try enums(&given.a);
    try enums(&given.c);
    if (has_b) try enums(&given.b);
    p.* = .{ .engine = undefined, .shape = .{
        .m = given.m,
        .n = given.n,
        .k = given.k,
        .batch = given.batch,
        .a = given.a,
        .b = if (has_b) given.b else .dense(0, given.a.type, 0, 0),
        .c = given.c,
        .alpha = given.alpha,
        .beta = given.beta,
        .order = if (entry.reproducible and given.c.type.isFloat()) .runs else .free,
    } };
    if (given.packed_b) |b|
        try takePacked(p, entry, @ptrCast(@alignCast(b)))
    else
        try chooseEngine(p, sumsFor(entry.reproducible, given.allow_f16_sums and given.c.type == .f16));
    if (routine != .gemm or !isOrdinary(&p.shape)) try exactly(p, routine);
}

fn exactly(p: *Problem, routine: Routine) Error!void {
    const s = &p.shape;
    const has_b = (routine == .gemm or routine == .rank2k) and s.b_form == .plain;
    // Rounded here, so that every route agrees on which factors are 0 or 1.
    if (s.a.type == .f32 or s.a.type == .c64) for ([_]*f64{ &s.alpha[0], &s.alpha[1], &s.beta[0], &s.beta[1] }) |part| {
        part.* = @as(f32, @floatCast(part.*));
    };
    // Only a complex matrix stays marked as conjugated.
    s.a = s.a.conjugatedIf(false);
    s.b = s.b.conjugatedIf(false);
    try structures(p, routine);
    if (s.c.conjugate) return error.BadType;
    if (s.k < 0 or ((routine == .trmm or routine == .trsm) and (s.k != s.m or s.batch != 1))) return error.BadSize;
    try view(&s.c, s.m, s.n, s.batch);
    // Operands that will not be read need not exist.
    const batch = if (matrix.equals(s.alpha, 0) or s.m == 0 or s.n == 0) 0 else s.batch;
    try view(&s.a, s.m, s.k, batch);
    if (has_b) try view(&s.b, s.k, s.n, batch);
}
