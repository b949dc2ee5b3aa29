//! The cost model of a core, and the choice that it makes: whether the lanes of a vector should run
//! along n, along m by computing the transpose, or along k. Costs are counted in slots, each of which is
//! the time of one vector multiply-add.
const std = @import("std");
const contract = @import("../../contract/multiply.zig");
const matrix = @import("../../matrix.zig");
const Engine = @import("../Engine.zig");
const Shape = @import("../Shape.zig");
const cutting = @import("cut.zig");
const profile = @import("../profile.zig");
const Entry = contract.Entry;
const Matrix = matrix.Matrix;
const real = matrix.real;

pub const Tuning = struct {
    /// Another way than the usual one must take at most this share of its time, which allows for error.
    other_way_percent: i64 = 90,
    /// For a shuffle. Widening a vector, or adding up its lanes, takes two.
    shuffle_slots: i64 = 2,
    /// For copying or writing a vector within L1.
    move_slots: i64 = 3,
    /// For beginning and ending a tile, or a pass over a row.
    tile_slots: i64 = 30,
    /// For each item of a stack whose sums must be copied into place.
    item_copy_slots: i64 = 150,
    /// For writing part of a vector in pieces, where there are no mask registers.
    ragged_slots: i64,
    /// What a dot product's load costs beside an aligned one, since it often crosses a cache line.
    dots_load_percent: i64,
    /// For each step of depth, where lanes pick their factors out of a vector that holds several items.
    pick_slots: i64,
    /// A stack must be this long to repay the table by which lanes pick their factors.
    lane_table_items: i64 = 64,
    /// Items up to this size are multiplied an element at a time sooner than they are packed.
    tiny_macs: i64 = 48,

    pub fn of(hardware: profile.Hardware) Tuning {
        if (!hardware.has_short_vectors) return .{ .ragged_slots = 0, .dots_load_percent = 200, .pick_slots = 3 };
        const has_masked_loads = @import("builtin").cpu.arch == .x86_64;
        return .{ .ragged_slots = if (has_masked_loads) 5 else 12, .dots_load_percent = 150, .pick_slots = 7 };
    }
};
pub var tuning: Tuning = undefined;

/// A gemv by rows keeps its sums in registers if they fit in this many vectors: HELD_VECTORS in gemv.h.
const held_vectors = 8;
/// Dense rows up to this long meet a vector by fixed shuffles: SHORT_ROW_DEPTH in tiny.h.
const short_row_depth = 4;
/// For counting a step, moving on and branching.
const loop_instructions = 3;
/// A product of no more depth than this only waits for its writes.
pub const row_by_row_depth = 2;

pub fn slotNs() f64 {
    return real(profile.tuning.slot_ps) / 1000;
}

/// The time to read elements from beyond L1 and to write them back.
pub fn moving(e: *const Engine, elements: f64) f64 {
    return 2 * fetching(&e.multiply, elements) * slotNs();
}

fn fetching(d: *const contract.Multiplier, elements: f64) f64 {
    return elements / real(d.lanes) * real(profile.tuning.fetch_slots);
}

/// The time that a sink takes over the sums of one item, beyond storing them.
pub fn finishing(e: *const Engine, s: *const Shape) f64 {
    // A reproducible sum cannot grow in C if it has several runs, or factors and several blocks.
    const is_deep = s.order == .runs and s.k > 2 * Shape.tuning.few_rows;
    const is_apart = s.hasRuns() or (is_deep and !s.hasNoFactors());
    if (s.c.type == e.multiply.sum_type and s.allowance.only_stores and !is_apart) return 0;
    const passes = if (s.hasRuns()) 1 + @divCeil(s.k, Shape.run_depth) else 1;
    const vectors = real(passes) * real(s.m) * count(real(s.n), real(e.multiply.lanes));
    return vectors * (real(tuning.move_slots + profile.tuning.fetch_slots) + chores(2 * loop_instructions)) * slotNs();
}

pub fn ns(e: *const Engine, s: *const Shape, entry: Entry) f64 {
    const w: Way = .of(e, s, false);
    const share: f64 = if (s.region() == .full) 1 else 0.5;
    // The other entries read each element once, and multiply while they wait for the next.
    const fetched = if (entry == .block) w.m * w.k + w.k * w.n + share * w.m * w.n else w.m * w.n;
    const is_widened = s.b_form.isNarrow() or e.receives(s.b.type) != s.b.type;
    const widening = if (is_widened) w.k / real(w.d.kr) * count(w.n, w.lanes) * 2 * real(tuning.shuffle_slots) else 0;
    return real(s.items()) * ((w.slots(entry) + fetching(w.d, fetched) + widening) * slotNs() + finishing(e, s));
}

