//! Every number that trades one cost against another. None can make a result wrong.
//!
//! A name ends in its unit. `macs` are multiply-adds of float32, or their equal in time. A field
//! with no default follows from the machine, in `of`. Those that begin with `unit_` are for a matrix
//! unit, and their plain namesakes for a core. To try a value without building, set for example
//! _PYSME_TUNING="thin_side=16,far_bytes=131072".
const Tuning = @This();
const std = @import("std");
const Backend = @import("catalog.zig").Backend;
const Topology = @import("runtime/topology.zig").Topology;

// The choice between a matrix unit and the cores (gemm/engine.zig). The times are an M4's, as the
// profiler models them: `make profile ARGS="--report engines"` shows how well they choose.

/// How many there are of each. Efficiency cores and their units are not counted.
unit_count: i64,
core_count: i64,
/// Below this, a core is done before a unit has begun.
unit_least_macs: i64 = 24_000,
/// The unit is chosen if it takes at most this share of a core's time, which allows for error.
/// A huge value holds all work to it.
unit_time_percent: i64 = 85,
/// For a call, beyond what a core pays: holding back signals, and switching modes.
unit_call_ns: i64 = 320,
/// For a patch of C, a row that enters or leaves ZA, and an outer product.
unit_patch_ps: i64 = 18_000,
unit_row_ps: i64 = 400,
unit_outer_ps: i64 = 285,
/// For packing one vector: as it is, or if its elements must be interleaved or are complex.
unit_pack_ps: i64 = 400,
unit_shuffle_ps: i64 = 1500,
/// For widening one vector of narrow weights, and for taking one that a core has just written.
unit_widen_ps: i64 = 1100,
unit_handover_ps: i64 = 2500,
/// In a gemv: for four vectors of the matrix, and then for each row, or for each dot product.
unit_gemv_ps: i64 = 560,
unit_gemv_row_ps: i64 = 850,
unit_gemv_dot_ps: i64 = 5500,
/// On a core: for a vector multiply-add, for loading or packing an element of A or a vector of B,
/// and for writing a vector of C.
core_multiply_ps: i64 = 61,
core_load_a_ps: i64 = 95,
core_load_b_ps: i64 = 240,
core_write_ps: i64 = 400,
/// For widening a vector of B, and for finishing one of C.
core_widen_ps: i64 = 250,
core_finish_ps: i64 = 550,
/// In a gemv: for each vector of the matrix, and then for each row or dot product.
core_gemv_ps: i64 = 190,
core_gemv_line_ps: i64 = 600,
/// For handing work to other threads and waiting for them.
sharing_ns: i64 = 1000,
/// What one cluster reads from memory, on its unit or on its cores, if the data exceeds its L2.
cluster_bytes_a_ns: i64 = 146,
cluster_l2_bytes: i64,
/// Cores join the units if they add this much speed, to a result that is this large and deep.
/// Below that, the small tasks that they need cost the units more packing than they bring.
helping_percent: i64 = 20,
helping_outputs: i64 = 1 << 23,
helping_depth: i64 = 256,

// The choice of route (gemm/plan.zig).

/// With no side longer than this, planning blocks would rival the arithmetic.
direct_side: i64,
unit_direct_side: i64 = 128,
/// On a core the same holds for any shape with no more steps of a tile than this, counting the second
/// number for each tile's beginning and end. Only then may it have a B that must be packed.
direct_steps: i64 = 400,
direct_tile_steps: i64 = 8,
/// Past this depth, a few sums that each wait for themselves are slower than planned dot products.
direct_depth: i64 = 128,
/// Up to this, one tile is sooner done than a gemv has been set up.
gemv_least_macs: i64 = 64,
/// A stack of dot products sets up only once, and from this depth fills enough of a vector.
stacked_dots_depth: i64 = 6,
/// Up to this many rows or columns, packing the large operand would cost more than it repays.
thin_side: i64 = 32,
/// A column-major B this wide and deep is better read in place, as the A of the transposed product,
/// although C must then be written a column at a time.
swap_side: i64 = 256,
/// Computing one triangle of `a @ a.T` and copying it repays the copy from this size on.
mirror_tiles: i64,
mirror_depth: i64 = 64,
/// Half that depth will do while C is no larger than this, and so is copied within the caches.
near_mirror_bytes: i64,
/// A float32 sum stops growing once it is 2^24 times its terms, and rounds badly long before. So a core's
/// gemv continues a sum from block to block only up to this depth, and a deeper stack is cut into pieces.
chain_depth: i64 = 1 << 16,

