//! Features and topology on Linux: the auxiliary vector, affinity, cgroups and sysfs.
const std = @import("std");
const builtin = @import("builtin");
const Features = @import("features.zig").Features;
const topology = @import("topology.zig");

/// Read by __arm_get_current_vg.
var has_sve: bool = false;

comptime {
    if (builtin.cpu.arch == .aarch64) @export(&has_sve, .{ .name = "pysme_has_sve", .visibility = .hidden });
}

pub fn armFeatures() Features {
    const hwcap = std.c.getauxval(std.elf.AT.HWCAP);
    const hwcap2 = std.c.getauxval(std.elf.AT.HWCAP2);
    has_sve = hwcap >> 22 & 1 != 0;
    return .init(.{
        .neon = hwcap >> 1 & 1 != 0,
        .fp16 = hwcap >> 10 & 1 != 0,
        .dotprod = hwcap >> 20 & 1 != 0,
        .bf16 = hwcap2 >> 14 & 1 != 0,
        .fast_bfdot = hwcap2 >> 14 & 1 != 0 and !isApple(hwcap),
        .sme = hwcap2 >> 23 & 1 != 0,
        .sme_f64f64 = hwcap2 >> 25 & 1 != 0,
        .sme_fa64 = hwcap2 >> 30 & 1 != 0,
        .sme2 = hwcap2 >> 37 & 1 != 0,
        .sme2p1 = hwcap2 >> 38 & 1 != 0,
        .sme_b16b16 = hwcap2 >> 41 & 1 != 0,
        .sme_f16f16 = hwcap2 >> 42 & 1 != 0,
    });
}

/// Linux answers a read of the ID register itself, where the capability bit says so.
fn isApple(hwcap: c_ulong) bool {
    if (hwcap >> 11 & 1 == 0) return false;
    const main_id = asm volatile ("mrs %[value], midr_el1"
        : [value] "=r" (-> u64),
    );
    const apple = 0x61;
    return main_id >> 24 & 0xff == apple;
}

pub fn isTranslated() bool {
    return false;
}

/// Null, since Linux does not say which CPUs share a matrix unit.
pub fn currentCpu() ?i64 {
    return null;
}

/// The CPUs on which a thread may run.
pub const Affinity = struct {
    /// Empty if it is not known.
    set: std.os.linux.cpu_set_t = @splat(0),

    pub fn read(affinity: *Affinity) void {
        if (std.c.sched_getaffinity(0, @sizeOf(Affinity), &affinity.set) != 0) affinity.* = .{};
    }

    pub fn count(affinity: *const Affinity) ?i64 {
        const cpus = std.os.linux.CPU_COUNT(affinity.set);
        return if (cpus > 0) cpus else null;
    }

    /// Moves this thread, whose own is `affinity`, onto the CPUs of another.
    pub fn adopt(affinity: *Affinity, other: *const Affinity) void {
        if (std.mem.eql(usize, &affinity.set, &other.set) or other.count() == null) return;
        affinity.* = other.*;
        std.os.linux.sched_setaffinity(0, &affinity.set) catch {};
    }
};

/// A new thread inherits the vector length of whichever caller started it.
pub fn prepareWorker(svl_bytes: i64) void {
    const pr_sme_set_vl = 63;
    if (svl_bytes != 0) _ = std.os.linux.prctl(pr_sme_set_vl, @intCast(svl_bytes), 0, 0, 0);
}

/// The trimmed text of a small file, or nothing.
fn readFile(buffer: []u8, comptime path_format: []const u8, arguments: anytype) []const u8 {
    var path_buffer: [512]u8 = undefined;
    const path = std.mem.printSentinel(&path_buffer, path_format, arguments, 0) catch return "";
    const file = std.c.open(path, .{ .CLOEXEC = true });
    if (file < 0) return "";
    defer _ = std.c.close(file);
    const length = std.c.read(file, buffer.ptr, buffer.len);
    return std.mem.trim(u8, buffer[0..@intCast(@max(length, 0))], " \n");
}

