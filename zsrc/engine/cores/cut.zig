//! On a core: which operands are read in place, and how large the blocks are.
const std = @import("std");
const Entry = @import("../../contract/multiply.zig").Entry;
const matrix = @import("../../matrix.zig");
const Cut = @import("../Cut.zig");
const Engine = @import("../Engine.zig");
const Shape = @import("../Shape.zig");
const profile = @import("../profile.zig");
const row_by_row_depth = @import("time.zig").row_by_row_depth;
const Blocks = Cut.Blocks;
const Sizes = Cut.Sizes;

pub const Tuning = struct {
    /// Data that should stay in L1 while something else streams past takes half of it.
    l1_bytes: i64,
    /// A panel of A may take more of L1, since the B that streams past it is never read again from there.
    a_panel_bytes: i64,
    /// A B of up to twice the size of L1 is still quick to read in place.
    small_b_bytes: i64,
    /// A block of B takes half of L2. More would overflow some sets where pages lie scattered, as they do
    /// in virtual machines.
    b_block_bytes: i64,
    /// Data that must share L2 with a stream, or with its own next block, takes a quarter of it.
    beside_bytes: i64,
    /// The vector of a gemv, or its result, stays in L2 while the matrix streams through.
    gemv_vector_bytes: i64,
    /// A packed block of A need only be in the last level, which many cores share.
    a_block_bytes: i64,
    /// The depth of a block of B, as a share of the side of a square one. C is read and written for each
    /// block of depth, so deep is better, unless vectors are so short that there is time to fetch C.
    b_depth_percent: i64,
    /// Thin rows gain nothing from a deeper block than this, and a shorter sum rounds better.
    thin_rows_depth: i64 = 512,
    /// Rows that lie a multiple of this apart crowd into a few sets of L1.
    crowding_stride_bytes: i64 = 1024,
    /// A row or column this long has pages of its own, which lets the hardware's prefetcher follow it.
    long_line_bytes: i64 = 8192,

    pub fn of(hardware: profile.Hardware) Tuning {
        const caches, const largest = .{ hardware.topology.caches, Cut.largest_block_bytes };
        return .{
            .l1_bytes = @divFloor(caches.l1, 2),
            .a_panel_bytes = @divFloor(2 * caches.l1, 3),
            .small_b_bytes = 2 * caches.l1,
            .b_block_bytes = @min(@divFloor(caches.l2, 2), largest / 4),
            .beside_bytes = @min(@divFloor(caches.l2, 4), largest / 8),
            .gemv_vector_bytes = @divFloor(caches.l2, 16),
            .a_block_bytes = std.math.clamp(@divFloor(caches.last, 8), largest / 4, largest),
            .b_depth_percent = if (hardware.has_short_vectors) 100 else 200,
        };
    }
};
pub var tuning: Tuning = undefined;

/// The rows or columns that a gemv reads together: AXPY_ROWS in gemv.h.
pub const gemv_lines = 8;

pub fn cut(e: *const Engine, s: *const Shape, entry: Entry, whole_depth: i64) Cut {
    const d = &e.multiply;
    var made: Cut = .required(e, s, entry);
    // A gemv by rows saves a pass over its sums by continuing them. A tile does not, and rounds better without.
    made.continues = entry == .gemv_by_rows and s.k <= Shape.tuning.chain_depth;
    if (entry == .block) {
        // Even the last piece of k must end on a whole group.
        if (d.a_in_place and whole_depth & (d.kr - 1) == 0 and readsAInPlace(e, s, made.a)) made.a.state = .in_place;
        if (d.b_in_place and s.b_form == .plain and readsBInPlace(e, s, made.b)) made.b.state = .in_place;
        made.b.prefetched = prefetchesB(e, s, made.b, whole_depth);
    }
    made.blocks = blocks(e, s, &made);
    // The order of a spread sum depends on the width of its tile, so that must be one that threads never cut.
    // In a triangle, a cut between rows changes the widths too.
    const is_slim = s.n <= if (s.region() == .full) d.nr else d.lanes;
    if (entry == .block) made.any_order = s.order == .free and is_slim and made.blocks.kc >= Shape.tuning.spread_steps;
    return made;
}

fn readsAInPlace(e: *const Engine, s: *const Shape, a: Cut.Access) bool {
    if ((s.a.conjugate and a.staged == null) or s.n > profile.tuning.a_in_place_tiles * e.multiply.nr) return false;
    return a.isByRows(s.a) or (e.multiply.b_in_place and s.n <= Shape.tuning.thin_side);
}

