//! The functions of pysme.h and pysme_private.h that pack a matrix ahead of time, and read it back.
const table = @import("../engine/table.zig");
const Matrix = @import("../matrix.zig").Matrix;
const Packed = @import("../ops/packed/Packed.zig");
const narrow = @import("../ops/packed/narrow.zig");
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

fn packNarrow(given: ?*const api.Weights, options: Options, result: ?**Packed) Error!void {
    var entry: Entry = undefined;
    // In the standard modes, so that weights are quantised alike everywhere.
    try entry.begin(options, .reproducible);
    defer entry.end();
    const weights = try validate.weights(given);
    const to = result orelse return error.NullPointer;
    to.* = try .createNarrow(entry.worker(), weights);
}

export fn pysme_pack_narrow(weights: ?*const api.Weights, options: Options, result: ?**Packed) Status {
    return Entry.status(packNarrow(weights, options, result));
}

export fn _pysme_unpack_codes(b: *const Packed, codes: [*]i16, scales: [*]f64, zero_points: [*]f64) void {
    narrow.unpackCodes(&b.form.narrow, b.k, b.n, codes, scales, zero_points);
}

fn unpack(given: ?*const Packed, destination: ?*const Matrix) Error!void {
    const float_state: cpu.FloatState = .read();
    defer float_state.restore();
    float_state.withStandardModes().restore();
    const b = given orelse return error.NullPointer;
    const to = try validate.generalMatrix(destination, b.k, b.n);
    if (to.type != b.type or to.conjugate) return error.BadType;
    try validate.usable(b);
    b.unpack(.{ .end = b.n }, to);
}

export fn pysme_unpack(b: ?*const Packed, to: ?*const Matrix) Status {
    return Entry.status(unpack(b, to));
}

export fn pysme_packed_bytes(b: ?*const Packed) usize {
    return (b orelse return 0).bytes();
}

export fn pysme_packed_free(b: ?*Packed) void {
    (b orelse return).destroy();
}
