//! Whether a product goes to the matrix units, to the cores beside them or to both, by the time that each would take.
//!
//! The engine follows the threads that a call has, but the bits must not. So there are two steps. The first sees
//! only the machine: it either keeps the product on one engine, which then sums in its own order, or gives it the
//! reproducible sum, which both compute alike. The second picks the fastest of what is left for this call's threads.
const std = @import("std");
const real = @import("../matrix.zig").real;
const Worker = @import("../runtime/Worker.zig");
const FloatState = @import("../runtime/cpu.zig").FloatState;
const pool = @import("../runtime/pool.zig");
const Topology = @import("../runtime/topology.zig").Topology;
const Direct = @import("Direct.zig");
const Engine = @import("Engine.zig");
const Shape = @import("Shape.zig");
const cores = @import("cores.zig");
const units = @import("units.zig");
const usual = @import("usual.zig");

pub const Tuning = struct {
    /// The unit is chosen if it takes at most this share of a core's time. A huge value holds all work to it.
    unit_time_percent: i64 = 100,
    /// What a call on a unit costs beyond one on a core: holding back signals, and switching modes.
    unit_call_ns: i64 = 400,
    /// For handing work to other threads and waiting for them.
    sharing_ns: i64 = 1000,
    /// What one cluster reads from memory, on its unit or on its cores.
    cluster_bytes_a_ns: i64 = 146,
    /// A cut through the result makes both sides pack some rows or columns. Each costs as much as this many outputs.
    cut_outputs: i64 = 10,
};
pub var tuning: Tuning = .{};

/// An efficiency core, or a unit outside the fastest clusters as on an M5 Max, beside a fast one.
pub const slow_speed = 1.0 / 3.0;

/// The time of making a plan and entering its loops, in those of a core's multiply-adds.
const planning_slots = 3000;
/// With less time than this many workers' least shares, a core has too few tasks to end together with the units.
const least_shares_together = 8;
/// Cores that share a job never end quite together, and each begins with a cold L1.
const cores_imbalance = 1.15;
/// Units and cores together claim about this many boxes for each thread.
const boxes_each = 6;

var machine: Topology = .{};

pub fn prepare(topology: Topology) void {
    machine = topology;
}

/// Works out the sizes between which `atSight` needs no estimate.
pub fn addLimits(traits: *Engine.Traits, core: *const Engine) void {
    traits.least_macs = std.math.lossyCast(i64, real(tuning.unit_call_ns) * unitWeight() / core.traits.mac_ns);
    traits.unrivalled_macs = std.math.lossyCast(i64, 2 * core.traits.worker_ns / core.traits.mac_ns);
}

fn unitWeight() f64 {
    return 100 / real(@max(tuning.unit_time_percent, 1));
}

pub const Choice = struct {
    engine: *const Engine,
    /// Set if the cores are to work beside the units.
    together: ?Together = null,
};

pub const Together = struct {
    threads: i64,
    /// The speed of a fast unit and that of a core, each over that of all the threads together.
    unit_share: f64,
    core_share: f64,
    ns: f64,
};

/// Whether the work is a product, whose boxes can go to both engines at once.
pub const Work = enum { product, leaf };

/// It may transpose a product, and change the order of its sums and the thread's way of making NaNs.
pub inline fn best(worker: Worker, e: *const Engine, s: *Shape, work: Work) Choice {
    return if (atSight(e, s)) |found| .{ .engine = found } else byEstimate(worker, e, s, work);
}

/// Null if it takes an estimate, which would be a good part of a small product's time. None is needed for
/// one that fills the unit's tiles and is too small for a second core.
pub inline fn atSight(e: *const Engine, s: *const Shape) ?*const Engine {
    if (e.kind == .cores or s.b_form == .panels) return e;
    if (s.isStack() or e.converts(s) or s.b_form != .plain) return null;
    if (@max(s.m, s.n, s.k) > 2 * e.traits.direct_side) return null;
    // A core pays for the edges of its tiles, and far more if it must pack.
    const macs, const packs = .{ s.m * s.n * s.k, !e.core.multiply.b_in_place or !s.b.isRowMajor() };
    const padded = (s.m + 1) * (s.n + 2) * (s.k + 4);
    if (padded * @as(i64, if (packs) 4 else 1) < e.traits.least_macs) return e.core;
    return if (@min(s.m, s.n, s.k) >= 2 * e.multiply.mr and macs < e.traits.unrivalled_macs) e else null;
}