/// B is left in place if one tile passes over it, or if a few do and it arrives fast enough for them.
fn readsBInPlace(e: *const Engine, s: *const Shape, b: Cut.Access) bool {
    const family, const thin_side = .{ &profile.tuning, Shape.tuning.thin_side };
    if (!b.isByRows(s.b) and s.n > 1) return false;
    const is_crowded = s.b.row_stride & (tuning.crowding_stride_bytes - 1) == 0 and s.k > gemv_lines;
    const bytes = s.k *| s.n *| s.b.type.bytes();
    if (!is_crowded and bytes <= tuning.small_b_bytes) return s.m <= family.small_b_rows;
    if (s.n <= @max(e.multiply.nr, thin_side)) return s.m <= thin_side;
    const is_cached = !is_crowded and bytes <= family.stream_bytes and loadsWholeLines(e);
    return s.m <= if (family.b_lead_bytes > 0 or is_cached) family.in_place_b_rows else e.multiply.mr;
}

/// Whether each vector is a whole cache line.
pub fn loadsWholeLines(e: *const Engine) bool {
    return e.multiply.lanes * e.multiply.sum_type.bytes() >= 64;
}

/// With few rows and a B that is larger than L2, a core would wait for each block.
fn prefetchesB(e: *const Engine, s: *const Shape, b: Cut.Access, whole_depth: i64) bool {
    const bytes = whole_depth *| s.n *| e.multiply.packedElementBytes(.b);
    if (s.b.structure != .general or bytes <= 2 * tuning.b_block_bytes or s.m > Shape.tuning.few_rows) return false;
    // One row streams past panels, and the kernel prefetches those by itself.
    if (s.b_form == .panels) return s.m > 1;
    return b.copies() or loadsWholeLines(e) or !isBestUnaided(s.m, s.n *| s.b.type.bytes(), bytes);
}

/// Whether prefetching the lines of a B of `bytes` in all would only get in the way of the hardware.
pub fn isBestUnaided(rows: i64, line_bytes: i64, bytes: i64) bool {
    const is_easy = line_bytes >= tuning.long_line_bytes or bytes <= profile.tuning.stream_bytes;
    return rows <= profile.tuning.unaided_rows and is_easy;
}

fn blocks(e: *const Engine, s: *const Shape, made: *const Cut) Blocks {
    const z: Sizes = .of(&e.multiply, s.m, s.n, s.k);
    if (@max(s.m, s.n, s.k) <= e.traits.direct_side) return z.whole();
    return switch (made.entry) {
        .tiny => z.whole(),
        .narrow_block => forOnePass(z),
        .gemv_by_dots => if (s.m > 1)
            forDots(z)
        else
            forVector(z, if (made.b.copies()) tuning.l1_bytes else null, true),
        .gemv_by_rows => if (s.batch > 1 and s.b.batch_stride == 0 and s.k <= row_by_row_depth)
            z.even(1, @divFloor(tuning.l1_bytes, s.k * z.c_bytes), s.k)
        else if (made.b.copies())
            forVector(z, if (e.converts(s)) tuning.beside_bytes else tuning.l1_bytes, false)
        else
            forVector(z, null, false),
        .block => forTiles(e, s, made, z),
    };
}

fn forTiles(e: *const Engine, s: *const Shape, made: *const Cut, z: Sizes) Blocks {
    const thin_side, const depth = .{ Shape.tuning.thin_side, profile.tuning.stream_depth };
    if (s.b_form == .panels and s.m == 1) return forOnePass(z);
    const streams_b = made.b.state == .in_place and s.n > z.nr;
    // Rows that are converted for a few rows of A stay in L2, so that each can be a long run.
    if (streams_b and made.b.staged != null and e.converts(s))
        return z.even(s.m, @divFloor(tuning.beside_bytes, depth * z.b_bytes), depth);
    const streams_a = !made.a.copies() and !s.a.isRowMajor() and s.n <= thin_side;
    const is_far = @max(s.m, s.n) *| s.k *| z.a_bytes > profile.tuning.stream_bytes;
    if (is_far and (streams_a or (streams_b and !e.converts(s)))) return forStreaming(z);
    // Narrow weights are so small that their next block needs little room, unless the rows are thin.
    const is_small = s.b_bits != 0 and s.m > thin_side;
    return forPanels(z, !made.a.copies(), made.b.prefetched and !is_small);
}

pub fn packedBlocks(z: Sizes) Blocks {
    return forPanels(z, false, false);
}

