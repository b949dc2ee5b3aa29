//! How a square is reduced: in one stage, or in two by way of a band. That decides the bits of a result, so it may
//! follow the machine, but never the threads of a call.
//!
//! One stage is all matrix-vector work on one core. Two move most of it into products, which threads and matrix units
//! can take, but the vectors must then go back through both.
const Method = @This();
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const matrix = @import("../../matrix.zig");
const real = matrix.real;

pub const Tuning = struct {
    /// The width of every band in the default mode. With 0 it is the one that is estimated to be fastest.
    band_columns: i64 = 0,
};
pub var tuning: Tuning = .{};

element: matrix.Type,
order: i64,
is_hermitian: bool,
has_vectors: bool,
/// The diagonals of the band beside the main one. The order itself stands for one stage.
width: i64,
/// So many sweeps go back onto the vectors together. More make deeper products, but with more zeros in them.
bundle: i64 = 32,
/// So many vectors go through the bundles together. A core keeps their part in its cache from one to the next.
strip: i64 = 128,

/// Steps of different sweeps must not meet in the lines and groups around their blocks.
const least_width = 8;
const widths = [_]i64{ 32, 48, 64 };

pub fn of(e: *const Engine, sums: Shape.Order, order: i64, is_hermitian: bool, has_vectors: bool) Method {
    var method: Method = .{
        .element = e.multiply.a_type,
        .order = order,
        .is_hermitian = is_hermitian,
        .has_vectors = has_vectors,
        .width = order,
    };
    // A product on a unit must be large to repay its call.
    if (e.kind == .units) method.strip = 512;
    if (sums == .runs) return method.reproducible();
    if (tuning.band_columns > 0) return method.withBand(e.kind, @max(tuning.band_columns, least_width));
    var best = method;
    for (widths) |width| if (2 * width < order) {
        const other = method.withBand(e.kind, width);
        if (other.ns(e) < best.ns(e)) best = other;
    };
    return best;
}

fn withBand(method: Method, kind: Engine.Kind, width: i64) Method {
    var result = method;
    if (width < method.order) result.width, result.bundle = .{ width, if (kind == .units) 32 else 16 };
    return result;
}

/// This is the same on every machine and in every release.
fn reproducible(method: Method) Method {
    const limits: [2]i64 = if (method.is_hermitian) .{ 512, 896 } else .{ 288, 640 };
    if (method.order <= limits[@intFromBool(method.has_vectors)]) return method;
    return method.withBand(.cores, if (method.has_vectors or method.order > 1536) 64 else 32);
}

pub fn hasBand(method: Method) bool {
    return method.width < method.order;
}

/// The kinds of vector: one for eigenvalues, and right and left for singular values.
pub fn sides(method: Method) usize {
    return if (!method.has_vectors) 0 else if (method.is_hermitian) 1 else 2;
}

// These were measured on an Intel Ice Lake.
/// Matrix-vector work takes so many times as long as a product's, from a core's own cache.
const vector_slowness = 3.6;
/// From further away, each triangle that it reads and writes adds this.
const far_slowness = 2.3;
/// For making the reflections of a step, and for the calls around a panel.
const step_ns = 250;
const panel_ns = 12_000;
/// A product is slowed by its edges, and as if its thin side had so many more columns.
const edge_slowness = 1.25;
const thin_columns = 16;

/// The time of one step of a sweep, with all of its blocks.
pub fn stepNs(method: Method, core: *const Engine) f64 {
    const macs = @as(i64, if (method.is_hermitian) 6 else 8) * method.width * method.width;
    return step_ns + vector_slowness * core.arithmeticNs(macs);
}

/// Of what differs between the methods.
fn ns(method: Method, e: *const Engine) f64 {
    const order, const width, const core = .{ real(method.order), real(method.width), e.core };
    const triangles: f64 = if (method.is_hermitian) 1 else 2;
    const cube = order * order * order;
    const reducing_macs = triangles * cube * 2 / 3;
    if (!method.hasBand()) {
        const bytes = triangles * order * order / 2 * real(method.element.bytes());
        // A product counts on only half of the cache.
        const near = @min(real(2 * core.traits.cache_bytes) / bytes, 1);
        const far_share = 1 - near * @sqrt(near);
        return reducing_macs * core.traits.mac_ns * (vector_slowness + triangles * far_slowness * far_share);
    }
    const chasing_ns = order * order / (2 * width) * method.stepNs(core);
    const panels_ns = triangles * order * (panel_ns / width + order * width / 2 * vector_slowness * core.traits.mac_ns);
    const returning_macs = real(method.sides()) * cube * (1 + real(method.bundle) / width);
    const macs = reducing_macs * (edge_slowness + thin_columns / width) + returning_macs * edge_slowness;
    // Halfway between a call on one thread and a call on all.
    return chasing_ns + panels_ns + macs * e.traits.mac_ns / @sqrt(real(e.traits.fast_count));
}
