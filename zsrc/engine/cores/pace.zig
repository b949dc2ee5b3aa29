//! On a core: when a kernel packs, in which order it takes its tiles, and what it prefetches.
const contract = @import("../../contract/multiply.zig");
const matrix = @import("../../matrix.zig");
const Cut = @import("../Cut.zig");
const Engine = @import("../Engine.zig");
const Shape = @import("../Shape.zig");
const cutting = @import("cut.zig");
const profile = @import("../profile.zig");
const time = @import("time.zig");

pub const Tuning = struct {
    /// A stream is prefetched this far ahead, which covers one trip to memory.
    lead_bytes: i64 = 2048,
    /// A block of A over twice this size is packed in bands of it, each fetched while the last is multiplied.
    a_band_bytes: i64,
    /// A tile shallower than this is over before its C has been fetched.
    shallow_depth: i64 = 32,
    /// A run of no more shallow tiles than this costs as much to begin as to multiply. Runs then go the
    /// other way, in bands of twice as many tiles.
    short_run_tiles: i64 = 4,
    /// Under this size, one run of the tile loop takes the same tile from several items.
    tiny_item_bytes: i64 = 2048,

    pub fn of(hardware: profile.Hardware) Tuning {
        return .{ .a_band_bytes = @min(@divFloor(hardware.topology.caches.l2, 16), 128 << 10) };
    }
};
pub var tuning: Tuning = undefined;

pub inline fn isWide(e: *const Engine, columns: i64) bool {
    return columns > tuning.short_run_tiles * e.multiply.nr;
}

pub fn set(e: *const Engine, s: *const Shape, made: *Cut, items: i64) void {
    const pace, const blocks = .{ &made.pace, made.blocks };
    pace.lead = tuning.lead_bytes;
    pace.shares_vectors = items >= time.tuning.lane_table_items and !made.any_order;
    switch (made.entry) {
        .block => {
            leadB(e, s, made);
            orderTiles(e, s, made);
            if (items > 1) orderItems(e, made, items);
        },
        .gemv_by_rows, .gemv_by_dots => {
            if (made.entry == .gemv_by_rows) leadB(e, s, made) else leadDots(s, made, items);
            // The hardware's prefetcher does not follow the short, masked loads of small items.
            const is_far = items *| blocks.kc *| blocks.nc *| s.b.type.bytes() > profile.tuning.far_stack_bytes;
            if (items > 1 and is_far) pace.far_item_bytes = 2 * tuning.lead_bytes;
        },
        .tiny, .narrow_block => {},
    }
}

fn leadDots(s: *const Shape, made: *Cut, items: i64) void {
    const line_bytes = made.blocks.kc * s.b.type.bytes();
    const bytes = items *| made.blocks.nc *| line_bytes;
    const is_unaided = (s.m == 1 or line_bytes > tuning.lead_bytes) and cutting.isBestUnaided(s.m, line_bytes, bytes);
    if (bytes > profile.tuning.far_bytes and !is_unaided) made.pace.b_lead = tuning.lead_bytes;
}

/// For cores that are slow to fill L1 by themselves.
fn leadB(e: *const Engine, s: *const Shape, made: *Cut) void {
    const lead, const blocks = .{ profile.tuning.b_lead_bytes, made.blocks };
    if (lead == 0) return;
    if (made.b.state != .in_place) {
        const is_far = blocks.kc * blocks.nc * e.multiply.packedElementBytes(.b) > cutting.tuning.small_b_bytes;
        // A tile takes panels about twice as fast as rows that lie apart.
        if (is_far and cutting.loadsWholeLines(e)) made.pace.b_lead = 2 * lead;
    } else if (made.b.staged == null) {
        made.b.prefetched = false;
        const row_bytes = s.n *| s.b.type.bytes();
        if (s.k *| row_bytes <= 2 * cutting.tuning.b_block_bytes or s.k <= time.row_by_row_depth) return;
        // A short row has no room to look ahead along, so the rows of the next block are asked for instead.
        const rows = if (made.entry == .block) @min(blocks.kc, profile.tuning.stream_depth) else cutting.gemv_lines;
        made.pace.b_lead = if (row_bytes >= tuning.lead_bytes) lead else rows *% s.b.row_stride;
    }
}

fn orderTiles(e: *const Engine, s: *const Shape, made: *Cut) void {
    const d, const family = .{ &e.multiply, &profile.tuning };
    const pace, const blocks = .{ &made.pace, made.blocks };
    const a_row_bytes = blocks.kc * d.packedElementBytes(.a);
    const a_bytes, const c_bytes = .{ blocks.mc * a_row_bytes, blocks.mc * blocks.nc * d.sum_type.bytes() };
    pace.is_shallow = blocks.kc < tuning.shallow_depth;
    pace.a_is_far = made.a.state == .in_place and made.a.isByRows(s.a) and a_bytes > family.far_bytes;
    // A C that is one tile wide is written as one stream, which the hardware follows.
    const far_shallow_bytes = if (blocks.nc > d.nr) family.far_shallow_bytes else family.far_stack_bytes;
    pace.c_is_far = made.b.prefetched or c_bytes > if (pace.is_shallow) far_shallow_bytes else family.far_bytes;

    if (made.a.state == .to_pack and !made.b.prefetched and a_bytes > 2 * tuning.a_band_bytes)
        pace.a_band = matrix.roundUp(@divCeil(tuning.a_band_bytes, a_row_bytes), d.mr);
    if (s.m <= family.late_packing_rows and (s.m <= Shape.tuning.thin_side or made.b.isByRows(s.b)))
        pace.b_band = matrix.roundDown(@divFloor(cutting.tuning.l1_bytes, blocks.kc * d.packedElementBytes(.b)), d.nr);

    // A packed B waits in L2 for each panel of A in turn. One that is read in place is passed over once.
    const is_packed, const is_wide = .{ made.b.state != .in_place, isWide(e, blocks.nc) };
    pace.walks_across = if (pace.is_shallow) is_wide else is_packed;
    const band_tiles = 2 * tuning.short_run_tiles;
    if (pace.is_shallow and is_packed and !is_wide and blocks.nc > d.nr) pace.walk_band = band_tiles * d.mr;
    if (pace.is_shallow and !is_packed and is_wide and s.m > d.mr) pace.walk_band = band_tiles * d.nr;
}

fn orderItems(e: *const Engine, made: *Cut, items: i64) void {
    const blocks, const l1_bytes = .{ made.blocks, cutting.tuning.l1_bytes };
    const item_bytes = (blocks.mc * blocks.kc + (blocks.mc + blocks.kc) * blocks.nc) * e.multiply.sum_type.bytes();
    const is_far = items * item_bytes > profile.tuning.far_stack_bytes;
    if (is_far) made.pace.far_item_bytes = 2 * l1_bytes;
    const is_tiny = item_bytes < tuning.tiny_item_bytes;
    const are_in_place = made.a.state == .in_place and made.b.state == .in_place;
    // Items that fit in L1 are fetched straight into it, between rows of tiles.
    if (!are_in_place or !(is_tiny or (is_far and item_bytes <= 2 * l1_bytes))) return;
    made.pace.items_in_a_row = if (is_tiny) @max(@divFloor(@divFloor(l1_bytes, 2), item_bytes), 1) else 1;
    if (is_far) made.pace.far_item_bytes = item_bytes;
}
