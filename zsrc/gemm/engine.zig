//! Whether a product goes to the matrix units or to the cores beside them, by an estimate of the
//! time on each. It knows how many of them the machine has, but not how many threads a call may use.
const Tuning = @import("../Tuning.zig");
const Descriptor = @import("../kernel.zig").Descriptor;
const real = @import("../matrix.zig").real;
const Problem = @import("Problem.zig");

/// Those of NEON, the tiles across a unit's main shape, and the size of one at 512 bits.
const core_vector_bytes = 16;
const unit_tiles = 4;
const outer_product_macs = 16 * 16;

/// The units keep a product only if they are the faster both on one thread and on all. Panels that
/// are packed already make sense only to their own kernel.
pub inline fn choose(p: *Problem) void {
    if (!chooseAtSight(p) and !unitsAreFaster(p)) p.kernel = p.kernel.core;
}

/// False if it takes an estimate, which would be a good part of a small product's time. None is
/// needed for one that fills the unit's tiles and is too small for a second core.
pub inline fn chooseAtSight(p: *Problem) bool {
    if (!p.kernel.onUnit() or p.panels() != null) return true;
    if (p.isStack() or p.widens or p.prepacked != null or @max(p.m, p.n, p.k) > p.tuning.unit_direct_side) return false;
    const work = (p.m * p.n * p.k * p.kernel.core.descriptor.packedElementBytes(.b)) >> 2;
    if (work >= p.tuning.unit_least_macs) return @min(p.m, p.n, p.k) >= 2 * p.kernel.descriptor.mr and work < 2 * p.tuning.worker_macs;
    p.kernel = p.kernel.core;
    return true;
}

noinline fn unitsAreFaster(p: *const Problem) bool {
    const t = p.tuning;
    const times: Times = .of(p);
    const allowed = real(t.unit_time_percent) / 100;
    const call = real(t.unit_call_ns);
    if (call + times.unit > allowed * times.core) return false;
    // Where the time of a unit is less than that of sharing, no number of cores can beat it.
    if (call + times.unit <= real(t.sharing_ns)) return true;

    const b_bytes = if (p.narrow()) |w| real(w.storage.bits()) / 8 else real(p.b.type.bytes());
    const bytes = real(p.items()) * (real(p.k) * (real(p.m * p.a.type.bytes()) + real(p.n) * b_bytes) + real(p.m * p.n) * real(p.c.type.bytes()));
    const memory = if (bytes > real(t.cluster_l2_bytes)) bytes / real(t.cluster_bytes_a_ns * t.unit_count) else 0;
    // Cores are shared out by the elements that they move too, which for a shallow product is the most.
    const writing = real(p.items()) * real(p.m) * real(p.n) * real(t.move_macs);
    const core_work = @max(times.core / real(t.core_multiply_ps) * 1000 * core_vector_bytes / @sizeOf(f32), if (p.region() == .full) writing else 0);
    const on_cores = shared(t, times.core, @min(real(t.core_count), core_work / real(t.worker_macs)));
    const on_units = call + shared(t, times.unit, @min(real(t.unit_count), asUnitWork(t, times.unit) / real(t.unit_worker_macs)));
    return on_units <= @max(@max(allowed, 1) * on_cores, memory);
}

/// The multiply-adds of float32 that a unit could do in the time that it takes over a product.
pub fn unitWork(p: *const Problem) f64 {
    return asUnitWork(p.tuning, Times.of(p).unit);
}

fn asUnitWork(t: *const Tuning, time: f64) f64 {
    return 1000 * time / real(t.unit_outer_ps) * outer_product_macs;
}

fn shared(t: *const Tuning, time: f64, workers: f64) f64 {
    return if (workers < 2) time else time / @floor(workers) + real(t.sharing_ns);
}

/// Whether the cores that no unit needs would add enough speed to join in.
pub fn coresWouldHelp(p: *const Problem, cores: i64, units: i64) bool {
    const t = p.tuning;
    if (p.m *| p.n < t.helping_outputs or p.k < t.helping_depth) return false;
    const times: Times = .of(p);
    return 100 * real(cores) * times.unit >= real(t.helping_percent * units) * times.core;
}