noinline fn byEstimate(worker: Worker, e: *const Engine, s: *Shape, work: Work) Choice {
    // Other rounding modes would give some zeros different signs.
    const has_common_sum = e.multiply.is_chain and FloatState.read().roundsToNearest();
    const has_threads = worker.ceiling() > 1 and !pool.isBusy();
    const is_ample = has_common_sum and isAmple(s) and s.macs() >= e.traits.unrivalled_macs;
    if (is_ample) {
        takeCommonSum(e, s, work);
        const is_far_ahead = 4 * e.traits.mac_ns * unitWeight() < e.core.traits.mac_ns;
        if (is_far_ahead and !has_threads and worker.crowd == 1) return .{ .engine = e };
    }
    var times: Times = .of(e, s, s.order, work);
    if (!is_ample and times.core < 2 * e.core.traits.worker_ns) return times.fastest(1, 1);
    if (s.order != .runs and e.multiply.sum_type.isFloat()) {
        const common: ?Times = if (has_common_sum) .of(e, s, .runs, work) else null;
        if (keptEngine(&times, common)) |kept| return .{ .engine = kept };
        takeCommonSum(e, s, work);
        times = common.?;
    }
    FloatState.useDefaultNan();
    return times.fastest(if (has_threads) worker.threadsFor(times.core) else 1, worker.crowd);
}

fn takeCommonSum(e: *const Engine, s: *Shape, work: Work) void {
    // The reproducible sum of complex numbers cannot be transposed later.
    if (work == .product and s.order != .runs) _ = usual.arrange(e, s);
    s.order = .runs;
    FloatState.useDefaultNan();
}

/// Whether it fills whole tiles and is one run, so that neither another entry nor the common sum changes its time.
fn isAmple(s: *const Shape) bool {
    const is_one_sum = s.k <= Shape.run_depth and s.mostPieces(.block) == 1;
    return @min(s.m, s.n, s.k) > Shape.tuning.thin_side and is_one_sum and s.hasNoFactors();
}

/// Of the three possibilities, the one that loses least where it loses most: on one thread, or on all.
/// Null stands for the common sum.
fn keptEngine(own: *const Times, common: ?Times) ?*const Engine {
    var losses: [3]f64 = @splat(1);
    for ([_]i64{ 1, machine.fastCpus() }) |threads| {
        const on_either = if (common) |times| times.least(threads) else std.math.inf(f64);
        const each = [3]f64{ own.onUnits(threads), own.onCores(threads), on_either };
        for (&losses, each) |*loss, ns| loss.* = @max(loss.*, ns / std.mem.min(f64, &each));
    }
    return ([_]?*const Engine{ own.engine, own.engine.core, null })[std.mem.findMin(f64, &losses)];
}

