//! Block sizes on a matrix unit, after the model of Deng et al. (arXiv:2512.21473).
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Cut = @import("../Cut.zig");
const profile = @import("../profile.zig");
const Blocks = Cut.Blocks;
const Sizes = Cut.Sizes;
const real = matrix.real;

pub const Tuning = struct {
    /// Operands that total no more than this are one block.
    unit_whole_bytes: i64 = 256 << 10,
    /// The blocks take half of the cluster's L2: past that, the unit's loads slow down.
    unit_blocks_bytes: i64,
    /// The pages that the TLB is assumed to hold. A tile of C takes one for each row.
    unit_tlb_pages: i64 = 160,
    /// A large B that thin rows read in place goes this many rows at a time, which the TLB holds.
    unit_stream_depth: i64 = 128,
    /// The blocks of a streamed B are so small that the first, which nothing has prefetched, does not matter.
    unit_stream_bytes: i64 = 512 << 10,
    /// Another block of columns only reads the packed A again, which costs this share of packing B again.
    unit_reread_percent: i64 = 25,
    /// With one tile of columns, nothing reads A twice. Its blocks then have this depth, and twice the bytes
    /// of a streamed B, so that the next can be prefetched while one is multiplied.
    unit_thin_depth: i64 = 1024,

    pub fn of(hardware: profile.Hardware) Tuning {
        const half = @divFloor(hardware.topology.caches.cluster_l2, 2);
        return .{ .unit_blocks_bytes = @min(half, Cut.largest_block_bytes) };
    }
};
pub var tuning: Tuning = undefined;

/// That of macOS. Linux gives a large array huge pages, so its smaller ones do not matter.
const page_bytes = 16 << 10;
/// A shallower panel is padded, and takes about as much room as if it had this depth.
const padded_depth = 32;
/// The range in which blocks are searched for. Each size that is tried is seven eighths of the last.
const least_depth = 256;
const least_rows = 128;
const most_rows = 2048;

/// For a B that is read in place although its rows lie far apart.
pub fn forStreaming(z: Sizes) Blocks {
    const depth = tuning.unit_stream_depth;
    return z.even(z.m, @divFloor(tuning.unit_stream_bytes, depth * z.b_bytes), depth);
}

/// A unit reads from L2. So the blocks move the least for each multiply-add while A, two of B and two of C
/// fit in the budget, and while a panel of A, two of B and a tile of C fit in the TLB.
pub fn forPanels(z: Sizes) Blocks {
    if ((z.m * z.a_bytes + z.n * z.b_bytes) *| z.k <= tuning.unit_whole_bytes) return z.whole();
    const panel_bytes = page_bytes * @max(tuning.unit_tlb_pages - z.mr, @divCeil(tuning.unit_tlb_pages, 2));
    const deepest = std.math.clamp(@divFloor(panel_bytes, z.a_bytes * z.mr + 2 * z.b_bytes * z.nr), 1, z.k);
    if (z.n > z.nr) return search(z, deepest);
    const kc = @min(deepest, tuning.unit_thin_depth);
    return z.even(@divFloor(2 * tuning.unit_stream_bytes, @max(kc, padded_depth) * z.a_bytes), z.n, kc);
}

/// Each pair of kc and mc leaves room for some nc. Ties go to the taller block, which packs B less often.
fn search(z: Sizes, deepest: i64) Blocks {
    var best = z.even(z.mr, z.nr, Sizes.k_multiple);
    var least_traffic = traffic(best);
    var kc_limit = deepest;
    while (kc_limit >= @min(deepest, least_depth)) {
        var blocks: Blocks = .{ .mc = 0, .nc = 0, .kc = matrix.evenBlock(z.k, kc_limit, Sizes.k_multiple) };
        const depth = @max(blocks.kc, padded_depth);
        var mc_limit = @min(z.m, most_rows);
        while (mc_limit >= @min(z.m, least_rows)) : (mc_limit = smaller(blocks.mc, mc_limit)) {
            blocks.mc = matrix.evenBlock(z.m, mc_limit, z.mr);
            const room = tuning.unit_blocks_bytes - blocks.mc * depth * z.a_bytes;
            const nc = @divFloor(room, 2 * (depth * z.b_bytes + blocks.mc * z.c_bytes));
            blocks.nc = matrix.evenBlock(z.n, matrix.roundDown(nc + @divFloor(z.nr, 2), z.nr), z.nr);
            if (nc <= 0 or traffic(blocks) >= least_traffic) continue;
            best = blocks;
            least_traffic = traffic(blocks);
            // Nothing moves less than a single block does.
            if (best.mc >= z.m and best.nc >= z.n and best.kc >= z.k) return best;
        }
        kc_limit = smaller(blocks.kc, kc_limit);
    }
    return best;
}

/// The next size worth trying.
fn smaller(tried: i64, limit: i64) i64 {
    return @min(@divFloor(@min(tried, limit) * 7, 8), limit - 1);
}

/// Elements moved for each multiply-add.
fn traffic(blocks: Blocks) f64 {
    return 1 / real(blocks.mc) + real(tuning.unit_reread_percent) / 100 / real(blocks.nc) + 2 / real(blocks.kc);
}

test "the blocks are at least as good, by the model, as those published for an M4" {
    const before = tuning;
    defer tuning = before;
    tuning = .of(.{ .topology = .{ .caches = .{ .cluster_l2 = 16 << 20 } } });
    for ([_]struct { [3]i64, Blocks }{
        .{ .{ 4096, 4096, 4096 }, .{ .mc = 592, .nc = 448, .kc = 832 } },
        .{ .{ 64, 2112, 7168 }, .{ .mc = 64, .nc = 704, .kc = 1200 } },
    }) |case| {
        const m, const n, const k = case[0];
        const b = forPanels(.{ .m = m, .n = n, .k = k, .mr = 16, .nr = 64, .a_bytes = 4, .b_bytes = 4, .c_bytes = 4 });
        try std.testing.expect(traffic(b) <= traffic(case[1]));
        // nc is rounded to the nearest tile.
        try std.testing.expect(4 * (b.mc * b.kc + 2 * (b.nc - 32) * (b.kc + b.mc)) <= 8 << 20);
    }
}