/// A block of B stays in L2, and streams past each panel of A in turn, which stays in L1.
fn forPanels(z: Sizes, a_in_place: bool, prefetches_b: bool) Blocks {
    const b_elements = @divFloor(if (prefetches_b) tuning.beside_bytes else tuning.b_block_bytes, z.b_bytes);
    const square_side: i64 = std.math.sqrt(@as(u64, @intCast(b_elements)));
    // For thin rows a prefetched block is shallow and wide, so that its rows are long runs.
    const prefetched_percent = profile.tuning.prefetched_depth_percent >> @intFromBool(z.m <= Shape.tuning.thin_side);
    const percent = if (prefetches_b) prefetched_percent else tuning.b_depth_percent;
    var kc = @min(@divFloor(square_side * percent, 100), @divFloor(tuning.a_panel_bytes, z.mr * z.a_bytes));
    // With few columns, B is small: the longer the rows of A that are read at a go, the better.
    if (a_in_place) kc = @max(kc, @divFloor(b_elements, 2 * matrix.roundUp(z.n, z.nr)));
    if (a_in_place and z.m <= Shape.tuning.thin_side) kc = @min(kc, tuning.thin_rows_depth);
    kc = Sizes.within(z.k, kc, Sizes.k_multiple);
    return z.even(@divFloor(tuning.a_block_bytes, kc * z.a_bytes), @divFloor(b_elements, kc), kc);
}

/// For a large operand that is read in place along its lanes: only a few of its rows at a time, while the
/// thin C stays in L2. Short rows make one stream together, and so more of those go at a time.
fn forStreaming(z: Sizes) Blocks {
    const lanes = @divFloor(tuning.beside_bytes, @min(z.m, z.n) * z.c_bytes);
    const depth = if (z.m <= z.mr) profile.tuning.lone_stream_depth else profile.tuning.stream_depth;
    return z.even(lanes, lanes, @max(depth, @divFloor(tuning.l1_bytes, @max(z.m, z.n) * z.a_bytes)));
}

/// Weights that a few rows meet only once need no cache, and are read down their whole depth.
fn forOnePass(z: Sizes) Blocks {
    const kc = @min(z.k, Shape.run_depth);
    return z.even(z.m, @divFloor(Cut.tuning.gemv_block_elements, kc), kc);
}

/// Several rows that take dot products with every column stay in L1.
fn forDots(z: Sizes) Blocks {
    const kc = Sizes.within(z.k, dotsDepth(z.m, z.a_bytes), 2 * Sizes.k_multiple);
    return .{ .mc = z.m, .nc = @min(z.n, @divFloor(Cut.tuning.gemv_block_elements, kc)), .kc = kc };
}

pub fn dotsDepth(rows: i64, element_bytes: i64) i64 {
    // More rows than a gemv reads together overflow L1, since shorter ones would not repay adding up their lanes.
    return @max(@divFloor(tuning.l1_bytes, @min(rows, gemv_lines) * element_bytes), 1);
}

/// A line of the matrix is a column if it is read by dots, and else a row.
pub fn forVector(z: Sizes, stage_bytes: ?i64, by_dots: bool) Blocks {
    const elements = if (stage_bytes) |bytes| @divFloor(bytes, z.b_bytes) else Cut.tuning.gemv_block_elements;
    const longest = @min(@divFloor(tuning.gemv_vector_bytes, z.c_bytes), @divFloor(elements, gemv_lines));
    const length = std.math.clamp(longest, 1, if (by_dots) z.k else z.n);
    const lines = matrix.roundDown(@min(@divFloor(elements, length), Shape.tuning.chain_depth), gemv_lines);
    if (by_dots) return .{ .mc = 1, .nc = @min(lines, z.n), .kc = length };
    return .{ .mc = 1, .nc = length, .kc = @min(lines, z.k) };
}

test "a core's blocks follow its caches" {
    const before = tuning;
    defer tuning = before;
    const z: Sizes = .{ .m = 8192, .n = 8192, .k = 8192, .mr = 6, .nr = 64, .a_bytes = 4, .b_bytes = 4, .c_bytes = 4 };
    tuning = .of(.{ .topology = .{ .caches = .{ .l1 = 24 << 10, .l2 = 256 << 10 } } });
    const small = packedBlocks(z);
    tuning = .of(.{ .topology = .{ .caches = .{ .l1 = 48 << 10, .l2 = 1 << 20 } } });
    const large = packedBlocks(z);
    try std.testing.expect(large.kc > small.kc and large.nc > small.nc);
    try std.testing.expect(small.kc * small.nc * 4 <= 256 << 10);
    try std.testing.expect(large.kc * large.nc * 4 > 256 << 10 and large.kc * large.nc * 4 <= 1 << 20);
}
