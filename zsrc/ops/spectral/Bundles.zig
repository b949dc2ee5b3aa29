//! Applies the reflections of a band's sweeps to vectors.
//!
//! Those of one step in a few neighbouring sweeps are a bundle. Each begins one row below the last, so together they
//! are I - V inverse(S) V', as in `Qr`, which takes two products. The bundles of many sweeps are made ready, and then
//! each thread takes a strip of the vectors through all of them.
const Bundles = @This();
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const Qr = @import("../linalg/Qr.zig");
const Tools = @import("../linalg/Tools.zig");
const Shares = @import("../sharing/Shares.zig");
const Arena = @import("../Arena.zig");
const Band = @import("Band.zig");
const Method = @import("Method.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The vectors come from memory once for so many sweeps. This decides bits, so it is the same in every release.
const sweeps_at_once = 128;

method: Method,
/// Stacks of V, and of inverse(S) V'.
v: Matrix,
solved: Matrix,
/// As `Band.narrow` left them.
kept: Matrix = undefined,
tools: *const Tools = undefined,
sweeps: Range = undefined,
vectors: Matrix = undefined,
count: i64 = 0,

pub fn make(arena: *Arena, method: Method) Bundles {
    const steps = @divCeil(method.order, method.width);
    const count = steps * @divCeil(@min(sweeps_at_once, method.order), method.bundle);
    var stacks: [2]Matrix = @splat(.dense(0, method.element, method.bundle, mostRows(method)));
    for (&stacks) |*stack| stack.data = arena.bytes(count * stack.batch_stride);
    return .{ .method = method, .v = stacks[0].transposed(), .solved = stacks[1] };
}

fn mostRows(method: Method) i64 {
    return @min(method.width + method.bundle - 1, method.order);
}

const Own = struct {
    taus: Matrix,
    /// S, or inverse(S) V' times a strip.
    small: Matrix,

    fn make(arena: *Arena, method: Method) Own {
        return .{
            .taus = arena.byRows(method.element, 1, method.bundle),
            .small = arena.byRows(method.element, method.bundle, @max(method.bundle, method.strip)),
        };
    }
};

/// For each thread, beside what its products take.
pub fn workerBytes(method: Method) i64 {
    return Arena.measure(Own.make, .{method});
}

/// The vectors are `count` columns.
pub fn apply(bundles: *Bundles, t: *const Tools, kept: Matrix, vectors: Matrix, count: i64) Tools.Error!void {
    const method, const core = .{ bundles.method, t.engine.core };
    bundles.tools, bundles.kept, bundles.vectors, bundles.count = .{ t, kept, vectors, count };
    var end = method.order;
    while (end > Band.firstSweep(method)) : (end = bundles.sweeps.start) {
        bundles.sweeps = .{ .start = @max(end - sweeps_at_once, Band.firstSweep(method)), .end = end };
        const column_ns = core.arithmeticNs(2 * bundles.total() * method.bundle * mostRows(method));
        const making: Shares = .make(t.worker, core, bundles.total(), 1, 4 * matrix.real(method.bundle) * column_ns);
        try making.run(t.worker, t.bytesEach(), bundles, makeSome);
        const strips: Shares = .make(t.worker, core, count, method.strip, matrix.real(count) * column_ns);
        try strips.run(t.worker, t.bytesEach(), bundles, applyToSome);
    }
}

fn perStep(bundles: *const Bundles) i64 {
    return @divCeil(bundles.sweeps.len(), bundles.method.bundle);
}

fn total(bundles: *const Bundles) i64 {
    return bundles.perStep() * @divCeil(bundles.method.order - bundles.sweeps.start, bundles.method.width);
}

const Bundle = struct { sweep: i64, top: i64, rows: i64, count: i64, v: Matrix, solved: Matrix };

/// They are numbered in the order in which they apply: from the first step, and in each from the last sweeps.
/// Null for one that would begin below the band.
fn at(bundles: *const Bundles, number: i64) ?Bundle {
    const method, const each = .{ bundles.method, bundles.perStep() };
    const sweep = bundles.sweeps.start + (each - 1 - @mod(number, each)) * method.bundle;
    const top = sweep + @divFloor(number, each) * method.width;
    const count = @min(method.bundle, bundles.sweeps.end - sweep, method.order - top);
    if (count <= 0) return null;
    var v, var solved = .{ bundles.v.item(number), bundles.solved.item(number) };
    v.batch_stride, solved.batch_stride = .{ 0, 0 };
    const rows = @min(method.width + count - 1, method.order - top);
    return .{ .sweep = sweep, .top = top, .rows = rows, .count = count, .v = v, .solved = solved };
}

fn begin(bundles: *const Bundles, worker: Worker) struct { Tools, Own } {
    var t = bundles.tools.*;
    t.worker = worker;
    var arena: Arena = .{ .address = t.worker.take(workerBytes(bundles.method)) };
    return .{ t, .make(&arena, bundles.method) };
}

fn makeSome(bundles: *const Bundles, worker: Worker, share: Range, _: usize) Tools.Error!void {
    const t, const own = bundles.begin(worker);
    var number = share.start;
    while (number < share.end) : (number += 1) {
        const b = bundles.at(number) orelse continue;
        Tools.bzero(b.v.data, @intCast(b.count * b.v.column_stride));
        var j: i64 = 0;
        while (j < b.count) : (j += 1) {
            const from = bundles.kept.at(b.top + j, b.sweep + j);
            staging.copy(t.engine.core, @min(bundles.method.width, b.rows - j), 1, from, b.v.at(j, j));
            own.taus.put(0, j, from.get(0, 0));
            b.v.put(j, j, matrix.one);
        }
        const reflections: Qr.Reflections = .{ .v = b.v, .rows = b.rows, .count = b.count, .taus = own.taus };
        const triangle = try Qr.triangleOf(&t, reflections, own.small);
        staging.copy(t.engine.core, b.count, b.rows, Tools.adjoint(b.v), b.solved);
        try t.solve(b.count, b.rows, triangle, b.solved);
    }
}

fn applyToSome(bundles: *const Bundles, worker: Worker, share: Range, _: usize) Tools.Error!void {
    const t, const own = bundles.begin(worker);
    var left = share;
    while (left.take(bundles.method.strip)) |strip| for (0..@intCast(bundles.total())) |number| {
        const b = bundles.at(@intCast(number)) orelse continue;
        const part = bundles.vectors.at(b.top, strip.start);
        try worker.pollBefore(t.engine.arithmeticNs(2 * b.count * b.rows * strip.len()));
        try t.multiply(.set, b.count, strip.len(), b.rows, b.solved, part, own.small);
        try t.multiply(.subtract, b.rows, strip.len(), b.count, b.v, own.small, part);
    };
}
