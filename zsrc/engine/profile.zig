//! The tuning numbers that depend on who designed the cores, and not only on their caches.
const Topology = @import("../runtime/topology.zig").Topology;

/// What every tuning number is derived from.
pub const Hardware = struct {
    topology: Topology = .{},
    /// Of 256 bits or less.
    has_short_vectors: bool = true,

    /// A last level over 32 MB is shared by dozens of cores, and is nearly as far from each as memory is.
    pub fn lastLevel(hardware: Hardware) i64 {
        return @min(hardware.topology.caches.last, 32 << 20);
    }
};

pub const Tuning = struct {
    /// The time of one vector multiply-add, when a core does nothing else. The cost model calls it a slot.
    slot_ps: i64,
    /// How long a multiply-add waits for the previous one on the same sum.
    latency_slots: i64,
    /// For one step of a tile's A, if the rows of A are not contiguous.
    gather_slots: i64,
    /// For bringing a vector of A, B or C into L1, where arithmetic does not hide that.
    fetch_slots: i64 = 6,
    /// The share of a slot that a load or another small instruction takes, where few multiply-adds could hide it.
    chore_percent: i64 = 0,

    /// An A that meets more tiles of B than this is read often enough to repay packing it.
    a_in_place_tiles: i64,
    /// A B that fits in L1, or nearly, is read in place by up to this many rows of A.
    small_b_rows: i64,
    /// A B that outgrows L1 is read in place by up to this many rows, if prefetching or a cache keeps up.
    in_place_b_rows: i64,
    /// For up to this many rows, the first row of tiles packs B while it multiplies.
    late_packing_rows: i64 = 0,
    /// A result up to this size with a depth of 1 or 2 is written fastest one whole row at a time.
    row_by_row_bytes: i64 = 0,

    /// An operand of more than this is unlikely to be in L2 already, and so is prefetched.
    far_bytes: i64,
    /// A shallow tile has little time for prefetching, so its C is prefetched only from this size on.
    far_shallow_bytes: i64,
    /// The items of a stack are prefetched if they total more than this.
    far_stack_bytes: i64,
    /// How far ahead a tile prefetches a B that it reads in place. 0 leaves that to the hardware.
    b_lead_bytes: i64 = 0,
    /// For up to this many rows of A, the hardware's prefetcher follows long lines of B best unaided.
    unaided_rows: i64,
    /// The depth of a prefetched block of B, as a share of the side of a square one. Thin rows halve it.
    prefetched_depth_percent: i64 = 100,

    /// An operand of more than this that is read in place streams from memory, or from a slow cache.
    stream_bytes: i64,
    /// How many rows of a streamed operand the hardware's prefetcher follows at once.
    stream_depth: i64,
    /// How many rows of a streamed operand go at a time, if only one row of tiles passes over them.
    lone_stream_depth: i64,

    pub fn of(hardware: Hardware) Tuning {
        return switch (hardware.topology.family) {
            .intel => @import("profiles/intel.zig").of(hardware),
            .amd => @import("profiles/amd.zig").of(hardware),
            .apple => @import("profiles/apple.zig").of(hardware),
            .generic => @import("profiles/generic.zig").of(hardware),
        };
    }
};
pub var tuning: Tuning = undefined;

/// For a limit that never applies.
pub const unlimited = 1 << 40;