// The side along which a core's vectors run (gemm/orientation.zig). A slot is the time of one vector
// multiply-add, of which a core does two or four in a cycle.

/// Another way than the usual one must take at most this share of its time, which allows for error.
other_way_percent: i64 = 90,
/// A multiply-add waits this long for the last on its sum.
latency_slots: i64,
/// For a shuffle, for copying or writing a vector, and for beginning and ending a tile.
shuffle_slots: i64 = 2,
move_slots: i64 = 3,
tile_slots: i64 = 30,
/// For each item of a stack whose sums must then be copied into place.
item_copy_slots: i64 = 150,
/// For a tile's column of an A whose rows are not contiguous.
gather_a_slots: i64,
/// For writing part of a vector in pieces, where there are no mask registers.
ragged_slots: i64,
/// A dot product's loads often cross cache lines. In the end it adds up its lanes.
dots_load_percent: i64,
add_up_slots: i64 = 4,
/// For an entry of the table by which lanes pick their factors, and for each step of doing so.
table_slots: i64 = 20,
pick_slots: i64,
/// A product no deeper than this, and this many tiles wide, only waits for its writes.
streamed_depth: i64 = 2,
streamed_tiles: i64,
/// Up to this size and this many rows, its C is then written fastest a row at a time.
streamed_bytes: i64,
streamed_rows: i64,
/// So is a C larger than this, at up to twice that depth and from two tiles wide, if B is no larger
/// than the second. Its rows are then so short that a tile's share pages, which defeats AMD's prefetcher.
far_streamed_bytes: i64,
far_streamed_b_bytes: i64 = 8192,
/// Items up to this size are multiplied an element at a time sooner than they are packed, and up to
/// the second if lanes can pick their factors.
tiny_macs: i64 = 48,
window_macs: i64 = 160,

// Cutting a long k into pieces (gemm/Split.zig).

/// The least depth of a piece that repays adding its sums to the others'.
piece_depth: i64 = 512,
dots_piece_depth: i64 = 16384,
/// On a core it also has this much work, as `block_macs` counts it.
piece_macs: i64 = 1 << 21,
/// The same for a gemv by rows, whose piece must also be large enough to repay a task.
rows_piece_depth: i64 = 256,
rows_piece_elements: i64 = 1 << 17,
/// With a side longer than this, or than k over the ratio, the result has enough tiles to share out.
split_side: i64 = 256,
split_depth_ratio: i64 = 8,
/// But this many rows only wait for B. If its rows are no longer than this, strips of them would be too short.
split_rows: i64 = 8,
split_row_bytes: i64 = 8192,
/// Enough pieces for any crew, while their sums stay in the caches.
most_pieces: i64 = 64,
pieces_bytes: i64 = 2 << 20,

// Strassen's scheme (gemm/strassen.zig).

/// The least side of a product that repays the sums around it. Cores share the memory that those
/// come from, so it grows with their number. A unit is modelled to save less than they cost at any size.
strassen_side: i64,
unit_strassen_side: i64 = 1 << 40,
/// Three real products in place of four save more, and so pay sooner.
three_products_side: i64,
unit_three_products_side: i64 = 1024,
/// Blocks that are summed come from memory in short runs, and are prefetched this far ahead.
terms_lead_bytes: i64 = 2048,
/// The most that the sum of some blocks of A may take.
terms_a_bytes: i64 = largest_block_bytes,
/// A strip of products has twice this many tiles' rows: enough to repay a call of the kernel, and so
/// few that its blocks of C displace little from L2.
half_strip_tiles: i64 = 2,
unit_half_strip_tiles: i64 = 8,

// Stacks (gemm/stack.zig).

/// A shared operand this large is worth meeting with many rows at once, however far apart they lie.
regroup_bytes: i64,
/// A call of the kernel should have at least this much to do, or else takes a longer axis.
call_macs: i64 = 1 << 12,

// Reading an operand in place, or packing it (gemm/Nest.zig).

