//! The cost model of a matrix unit. The times are an M4's, as the profiler models them:
//! `make profile ARGS="--report engines"` shows how well they choose between the engines.
const contract = @import("../../contract/multiply.zig");
const real = @import("../../matrix.zig").real;
const Engine = @import("../Engine.zig");
const Shape = @import("../Shape.zig");
const core_time = @import("../cores/time.zig");

pub const Tuning = struct {
    /// For an outer product.
    unit_outer_ps: i64 = 285,
    /// For a vector that passes through ZA: a row of C that enters or leaves it, or a vector that is packed.
    unit_move_ps: i64 = 400,
    /// For beginning and ending the sums of ZA's tiles.
    unit_tiles_ps: i64 = 7500,
    /// For packing a vector whose elements must be interleaved, or are complex.
    unit_shuffle_ps: i64 = 1500,
    /// For widening one vector of narrow weights.
    unit_widen_ps: i64 = 1100,
    /// For taking a vector that a core has just written.
    unit_handover_ps: i64 = 2500,
    /// In a gemv: for four vectors of the matrix.
    unit_gemv_ps: i64 = 560,
    /// In a gemv: for each row that is added to the result.
    unit_gemv_row_ps: i64 = 850,
    /// In a gemv: for adding up each dot product.
    unit_gemv_dot_ps: i64 = 5500,
};
pub var tuning: Tuning = .{};

/// The tiles across the kernel's main shape.
const tiles_across = 4;

/// An outer product that widens takes twice as long.
fn outerPs(d: *const contract.Multiplier) f64 {
    return real(tuning.unit_outer_ps << @intFromBool(d.kr > 1));
}

pub fn macNs(d: *const contract.Multiplier) f64 {
    return outerPs(d) / 1000 * d.steps(1) * tiles_across / real(d.mr * d.nr);
}

pub fn ns(e: *const Engine, s: *const Shape, entry: contract.Entry) f64 {
    const ps = if (entry == .block) ofBlock(e, s) else ofVector(e, s, entry == .gemv_by_dots);
    const share: f64 = if (s.region() == .full) 1 else 0.5;
    // Whichever engine multiplies, it is the thread's core that finishes.
    return real(s.items()) * (share * ps / 1000 + core_time.finishing(e.core, s));
}

fn ofVector(e: *const Engine, s: *const Shape, by_dots: bool) f64 {
    const lines, const length = if (by_dots) .{ s.n, s.k } else .{ s.k, s.n };
    const each = real(if (by_dots) tuning.unit_gemv_dot_ps else tuning.unit_gemv_row_ps);
    // Rows take turns between more groups of ZA, each of which must be addressed.
    const quad = real(tuning.unit_gemv_ps) * @as(f64, if (by_dots) 1 else 1.4);
    return real(lines) * (count(length, e.multiply.nr) * quad + each);
}

fn ofBlock(e: *const Engine, s: *const Shape) f64 {
    const d = &e.multiply;
    const high, const wide, const mosaics = .{ count(s.m, d.mr), count(s.n * tiles_across, d.nr), count(s.n, d.nr) };
    // An outer product waits for the last on its tile, unless the steps are spread over spare tiles.
    const tiles = if (s.m <= d.mr and s.order == .free) wide else @max(high * wide, tiles_across);
    // Columns beyond the last whole tile are packed a vector at a time, and not four.
    const slim = @mod(wide, tiles_across) * real(slimShuffles(e, s) * tuning.unit_shuffle_ps);
    const packing = high * real(packingA(e, s)) + wide * real(packingB(e, s)) + slim;
    // Beginning a product costs as much as two more fillings of ZA, and going on to a stack's next item as one.
    const fillings = @max(high * wide / tiles_across, 1) + @as(f64, if (s.isStack()) 1 else 2);
    const moving = fillings * real(tuning.unit_tiles_ps) + real(s.m) * (2 * mosaics + 1) * real(tuning.unit_move_ps);
    return d.steps(s.k) * (tiles * outerPs(d) + packing) + moving;
}

/// For each vector. Elements must be interleaved unless they are contiguous along the depth, and complex ones turned.
fn packingA(e: *const Engine, s: *const Shape) i64 {
    const d = &e.multiply;
    const is_shuffled = d.a_type.isComplex() or (d.kr > 1 and !s.a.isRowMajor());
    const own = if (!is_shuffled) tuning.unit_move_ps else @divFloor(tuning.unit_shuffle_ps * @max(2 * d.kr - 2, 1), 2);
    return own + if (s.a.type == e.receives(s.a.type)) 0 else tuning.unit_handover_ps;
}

/// For each vector.
fn packingB(e: *const Engine, s: *const Shape) i64 {
    if (s.b_form == .panels) return 0;
    if (s.b_form != .plain and e.packsNarrow(s.b_form)) return tuning.unit_widen_ps;
    if (s.b_form != .plain or s.b.type != e.receives(s.b.type)) return tuning.unit_widen_ps + tuning.unit_handover_ps;
    if (e.multiply.b_in_place) return if (s.b.isRowMajor()) 0 else tuning.unit_move_ps;
    if (e.multiply.kr > 1 and !s.b.isRowMajor()) return tuning.unit_move_ps;
    // Complex columns go through ZA a slice at a time.
    return tuning.unit_shuffle_ps * @as(i64, if (e.multiply.a_type.isComplex() and !s.b.isRowMajor()) 3 else 1);
}

fn slimShuffles(e: *const Engine, s: *const Shape) i64 {
    if (s.b_form != .plain) return 0;
    return if (s.b.type.isByte()) 3 else @intFromBool(e.multiply.a_type.isComplex() and s.b.isRowMajor());
}

fn count(size: i64, each: i64) f64 {
    return real(@divCeil(size, each));
}
