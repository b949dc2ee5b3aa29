//! Along which side of a product the lanes of a core's vectors should run: along n, along m by
//! computing the transpose, or along k. Each way's time is estimated in vector multiply-adds.
const std = @import("std");
const Tuning = @import("../Tuning.zig");
const Descriptor = @import("../kernel.zig").Descriptor;
const matrix = @import("../matrix.zig");
const Entry = @import("Nest.zig").Entry;
const Problem = @import("Problem.zig");
const blocking = @import("blocking.zig");
const Matrix = matrix.Matrix;
const real = matrix.real;

/// HELD_VECTORS in gemv.h.
const held_vectors = 8;

/// Transposes the problem if that is faster. As it comes, it is the usual way, which is left only
/// for a clear gain.
pub fn choose(p: *Problem, usual: Entry) Entry {
    const ways = [_]Way{ .of(p, false), .of(p, true) };
    var best: struct { Entry, *const Way } = .{ usual, &ways[0] };
    var least = (ways[0].time(usual) orelse return usual) * real(p.tuning.other_way_percent) / 100;
    inline for (.{ .block, .gemv_by_dots, .gemv_by_rows, .tiny }) |entry| for (&ways) |*way| {
        if (entry == usual and way == &ways[0]) continue;
        const time = way.time(entry) orelse continue;
        if (time >= least) continue;
        best = .{ entry, way };
        least = time;
    };
    if (best[1] != &ways[0]) p.transpose();
    return best[0];
}