/// An A that meets more tiles of B than this is read often enough to repay packing it.
a_in_place_tiles: i64,
/// An A this small stays in L1, and so may be read in place at any stride.
small_a_bytes: i64,
/// So may one that meets few tiles, if its columns lie so close that a cache line serves several tiles.
close_a_tiles: i64 = 2,
close_a_bytes: i64 = 1024,
/// Or a few more tiles, if it is so small that it comes from L2, and is not crowded there.
near_a_tiles: i64 = 4,
near_a_bytes: i64,
/// A B this small is read in place by up to `small_b_rows` rows of A.
small_b_bytes: i64,
small_b_rows: i64,
/// It may be this large if it has no more rows than `stream_depth`, all of which the hardware follows.
shallow_b_bytes: i64,
/// A larger one is read in place by up to this many, if its rows are prefetched or if it is no larger
/// than the second, and so comes from a cache.
in_place_b_rows: i64,
in_place_b_bytes: i64,
/// If not 0, a tile prefetches this far along the rows of such a B, or along the panels of a packed
/// one. Rows that are under four times as long are prefetched a block ahead instead.
in_place_b_lead_bytes: i64,
packed_b_lead_bytes: i64,
/// Up to this many rows, prefetching such a B only gets in the way of the hardware's own prefetcher,
/// if B comes from a cache or if its rows are this long.
unaided_b_rows: i64,
unaided_row_bytes: i64 = 8192,
/// A unit reads B in place if its rows lie closer than this, and so share pages and cache sets well.
unit_b_stride_bytes: i64 = 2048,
/// Rows that lie a multiple of this apart crowd into a few sets of L1, once they outnumber its ways.
crowding_stride_bytes: i64 = 1024,
crowding_rows: i64 = 8,
/// Up to this many rows, widening narrow weights anew for each tile beats storing them as panels.
narrow_rows: i64,
/// With a B larger than L2 and no more than `few_rows` rows, a core waits for memory for long
/// enough that the next block is worth prefetching.
far_b_bytes: i64,
few_rows: i64 = 256,
/// The next block of A is prefetched too if it is no larger, and so evicts nothing that is in use.
a_prefetch_bytes: i64,
unit_a_prefetch_bytes: i64,
/// A unit prefetches the next block of B if it is no larger than this.
unit_b_prefetch_bytes: i64,

// Block sizes on a core (gemm/blocking.zig).

/// With no side longer than this, a product is one block.
whole_side: i64 = 64,
/// A block of B takes half of L2: more would overflow some sets where pages lie scattered, as they
/// do in virtual machines. One that is prefetched must leave room for itself as it lies, and the next.
b_block_bytes: i64,
prefetched_b_block_bytes: i64,
/// The depth of that block over the side of a square one. C is read and written for each block of
/// depth, so deep is better, unless vectors are so narrow that there is time to fetch C.
b_depth_percent: i64,
/// The same for a prefetched B. With thin rows it is shallow and wide, so that its rows are long runs.
prefetched_b_depth_percent: i64,
thin_b_depth_percent: i64,
/// Few rows gain nothing from a block deeper than this, and a shorter sum rounds better.
few_rows_depth: i64 = 512,
/// A product of bools looks this often at whether all of a patch is true, and so finished.
truth_depth: i64 = 256,
/// A panel of A stays in L1 while B streams past it.
a_panel_bytes: i64,
/// A packed block of A need only be in the last level, which many cores share.
a_block_bytes: i64,
/// A block over twice this size is packed in bands of it, each fetched while the one before is multiplied.
a_band_bytes: i64,
/// A block of A that is read in place costs no memory.
a_in_place_bytes: i64 = 32 << 20,
/// Shallow panels are padded, and take as much room as if they were this deep.
padded_depth: i64 = 32,
/// An operand larger than this, if it is read in place along its lanes, is read as no more streams
/// than the hardware's prefetcher follows. Some follow fewer if a single tile passes over them.
stream_bytes: i64,
stream_depth: i64,
lone_stream_depth: i64,
/// Short rows make one stream together, and go this many bytes at a time.
stream_block_bytes: i64,
/// Meanwhile its thin C stays in L2, though never in strips so narrow that calls would dominate.
stream_sums_bytes: i64,
stream_lanes: i64 = 64,
/// A gemv's vector, or its result, stays in L2 beside the matrix that streams through.
gemv_vector_bytes: i64,
/// Several rows that take dot products with every column stay in L1, unless that would leave less than
/// this many bytes of each, too few to repay adding up the lanes.
dots_rows_bytes: i64,
dots_least_bytes: i64 = 2048,
/// So many rows, if they meet so many columns, repay a copy in which no load crosses a cache line.
aligned_dots_rows: i64 = 2,
aligned_dots_columns: i64 = 64,
/// A piece of a matrix that must be staged stays in L1, and holds the lines that are read together.
gemv_stage_bytes: i64,
gemv_lines: i64 = 8,
/// Rows that are widened for a few rows of A stay in L2 instead, so that each is a long run.
widening_bytes: i64,
widening_depth: i64 = 16,

