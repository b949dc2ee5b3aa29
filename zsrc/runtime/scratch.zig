//! Scratch memory. A call leases one arena for all its workers; a few idle ones are kept for reuse.
//! There is no lock, so a fork at any moment leaves the child a consistent cache.
const std = @import("std");
const builtin = @import("builtin");

const huge_page = 2 << 20;
/// Every region begins on a cache line of its own, on any CPU.
pub const alignment = 128;
/// Idle arenas beyond this total are returned to the system.
var retained_limit: usize = 0;

/// A call reserves for the most that each worker could need, and so the limit grows with their number.
/// Only the pages that have been used take up memory.
pub fn prepare(cpus: i64) void {
    retained_limit = @max(256 << 20, @as(usize, @intCast(cpus)) * (64 << 20));
}

/// Lies at the start of its own mapping, which is a whole number of huge pages.
const Arena = extern struct { bytes: usize };
const header_bytes = 256;

/// An idle arena's address, with its count of huge pages in the low bits, or 0. Another thread may
/// take and unmap the arena at any time, so its own header cannot be asked.
var idle: [16]std.atomic.Value(usize) = @splat(.init(0));
const count_mask = std.heap.page_size_min - 1;
var retained: std.atomic.Value(usize) = .init(0);

/// Lets a test make the requests for memory fail, from any one of them on.
pub const ration = struct {
    var grants: std.atomic.Value(i64) = .init(0);
    var refusals: std.atomic.Value(i64) = .init(0);

    pub fn set(granted: i64, refused: i64) i64 {
        grants.store(granted, .monotonic);
        return refusals.swap(refused, .monotonic);
    }

    pub inline fn ask() error{NoMemory}!void {
        if (refusals.load(.monotonic) <= 0 or grants.fetchSub(1, .monotonic) > 0) return;
        _ = refusals.fetchSub(1, .monotonic);
        return error.NoMemory;
    }
};

const Pages = []align(std.heap.page_size_min) u8;

fn map(bytes: usize) error{NoMemory}!Pages {
    const address = std.c.mmap(
        null,
        bytes,
        .{ .READ = true, .WRITE = true },
        .{ .TYPE = .PRIVATE, .ANONYMOUS = true },
        -1,
        0,
    );
    if (address == std.c.MAP_FAILED) return error.NoMemory;
    const pages = @as([*]align(std.heap.page_size_min) u8, @ptrCast(@alignCast(address)))[0..bytes];
    // Huge pages spare the TLB, and spread a packed block evenly over the sets of L2.
    if (builtin.os.tag == .linux and bytes >= huge_page) _ = std.c.madvise(pages.ptr, bytes, std.c.MADV.HUGEPAGE);
    return pages;
}

/// Memory that outlives a call. Small pieces come from the heap, since a process may hold only some
/// 65,000 mappings.
pub const Kept = struct {
    bytes: []align(header_bytes) u8,

    pub fn allocate(count: usize) error{NoMemory}!Kept {
        if (count >= huge_page) return .{ .bytes = try map(count) };
        var address: ?*anyopaque = null;
        if (std.c.posix_memalign(&address, header_bytes, count) != 0) return error.NoMemory;
        return .{ .bytes = @as([*]align(header_bytes) u8, @ptrCast(@alignCast(address)))[0..count] };
    }

    /// Of new memory. A mapping is zero already.
    pub fn clear(kept: Kept) void {
        if (kept.bytes.len < huge_page) @memset(kept.bytes, 0);
    }

    pub fn free(kept: Kept) void {
        if (kept.bytes.len < huge_page) return std.c.free(kept.bytes.ptr);
        _ = std.c.munmap(@ptrCast(@alignCast(kept.bytes.ptr)), kept.bytes.len);
    }
};

fn unmap(arena: *Arena) void {
    _ = std.c.munmap(@ptrCast(@alignCast(arena)), arena.bytes);
}

/// The smallest idle arena that has this many huge pages or more.
fn takeIdle(least: usize) ?*Arena {
    while (true) {
        var best: ?struct { slot: *std.atomic.Value(usize), entry: usize } = null;
        for (&idle) |*slot| {
            const entry = slot.load(.monotonic);
            if (entry & count_mask < least or (best != null and entry & count_mask >= best.?.entry & count_mask)) {
                continue;
            }
            best = .{ .slot = slot, .entry = entry };
            if (entry & count_mask == least) break;
        }
        const found = best orelse return null;
        if (claim(found.slot, found.entry)) |arena| return arena;
    }
}

/// Null if another thread has changed the slot.
inline fn claim(slot: *std.atomic.Value(usize), entry: usize) ?*Arena {
    if (slot.cmpxchgStrong(entry, 0, .acquire, .monotonic) != null) return null;
    const arena: *Arena = @ptrFromInt(entry & ~@as(usize, count_mask));
    _ = retained.fetchSub(arena.bytes, .monotonic);
    return arena;
}

inline fn take(bytes: usize) error{NoMemory}!*Arena {
    try ration.ask();
    const huge_pages = @divCeil(bytes, huge_page);
    // Usually one arena is idle, in the first slot. Searching for a better one would be a fifth of a small call.
    const first = idle[0].load(.monotonic);
    const held = first & count_mask;
    const is_best = held == huge_pages or (held > huge_pages and idle[1].load(.monotonic) == 0);
    if (is_best) if (claim(&idle[0], first)) |arena| return arena;
    return findOrMap(huge_pages);
}

noinline fn findOrMap(huge_pages: usize) error{NoMemory}!*Arena {
    if (takeIdle(huge_pages)) |arena| return arena;
    // All that are idle have been outgrown.
    releaseIdle();
    const pages = try map(huge_pages * huge_page);
    const arena: *Arena = @ptrCast(pages.ptr);
    arena.bytes = pages.len;
    return arena;
}

fn giveBack(arena: *Arena) void {
    const bytes = arena.bytes;
    if (retained.fetchAdd(bytes, .monotonic) + bytes <= retained_limit and bytes / huge_page <= count_mask) {
        const entry = @intFromPtr(arena) | bytes / huge_page;
        for (&idle) |*slot| if (slot.cmpxchgStrong(0, entry, .release, .monotonic) == null) return;
    }
    _ = retained.fetchSub(bytes, .monotonic);
    unmap(arena);
}

/// Returns every idle arena to the system.
pub fn releaseIdle() void {
    while (takeIdle(1)) |arena| unmap(arena);
}

pub const Lease = struct {
    arena: ?*Arena = null,

    /// The address of at least `bytes` bytes. Once a size has been reserved, no smaller one can fail.
    pub inline fn reserve(lease: *Lease, bytes: i64) error{NoMemory}!usize {
        if (bytes == 0) return 0;
        const needed = header_bytes + @as(usize, @intCast(bytes));
        if (lease.arena == null or lease.arena.?.bytes < needed) {
            lease.release();
            lease.arena = try take(needed);
        }
        return @intFromPtr(lease.arena.?) + header_bytes;
    }

    pub inline fn release(lease: *Lease) void {
        if (lease.arena) |arena| giveBack(arena);
        lease.arena = null;
    }
};

pub fn aligned(bytes: i64) i64 {
    return (bytes + alignment - 1) & -alignment;
}

/// Lays out consecutive regions of scratch memory.
pub const Layout = struct {
    bytes: i64 = 0,

    pub fn add(layout: *Layout, bytes: i64) usize {
        defer layout.bytes += aligned(bytes);
        return @intCast(layout.bytes);
    }
};
