//! Block sizes. Tuning.zig gives the reason for each budget.
const std = @import("std");
const Tuning = @import("../Tuning.zig");
const Descriptor = @import("../kernel.zig").Descriptor;
const matrix = @import("../matrix.zig");
const runs = @import("runs.zig");
const evenBlock = matrix.evenBlock;
const real = matrix.real;
const roundDown = matrix.roundDown;

/// Rows, columns and depth.
pub const Blocks = struct { mc: i64, nc: i64, kc: i64 };

pub const Shape = struct {
    m: i64,
    n: i64,
    k: i64,
    mr: i64,
    nr: i64,
    /// Of an element, once packed or summed.
    a_bytes: i64,
    b_bytes: i64,
    c_bytes: i64,

    /// Chunks of k are whole groups of every type, and whole vectors of most.
    pub const k_multiple = 8;

    pub fn of(d: *const Descriptor, m: i64, n: i64, k: i64) Shape {
        return .{ .m = m, .n = n, .k = k, .mr = d.mr, .nr = d.nr, .a_bytes = d.packedElementBytes(.a), .b_bytes = d.packedElementBytes(.b), .c_bytes = d.sum_type.bytes() };
    }

    pub fn whole(s: Shape) Blocks {
        return .{ .mc = s.m, .nc = s.n, .kc = s.k };
    }

    /// Blocks of equal size, in whole tiles, and no larger than `limit` unless one tile is.
    pub fn even(s: Shape, limit: Blocks) Blocks {
        return .{ .mc = within(s.m, limit.mc, s.mr), .nc = within(s.n, limit.nc, s.nr), .kc = within(s.k, limit.kc, k_multiple) };
    }

    fn within(total: i64, limit: i64, multiple: i64) i64 {
        return if (total <= limit) total else evenBlock(total, roundDown(limit, multiple), multiple);
    }
};

/// The blocks of a product whose operands are both packed.
pub fn forPacking(t: *const Tuning, d: *const Descriptor, m: i64, n: i64, k: i64) Blocks {
    const s: Shape = .of(d, m, n, k);
    var blocks = bounded(t, s, if (d.on_matrix_unit) forMatrixUnit(t, s) else forCore(t, s, .{}));
    // The nearest power of two, so that no block of a long sum reaches into a second run.
    if (k > runs.depth and d.sum_type.isFloat()) blocks.kc = @min(std.math.floorPowerOfTwo(i64, blocks.kc + @divFloor(blocks.kc, 2)), runs.depth);
    return blocks;
}

/// Each block of rows sums all of B anew, so a core takes as many as it may. Its block of B shares L2
/// with the sum that it is packed from.
pub fn forTerms(t: *const Tuning, s: Shape, on_unit: bool) Blocks {
    if (on_unit) return bounded(t, s, forMatrixUnit(t, s));
    const kc = forCore(t, s, .{}).kc;
    return bounded(t, s, s.even(.{ .mc = @divFloor(t.terms_a_bytes, kc * s.a_bytes), .nc = @divFloor(t.b_block_bytes, 2 * kc * s.b_bytes), .kc = kc }));
}

/// Under the ceilings that hold on every route.
pub fn bounded(t: *const Tuning, s: Shape, wanted: Blocks) Blocks {
    var blocks = wanted;
    if (blocks.kc > t.most_depth) blocks.kc = Shape.within(s.k, t.most_depth, Shape.k_multiple);
    if (blocks.nc > t.most_column_tiles * s.nr) blocks.nc = Shape.within(s.n, t.most_column_tiles * s.nr, s.nr);
    const most_rows = @min(t.most_row_tiles * s.mr, @divFloor(t.block_outputs, blocks.nc));
    if (blocks.mc > most_rows) blocks.mc = Shape.within(s.m, most_rows, s.mr);
    return blocks;
}

/// Prepacked panels fix kc, so the other two sizes shrink by as much as it exceeds the planned one.
/// A few rows stay together, since each block of them reads all of B.
pub fn withDepth(t: *const Tuning, s: Shape, planned: Blocks, kc: i64) Blocks {
    var blocks = if (kc <= planned.kc) planned else s.even(.{ .mc = @divFloor(planned.mc * planned.kc, kc), .nc = @divFloor(planned.nc * planned.kc, kc), .kc = kc });
    if (s.m <= t.few_rows) blocks.mc = planned.mc;
    blocks.kc = kc;
    return blocks;
}

