//! The functions of pysme.h and pysme_private.h that pack a matrix ahead of time, and read it back.
const table = @import("../engine/table.zig");
const Matrix = @import("../matrix.zig").Matrix;
const Packed = @import("../ops/packed/Packed.zig");
const layout = @import("../ops/packed/layout.zig");
const cpu = @import("../runtime/cpu.zig");
const Entry = @import("Entry.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");
const Error = Entry.Error;
const Options = ?*const api.Options;
const Status = api.Status;

fn pack(given: ?*const Matrix, k: i64, n: i64, allow_f16_sums: bool, options: Options, result: ?**Packed) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .as_set);
    defer entry.end();
    const b = try validate.generalMatrix(given, k, n);
    const to = result orelse return error.NullPointer;
    const engine = try table.find(b.type, b.type, validate.sumsFor(entry.reproducible, allow_f16_sums));
    to.* = try .create(entry.worker(), engine, b, k, n);
}

export fn pysme_pack(b: ?*const Matrix, k: i64, n: i64, allow_f16_sums: bool, result: ?**Packed) Status {
    return Entry.status(pack(b, k, n, allow_f16_sums, null, result));
}

export fn _pysme_pack_with(
    b: ?*const Matrix,
    k: i64,
    n: i64,
    allow_f16_sums: bool,
    options: Options,
    result: ?**Packed,
) Status {
    return Entry.status(pack(b, k, n, allow_f16_sums, options, result));
}

fn packNarrow(given: ?*const api.Weights, how: api.Quantisation, options: Options, result: ?**Packed) Error!void {
    var entry: Entry = undefined;
    // In the standard modes, so that weights are quantised alike everywhere.
    try entry.begin(options, .reproducible);
    defer entry.end();
    const weights = try validate.weights(given);
    const to = result orelse return error.NullPointer;
    to.* = try .createNarrow(entry.worker(), weights, how);
}

export fn pysme_pack_narrow(weights: ?*const api.Weights, options: Options, result: ?**Packed) Status {
    return Entry.status(packNarrow(weights, .{}, options, result));
}

export fn pysme_pack_quantised(
    weights: ?*const api.Weights,
    how: api.Quantisation,
    options: Options,
    result: ?**Packed,
) Status {
    return Entry.status(packNarrow(weights, how, options, result));
}

export fn _pysme_narrow_bytes(b: *const Packed, described: *api.Layout, count: *i64) usize {
    const weights = &b.form.narrow;
    described.*, count.* = .{ .of(weights, b.k, b.n, b.rounds_a), layout.bytes(weights, b.n, weights.shifts != 0) };
    return weights.codes;
}

export fn _pysme_adopt_narrow(
    given: *const api.Layout,
    data: [*]const u8,
    count: usize,
    copies: bool,
    result: **Packed,
) Status {
    _ = @import("Machine.zig").get();
    const is_aligned = @intFromPtr(data) % @alignOf(f64) == 0;
    result.* = Packed.adopt(given.*, data[0..count], copies or !is_aligned) catch |err| return Entry.status(err);
    return .ok;
}

/// All the columns, unless some are named.
fn unpack(given: ?*const Packed, columns: ?[]const i64, destination: ?*const Matrix) Error!void {
    const float_state: cpu.FloatState = .read();
    defer float_state.restore();
    float_state.withStandardModes().restore();
    const b = given orelse return error.NullPointer;
    const to = try validate.generalMatrix(destination, b.k, if (columns) |some| @intCast(some.len) else b.n);
    if (to.type != b.type or to.conjugate) return error.BadType;
    try validate.usable(b);
    const some = columns orelse return b.unpack(.{ .end = b.n }, to);
    for (some) |column| if (column < 0 or column >= b.n) return error.BadSize;
    for (some, 0..) |column, place| b.unpack(.{ .start = column, .end = column + 1 }, to.at(0, @intCast(place)));
}

export fn pysme_unpack(b: ?*const Packed, to: ?*const Matrix) Status {
    return Entry.status(unpack(b, null, to));
}

export fn pysme_unpack_columns(b: ?*const Packed, columns: ?[*]const i64, count: i64, to: ?*const Matrix) Status {
    if (count < 0) return .bad_size;
    if (columns == null and count > 0) return .null_pointer;
    return Entry.status(unpack(b, if (columns) |some| some[0..@intCast(count)] else &.{}, to));
}

export fn pysme_packed_bytes(b: ?*const Packed) usize {
    return (b orelse return 0).bytes();
}

export fn pysme_packed_free(b: ?*Packed) void {
    (b orelse return).destroy();
}
