//! How an engine wants a product cut up: how each operand reaches the kernel, and in what blocks.
const Cut = @This();
const contract = @import("../contract/multiply.zig");
const matrix = @import("../matrix.zig");
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const staging = @import("staging.zig");

/// Limits on any block. Ctrl-C is noticed between blocks, so each must end soon.
pub const Tuning = struct {
    block_macs: i64 = 1 << 30,
    /// This bounds the time even where every page of C is new.
    block_outputs: i64 = 1 << 22,
    /// Of the matrix that meets one row or a few.
    gemv_block_elements: i64 = 1 << 24,
    /// A gemv by rows is cut into no fewer columns, so that each of its rows is still a long run.
    gemv_grain_columns: i64 = 512,
    /// No machine needs a limit on the tiles along a side, but a low one lets a small test cross blocks.
    most_tiles: i64 = 1 << 24,
    /// No machine needs a limit on a block's depth, but a low one lets a small test cross blocks.
    most_depth: i64 = 1 << 24,
};
pub var tuning: Tuning = .{};

/// No block of an operand is larger, whatever the caches.
pub const largest_block_bytes = 8 << 20;

pub const Access = struct {
    state: contract.State = .to_pack,
    /// How each block is first copied, if the kernel cannot take the operand as it lies.
    staged: ?staging.Order = null,
    /// Its next block is fetched while the present one is multiplied.
    prefetched: bool = false,

    pub fn copies(access: Access) bool {
        return access.state == .to_pack or access.staged != null;
    }

    /// Whether the kernel sees contiguous rows.
    pub fn isByRows(access: Access, view: matrix.Matrix) bool {
        return if (access.staged) |order| order == .by_rows else view.isRowMajor();
    }
};

/// Rows, columns and depth.
pub const Blocks = struct { mc: i64, nc: i64, kc: i64 };

entry: contract.Entry,
a: Access,
b: Access,
blocks: Blocks = undefined,
/// Whether a block goes on from the sums of the last. Otherwise its own are added to them.
continues: bool = false,
/// As in a kernel's block.
any_order: bool = false,
pace: contract.Pace = .{},

/// What the contract demands of the operands. For `block`, an engine may then leave either in place.
pub fn required(e: *const Engine, s: *const Shape, entry: contract.Entry) Cut {
    var cut: Cut = .{
        .entry = entry,
        .a = .{ .staged = staging.orderIfNeeded(e, s.a, s.m, s.k) },
        .b = switch (s.b_form) {
            .plain => .{ .staged = staging.orderIfNeeded(e, s.b, s.k, s.n) },
            .panels => .{ .state = .@"packed" },
            .narrow, .awkward_narrow => .{ .staged = if (e.packsNarrow(s.b_form)) null else .by_rows },
        },
    };
    if (entry == .block) return cut;
    cut.a.state, cut.b.state = .{ .in_place, .in_place };
    if (entry == .tiny) cut.a.staged, cut.b.staged = .{ null, null };
    if (entry == .tiny or entry == .narrow_block) return cut;

    const by_rows = entry == .gemv_by_rows;
    cut.any_order = !by_rows and s.order != .runs;
    if (e.multiply.gemv_takes_any_strides and s.b.type == e.multiply.b_type) cut.b.staged = null;
    // A gemv reads a copy in its own order, whichever the source had.
    if (cut.b.staged != null) cut.b.staged = if (by_rows) .by_rows else .by_columns;
    if (by_rows and s.batch > 1 and s.b.batch_stride == 0 and !s.b.isRowMajor()) cut.b.staged = .by_rows;
    if (if (by_rows) s.a.conjugate else !s.a.isRowMajor()) cut.a.staged = .by_rows;
    return cut;
}

/// The sizes from which blocks are worked out.
pub const Sizes = struct {
    m: i64,
    n: i64,
    k: i64,
    mr: i64,
    nr: i64,
    /// Of an element, once packed or summed.
    a_bytes: i64,
    b_bytes: i64,
    c_bytes: i64,

    /// Blocks of depth are whole groups of every type, and whole vectors of most.
    pub const k_multiple = 8;

    pub fn of(d: *const contract.Multiplier, m: i64, n: i64, k: i64) Sizes {
        return .{
            .m = m,
            .n = n,
            .k = k,
            .mr = d.mr,
            .nr = d.nr,
            .a_bytes = d.packedElementBytes(.a),
            .b_bytes = d.packedElementBytes(.b),
            .c_bytes = d.sum_type.bytes(),
        };
    }

    pub fn whole(s: Sizes) Blocks {
        return .{ .mc = s.m, .nc = s.n, .kc = s.k };
    }

    /// Blocks of equal size, in whole tiles, and no larger than the limits unless one tile is.
    pub fn even(s: Sizes, mc: i64, nc: i64, kc: i64) Blocks {
        return .{ .mc = within(s.m, mc, s.mr), .nc = within(s.n, nc, s.nr), .kc = within(s.k, kc, k_multiple) };
    }

    pub fn within(total: i64, limit: i64, multiple: i64) i64 {
        return if (total <= limit) total else matrix.evenBlock(total, matrix.roundDown(limit, multiple), multiple);
    }

    /// Under the ceilings that hold for any block.
    pub fn bounded(s: Sizes, wanted: Blocks) Blocks {
        var blocks = wanted;
        if (blocks.kc > tuning.most_depth) blocks.kc = within(s.k, tuning.most_depth, k_multiple);
        if (blocks.nc > tuning.most_tiles * s.nr) blocks.nc = within(s.n, tuning.most_tiles * s.nr, s.nr);
        const most_rows = @min(tuning.most_tiles * s.mr, @divFloor(tuning.block_outputs, blocks.nc));
        if (blocks.mc > most_rows) blocks.mc = within(s.m, most_rows, s.mr);
        return blocks;
    }
};