/// Leaves the usual entry and way round only for a clear gain, and rewrites the shape if it does.
pub fn improve(e: *const Engine, s: *Shape, usual: Entry) Entry {
    if (e.converts(s) or !s.mayTranspose() or !s.hasGeneralOperands() or s.a.conjugate or s.b.conjugate) return usual;
    if (isTooSmallToPack(e, s)) return .tiny;
    const ways = [_]Way{ .of(e, s, false), .of(e, s, true) };
    if (!ways[0].suits(usual)) return usual;
    var best, var is_transposed = .{ usual, false };
    var least = ways[0].slots(usual) * real(tuning.other_way_percent) / 100;
    inline for (.{ .block, .gemv_by_dots, .gemv_by_rows, .tiny }) |entry| for (&ways, 0..) |*way, place| {
        if ((entry == usual and place == 0) or !way.suits(entry)) continue;
        const slots = way.slots(entry);
        if (slots < least) best, is_transposed, least = .{ entry, place == 1, slots };
    };
    if (is_transposed) s.transpose();
    if (best == .tiny or (best == .gemv_by_rows and s.m > 1)) s.makeItemsOfRows();
    return best;
}

fn isTooSmallToPack(e: *const Engine, s: *const Shape) bool {
    if (!s.isStack() or e.multiply.tiny == null or !s.isPlain()) return false;
    if (s.macs() > tuning.tiny_macs and !fitsWindows(e, s)) return false;
    const b_stays = e.multiply.b_in_place and (s.b.isRowMajor() or (s.n == 1 and s.b.isColumnMajor()));
    // Its sums start from zero, so a chain must fit in one block.
    return !(b_stays and s.a.isContiguous()) and s.k <= @import("../Cut.zig").tuning.most_depth;
}

/// Whether whole items of a stack lie within windows of two vectors, from which lanes can pick their factors.
fn fitsWindows(e: *const Engine, s: *const Shape) bool {
    const d = &e.multiply;
    const widest = @max(s.a.batch_stride, s.b.batch_stride, s.m *| s.n *| s.a.type.bytes());
    return s.k <= d.window_depth and s.batch >= tuning.lane_table_items and widest <= 2 * d.lanes * s.a.type.bytes();
}