/// A block of B stays in L2, and streams past each panel of A in turn, which stays in L1.
pub fn forCore(t: *const Tuning, s: Shape, how: struct { a_in_place: bool = false, prefetches_b: bool = false }) Blocks {
    const b_budget = if (how.prefetches_b) t.prefetched_b_block_bytes else t.b_block_bytes;
    const square_side: i64 = std.math.sqrt(@as(u64, @intCast(@divFloor(b_budget, s.b_bytes))));
    const depth_percent = if (!how.prefetches_b) t.b_depth_percent else if (s.m <= t.thin_side) t.thin_b_depth_percent else t.prefetched_b_depth_percent;
    var kc = @min(@divFloor(square_side * depth_percent, 100), @divFloor(t.a_panel_bytes, s.mr * s.a_bytes));
    // With few columns, B is small: the longer the rows of A that are read at a go, the better.
    if (how.a_in_place) kc = @max(kc, @divFloor(b_budget, 2 * matrix.roundUp(s.n, s.nr) * s.b_bytes));
    if (how.a_in_place and s.m <= t.thin_side) kc = @min(kc, t.few_rows_depth);
    kc = Shape.within(s.k, kc, Shape.k_multiple);
    const a_budget = if (how.a_in_place) t.a_in_place_bytes else t.a_block_bytes;
    const depth = @max(kc, t.padded_depth);
    return .{
        .mc = Shape.within(s.m, @divFloor(a_budget, depth * s.a_bytes), s.mr),
        .nc = Shape.within(s.n, @divFloor(b_budget, depth * s.b_bytes), s.nr),
        .kc = kc,
    };
}

/// For a large operand that is read in place along its lanes: only a few of its rows at a time.
pub fn forStreaming(t: *const Tuning, s: Shape) Blocks {
    const lanes = @max(@divFloor(t.stream_sums_bytes, @min(s.m, s.n) * s.c_bytes), t.stream_lanes);
    const depth = if (s.m <= s.mr) t.lone_stream_depth else t.stream_depth;
    return s.even(.{ .mc = lanes, .nc = lanes, .kc = @max(depth, @divFloor(t.stream_block_bytes, @max(s.m, s.n) * s.a_bytes)) });
}

/// For dot products of several rows with each column.
pub fn forDots(t: *const Tuning, s: Shape) Blocks {
    const kc = Shape.within(s.k, dotsDepth(t, s.m, s.a_bytes), 2 * Shape.k_multiple);
    return .{ .mc = s.m, .nc = @min(s.n, @divFloor(t.gemv_block_elements, kc)), .kc = kc };
}

pub fn dotsDepth(t: *const Tuning, rows: i64, element_bytes: i64) i64 {
    return @max(@divFloor(@max(@divFloor(t.dots_rows_bytes, rows), t.dots_least_bytes), element_bytes), 1);
}

/// `forStreaming` on a matrix unit, for a B that is read in place although its rows lie far apart.
pub fn forUnitStreaming(t: *const Tuning, s: Shape) Blocks {
    return s.even(.{ .mc = s.m, .nc = @divFloor(t.unit_stream_bytes, t.unit_stream_depth * s.b_bytes), .kc = t.unit_stream_depth });
}

/// Weights that a few rows meet only once need no cache, and are read down their whole depth.
pub fn forStreamingPanels(t: *const Tuning, s: Shape) Blocks {
    const kc = @min(s.k, runs.depth);
    return s.even(.{ .mc = s.m, .nc = @divFloor(t.gemv_block_elements, kc), .kc = kc });
}

/// A B that is widened, and then read in place by a few rows, should stay near meanwhile.
pub fn forWidening(t: *const Tuning, s: Shape) Blocks {
    return s.even(.{ .mc = s.m, .nc = @divFloor(t.widening_bytes, t.widening_depth * s.b_bytes), .kc = t.widening_depth });
}

/// A line of the matrix is a column if it is read by dots, and else a row.
pub fn forVector(t: *const Tuning, s: Shape, stage_bytes: ?i64, by_dots: bool) Blocks {
    const elements = if (stage_bytes) |bytes| @divFloor(bytes, s.b_bytes) else t.gemv_block_elements;
    const longest = @min(@divFloor(t.gemv_vector_bytes, s.c_bytes), @divFloor(elements, t.gemv_lines));
    const length = std.math.clamp(longest, 1, if (by_dots) s.k else s.n);
    const lines = matrix.roundDown(@min(@divFloor(elements, length), t.chain_depth), t.gemv_lines);
    if (by_dots) return .{ .mc = 1, .nc = @min(lines, s.n), .kc = length };
    return .{ .mc = 1, .nc = length, .kc = @min(lines, s.k) };
}

