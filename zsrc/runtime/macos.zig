//! Features and topology on macOS, all from sysctl: the ID registers trap there.
const std = @import("std");
const Features = @import("features.zig").Features;
const topology = @import("topology.zig");

pub const armFeatures = Reader(sysctl).armFeatures;
pub const isTranslated = Reader(sysctl).isTranslated;
pub const detectTopology = Reader(sysctl).detectTopology;

fn sysctl(name: [:0]const u8, into: []u8) []const u8 {
    var size = into.len;
    return if (std.c.sysctlbyname(name, into.ptr, &size, null, 0) == 0) into[0..size] else "";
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

fn Reader(comptime lookUp: fn ([:0]const u8, []u8) []const u8) type {
    return struct {
        fn read(into: []u8, comptime name_format: []const u8, arguments: anytype) []const u8 {
            var buffer: [64]u8 = undefined;
            return lookUp(std.mem.printSentinel(&buffer, name_format, arguments, 0) catch return "", into);
        }

        /// A value of 4 or 8 bytes; null if it is missing or zero.
        fn number(comptime name_format: []const u8, arguments: anytype) ?i64 {
            var value: i64 = 0;
            _ = read(std.mem.asBytes(&value), name_format, arguments);
            return if (value > 0) value else null;
        }

        fn has(name: []const u8) bool {
            return number("hw.optional.arm.FEAT_{s}", .{name}) != null;
        }

        /// The vector length has no key before macOS 15.4, and is asked of the CPU instead.
        fn armFeatures() Features {
            return .init(.{
                .neon = true,
                .fp16 = has("FP16"),
                .dotprod = has("DotProd"),
                .bf16 = has("BF16"),
                .sme = has("SME"),
                .sme2 = has("SME2"),
                .sme2p1 = has("SME2p1"),
                .sme_f64f64 = has("SME_F64F64"),
                .sme_f16f16 = has("SME_F16F16"),
                .sme_b16b16 = has("SME_B16B16"),
            });
        }

        fn isTranslated() bool {
            return number("sysctl.proc_translated", .{}) != null;
        }

        fn detectTopology() topology.Topology {
            var levels: [4]topology.Level = undefined;
            const count: usize = @intCast(@min(number("hw.nperflevels", .{}) orelse 0, levels.len));
            for (levels[0..count], 0..) |*level, index| {
                var name: [64]u8 = undefined;
                const cores = number("hw.perflevel{d}.physicalcpu", .{index}) orelse 0;
                level.* = .{
                    .cores = cores,
                    .cores_per_l2 = number("hw.perflevel{d}.cpusperl2", .{index}) orelse cores,
                    .is_efficiency = std.mem.startsWith(
                        u8,
                        read(&name, "hw.perflevel{d}.name", .{index}),
                        "Efficiency",
                    ),
                };
            }
            var result: topology.Topology = .{
                .cpus = number("hw.activecpu", .{}) orelse 1,
                .units = topology.countUnits(levels[0..count]),
            };
            for (levels[0..count]) |level| result.efficiency_cpus += if (level.is_efficiency) level.cores else 0;

            // The generic cache keys describe the efficiency cluster, so ask for the fastest level's.
            const caches = &result.caches;
            caches.l1 = number("hw.perflevel0.l1dcachesize", .{}) orelse caches.l1;
            if (number("hw.perflevel0.l2cachesize", .{})) |bytes| {
                caches.cluster_l2 = bytes;
                caches.last = bytes;
                caches.l2 = @divFloor(bytes, number("hw.perflevel0.cpusperl2", .{}) orelse 1);
            }
            return result;
        }
    };
}

/// A Mac whose sysctl has these keys, written as "name=value", and no others.
fn MacWith(comptime keys: []const u8) type {
    return Reader(struct {
        fn lookUp(name: [:0]const u8, into: []u8) []const u8 {
            var each = std.mem.tokenizeScalar(u8, keys, ' ');
            while (each.next()) |key| {
                const known, const text = std.mem.cutScalar(u8, key, '=').?;
                if (!std.mem.eql(u8, known, name)) continue;
                const value = std.fmt.parseInt(i32, text, 10) catch return text;
                into[0..4].* = std.mem.toBytes(value);
                return into[0..4];
            }
            return "";
        }
    }.lookUp);
}

test "an M4 on macOS 15.0 has SME2, and multiplies bfloat16 without BFDOT" {
    const features =
        MacWith("hw.optional.arm.FEAT_SME=1 hw.optional.arm.FEAT_SME2=1 hw.optional.arm.FEAT_BF16=1").armFeatures();
    try std.testing.expect(features.eql(.initMany(&.{ .neon, .sme, .sme2, .bf16 })));
    try std.testing.expect(!MacWith("hw.optional.arm.FEAT_SME=0").armFeatures().contains(.sme));
}

test "Rosetta is noticed" {
    try std.testing.expect(MacWith("sysctl.proc_translated=1").isTranslated());
    try std.testing.expect(!MacWith("sysctl.proc_translated=0").isTranslated() and !MacWith("").isTranslated());
}

fn expectUnits(units: i64, comptime first: []const u8, comptime second: []const u8) !void {
    const Mac = MacWith("hw.nperflevels=2 hw.perflevel0.l2cachesize=16777216 " ++ first ++ " " ++ second);
    try std.testing.expectEqual(units, Mac.detectTopology().units);
    try std.testing.expectEqual(16 << 20, Mac.detectTopology().caches.cluster_l2);
}

test "the units of an M4, an M4 Pro and an M5 Max, without their efficiency clusters" {
    const efficiency = "hw.perflevel1.physicalcpu=4 hw.perflevel1.cpusperl2=4 hw.perflevel1.name=Efficiency";
    try expectUnits(1, "hw.perflevel0.physicalcpu=4 hw.perflevel0.cpusperl2=4", efficiency);
    try expectUnits(2, "hw.perflevel0.physicalcpu=10 hw.perflevel0.cpusperl2=5", efficiency);
    try expectUnits(
        3,
        "hw.perflevel0.physicalcpu=6 hw.perflevel0.cpusperl2=6",
        "hw.perflevel1.physicalcpu=12 hw.perflevel1.cpusperl2=6 hw.perflevel1.name=Performance",
    );
}