const Times = struct {
    engine: *const Engine,
    /// On one thread.
    unit: f64,
    core: f64,
    /// For a core that must use the unit's entry, the same way round. Infinite if it cannot help.
    helper: f64,
    /// For making a plan, if one is needed.
    unit_planning: f64,
    core_planning: f64,
    /// The most that have something to do.
    unit_threads: i64,
    core_threads: i64,
    /// For one cluster to fetch the matrices, if they outgrow its cache.
    memory: f64,
    /// The sums that can be shared out, those of each piece of a long k counted apart.
    outputs: f64,
    /// The rows or columns of all those, whichever are more.
    length: f64,

    fn of(e: *const Engine, s: *const Shape, order: Shape.Order, work: Work) Times {
        var oriented = s.*;
        oriented.batch, oriented.outer = .{ s.items(), &.{} };
        const entry = usual.arrange(e, &oriented);
        oriented.order = order;
        const suits = units.suits(e, &oriented, entry);
        const unit = if (suits) e.ns(&oriented, entry) else std.math.inf(f64);
        const helper = e.core.ns(&oriented, entry);
        // A core that is far ahead needs no better entry.
        const may_improve = helper > unit / 2 and !isAmple(s);
        const own_entry = if (may_improve) e.core.arrange(&oriented) else entry;
        const core = if (may_improve) e.core.ns(&oriented, own_entry) else helper;
        const parts = @max(oriented.batch, oriented.mostPieces(own_entry));
        const grain = e.core.grain(&oriented, own_entry);
        return .{
            .engine = e,
            .unit = unit,
            .core = core,
            .helper = if (work == .product and suits and entry == .block) helper else std.math.inf(f64),
            .unit_planning = planningNs(e, s),
            .core_planning = planningNs(e.core, s),
            .unit_threads = if (suits) e.usefulThreads(&oriented, unit) else 1,
            .memory = memoryNs(s),
            .outputs = real(parts) * real(oriented.m) * real(oriented.n),
            .length = real(parts) * real(@max(oriented.m, oriented.n)),
            .core_threads = parts *| @divCeil(oriented.m, grain[0]) *| @divCeil(oriented.n, grain[1]),
        };
    }

    fn onUnits(t: *const Times, threads: i64) f64 {
        const workers = workersFor(t.unit, @min(threads, t.unit_threads), t.engine.traits.worker_ns);
        const speed = unitsSpeed(@min(workers, machine.units)) * @max(real(workers) / real(machine.units), 1);
        return (real(tuning.unit_call_ns) + t.unit_planning + t.shared(t.unit / speed, workers)) * unitWeight();
    }

    fn onCores(t: *const Times, threads: i64) f64 {
        const most = @min(threads, machine.fastCpus(), t.core_threads);
        const workers = workersFor(t.core, most, t.engine.core.traits.worker_ns);
        const imbalance: f64 = if (workers > 1) cores_imbalance else 1;
        return t.core_planning + t.shared(imbalance * t.core / real(workers) * t.repacking(workers - 1), workers);
    }

    /// The factor by which so many cuts lengthen the work. A thin result or a stack is cut along its length.
    fn repacking(t: *const Times, cuts: i64) f64 {
        return 1 + real(tuning.cut_outputs) * @min(2 * @sqrt(real(cuts) / t.outputs), real(cuts) / t.length);
    }

    fn shared(t: *const Times, ns: f64, workers: i64) f64 {
        const memory = t.memory / real(@min(workers, machine.units));
        return @max(ns, memory) + if (workers > 1) real(tuning.sharing_ns) else 0;
    }

    /// Null with no more threads than units, and wherever the cores would gain nothing.
    fn together(t: *const Times, ceiling: i64) ?Together {
        const threads, const unit = .{ @min(ceiling, machine.fastCpus()), t.unit * unitWeight() };
        if (threads <= machine.units or std.math.isInf(t.helper)) return null;
        const speed = unitsSpeed(machine.units) / unit + real(threads - machine.units) / t.helper;
        const ns = t.shared(t.repacking(boxes_each * threads) / speed, threads);
        if (ns < least_shares_together * t.engine.core.traits.worker_ns) return null;
        if (ns >= @min(t.onUnits(threads), t.onCores(threads))) return null;
        return .{ .threads = threads, .unit_share = 1 / unit / speed, .core_share = 1 / t.helper / speed, .ns = ns };
    }

    fn least(t: *const Times, threads: i64) f64 {
        return if (t.together(threads)) |both| both.ns else @min(t.onUnits(threads), t.onCores(threads));
    }

    /// In a crowd, each thread has its own core but only a share of a unit.
    fn fastest(t: *const Times, threads: i64, crowd: i64) Choice {
        if (t.together(threads)) |both| return .{ .engine = t.engine, .together = both };
        const on_units = t.onUnits(threads) * real(crowd) / unitsSpeed(@min(crowd, machine.units));
        return .{ .engine = if (on_units <= t.onCores(threads)) t.engine else t.engine.core };
    }
};

fn planningNs(e: *const Engine, s: *const Shape) f64 {
    var copy = s.*;
    return if (Direct.of(e, &copy) == null) planning_slots * cores.time.slotNs() else 0;
}

fn workersFor(ns: f64, threads: i64, worker_ns: f64) i64 {
    return @intFromFloat(@max(@min(real(threads), ns / worker_ns), 1));
}

/// Of so many units together, over that of a fast one.
fn unitsSpeed(count: i64) f64 {
    return real(@min(count, machine.fast_units)) + real(@max(count - machine.fast_units, 0)) * slow_speed;
}

fn memoryNs(s: *const Shape) f64 {
    const b_bytes = if (s.b_bits != 0) real(s.b_bits) / 8 else real(s.b.type.bytes());
    const operands = real(s.k) * (real(s.m * s.a.type.bytes()) + real(s.n) * b_bytes);
    const bytes = real(s.items()) * (operands + real(s.m) * real(s.n * s.c.type.bytes()));
    return if (bytes > real(machine.caches.cluster_l2)) bytes / real(tuning.cluster_bytes_a_ns) else 0;
}