/// After the model of Deng et al. (arXiv:2512.21473). A matrix unit reads from L2, so the blocks move
/// the least for each multiply-add while A, two of B and two of C fit in the budget, and
/// while a panel of A, two of B and a tile of C fit in the TLB.
pub fn forMatrixUnit(t: *const Tuning, s: Shape) Blocks {
    if ((s.m * s.a_bytes + s.n * s.b_bytes) *| s.k <= t.unit_whole_bytes) return s.whole();
    const panel_pages = @max(t.unit_tlb_pages - s.mr, @divCeil(t.unit_tlb_pages, 2));
    const deepest = std.math.clamp(@divFloor(panel_pages * t.unit_page_bytes, s.a_bytes * s.mr + 2 * s.b_bytes * s.nr), 1, s.k);

    if (s.n <= s.nr) return s.even(.{ .mc = @divFloor(t.unit_passing_a_bytes, @max(@min(deepest, t.unit_thin_depth), t.padded_depth) * s.a_bytes), .nc = s.n, .kc = @min(deepest, t.unit_thin_depth) });

    // Each pair of kc and mc leaves room for some nc. Ties go to the taller block, which packs B less often.
    var best = s.even(.{ .mc = s.mr, .nc = s.nr, .kc = Shape.k_multiple });
    var least_traffic = traffic(t, best);
    var kc_limit = deepest;
    while (kc_limit >= @min(deepest, t.unit_least_depth)) {
        var blocks: Blocks = .{ .mc = 0, .nc = 0, .kc = evenBlock(s.k, kc_limit, Shape.k_multiple) };
        const depth = @max(blocks.kc, t.padded_depth);
        var mc_limit = @min(s.m, t.unit_most_rows);
        while (mc_limit >= @min(s.m, t.unit_least_rows)) : (mc_limit = smaller(t, blocks.mc, mc_limit)) {
            blocks.mc = evenBlock(s.m, mc_limit, s.mr);
            const nc = @divFloor(t.unit_blocks_bytes - blocks.mc * depth * s.a_bytes, 2 * (depth * s.b_bytes + blocks.mc * s.c_bytes));
            blocks.nc = evenBlock(s.n, roundDown(nc + @divFloor(s.nr, 2), s.nr), s.nr);
            if (nc <= 0 or traffic(t, blocks) >= least_traffic) continue;
            best = blocks;
            least_traffic = traffic(t, blocks);
            // Nothing moves less than a single block does.
            if (best.mc >= s.m and best.nc >= s.n and best.kc >= s.k) return best;
        }
        kc_limit = smaller(t, blocks.kc, kc_limit);
    }
    return best;
}

/// The next size worth trying.
fn smaller(t: *const Tuning, tried: i64, limit: i64) i64 {
    return @min(@divFloor(@min(tried, limit) * t.unit_search_permille, 1000), limit - 1);
}

/// Elements moved for each multiply-add.
fn traffic(t: *const Tuning, blocks: Blocks) f64 {
    return 1 / real(blocks.mc) + real(t.unit_reread_percent) / 100 / real(blocks.nc) + 2 / real(blocks.kc);
}

fn floats(m: i64, n: i64, k: i64, mr: i64) Shape {
    return .{ .m = m, .n = n, .k = k, .mr = mr, .nr = 64, .a_bytes = 4, .b_bytes = 4, .c_bytes = 4 };
}

test "the matrix unit's blocks are at least as good, by the model, as those published for an M4" {
    const m4: Tuning = .of(.{ .caches = .{ .cluster_l2 = 16 << 20, .page = 16 << 10 } }, .sme2);
    for ([_]struct { Shape, Blocks }{
        .{ floats(4096, 4096, 4096, 16), .{ .mc = 592, .nc = 448, .kc = 832 } },
        .{ floats(64, 2112, 7168, 16), .{ .mc = 64, .nc = 704, .kc = 1200 } },
    }) |case| {
        const b = forMatrixUnit(&m4, case[0]);
        try std.testing.expect(traffic(&m4, b) <= traffic(&m4, case[1]));
        // nc is rounded to the nearest tile.
        try std.testing.expect(4 * (b.mc * b.kc + 2 * (b.nc - 32) * (b.kc + b.mc)) <= 8 << 20);
    }
}

test "a core's blocks follow its caches" {
    const shape = floats(8192, 8192, 8192, 6);
    const small = forCore(&.of(.{ .caches = .{ .l1 = 24 << 10, .l2 = 256 << 10 } }, .avx512), shape, .{});
    const large = forCore(&.of(.{ .caches = .{ .l1 = 48 << 10, .l2 = 1 << 20 } }, .avx512), shape, .{});
    try std.testing.expect(large.kc > small.kc and large.nc > small.nc);
    try std.testing.expect(small.kc * small.nc * 4 <= 256 << 10);
    try std.testing.expect(large.kc * large.nc * 4 > 256 << 10 and large.kc * large.nc * 4 <= 1 << 20);
}
