//! How a plan's work is shared between threads. Nothing here can change the bits of a result.
const Call = @import("../Call.zig");
const Descriptor = @import("../kernel.zig").Descriptor;
const real = @import("../matrix.zig").real;
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const Schedule = @import("Schedule.zig");
const Team = @import("Team.zig");
const engine = @import("engine.zig");

pub const Sharing = union(enum) {
    alone,
    /// Each task is a box of the result, for which its worker packs what it needs.
    boxes: Schedule,
    team: Team,
    /// Boxes too, but only the first workers are on units. The others multiply on their own cores.
    helped: struct { boxes: Schedule, units: usize, nest: Nest },

    /// The `parts` share nothing: they are the items of a stack, or the pieces of one item's k.
    pub fn choose(call: *Call, p: *const Problem, nest: *const Nest, parts: Parts) Sharing {
        if (call.ceiling == 1) return .alone;
        var crew: Schedule.Crew = .{ .threads = call.ceiling, .on_unit = p.kernel.onUnit(), .tuning = p.tuning };
        const all = if (crew.on_unit) engine.unitWork(p) else coreWork(p, nest);
        const work = if (parts == .items) all else all / real(p.items());
        if (crew.workersFor(work) == 1) return .alone;
        crew.threads = call.threadsFor(p.kernel, crew.findsBrief(work));
        const count = crew.workersFor(work);
        var space = spaceOf(p, nest, parts, work);
        const threads = @min(call.ceiling, p.tuning.core_count);
        if (crew.on_unit and nest.entry == .block and parts == .items and enginesAgree(p) and engine.coresWouldHelp(p, threads - crew.threads, crew.threads)) {
            var on_core = p.*;
            on_core.kernel = p.kernel.core;
            const mixed: Schedule.Crew = .{ .threads = threads, .on_unit = true, .is_mixed = true, .tuning = p.tuning };
            return .{ .helped = .{ .boxes = .make(space, mixed), .units = count, .nest = .make(&on_core, .block, p.k) } };
        }
        if (count == 1) return .alone;
        if (p.terms != null) return .{ .team = .{ .workers = count, .is_brief = false } };

        if (crew.on_unit and nest.entry == .block) {
            // Workers with blocks of their own must fit in one L2 together, with what they pack from.
            const fit_together = 2 * nest.workspace.bytes * @as(i64, @intCast(count)) <= p.tuning.unit_blocks_bytes;
            if (parts.count() < count or !fit_together) return .{ .team = .{ .workers = count, .is_brief = crew.findsBrief(work) } };
            // Units are cut apart only where one thread would pack anew as well.
            const shares_operand = parts == .items and (p.a.batch_stride == 0 or p.b.batch_stride == 0);
            space.grain = .init(.{ .items = if (shares_operand) nest.items_at_once else 1, .rows = p.m, .columns = p.n });
        }
        return .{ .boxes = .make(space, crew) };
    }

    pub fn schedule(sharing: *const Sharing) ?*const Schedule {
        return switch (sharing.*) {
            .alone, .team => null,
            .boxes => |*boxes| boxes,
            .helped => |*helped| &helped.boxes,
        };
    }

    pub fn workers(sharing: *const Sharing) usize {
        return if (sharing.schedule()) |boxes| boxes.workers else if (sharing.* == .team) sharing.team.workers else 1;
    }
};

/// Whether a unit and a core give the same bits, and can both read the operands.
fn enginesAgree(p: *const Problem) bool {
    return (p.reproducible or !p.kernel.descriptor.sum_type.isFloat()) and p.panels() == null;
}

pub const Parts = union(enum) {
    items: i64,
    pieces: i64,

    pub fn count(parts: Parts) i64 {
        return switch (parts) {
            inline else => |number| number,
        };
    }
};

/// What one multiply-add costs beside one of float32. On a core that is its share of a vector. A
/// unit's tile is a square, and an outer product that widens takes twice as long.
pub fn weight(d: *const Descriptor) f64 {
    const doubles = d.on_matrix_unit and (d.kr > 1 or d.a_type.scalarBytes() == 8);
    return real(d.packedElementBytes(.b) << @intFromBool(doubles)) / @sizeOf(f32);
}

/// A core also pays for moving its operands.
fn coreWork(p: *const Problem, nest: *const Nest) f64 {
    const t = p.tuning;
    const m, const n, const k = .{ real(p.m), real(p.n), real(p.k) };
    const move = real(if (nest.entry == .block and !nest.widens_in_registers) t.move_macs else t.read_macs);
    const item = (m * n * k + move * (m * k + k * n + m * n) + real(t.item_macs)) * weight(&p.kernel.descriptor);
    return real(p.items()) * if (p.region() == .full) item else item / 2;
}

fn spaceOf(p: *const Problem, nest: *const Nest, parts: Parts, work: f64) Schedule.Space {
    const t = p.tuning;
    const d = &p.kernel.descriptor;
    const has_items_in_lanes = p.reproducible and nest.entry == .gemv_by_dots and p.n <= Nest.most_lane_side;
    return .{
        .size = .init(.{ .items = parts.count(), .rows = p.m, .columns = p.n }),
        .grain = .init(.{ .items = if (has_items_in_lanes) d.lanes else 1, .rows = if (nest.entry == .gemv_by_dots) p.m else d.mr, .columns = switch (nest.entry) {
            .gemv_by_rows => t.gemv_grain_columns,
            .gemv_by_dots => if (d.on_matrix_unit) d.nr else t.gemv_lines,
            else => d.nr,
        } }),
        .region = p.region(),
        .a_cost = real(if (nest.a.copies()) t.repack_macs else t.reread_a_macs) + if (d.on_matrix_unit) 0 else real(t.shared_line_macs) / real(p.k + t.move_macs),
        .b_cost = real(if (nest.b.copies()) t.repack_macs else t.reread_b_macs),
        .work = work,
    };
}