// Block sizes on a matrix unit.

/// Operands that total no more than this are one block.
unit_whole_bytes: i64 = 256 << 10,
/// The blocks take half of the cluster's L2: past that, the unit's loads slow down.
unit_blocks_bytes: i64,
/// The pages that the TLB is assumed to hold, and their size. A tile of C takes one for each row.
unit_tlb_pages: i64 = 160,
unit_page_bytes: i64,
/// With thin rows, a large B is read in place: so few rows at a time that the TLB holds them, and so
/// few bytes that the first block, which nothing has prefetched, does not matter.
unit_stream_depth: i64 = 128,
unit_stream_bytes: i64 = 512 << 10,
/// Another block of columns only reads the packed A again, which costs this share of packing B again.
unit_reread_percent: i64 = 25,
/// With a single block of columns nothing reads A again, and a larger block would only leave L2.
unit_passing_a_bytes: i64 = 1 << 20,
/// Such a block is no deeper than this, so that the next can be prefetched while it is multiplied.
unit_thin_depth: i64 = 1024,
/// The range in which blocks are searched for, and the step from one size to the next.
unit_least_depth: i64 = 256,
unit_least_rows: i64 = 128,
unit_most_rows: i64 = 2048,
unit_search_permille: i64 = 875,

// Ceilings on any block.

/// Ctrl-C is noticed between blocks, so each must end soon, even where every page of C is new.
block_macs: i64 = 1 << 30,
block_outputs: i64 = 1 << 22,
gemv_block_elements: i64 = 1 << 24,
/// For that estimate, a small item of a stack costs as much as one with longer sides.
item_padding_side: i64 = 16,
/// A thread looks for signals after this much work. That reads a clock, and on a unit it takes two
/// system calls.
poll_macs: i64 = 1 << 23,
unit_poll_macs: i64 = 1 << 27,
/// No machine needs these, but low values make a small product cross every boundary.
most_row_tiles: i64 = 1 << 24,
most_column_tiles: i64 = 1 << 24,
most_depth: i64 = 1 << 24,
/// Sums that cannot be kept in C take no more scratch memory than this, in rows no longer than this.
sums_bytes: i64 = 4 << 20,
sums_columns: i64 = 1024,
/// If k is one shallow block, such sums are only passing through, and should stay in L2.
passing_sums_depth: i64 = 256,
passing_sums_bytes: i64,
/// Those of a stack's items, with their staged operands, should stay in L1.
passing_items_bytes: i64,
/// A matrix that is packed ahead of time gets the depth that suits a product with sides this long.
prepacked_side: i64 = 1024,
/// A smaller copy is over on the core before a unit has switched modes.
unit_copy_elements: i64 = 1024,

// Threads (gemm/sharing.zig).

/// The work that repays one more worker.
worker_macs: i64 = 3 << 17,
unit_worker_macs: i64 = 1 << 21,
/// Less work than this is over before a sleeping worker has repaid the cost of waking it.
brief_macs: i64 = 1 << 23,
/// Such work also makes do with a reading of the affinity this old, to save the system call.
brief_affinity_ns: i64 = std.time.ns_per_ms,
/// How long an idle worker spins before it sleeps: about what waking it would cost.
spin_ns: i64 = 60 * std.time.ns_per_us,
/// What it costs a core to move an element, to only read one, and to begin an item of a stack.
move_macs: i64 = 12,
read_macs: i64 = 4,
item_macs: i64 = 256,
/// What a cut costs for each element that both sides then pack, or read in place from A or from B.
repack_macs: i64 = 24,
reread_a_macs: i64 = 8,
reread_b_macs: i64 = 16,
/// A cut between columns also leaves a cache line in each row of C that both sides write.
shared_line_macs: i64 = 1 << 14,
/// A gemv by rows is cut no narrower, so that each of its rows is still a long run.
gemv_grain_columns: i64 = 512,
/// The share of the remaining work that one round of tasks takes. Cores keep a quarter back, since
/// any may be interrupted. A unit may turn out to be a slow one, so it gets less at a time.
round_percent: i64 = 75,
unit_round_percent: i64 = 30,
/// Where cores help the units, a core's first task must end well before the whole does.
helping_round_percent: i64 = 15,
/// In a smaller task, or a smaller share of a worker's part, set-up outweighs the balance it buys.
least_task_macs: i64 = 1 << 18,
last_task_percent: i64 = 2,
/// Units that share a block of A cut its columns into this many tasks for each of them.
unit_tasks_each: i64 = 3,

