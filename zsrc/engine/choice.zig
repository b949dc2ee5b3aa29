//! Whether a product goes to the matrix units or to the cores beside them, by the time that each would
//! take. It knows how many of them the machine has, but not how many threads a call may use.
const std = @import("std");
const real = @import("../matrix.zig").real;
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const profile = @import("profile.zig");
const units = @import("units.zig");
const usual = @import("usual.zig");

pub const Tuning = struct {
    /// The unit is chosen if it takes at most this share of a core's time, which allows for error.
    /// A huge value holds all work to it.
    unit_time_percent: i64 = 85,
    /// What a call on a unit costs beyond one on a core: holding back signals, and switching modes.
    unit_call_ns: i64 = 320,
    /// For handing work to other threads and waiting for them.
    sharing_ns: i64 = 1000,
    /// What one cluster reads from memory, on its unit or on its cores.
    cluster_bytes_a_ns: i64 = 146,
    /// Cores join the units if they add this much speed.
    helping_percent: i64 = 20,
    /// Cores join the units only for this many outputs or more. Below that, their small tasks cost the
    /// units more packing than they bring.
    helping_outputs: i64 = 1 << 23,
    /// Cores join the units only from this depth on. A shallower product waits for its writes anyway.
    helping_depth: i64 = 256,
};
pub var tuning: Tuning = .{};

/// The fast cores, and the bytes that a cluster's L2 holds.
var core_count: i64 = 1;
var cluster_l2_bytes: i64 = 0;

pub fn prepare(hardware: profile.Hardware) void {
    core_count = @max(hardware.topology.cpus - hardware.topology.efficiency_cpus, 1);
    cluster_l2_bytes = hardware.topology.caches.cluster_l2;
}

/// Works out the sizes between which `atSight` needs no estimate.
pub fn addLimits(traits: *Engine.Traits, core: *const Engine) void {
    const allowed = real(tuning.unit_time_percent) / 100;
    traits.least_macs = std.math.lossyCast(i64, real(tuning.unit_call_ns) / allowed / core.traits.mac_ns);
    traits.unrivalled_macs = std.math.lossyCast(i64, 2 * core.traits.worker_ns / core.traits.mac_ns);
}

/// The units keep a product only if they are the faster both on one thread and on all.
pub inline fn best(e: *const Engine, s: *const Shape) *const Engine {
    return atSight(e, s) orelse if (unitsAreFaster(e, s)) e else e.core;
}

/// Null if it takes an estimate, which would be a good part of a small product's time. None is needed for
/// one that fills the unit's tiles and is too small for a second core.
pub inline fn atSight(e: *const Engine, s: *const Shape) ?*const Engine {
    if (e.kind == .cores or s.b_form == .panels) return e;
    if (s.isStack() or e.converts(s) or s.b_form != .plain or @max(s.m, s.n, s.k) > e.traits.direct_side) return null;
    const macs = s.m * s.n * s.k;
    if (macs < e.traits.least_macs) return e.core;
    return if (@min(s.m, s.n, s.k) >= 2 * e.multiply.mr and macs < e.traits.unrivalled_macs) e else null;
}

/// On one thread, for the usual entry of each engine.
const Times = struct {
    unit: f64,
    core: f64,

    fn of(e: *const Engine, s: *const Shape) Times {
        var oriented = s.*;
        oriented.batch, oriented.outer = .{ s.items(), &.{} };
        const entry = usual.arrange(e, &oriented);
        const unit = if (units.suits(e, &oriented, entry)) e.ns(&oriented, entry) else std.math.inf(f64);
        return .{ .unit = unit, .core = e.core.ns(&oriented, usual.arrange(e.core, &oriented)) };
    }
};

noinline fn unitsAreFaster(e: *const Engine, s: *const Shape) bool {
    const times: Times = .of(e, s);
    const allowed, const call = .{ real(tuning.unit_time_percent) / 100, real(tuning.unit_call_ns) };
    if (call + times.unit > allowed * times.core) return false;
    // Where the time of a unit is less than that of sharing, no number of cores can beat it.
    if (call + times.unit <= real(tuning.sharing_ns)) return true;
    const on_cores = shared(times.core, core_count, e.core.traits.worker_ns);
    const on_units = call + shared(times.unit, e.traits.count, e.traits.worker_ns);
    return on_units <= @max(@max(allowed, 1) * on_cores, memoryNs(s, e.traits.count));
}

fn shared(ns: f64, count: i64, worker_ns: f64) f64 {
    const workers = @min(real(count), ns / worker_ns);
    return if (workers < 2) ns else ns / @floor(workers) + real(tuning.sharing_ns);
}

/// No engine is faster than the memory from which its data must come.
fn memoryNs(s: *const Shape, clusters: i64) f64 {
    const b_bytes = if (s.b_bits != 0) real(s.b_bits) / 8 else real(s.b.type.bytes());
    const operands = real(s.k) * (real(s.m * s.a.type.bytes()) + real(s.n) * b_bytes);
    const bytes = real(s.items()) * (operands + real(s.m * s.n) * real(s.c.type.bytes()));
    return if (bytes > real(cluster_l2_bytes)) bytes / real(tuning.cluster_bytes_a_ns * clusters) else 0;
}

/// How many threads should work in all, if the cores that no unit needs would add enough speed. Otherwise null.
pub fn withHelpers(e: *const Engine, s: *const Shape, ceiling: i64, busy_units: i64) ?i64 {
    const have_same_bits = (s.order == .runs or !e.multiply.sum_type.isFloat()) and s.b_form != .panels;
    if (!have_same_bits or s.m *| s.n < tuning.helping_outputs or s.k < tuning.helping_depth) return null;
    const threads, const times = .{ @min(ceiling, core_count), Times.of(e, s) };
    const helps =
        100 * real(threads - busy_units) * times.unit >= real(tuning.helping_percent * busy_units) * times.core;
    return if (helps) threads else null;
}
