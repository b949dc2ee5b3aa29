//! Features and topology on macOS, all from sysctl: the ID registers trap there.
const std = @import("std");
const Features = @import("features.zig").Features;
const topology = @import("topology.zig");

pub fn armFeatures() Features {
    return Keys.own.armFeatures();
}

pub fn isTranslated() bool {
    return Keys.own.isTranslated();
}

pub fn detectTopology() topology.Topology {
    return Keys.own.detectTopology();
}

extern "c" fn pthread_cpu_number_np(number: *usize) c_int;

/// It only reads a register. The thread may be moved at any moment afterwards.
pub fn currentCpu() ?i64 {
    var number: usize = undefined;
    return if (pthread_cpu_number_np(&number) == 0) @intCast(number) else null;
}

/// Threads cannot be pinned, but this class steers them to the fast cores.
pub fn prepareWorker(_: i64) void {
    _ = std.c.pthread_set_qos_class_self_np(.USER_INTERACTIVE, 0);
}

/// Any thread may run on any CPU.
pub const Affinity = struct {
    pub fn read(_: *Affinity) void {}
    pub fn adopt(_: *Affinity, _: *const Affinity) void {}
    pub fn count(_: *const Affinity) ?i64 {
        return null;
    }
};

/// What sysctl answers.
pub const Keys = struct {
    /// Those of another Mac, written as "name=value name=value". Null stands for this one.
    text: ?[]const u8,

    const own: Keys = .{ .text = null };

    fn read(keys: Keys, into: []u8, comptime name_format: []const u8, arguments: anytype) []const u8 {
        var buffer: [64]u8 = undefined;
        const name = std.mem.printSentinel(&buffer, name_format, arguments, 0) catch return "";
        if (@import("builtin").os.tag == .macos and keys.text == null) {
            var size = into.len;
            return if (std.c.sysctlbyname(name, into.ptr, &size, null, 0) == 0) into[0..size] else "";
        }
        var each = std.mem.tokenizeScalar(u8, keys.text.?, ' ');
        while (each.next()) |key| {
            const known, const text = std.mem.cutScalar(u8, key, '=') orelse continue;
            if (!std.mem.eql(u8, known, name)) continue;
            into[0..4].* = std.mem.toBytes(std.fmt.parseInt(i32, text, 10) catch return text);
            return into[0..4];
        }
        return "";
    }

    /// A value of 4 or 8 bytes; null if it is missing or zero.
    fn number(keys: Keys, comptime name_format: []const u8, arguments: anytype) ?i64 {
        var value: i64 = 0;
        _ = keys.read(std.mem.asBytes(&value), name_format, arguments);
        return if (value > 0) value else null;
    }

    fn has(keys: Keys, name: []const u8) bool {
        return keys.number("hw.optional.arm.FEAT_{s}", .{name}) != null;
    }

    /// The vector length has no key before macOS 15.4, and is asked of the CPU instead.
    fn armFeatures(keys: Keys) Features {
        return .init(.{
            .neon = true,
            .fp16 = keys.has("FP16"),
            .dotprod = keys.has("DotProd"),
            .bf16 = keys.has("BF16"),
            .sme = keys.has("SME"),
            .sme2 = keys.has("SME2"),
            .sme2p1 = keys.has("SME2p1"),
            .sme_f64f64 = keys.has("SME_F64F64"),
            .sme_f16f16 = keys.has("SME_F16F16"),
            .sme_b16b16 = keys.has("SME_B16B16"),
        });
    }

    fn isTranslated(keys: Keys) bool {
        return keys.number("sysctl.proc_translated", .{}) != null;
    }

    pub fn detectTopology(keys: Keys) topology.Topology {
        var result: topology.Topology = .{ .cpus = keys.number("hw.activecpu", .{}) orelse 1, .family = .apple };
        const count: usize = @intCast(@min(keys.number("hw.nperflevels", .{}) orelse 0, result.levels.len));
        for (result.levels[0..count], 0..) |*level, index| {
            var name: [64]u8 = undefined;
            level.cores = keys.number("hw.perflevel{d}.physicalcpu", .{index}) orelse 0;
            level.cores_per_l2 = keys.number("hw.perflevel{d}.cpusperl2", .{index}) orelse @max(level.cores, 1);
            const kind = keys.read(&name, "hw.perflevel{d}.name", .{index});
            level.is_efficiency = std.mem.startsWith(u8, kind, "Efficiency");
        }
        result.countUnits();

        // The generic cache keys describe the efficiency cluster, so ask for the fastest level's.
        const caches = &result.caches;
        caches.l1 = keys.number("hw.perflevel0.l1dcachesize", .{}) orelse caches.l1;
        if (keys.number("hw.perflevel0.l2cachesize", .{})) |bytes| {
            caches.cluster_l2 = bytes;
            caches.last = bytes;
            caches.l2 = @divFloor(bytes, result.levels[0].cores_per_l2);
        }
        return result;
    }
};

fn macWith(text: []const u8) Keys {
    return .{ .text = text };
}

test "an M4 on macOS 15.0 has SME2, and multiplies bfloat16 without BFDOT" {
    const features =
        macWith("hw.optional.arm.FEAT_SME=1 hw.optional.arm.FEAT_SME2=1 hw.optional.arm.FEAT_BF16=1").armFeatures();
    try std.testing.expect(features.eql(.initMany(&.{ .neon, .sme, .sme2, .bf16 })));
    try std.testing.expect(!macWith("hw.optional.arm.FEAT_SME=0").armFeatures().contains(.sme));
}

test "Rosetta is noticed" {
    try std.testing.expect(macWith("sysctl.proc_translated=1").isTranslated());
    try std.testing.expect(!macWith("sysctl.proc_translated=0").isTranslated() and !macWith("").isTranslated());
}

/// `counts` are the units, the fast units and the fast CPUs. `clusters` has a digit for each CPU.
fn expectChip(counts: [3]i64, clusters: []const u8, comptime first: []const u8, comptime second: []const u8) !void {
    const common = "hw.activecpu=64 hw.nperflevels=2 hw.perflevel0.l2cachesize=16777216 ";
    const found = macWith(common ++ first ++ " " ++ second).detectTopology();
    try std.testing.expectEqual(counts, [3]i64{ found.units, found.fast_units, found.fastCpus() });
    try std.testing.expectEqual(16 << 20, found.caches.cluster_l2);
    for (clusters, 0..) |digit, cpu| try std.testing.expectEqual(digit - '0', found.clusterOf(@intCast(cpu)).?);
    try std.testing.expectEqual(null, found.clusterOf(@intCast(clusters.len)));
}

test "the units and clusters of an M4, an M4 Pro and an M5 Max" {
    const efficiency = "hw.perflevel1.physicalcpu=4 hw.perflevel1.cpusperl2=4 hw.perflevel1.name=Efficiency";
    try expectChip(.{ 1, 1, 4 }, "11110000", "hw.perflevel0.physicalcpu=4 hw.perflevel0.cpusperl2=4", efficiency);
    const pro = "hw.perflevel0.physicalcpu=10 hw.perflevel0.cpusperl2=5";
    try expectChip(.{ 2, 2, 10 }, "22220000011111", pro, efficiency);
    try expectChip(
        .{ 3, 1, 18 },
        "111111222222000000",
        "hw.perflevel0.physicalcpu=6 hw.perflevel0.cpusperl2=6",
        "hw.perflevel1.physicalcpu=12 hw.perflevel1.cpusperl2=6 hw.perflevel1.name=Performance",
    );
}
