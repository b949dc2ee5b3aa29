//! The functions of pysme.h and pysme_private.h that multiply.
const Direct = @import("../engine/Direct.zig");
const Shape = @import("../engine/Shape.zig");
const choice = @import("../engine/choice.zig");
const Type = @import("../matrix.zig").Type;
const symmetric = @import("../ops/level3/symmetric.zig");
const triangular = @import("../ops/level3/triangular.zig");
const matmul = @import("../ops/matmul/matmul.zig");
const Problem = @import("../product/Problem.zig");
const Entry = @import("Entry.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");
const Axis = Shape.Axis;
const Error = Entry.Error;
const Options = ?*const api.Options;
const Product = api.Product;
const Status = api.Status;

inline fn compute(
    comptime routine: api.Routine,
    given: ?*const Product,
    axes: []Axis,
    options: Options,
    mode: api.Mode,
) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, mode);
    defer entry.end();
    if (routine == .gemm and axes.len == 0 and given != null) inline for (.{ .f32, .f64 }) |element| {
        const has_type = @as(*const u8, @ptrCast(&given.?.a.type)).* == @backingInt(@as(Type, element));
        var small: Shape = undefined;
        const usual = if (has_type) validate.smallAndPlain(&small, element, given.?, entry.reproducible) else null;
        if (usual) |found| if (choice.atSight(found, &small)) |engine| {
            if (Direct.of(engine, &small)) |direct| return direct.run(entry.worker(), engine, &small);
        };
    };
    return computeAny(routine, &entry, given, axes, mode);
}

/// Apart, so that a small product does not pay for its registers and its stack.
noinline fn computeAny(
    comptime routine: api.Routine,
    entry: *Entry,
    given: ?*const Product,
    axes: []Axis,
    mode: api.Mode,
) Error!void {
    var p: Problem = undefined;
    try validate.product(&p, entry, given, routine);
    try validate.stack(&p.shape, axes);
    return switch (routine) {
        .gemm => matmul.run(entry.worker(), &p, algorithm(mode)),
        .rank2k => symmetric.rank2K(entry.worker(), &p),
        .trmm, .trsm => triangular.run(entry.worker(), p.engine, &p.shape, routine == .trsm),
    };
}

pub fn algorithm(mode: api.Mode) matmul.Algorithm {
    return if (mode == .strassen) .fewer_multiplications else .usual;
}

pub export fn pysme_gemm(product: ?*const Product, options: Options) Status {
    return _pysme_gemm_stack(product, &[0]Axis{}, 0, options, .as_set);
}

export fn pysme_gemm_reproducible(product: ?*const Product, options: Options) Status {
    return _pysme_gemm_stack(product, &[0]Axis{}, 0, options, .reproducible);
}

export fn _pysme_gemm_stack(
    product: ?*const Product,
    axes: [*]Axis,
    count: usize,
    options: Options,
    mode: api.Mode,
) Status {
    return Entry.status(compute(.gemm, product, axes[0..count], options, mode));
}

pub export fn pysme_rank2k(product: ?*const Product, options: Options) Status {
    return Entry.status(compute(.rank2k, product, &.{}, options, .as_set));
}

pub export fn pysme_trmm(product: ?*const Product, options: Options) Status {
    return Entry.status(compute(.trmm, product, &.{}, options, .as_set));
}

pub export fn pysme_trsm(product: ?*const Product, options: Options) Status {
    return Entry.status(compute(.trsm, product, &.{}, options, .as_set));
}

fn linear(given: ?*const Product, layer: ?*const api.Layer, axes: []Axis, options: Options, mode: api.Mode) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, mode);
    defer entry.end();
    var product = (given orelse return error.NullPointer).*;
    product.allow_f16_sums = false;
    var p: Problem = undefined;
    try validate.product(&p, &entry, &product, .gemm);
    try validate.layer(&p, layer orelse return error.NullPointer);
    try validate.stack(&p.shape, axes);
    try matmul.run(entry.worker(), &p, .usual);
}

export fn pysme_linear(product: ?*const Product, layer: ?*const api.Layer, options: Options) Status {
    return Entry.status(linear(product, layer, &.{}, options, .as_set));
}

export fn _pysme_linear_stack(
    product: ?*const Product,
    layer: ?*const api.Layer,
    axes: [*]Axis,
    count: usize,
    options: Options,
    mode: api.Mode,
) Status {
    return Entry.status(linear(product, layer, axes[0..count], options, mode));
}
