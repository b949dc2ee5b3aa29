//! What was detected and chosen for this process. Configuring it also sets the tuning and the engines.
//!
//! Private variables serve tuning and emulation: _PYSME_HIDE masks CPU features, _PYSME_CPUS, _PYSME_FAMILY and
//! _PYSME_CLUSTER_L2 override what was detected, and _PYSME_TUNING sets the numbers of tuning.zig.
const Machine = @This();
const std = @import("std");
const choice = @import("../engine/choice.zig");
const Hardware = @import("../engine/profile.zig").Hardware;
const table = @import("../engine/table.zig");
const Worker = @import("../runtime/Worker.zig");
const cpu = @import("../runtime/cpu.zig");
const pool = @import("../runtime/pool.zig");
const scratch = @import("../runtime/scratch.zig");
const Family = @import("../runtime/topology.zig").Family;
const Topology = @import("../runtime/topology.zig").Topology;
const tuning = @import("tuning.zig");

features: cpu.Features,
topology: Topology,
/// False if the count of CPUs was given, and so does not follow the caller's affinity.
cpus_were_detected: bool,
backend: table.Backend,
svl_bytes: i64,
threads: std.atomic.Value(i64),
reproducible: std.atomic.Value(bool),
error_text: [512:0]u8,

var instance: Machine = undefined;
var ready: std.atomic.Value(bool) = .init(false);
/// The process in which a thread has begun to configure. A lock would stay held in a forked child.
var configurer: std.atomic.Value(std.c.pid_t) = .init(0);

pub fn get() *Machine {
    if (!ready.load(.acquire)) configureOnce();
    return &instance;
}

fn configureOnce() void {
    @branchHint(.cold);
    const process = std.c.getpid();
    if (configurer.swap(process, .acq_rel) != process) configure();
    while (!ready.load(.acquire)) std.Thread.yield() catch {};
}

pub fn configure() void {
    const machine = &instance;
    machine.error_text = @splat(0);
    machine.features = cpu.detectFeatures();
    machine.hideFeatures();
    machine.backend = machine.chooseBackend();
    machine.svl_bytes = if (machine.features.contains(.sme)) cpu.streamingVectorBytes() else 0;
    machine.topology = cpu.detectTopology();
    const given_cpus = machine.count("_PYSME_CPUS");
    machine.cpus_were_detected = given_cpus == null;
    if (given_cpus) |cpus| machine.topology.cpus = cpus;
    if (machine.count("_PYSME_CLUSTER_L2")) |bytes| machine.topology.caches.cluster_l2 = bytes;
    if (machine.count("PYSME_SME_UNITS")) |units| machine.topology.units = units;
    machine.threads = .init(machine.count("PYSME_NUM_THREADS") orelse openMpThreads() orelse machine.topology.cpus);
    machine.reproducible = .init(machine.flag("PYSME_REPRODUCIBLE"));
    if (machine.family()) |given| machine.topology.family = given;
    const hardware: Hardware = .{ .topology = machine.topology, .has_short_vectors = machine.backend != .avx512 };
    tuning.reset(hardware);
    machine.overrideTuning();
    choice.prepare(hardware);
    table.fill(machine.backend, machine.features, machine.svl_bytes, machine.topology.units);
    scratch.prepare(machine.topology.cpus);
    pool.prepare(machine.svl_bytes, Worker.tuning.spin_ns);
    ready.store(true, .release);
}

/// An empty variable counts as unset.
fn variable(name: [*:0]const u8) ?[]const u8 {
    const text = std.mem.trim(u8, std.mem.span(std.c.getenv(name) orelse return null), &std.ascii.whitespace);
    return if (text.len == 0) null else text;
}

fn complain(machine: *Machine, comptime format: []const u8, arguments: anytype) void {
    var writer: std.Io.Writer = .fixed(&machine.error_text);
    writer.end = std.mem.len(@as([*:0]u8, &machine.error_text));
    // A message that does not fit is cut short.
    writer.print(format, arguments) catch {};
}

fn positive(text: []const u8) ?i64 {
    const value = std.fmt.parseInt(i32, text, 10) catch return null;
    return if (value >= 1) value else null;
}

fn count(machine: *Machine, name: [:0]const u8) ?i64 {
    const text = variable(name) orelse return null;
    if (positive(text)) |value| return value;
    machine.complain("{s} must be a whole number of at least 1, not '{s}'. ", .{ name, text[0..@min(text.len, 40)] });
    return null;
}

fn flag(machine: *Machine, name: [:0]const u8) bool {
    const text = variable(name) orelse return false;
    for ([_][]const u8{ "0", "1", "false", "true", "no", "yes", "off", "on" }, 0..) |word, place| {
        if (std.ascii.eqlIgnoreCase(text, word)) return place % 2 == 1;
    }
    machine.complain("{s} must be 0 or 1, not '{s}'. ", .{ name, text[0..@min(text.len, 40)] });
    return false;
}

/// Worker pools and job schedulers hand out cores by this variable. Its first number is for the
/// outermost level. It is not pysme's own, so a bad value draws no complaint.
fn openMpThreads() ?i64 {
    var levels = std.mem.tokenizeAny(u8, variable("OMP_NUM_THREADS") orelse "", ", ");
    return positive(levels.next() orelse return null);
}

fn hideFeatures(machine: *Machine) void {
    var hidden = std.mem.tokenizeAny(u8, variable("_PYSME_HIDE") orelse "", ", ");
    while (hidden.next()) |name| {
        const feature = std.meta.stringToEnum(cpu.Feature, name);
        if (feature) |f|
            machine.features.remove(f)
        else
            machine.complain("_PYSME_HIDE names no feature: {s}. ", .{name});
    }
}

fn overrideTuning(machine: *Machine) void {
    var settings = std.mem.tokenizeAny(u8, variable("_PYSME_TUNING") orelse "", ", ");
    while (settings.next()) |setting| {
        const name, const text = std.mem.cutScalar(u8, setting, '=') orelse .{ setting, "" };
        const number, const value = .{ tuning.find(name), std.fmt.parseInt(u48, text, 10) catch null };
        if (number != null and value != null) {
            number.?.* = value.?;
        } else machine.complain("_PYSME_TUNING takes a tuning number's name, '=' and a value, not '{s}'. ", .{setting});
    }
}

fn family(machine: *Machine) ?Family {
    const name = variable("_PYSME_FAMILY") orelse return null;
    for (std.enums.values(Family)) |known| if (std.ascii.eqlIgnoreCase(name, @tagName(known))) return known;
    machine.complain("_PYSME_FAMILY must be intel, amd, apple or generic, not '{s}'. ", .{name});
    return null;
}

fn chooseBackend(machine: *Machine) table.Backend {
    const all = std.enums.values(table.Backend);
    const best = for (all) |backend| {
        if (table.runs(backend, machine.features)) break backend;
    } else .portable;
    const name = variable("PYSME_BACKEND") orelse return best;
    const problem = for (all) |backend| {
        if (!std.ascii.eqlIgnoreCase(name, @tagName(backend))) continue;
        if (table.runs(backend, machine.features)) return backend;
        break if (machine.features.contains(.rosetta))
            "cannot run in an x86-64 process under Rosetta"
        else
            "cannot run on this CPU";
    } else "is not a backend";
    machine.complain("PYSME_BACKEND='{s}' {s}; available:", .{ name[0..@min(name.len, 40)], problem });
    for (all) |backend| {
        if (table.runs(backend, machine.features)) {
            machine.complain(" {t}{s}", .{ backend, if (backend == .portable) ". " else "," });
        }
    }
    return best;
}
