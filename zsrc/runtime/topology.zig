//! How many workers a machine can use, and what caches they have. The rules here are pure functions.
const std = @import("std");

/// In bytes. The defaults stand in where the system does not say.
pub const Caches = struct {
    l1: i64 = 32 << 10,
    /// One core's share.
    l2: i64 = 512 << 10,
    /// All that a matrix unit can use of its cluster's L2.
    cluster_l2: i64 = 4 << 20,
    /// The last level, whole.
    last: i64 = 8 << 20,
};

/// Who designed the cores. Each family has a profile in engine/profiles.
pub const Family = enum { intel, amd, apple, generic };

/// One performance level of an Apple chip. Its cores come in clusters, each with an L2 and a matrix unit.
pub const Level = struct {
    cores: i64 = 0,
    cores_per_l2: i64 = 1,
    is_efficiency: bool = false,

    fn clusters(level: Level) i64 {
        return @divCeil(level.cores, level.cores_per_l2);
    }
};

pub const Topology = struct {
    cpus: i64 = 1,
    caches: Caches = .{},
    family: Family = .generic,
    /// The matrix units that get a thread each. Linux does not say how many there are.
    units: i64 = 1,
    /// How many of those are of the fastest kind.
    fast_units: i64 = 1,
    /// Fastest first. Only macOS says.
    levels: [4]Level = @splat(.{}),

    /// Efficiency clusters are left out: macOS fills the fast ones first, so a thread that was meant for a slow
    /// unit would only share a fast one.
    pub fn countUnits(t: *Topology) void {
        var units: i64 = 0;
        for (t.levels) |level| units += if (level.is_efficiency) 0 else level.clusters();
        t.units, t.fast_units = .{ @max(units, 1), @max(t.levels[0].clusters(), 1) };
    }

    /// The CPUs outside the efficiency clusters.
    pub fn fastCpus(t: *const Topology) i64 {
        var count: i64 = 0;
        for (t.levels) |level| count += if (level.is_efficiency) 0 else level.cores;
        return if (count == 0) t.cpus else @min(count, t.cpus);
    }

    /// Clusters are numbered from the fastest, and macOS numbers its CPUs from the slowest. Null if it is not known.
    pub fn clusterOf(t: *const Topology, current_cpu: ?i64) ?i64 {
        const cpu = current_cpu orelse return null;
        var first_cpu: i64 = 0;
        for (t.levels) |level| first_cpu += level.cores;
        if (cpu >= first_cpu) return null;
        var first_cluster: i64 = 0;
        for (t.levels) |level| {
            first_cpu -= level.cores;
            if (cpu >= first_cpu) return first_cluster + @divFloor(cpu - first_cpu, level.cores_per_l2);
            first_cluster += level.clusters();
        }
        return null;
    }
};

/// The CPUs that a cgroup allows, from its quota and period as text; null for no limit.
pub fn quotaCpus(quota: []const u8, period: []const u8) ?i64 {
    const microseconds = std.fmt.parseInt(i64, quota, 10) catch return null;
    const per = std.fmt.parseInt(i64, period, 10) catch return null;
    return if (microseconds > 0 and per > 0) @divCeil(microseconds, per) else null;
}

/// How many CPUs a list such as "0-3,8" names.
pub fn countCpuList(list: []const u8) i64 {
    var total: i64 = 0;
    var ranges = std.mem.tokenizeScalar(u8, list, ',');
    while (ranges.next()) |range| {
        var ends = std.mem.splitScalar(u8, range, '-');
        const first = std.fmt.parseInt(i64, ends.first(), 10) catch 0;
        total += 1 + (std.fmt.parseInt(i64, ends.rest(), 10) catch first) - first;
    }
    return @max(total, 1);
}

test "quotas and CPU lists" {
    try std.testing.expectEqual(2, quotaCpus("200000", "100000"));
    try std.testing.expectEqual(1, quotaCpus("5000", "100000"));
    try std.testing.expectEqual(null, quotaCpus("max", "100000"));
    try std.testing.expectEqual(null, quotaCpus("-1", "100000"));
    try std.testing.expectEqual(5, countCpuList("0-3,8"));
}