// trmm and trsm (level3/Leaf.zig).

/// The triangle is halved down to the first order, or as far as the second until it fits in L2.
leaf_order: i64 = 256,
leaf_least_order: i64 = 64,
leaf_bytes: i64,
unit_leaf_bytes: i64,
/// Entering a unit is worth more than one strip of right-hand sides.
unit_leaf_tiles: i64 = 4,
/// In a solve, or on a unit, the steps on the diagonal cost as much as this many more rows.
leaf_overhead_rows: i64 = 128,
/// Up to this many right-hand sides would leave most of a tile empty. They are solved by plain
/// substitution instead, in triangles of up to this order.
substitution_sides: i64 = 3,
substitution_order: i64 = 64,

// Factorisations (lapack/).

/// Columns are halved down to this many, which a core factors faster than small products would.
/// A unit's products pay from a smaller size, beside the core that takes the panels.
lu_panel_columns: i64 = 32,
unit_lu_panel_columns: i64 = 16,
qr_panel_columns: i64 = 16,
/// A longer one would also outlast the spinning of the other workers.
cholesky_panel_order: i64 = 112,
unit_cholesky_panel_order: i64 = 64,
/// Reflections are applied together, in about this many blocks of a size in this range: enough for a
/// deep product, while their Gram matrix is still a small part of the work.
qr_blocks: i64 = 12,
qr_least_block_columns: i64 = 32,
qr_block_columns: i64 = 96,
/// The identity is solved for in about this many strips, each of which skips its rows of zeros.
inverse_strips: i64 = 8,
/// From this work on, threads share each matrix of a stack, unless it has this many for each of them.
shared_item_macs: i64 = 1 << 24,
items_each: i64 = 4,

/// The numbers that the kernels read for themselves.
kernel: Kernel,

/// Laid out as kernel_tuning in kernel.h.
pub const Kernel = extern struct {
    /// An operand this large is unlikely to be in L2 already, and so is prefetched.
    far_bytes: i64,
    /// The same for a whole stack, which x86 cores fetch well enough from the last level.
    far_stack_bytes: i64,
    /// Up to this size, the next item of a stack is fetched into L1, this far ahead of its use.
    small_item_bytes: i64,
    stack_lead_bytes: i64 = 4096,
    /// An operand of a later item is fetched into L2 up to this size, at which several of each fit there.
    fetched_item_bytes: i64,
    /// Under this size, one run of the tile loop takes the same tile from items that total the second.
    tiny_item_bytes: i64 = 2048,
    tiny_run_bytes: i64 = 8192,
    /// The most that is prefetched between two runs. AMD's cores stall on a longer burst.
    burst_bytes: i64,
    /// In a larger item, a row that is a single tile must be this deep to repay a run of its own.
    row_run_depth: i64 = 8,
    /// A stack must be this long to repay the table that puts several items in one vector.
    lane_table_items: i64 = 64,
    /// With no more rows, B is packed this many bytes at a time just before their only use.
    late_packing_rows: i64 = 32,
    late_packing_bytes: i64 = 16 << 10,
    /// With no more rows, B is packed by the first tiles that read it. That needs a core which keeps
    /// up with loads from far apart, if they are asked for this many rows ahead.
    copying_rows: i64,
    copying_lead_rows: i64 = 4,
    /// Weights that stream past a few rows are prefetched this far ahead in each panel.
    panel_lead_bytes: i64 = 2048,
    /// Columns that are far are prefetched this far ahead of their dot products.
    dots_lead_bytes: i64 = 4096,
    /// One row has no time to spare for that, unless the hardware would not keep up by itself.
    lone_row_far_bytes: i64,
    /// The same holds for this many rows, if the columns are longer than this.
    unaided_dots_rows: i64,
    unaided_column_bytes: i64 = 2048,
    /// If not 0, the hardware follows columns this long best by itself. Shorter ones share pages, which
    /// confuses it. So one row takes them from far apart, from the second length on, if they total the third.
    followed_column_bytes: i64,
    parted_column_bytes: i64 = 256,
    parted_bytes: i64,
    /// From this depth, spreading a narrow tile's steps over spare sums repays adding them up.
    spread_steps: i64 = 24,
    /// A tile shallower than this is over before its C has been fetched. If no more than the second
    /// number of them lie side by side, they are walked downward, in bands of the third.
    shallow_depth: i64 = 32,
    banded_tiles: i64 = 4,
    band_tiles: i64 = 8,
    /// Prefetching for such a tile costs so much that C must be this large to repay it. Intel's cores
    /// want it as soon as C outgrows L1, unless it is one tile wide, and so is written as one stream.
    far_shallow_bytes: i64,
    far_narrow_bytes: i64,
    /// A unit that reads B in place has the core prefetch this many rows ahead.
    unit_prefetch_rows: i64 = 16,
    /// It does not if they lie a multiple of this apart. A strip then crowds into so few sets of L2
    /// that what was prefetched is gone again, and from memory it gets half the bandwidth.
    unit_slow_stride_bytes: i64 = 8192,
    /// From this depth, spreading a small result's steps over spare tiles repays adding them up.
    unit_spread_steps: i64 = 32,
};