const Way = struct {
    p: *const Problem,
    d: *const Descriptor,
    t: *const Tuning,
    m: f64,
    n: f64,
    k: f64,
    lanes: f64,
    a: Matrix,
    b: Matrix,
    c: Matrix,

    fn of(p: *const Problem, transposed: bool) Way {
        const d = &p.kernel.descriptor;
        return .{
            .p = p,
            .d = d,
            .t = p.tuning,
            .m = real(if (transposed) p.n else p.m),
            .n = real(if (transposed) p.m else p.n),
            .k = real(p.k),
            .lanes = real(d.lanes),
            .a = if (transposed) p.b.transposed() else p.a,
            .b = if (transposed) p.a.transposed() else p.b,
            .c = if (transposed) p.c.transposed() else p.c,
        };
    }

    /// Null if the entry cannot do it.
    inline fn time(w: *const Way, entry: Entry) ?f64 {
        return switch (entry) {
            .block => w.ofTiles(),
            .gemv_by_dots => w.ofDots(),
            .gemv_by_rows => w.ofRows(),
            .tiny => w.ofWindows(),
        };
    }

    fn ofTiles(w: *const Way) ?f64 {
        const t = w.t;
        // A lone row never repays transposing.
        if (w.m == 1 and w.n > 1 and !w.b.isRowMajor()) return null;
        const high, const wide, const vectors = .{ count(w.m, real(w.d.mr)), count(w.n, real(w.d.nr)), count(w.n, w.lanes) };
        const steps = w.k * real(@as(i64, 1) << @intFromBool(w.d.a_type.isComplex())) / real(w.d.kr);
        const spread = if (w.p.mayReorder() and w.k >= real(t.kernel.spread_steps)) @max(whole(real(w.d.nr), w.lanes * vectors), 1) else 1;
        const step = @max(w.m * vectors, w.m * wide + vectors * high, high * wide * real(t.latency_slots) / spread);
        const share: f64 = if (w.p.region() == .full) 1 else @min(0.5 + w.lanes / w.n, 1);

        const a = if ((w.a.isRowMajor() or w.k == 1) and w.d.a_in_place) 0 else high * steps * real(t.gather_a_slots);
        const b = if (!w.b.isRowMajor() and w.n > 1)
            w.transposing(w.k, w.n)
        else if (high == 1 and w.d.b_in_place) 0 else vectors * steps * real(t.move_slots);
        const ragged = if (vectors * w.lanes > w.n) real(t.ragged_slots) else 0;
        const c = w.m * (vectors * real(t.move_slots) + ragged) + high * wide * real(t.tile_slots);
        return share * (steps * step + c) + a + b + w.finishing();
    }

    /// Unless they fit in registers, the sums are passed over for every few rows of B. Several rows of
    /// A go one after another, which writes a shallow product's C in a single stream.
    fn ofRows(w: *const Way) ?f64 {
        const t = w.t;
        const vectors = count(w.n, w.lanes);
        if (w.m > 1) {
            if (!w.isStreamed() or !w.mayMakeItemsOfRows() or !w.a.type.isBlas() or w.c.type != w.d.sum_type) return null;
            return w.m * (vectors * w.k + real(t.tile_slots));
        }
        // Two whole vectors hold a vector of every other element.
        const is_stepped = w.d.gemv_takes_any_strides and w.b.type == w.d.b_type and w.b.column_stride == 2 * w.b.type.bytes() and w.n >= w.lanes;
        if (w.b.isColumnMajor() and w.k > 1) return if (is_stepped and w.p.isStack()) w.k * (vectors * real(t.shuffle_slots + t.move_slots) + real(t.tile_slots)) else null;
        if (w.b.isRowMajor() and w.n >= w.lanes and vectors <= held_vectors and w.a.type.isBlas())
            return w.k * @max(vectors + 1, real(t.latency_slots)) + vectors * real(t.move_slots) + real(t.tile_slots);
        const gathering = if (w.b.isRowMajor()) 0 else @min(w.n, w.lanes) * real(t.latency_slots);
        return w.k * (@max(vectors, real(t.latency_slots)) + gathering) + count(w.k, real(t.gemv_lines) / 2) * (vectors * real(t.move_slots) + real(t.tile_slots));
    }

    fn isStreamed(w: *const Way) bool {
        const t = w.t;
        if (w.p.k > 2 * t.streamed_depth or !w.c.isRowMajor()) return false;
        const row_bytes = w.n * real(w.c.type.bytes());
        if (w.m * row_bytes > real(t.far_streamed_bytes) and w.k * row_bytes <= real(t.far_streamed_b_bytes)) return w.n >= real(2 * w.d.nr);
        return w.p.k <= t.streamed_depth and w.m <= real(t.streamed_rows) and w.n >= real(t.streamed_tiles * w.d.nr) and w.m * row_bytes <= real(t.streamed_bytes);
    }

    fn mayMakeItemsOfRows(w: *const Way) bool {
        return !w.p.isStack() and w.p.hasNoFactors() and w.p.isPlain() and w.p.layer == null;
    }

    fn ofDots(w: *const Way) ?f64 {
        const t = w.t;
        if (w.m > 1 and (w.d.dot_rows == 1 or w.m > real(t.thin_side) or !w.p.mayReorder())) return null;
        if (!w.b.isColumnMajor()) return null;
        const columns: f64 = if (w.m * w.n == 1) 1 else 4;
        const high, const wide = .{ count(w.m, real(w.d.dot_rows)), count(w.n, columns) };
        const parts: f64 = if (w.a.type.isComplex()) 2 else 1;
        const step = @max(parts * w.m * columns, (w.m + high * columns) * real(t.dots_load_percent) / 100, high * real(t.latency_slots) * columns / 4);
        const adding_up = parts * w.m * columns * real(t.add_up_slots) + high * real(t.tile_slots);
        const a = if (w.a.isRowMajor()) 0 else w.transposing(w.m, w.k);
        const blocks = if (w.m > 1) count(w.k, real(blocking.dotsDepth(t, @intFromFloat(w.m), w.a.type.bytes()))) else 1;
        return wide * (count(w.k, w.lanes) * step + blocks * adding_up) + a + w.finishing();
    }

    /// The rows of A as a stack of tiny products, several of which share each vector.
    fn ofWindows(w: *const Way) ?f64 {
        const bytes = w.c.type.bytes();
        const is_dense = w.a.row_stride > 0 and (w.k == 1 or w.a.isRowMajor()) and real(w.c.row_stride) == w.n * real(bytes) and (w.n == 1 or w.c.isRowMajor());
        if (w.k > real(w.d.window_depth) or !is_dense or !w.mayMakeItemsOfRows()) return null;
        const rows = whole(2 * w.lanes, @max(w.n, w.k, real(w.a.row_stride) / real(w.a.type.bytes())));
        if (rows < 1 or w.m < real(w.t.kernel.lane_table_items)) return null;
        const table = rows * w.n * w.k * real(w.t.table_slots);
        return table + w.m / rows * count(rows * w.n, w.lanes) * (real(w.t.pick_slots) * w.k + 2 * real(w.t.move_slots));
    }

    fn finishing(w: *const Way) f64 {
        if (w.n == 1 or w.c.isRowMajor()) return 0;
        const call = if (w.p.isStack()) real(w.t.item_copy_slots) else 0;
        if (w.p.hasNoFactors() and w.c.type == w.d.a_type and w.c.type.isBlas() and w.c.isColumnMajor()) return call + w.transposing(w.n, w.m) + w.n * real(w.t.move_slots);
        return call + w.m * w.n * real(w.t.move_slots);
    }

    /// For making rows out of columns: a shuffle for each vector and each halving.
    fn transposing(w: *const Way, rows: f64, columns: f64) f64 {
        const size = @min(w.lanes, real(std.math.ceilPowerOfTwoAssert(u64, @intFromFloat(@min(rows, columns)))));
        const rounds = real(std.math.log2_int(u64, @intFromFloat(size)));
        const squares = count(@max(rows, columns), w.lanes) * count(@min(rows, columns), size);
        return squares * (size * rounds * real(w.t.shuffle_slots) + (size + w.lanes) * real(w.t.move_slots) / 2);
    }
};

/// Through an integer, since the oldest x86-64 has no instruction that rounds.
fn whole(size: f64, each: f64) f64 {
    return real(std.math.lossyCast(i64, size / each));
}

fn count(size: f64, each: f64) f64 {
    return whole(size + each - 1, each);
}
