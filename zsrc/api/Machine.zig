//! What was detected and chosen for this process. Configuring it also sets the tuning and the engines.
//!
//! Private variables serve tuning and emulation: _PYSME_HIDE masks CPU features, _PYSME_SYSCTL describes a Mac to stand
//! in for, _PYSME_CPUS and _PYSME_FAMILY override what was detected, and _PYSME_TUNING sets the numbers of tuning.zig.
const Machine = @This();
const std = @import("std");
const choice = @import("../engine/choice.zig");
const table = @import("../engine/table.zig");
const Worker = @import("../runtime/Worker.zig");
const cpu = @import("../runtime/cpu.zig");
const MacKeys = @import("../runtime/macos.zig").Keys;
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

/// What `pysme tune` has found for one backend.
var adopted: struct { backend: ?table.Backend = null, settings: [2048:0]u8 = @splat(0) } = .{};

/// The settings that are no tuning numbers. 0 units stands for those that were detected.
const Counts = struct { threads: i64, units: i64 = 0 };

pub fn adopt(backend: []const u8, settings: []const u8) void {
    adopted = .{ .backend = std.meta.stringToEnum(table.Backend, backend) };
    if (settings.len <= adopted.settings.len) @memcpy(adopted.settings[0..settings.len], settings);
    configure();
}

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
    machine.findTopology();
    tuning.reset(.{ .topology = machine.topology, .has_short_vectors = machine.backend != .avx512 });
    var counts: Counts = .{ .threads = machine.topology.cpus };
    if (adopted.backend == machine.backend) machine.applyTuning(std.mem.sliceTo(&adopted.settings, 0), &counts);
    machine.applyTuning(variable("_PYSME_TUNING") orelse "", &counts);
    if (machine.count("PYSME_SME_UNITS")) |units| counts.units = units;
    if (counts.units > 0) machine.topology.units, machine.topology.fast_units = .{ counts.units, counts.units };
    const threads = @min(counts.threads, machine.topology.cpus);
    machine.threads = .init(machine.count("PYSME_NUM_THREADS") orelse openMpThreads() orelse threads);
    machine.reproducible = .init(machine.flag("PYSME_REPRODUCIBLE"));
    choice.prepare(machine.topology);
    table.fill(machine.backend, machine.features, machine.svl_bytes, &machine.topology);
    scratch.prepare(machine.topology.cpus);
    pool.prepare(machine.topology, machine.svl_bytes, Worker.tuning.spin_ns);
    ready.store(true, .release);
}

fn findTopology(machine: *Machine) void {
    const t, const keys = .{ &machine.topology, variable("_PYSME_SYSCTL") };
    t.* = if (keys) |text| MacKeys.detectTopology(.{ .text = text }) else cpu.detectTopology();
    const cpus = machine.count("_PYSME_CPUS");
    machine.cpus_were_detected = cpus == null and keys == null;
    if (cpus) |given| t.cpus, t.levels = .{ given, @splat(.{}) };
    if (machine.family()) |given| t.family = given;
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

fn applyTuning(machine: *Machine, all: []const u8, counts: *Counts) void {
    var settings = std.mem.tokenizeAny(u8, all, ", ");
    while (settings.next()) |setting| {
        const name, const text = std.mem.cutScalar(u8, setting, '=') orelse .{ setting, "" };
        var number, const value = .{ tuning.find(name), std.fmt.parseInt(u48, text, 10) catch null };
        if (std.mem.eql(u8, name, "threads")) number = &counts.threads;
        if (std.mem.eql(u8, name, "units")) number = &counts.units;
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