/// The tightest quota on the cgroups in `membership` and their ancestors, in either hierarchy.
fn cgroupCpus(comptime read: anytype, membership: []const u8) i64 {
    var cpus: i64 = std.math.maxInt(i64);
    var lines = std.mem.tokenizeScalar(u8, membership, '\n');
    while (lines.next()) |line| {
        var fields = std.mem.splitScalar(u8, line, ':');
        _ = fields.first();
        const controllers = fields.next() orelse continue;
        var names = std.mem.splitScalar(u8, controllers, ',');
        while (names.next()) |name| {
            if (name.len != 0 and !std.mem.eql(u8, name, "cpu")) continue;
            var group: ?[]const u8 = fields.rest();
            while (group) |path| : (group = std.fs.path.dirnamePosix(path)) {
                var text: [2][64]u8 = undefined;
                var both = std.mem.splitScalar(u8, read(&text[0], "/sys/fs/cgroup{s}/cpu.max", .{path}), ' ');
                const limit = if (name.len == 0) topology.quotaCpus(both.first(), both.rest()) else topology.quotaCpus(
                    read(&text[0], "/sys/fs/cgroup/cpu{s}/cpu.cfs_quota_us", .{path}),
                    read(&text[1], "/sys/fs/cgroup/cpu{s}/cpu.cfs_period_us", .{path}),
                );
                cpus = @min(cpus, limit orelse cpus);
            }
        }
    }
    return cpus;
}

fn detectCaches() topology.Caches {
    var caches: topology.Caches = .{};
    const folder = "/sys/devices/system/cpu/cpu0/cache/index{d}/";
    var text: [256]u8 = undefined;
    for (0..8) |index| {
        if (std.mem.eql(u8, readFile(&text, folder ++ "type", .{index}), "Instruction")) continue;
        const level = std.fmt.parseInt(u8, readFile(&text, folder ++ "level", .{index}), 10) catch break;
        const kilobytes = std.mem.trimEnd(u8, readFile(&text, folder ++ "size", .{index}), "K");
        const bytes = 1024 * (std.fmt.parseInt(i64, kilobytes, 10) catch continue);
        if (bytes <= 0) continue;
        if (level == 1) caches.l1 = bytes else caches.last = bytes;
        if (level == 2) {
            const sharers = topology.countCpuList(readFile(&text, folder ++ "shared_cpu_list", .{index}));
            const siblings = topology.countCpuList(readFile(
                &text,
                "/sys/devices/system/cpu/cpu0/topology/thread_siblings_list",
                .{},
            ));
            caches.l2 = @divFloor(bytes, @max(@divFloor(sharers, siblings), 1));
            caches.cluster_l2 = @max(caches.cluster_l2, bytes);
        }
    }
    return caches;
}

pub fn detectTopology() topology.Topology {
    var text: [4096]u8 = undefined;
    const affinity: i64 = @intCast(std.Thread.getCpuCount() catch 1);
    const quota = cgroupCpus(readFile, readFile(&text, "/proc/self/cgroup", .{}));
    return .{ .cpus = @min(affinity, quota), .caches = detectCaches() };
}

fn readFixture(buffer: []u8, comptime path_format: []const u8, arguments: anytype) []const u8 {
    const files = std.StaticStringMap([]const u8).initComptime(.{
        .{ "/sys/fs/cgroup/pod/cpu.max", "200000 100000" },
        .{ "/sys/fs/cgroup/pod/app/cpu.max", "max 100000" },
        .{ "/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "250000" },
        .{ "/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000" },
    });
    return files.get(std.mem.print(buffer, path_format, arguments) catch "") orelse "";
}

test "a cgroup's quota, or an ancestor's, limits the CPUs" {
    try std.testing.expectEqual(2, cgroupCpus(readFixture, "0::/pod/app"));
    try std.testing.expectEqual(3, cgroupCpus(readFixture, "3:cpuset:/pod\n2:cpu,cpuacct:/job\n0::/"));
    try std.testing.expectEqual(std.math.maxInt(i64), cgroupCpus(readFixture, "0::/other"));
}