/// In nanoseconds, on one thread.
const Times = struct {
    unit: f64,
    core: f64,

    inline fn of(p: *const Problem) Times {
        const each = if (@min(p.m, p.n) == 1 and p.isPlain()) ofVector(p) else ofBlocks(p);
        const items = real(p.items()) / @as(f64, if (p.region() == .full) 1000 else 2000);
        return .{ .unit = each.unit * items, .core = each.core * items };
    }

    /// This and the next are in picoseconds, for one item.
    fn ofVector(p: *const Problem) Times {
        const t = p.tuning;
        const outputs = @max(p.m, p.n);
        const by_dots = outputs == 1 or if (p.m == 1) p.b.isColumnMajor() else p.a.isRowMajor();
        const lines = real(if (by_dots) outputs else p.k);
        const bytes = (if (by_dots) p.k else outputs) * p.a.type.bytes();
        const quads = count(bytes, p.kernel.descriptor.nr * p.a.type.bytes());
        return .{
            .unit = lines * (quads * real(t.unit_gemv_ps) + real(if (by_dots) t.unit_gemv_dot_ps else t.unit_gemv_row_ps)),
            .core = lines * (count(bytes, core_vector_bytes) * real(t.core_gemv_ps) + real(t.core_gemv_line_ps)),
        };
    }

    inline fn ofBlocks(p: *const Problem) Times {
        const t = p.tuning;
        const unit = &p.kernel.descriptor;
        const core = &p.kernel.core.descriptor;
        const m, const n = if (p.c.isRowMajor()) .{ p.m, p.n } else .{ p.n, p.m };

        const high, const wide, const patches = .{ count(m, unit.mr), count(n * unit_tiles, unit.nr), count(n, unit.nr) };
        // An outer product waits for the last on its tile, and one that widens takes twice as long.
        const tiles = if (m <= unit.mr and p.mayReorder()) wide else @max(high * wide, unit_tiles);
        const outer = tiles * real(t.unit_outer_ps << @intFromBool(unit.kr > 1));
        // A complex operand must be taken apart unless its rows are dense.
        const a_packing = if (unit.a_type.isComplex() and !p.a.isRowMajor()) t.unit_shuffle_ps else t.unit_pack_ps;
        const packing = high * real(a_packing) + wide * real(unitPackingB(p)) + if (p.a.type == p.kernel.receives(p.a.type)) 0 else high * real(t.unit_handover_ps);
        const moving = high * patches * real(t.unit_patch_ps) + real(m) * (patches + 1) * real(t.unit_row_ps);

        const vectors = count(n * core.sum_type.bytes(), core_vector_bytes);
        // An operand that many tiles would read is packed once instead.
        const passes = real(t.a_in_place_tiles);
        const loads = real(m) * @min(count(n, core.nr), passes) * real(t.core_load_a_ps) + vectors * @min(count(m, core.mr), passes) * real(t.core_load_b_ps);
        const widening = if (p.narrow() != null or p.b.type != p.kernel.receives(p.b.type)) vectors * real(t.core_widen_ps) else 0;
        const core_step = real(m) * vectors * real(t.core_multiply_ps) + loads + widening;
        // Whichever engine multiplies, it is the thread's core that finishes.
        const finishing = if (p.c.type == core.sum_type and p.layer == null) 0 else real(m) * vectors * real(t.core_finish_ps);
        return .{
            .unit = steps(p, unit) * (outer + packing) + moving + finishing,
            .core = steps(p, core) * core_step + real(m) * vectors * real(t.core_write_ps) + finishing,
        };
    }
};

/// For each vector.
inline fn unitPackingB(p: *const Problem) i64 {
    const t = p.tuning;
    const d = &p.kernel.descriptor;
    if (p.narrow()) |w| return t.unit_widen_ps + if (w.suits_unit and d.pack_narrow != null) 0 else t.unit_handover_ps;
    if (p.b.type != p.kernel.receives(p.b.type)) return t.unit_widen_ps + t.unit_handover_ps;
    if (d.b_in_place) return if (p.b.isRowMajor()) 0 else t.unit_pack_ps;
    // Complex columns go through ZA a slice at a time.
    return t.unit_shuffle_ps * @as(i64, if (d.a_type.isComplex() and !p.b.isRowMajor()) 3 else 1);
}

inline fn steps(p: *const Problem, d: *const Descriptor) f64 {
    return real(p.k << @intFromBool(d.a_type.isComplex())) / real(d.kr);
}

inline fn count(size: i64, each: i64) f64 {
    return @ceil(real(size) / real(each));
}