/// One item, as it is or transposed.
const Way = struct {
    s: *const Shape,
    d: *const contract.Multiplier,
    m: f64,
    n: f64,
    k: f64,
    lanes: f64,
    a: Matrix,
    b: Matrix,
    c: Matrix,

    fn of(e: *const Engine, s: *const Shape, transposed: bool) Way {
        return .{
            .s = s,
            .d = &e.multiply,
            .m = real(if (transposed) s.n else s.m),
            .n = real(if (transposed) s.m else s.n),
            .k = real(s.k),
            .lanes = real(e.multiply.lanes),
            .a = if (transposed) s.b.transposed() else s.a,
            .b = if (transposed) s.a.transposed() else s.b,
            .c = if (transposed) s.c.transposed() else s.c,
        };
    }

    /// Whether the entry can do it, and is worth an estimate.
    inline fn suits(w: *const Way, entry: Entry) bool {
        const may_be_many = w.d.dot_rows > 1 and w.m <= real(Shape.tuning.thin_side) and w.s.order == .free;
        return switch (entry) {
            // A lone row never repays transposing B.
            .block => w.m > 1 or w.n == 1 or w.b.isRowMajor(),
            .gemv_by_dots => w.b.isColumnMajor() and (w.m == 1 or may_be_many),
            .gemv_by_rows => if (w.m > 1) w.suitsRowByRow() else !w.b.isColumnMajor() or w.k == 1 or w.isStepped(),
            .tiny => w.rowsInAWindow() >= 1,
            .narrow_block => false,
        };
    }

    inline fn slots(w: *const Way, entry: Entry) f64 {
        return switch (entry) {
            .block => w.ofTiles(),
            .gemv_by_dots => w.ofDots(),
            .gemv_by_rows => w.ofRows(),
            .tiny => if (w.s.isStack()) w.m * w.n * (w.k + real(tuning.move_slots)) else w.ofWindows(),
            .narrow_block => w.m * w.k * count(w.n, w.lanes),
        };
    }

    fn ofTiles(w: *const Way) f64 {
        const move = real(tuning.move_slots);
        const high, const wide = .{ count(w.m, real(w.d.mr)), count(w.n, real(w.d.nr)) };
        const vectors, const steps = .{ count(w.n, w.lanes), w.d.steps(w.s.k) };
        const spreads = w.s.order == .free and w.s.k >= Shape.tuning.spread_steps;
        const turns = if (spreads) @max(whole(real(w.d.nr), w.lanes * vectors), 1) else 1;
        // A step is bound by its multiply-adds, by its loads, or by the wait for the previous step.
        const waiting = high * wide * real(profile.tuning.latency_slots) / turns;
        const loads = w.m * wide + vectors * high;
        const work = @max(w.m * vectors, loads) + chores(2 * vectors * high + if (w.keepsA()) w.m * wide else 0);
        const step = @max(work, waiting);
        const share: f64 = if (w.s.region() == .full) 1 else @min(0.5 + w.lanes / w.n, 1);

        const a_stays = (w.a.isRowMajor() or w.k == 1) and w.d.a_in_place;
        const a = if (a_stays) 0 else high * steps * real(profile.tuning.gather_slots);
        const is_b_transposed = w.s.b_form == .plain and !w.b.isRowMajor() and w.n > 1;
        const b_stays = high == 1 and w.d.b_in_place;
        const b = if (is_b_transposed) w.transposing(w.k, w.n) else if (b_stays) 0 else vectors * steps * move;
        const ragged = if (vectors * w.lanes > w.n) real(tuning.ragged_slots) else 0;
        const c = w.m * (vectors * move + ragged) + high * wide * real(tuning.tile_slots);
        return share * (steps * step + c) + a + b + chores(w.packing()) + w.placing();
    }

    fn keepsA(w: *const Way) bool {
        const suits_strides = w.a.isRowMajor() or (w.d.b_in_place and w.n <= real(Shape.tuning.thin_side));
        return w.d.a_in_place and suits_strides and w.n <= real(profile.tuning.a_in_place_tiles * w.d.nr);
    }

    /// The instructions of packing that `ofTiles` leaves out, as counted in NEON's kernels.
    fn packing(w: *const Way) f64 {
        const is_byte, const steps = .{ w.d.b_type.isByte(), w.d.steps(w.s.k) };
        const high, const wide = .{ count(w.m, real(w.d.mr)), count(w.n, real(w.d.nr)) };
        const a_step: f64 = if (w.keepsA()) 0 else if (!is_byte) 35 else if (w.a.isRowMajor()) 50 else 120;
        const keeps_b = w.d.b_in_place and w.b.isRowMajor() and w.m <= real(Shape.tuning.thin_side);
        const is_ragged = count(w.n, w.lanes) * w.lanes > w.n;
        if (keeps_b) return steps * high * (a_step + @as(f64, if (is_ragged) 8 else 0));
        const b_step: f64 = if (is_byte and w.b.isRowMajor()) 180 else 8 + 8 * w.unpacking();
        const each_item = 600;
        return steps * (high * a_step + if (w.s.b_form == .plain) wide * b_step else 0) + each_item;
    }

    /// Whether the items of a stack have a B of every other element, which two loads and a shuffle read.
    fn isStepped(w: *const Way) bool {
        const is_own = w.d.gemv_takes_any_strides and w.b.type == w.d.b_type;
        return is_own and w.s.isStack() and w.b.column_stride == 2 * w.b.type.bytes() and w.n >= w.lanes;
    }

    /// Several rows of A may go one after another, which writes a shallow product's C in a single stream.
    fn suitsRowByRow(w: *const Way) bool {
        const is_long = w.n >= held_vectors * real(w.d.nr) and w.c.isRowMajor();
        const is_near = w.m * w.n * real(w.c.type.bytes()) <= real(profile.tuning.row_by_row_bytes);
        const is_own = w.a.type.isBlas() and w.c.type == w.d.sum_type;
        return w.k <= row_by_row_depth and is_long and is_near and is_own and w.s.mayMakeItemsOfRows();
    }

    fn ofRows(w: *const Way) f64 {
        const move, const tile = .{ real(tuning.move_slots), real(tuning.tile_slots) };
        const latency, const vectors = .{ real(profile.tuning.latency_slots), count(w.n, w.lanes) };
        if (w.m > 1) return w.m * (vectors * w.k + tile);
        if (w.b.isColumnMajor() and w.k > 1) return w.k * (vectors * (real(tuning.shuffle_slots) + move) + tile);
        const is_held = w.b.isRowMajor() and w.n >= w.lanes and vectors <= held_vectors and w.a.type.isBlas();
        const row = vectors + chores(vectors * (1 + w.unpacking()));
        if (is_held) return w.k * @max(row + 1, latency) + vectors * move + tile;
        // Otherwise the sums are passed over for every few rows of B.
        const gathering = if (w.b.isRowMajor()) 0 else @min(w.n, w.lanes) * latency;
        return w.k * (@max(row, latency) + gathering) +
            count(w.k, cutting.gemv_lines / 2) * (vectors * move + tile);
    }

    fn ofDots(w: *const Way) f64 {
        const columns: f64 = if (w.m * w.n == 1) 1 else 4;
        const high, const wide = .{ count(w.m, real(w.d.dot_rows)), count(w.n, columns) };
        const sums = w.m * columns * @as(f64, if (w.a.type.isComplex()) 2 else 1);
        const loading = (w.m + high * columns) * real(tuning.dots_load_percent) / 100;
        const beside = @min(sums, loading) + high * (loop_instructions + columns * w.unpacking());
        const work = @max(sums, loading) + chores(beside);
        const step = @max(work, high * real(profile.tuning.latency_slots) * columns / 4);
        const adding_up = sums * 2 * real(tuning.shuffle_slots) + high * real(tuning.tile_slots);
        const a = if (w.a.isRowMajor()) 0 else w.transposing(w.m, w.k);
        const blocks = if (w.m > 1) count(w.k, real(cutting.dotsDepth(@intFromFloat(w.m), w.a.type.bytes()))) else 1;
        return wide * (count(w.k, w.lanes) * step + blocks * adding_up) + a + w.placing();
    }

    /// The instructions that make a loaded vector of B ready to be multiplied.
    fn unpacking(w: *const Way) f64 {
        return if (w.d.b_type.isByte()) 3 else if (w.d.b_type.isHalf() or w.d.b_type.isComplex()) 1.5 else 0;
    }

    /// How many short rows of A fit in a window of two vectors, as items of a stack. 0 if that cannot be done.
    fn rowsInAWindow(w: *const Way) f64 {
        if (w.k > real(w.d.window_depth) or w.m < real(tuning.lane_table_items) or !w.s.mayMakeItemsOfRows()) return 0;
        const a_is_dense = w.a.row_stride > 0 and (w.k == 1 or w.a.isRowMajor());
        const c_is_dense = real(w.c.row_stride) == w.n * real(w.c.type.bytes()) and (w.n == 1 or w.c.isRowMajor());
        if (!a_is_dense or !c_is_dense) return 0;
        return whole(2 * w.lanes, @max(w.n, w.k, real(w.a.row_stride) / real(w.a.type.bytes())));
    }

    fn ofWindows(w: *const Way) f64 {
        const are_dense = w.a.type.isBlas() and real(w.a.row_stride) == w.k * real(w.a.type.bytes());
        if (are_dense and w.n == 1 and w.k >= 2 and w.k <= short_row_depth) {
            return count(w.m, w.lanes) * (w.k * (1 + real(tuning.shuffle_slots)) + real(tuning.move_slots));
        }
        const rows = w.rowsInAWindow();
        const table = rows * w.n * w.k * real(tuning.tile_slots);
        const vector = real(tuning.pick_slots) * w.k + 2 * real(tuning.move_slots);
        return table + w.m / rows * count(rows * w.n, w.lanes) * vector;
    }

    /// For copying sums into a C whose rows are not contiguous.
    fn placing(w: *const Way) f64 {
        if (w.n == 1 or w.c.isRowMajor()) return 0;
        const call = if (w.s.isStack()) real(tuning.item_copy_slots) else 0;
        const is_copy = w.s.hasNoFactors() and w.c.type == w.d.a_type and w.c.type.isBlas() and w.c.isColumnMajor();
        if (is_copy) return call + w.transposing(w.n, w.m) + w.n * real(tuning.move_slots);
        return call + w.m * w.n * real(tuning.move_slots);
    }

    /// For making rows out of columns: a shuffle for each vector and each halving.
    fn transposing(w: *const Way, rows: f64, columns: f64) f64 {
        const size = @min(w.lanes, real(std.math.ceilPowerOfTwoAssert(u64, @intFromFloat(@min(rows, columns)))));
        const rounds = real(std.math.log2_int(u64, @intFromFloat(size)));
        const squares = count(@max(rows, columns), w.lanes) * count(@min(rows, columns), size);
        return squares * (size * rounds * real(tuning.shuffle_slots) + (size + w.lanes) * real(tuning.move_slots) / 2);
    }
};

fn chores(instructions: f64) f64 {
    return instructions * real(profile.tuning.chore_percent) / 100;
}

/// Rounds down through an integer, since the oldest x86-64 has no instruction that rounds.
fn whole(size: f64, each: f64) f64 {
    return real(std.math.lossyCast(i64, size / each));
}

fn count(size: f64, each: f64) f64 {
    return whole(size + each - 1, each);
}