/// No block is larger, whatever the caches, which is what bounds scratch memory.
const largest_block_bytes = 8 << 20;
/// A larger last level is shared by dozens of cores, and is nearly as far from each as memory is.
const most_last_level_bytes = 32 << 20;

pub fn of(topology: Topology, backend: Backend) Tuning {
    const caches = topology.caches;
    const last_share = @min(caches.last, most_last_level_bytes);
    // A tile of 256 bits or less reads each element of A so often that packing it soon pays.
    const is_narrow = backend.onCore() == .avx2 or backend.onCore() == .neon;
    const is_amd = (backend == .avx2 or backend == .avx512) and !caches.is_intel;
    const is_amd_avx2 = is_amd and is_narrow;
    const far_bytes = if (caches.is_intel) @divFloor(3 * caches.l2, 4) else @min(@divFloor(caches.l2, 2), 256 << 10);
    const strassen_side = @as(i64, if (is_narrow) 512 else 1024) * @max(std.math.sqrt(@as(u64, @intCast(topology.cpus)) / 2), 1);
    return .{
        .unit_count = topology.units,
        .core_count = @max(topology.cpus - topology.efficiency_cpus, 1),
        .cluster_l2_bytes = caches.cluster_l2,
        .direct_side = if (is_narrow) 32 else 64,
        .mirror_tiles = if (backend == .avx512) 1 else 2,
        .near_mirror_bytes = if (is_amd) @divFloor(last_share, 2) else 0,
        .latency_slots = if (backend.onCore() == .neon) 12 else 8,
        .stream_block_bytes = @divFloor(caches.l1, 2),
        .dots_rows_bytes = @divFloor(caches.l1, 2),
        .streamed_tiles = if (caches.is_intel) 4 else 8,
        .streamed_bytes = if (caches.is_intel) @divFloor(caches.l2, 2) else if (is_amd_avx2) @divFloor(3 * last_share, 4) else 0,
        .streamed_rows = if (is_narrow and caches.is_intel) 12 else 1 << 40,
        .far_streamed_bytes = if (is_amd) @divFloor(last_share, 2) else 1 << 60,
        .shallow_b_bytes = @divFloor(caches.l2, 4),
        .strassen_side = strassen_side,
        .three_products_side = @divFloor(strassen_side, 4),
        .regroup_bytes = caches.l1,
        .a_in_place_tiles = if (!is_narrow) 1 << 40 else if (caches.is_intel) 8 else 4,
        .small_a_bytes = @divFloor(caches.l1, 2),
        .near_a_bytes = if (caches.is_intel) @divFloor(caches.l2, 2) else 0,
        .small_b_bytes = 2 * caches.l1,
        .small_b_rows = if (caches.is_intel) 64 else if (is_narrow) 32 else 128,
        .in_place_b_rows = if (!caches.is_intel) 24 else if (is_narrow) 12 else 18,
        .in_place_b_bytes = if (is_narrow) 0 else @divFloor(last_share, 4),
        .in_place_b_lead_bytes = if (caches.is_intel) 512 else 0,
        .packed_b_lead_bytes = if (caches.is_intel and !is_narrow) 1024 else 0,
        .unaided_b_rows = if (is_amd_avx2) 6 else 0,
        .stream_depth = if (caches.is_intel) 32 else 16,
        .lone_stream_depth = if (caches.is_intel) 32 else 8,
        .narrow_rows = if (is_narrow) 8 else 16,
        .far_b_bytes = caches.l2,
        .a_prefetch_bytes = @divFloor(caches.l2, 4),
        .unit_a_prefetch_bytes = @divFloor(caches.cluster_l2, 4),
        .unit_b_prefetch_bytes = @divFloor(caches.cluster_l2, 2),
        .b_block_bytes = @min(@divFloor(caches.l2, 2), largest_block_bytes / 4),
        .prefetched_b_block_bytes = @min(@divFloor(caches.l2, @as(i64, if (caches.is_intel) 5 else 4)), largest_block_bytes / 8),
        .prefetched_b_depth_percent = if (caches.is_intel) 50 else 100,
        .thin_b_depth_percent = if (caches.is_intel) 25 else 50,
        .b_depth_percent = if (is_narrow) 100 else 200,
        .a_panel_bytes = @divFloor(2 * caches.l1, 3),
        .a_band_bytes = @min(@divFloor(caches.l2, 16), 128 << 10),
        .a_block_bytes = std.math.clamp(@divFloor(caches.last, 8), largest_block_bytes / 4, largest_block_bytes),
        .stream_bytes = if (caches.is_intel) @divFloor(caches.l2, 2) else @max(@divFloor(caches.l2, 2), @divFloor(last_share, 4)),
        .gather_a_slots = if (caches.is_intel) 5 else if (is_narrow) 16 else 8,
        .pick_slots = if (is_narrow) 7 else 3,
        .dots_load_percent = if (is_narrow) 150 else 200,
        .ragged_slots = if (!is_narrow) 0 else if (backend == .avx2) 5 else 12,
        .stream_sums_bytes = @divFloor(caches.l2, 4),
        .gemv_vector_bytes = @divFloor(caches.l2, 16),
        .gemv_stage_bytes = @divFloor(caches.l1, 2),
        .widening_bytes = @min(@divFloor(caches.l2, 8), 256 << 10),
        .unit_blocks_bytes = @min(@divFloor(caches.cluster_l2, 2), largest_block_bytes),
        .unit_page_bytes = @max(caches.page, 16 << 10),
        .passing_sums_bytes = @divFloor(caches.l2, 4),
        .passing_items_bytes = @divFloor(caches.l1, 2),
        .leaf_bytes = @divFloor(caches.l2, 2),
        .unit_leaf_bytes = @divFloor(caches.cluster_l2, 2),
        .kernel = .{
            .far_bytes = far_bytes,
            .far_stack_bytes = @max(if (caches.is_intel or is_amd) @divFloor(last_share, 4) else 0, 2 << 20),
            .lone_row_far_bytes = if (caches.is_intel) far_bytes else @divFloor(last_share, 4),
            .followed_column_bytes = if (is_amd) 8192 else 0,
            .parted_bytes = @divFloor(last_share, 2),
            .burst_bytes = if (is_amd) 1536 else 1 << 30,
            .unaided_dots_rows = if (is_amd) 4 else 1,
            .far_shallow_bytes = if (caches.is_intel) caches.l1 else @divFloor(last_share, 8),
            .far_narrow_bytes = @divFloor(last_share, 8),
            .fetched_item_bytes = @max(@divFloor(far_bytes, 8), 32 << 10),
            .copying_rows = if (!caches.is_intel) 0 else if (is_narrow) 96 else 256,
            .small_item_bytes = @min(caches.l1, 32 << 10),
        },
    };
}

/// The field of that name, here or among the kernels' own.
pub fn field(tuning: *Tuning, name: []const u8) ?*i64 {
    inline for (.{ tuning, &tuning.kernel }) |owner| {
        inline for (comptime std.meta.fieldNames(@TypeOf(owner.*))) |known| {
            if (@TypeOf(@field(owner, known)) == i64 and std.ascii.eqlIgnoreCase(name, known)) return &@field(owner, known);
        }
    }
    return null;
}
