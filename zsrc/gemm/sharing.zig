//! How a plan's work is shared between threads. Nothing here can change the bits of a result.
const Call = @import("../Call.zig");
const Descriptor = @import("../kernel.zig").Descriptor;
const real = @import("../matrix.zig").real;
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const Schedule = @import("Schedule.zig");
const Team = @import("Team.zig");

pub const Sharing = union(enum) {
    alone,
    /// Each task is a box of the result, for which its worker packs what it needs.
    boxes: Schedule,
    team: Team,

    /// The `parts` share nothing: they are the items of a stack, or the pieces of one item's k.
    pub fn choose(call: *Call, p: *const Problem, nest: *const Nest, parts: Parts) Sharing {
        if (call.ceiling == 1) return .alone;
        var crew: Schedule.Crew = .{ .threads = call.ceiling, .on_unit = p.kernel.onUnit(), .tuning = p.tuning };
        const work = itemWork(p, nest) * real(if (parts == .items) parts.items else 1);
        if (crew.workersFor(work) == 1) return .alone;
        crew.threads = call.threadsFor(p.kernel, crew.findsBrief(work));
        const count = crew.workersFor(work);
        if (count == 1) return .alone;

        var space = spaceOf(p, nest, parts, work);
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

    pub fn workers(sharing: *const Sharing) usize {
        return switch (sharing.*) {
            .alone => 1,
            inline else => |*how| how.workers,
        };
    }
};

pub const Parts = union(enum) {
    items: i64,
    pieces: i64,

    pub fn count(parts: Parts) i64 {
        return switch (parts) {
            inline else => |number| number,
        };
    }
};

/// What one multiply-add costs a core, beside one of float32: as much as its share of a vector.
pub fn weight(d: *const Descriptor) f64 {
    return real(d.packedElementBytes(.b)) / @sizeOf(f32);
}

/// A core also pays for moving its operands, and a unit for whole tiles.
fn itemWork(p: *const Problem, nest: *const Nest) f64 {
    const t = p.tuning;
    const d = &p.kernel.descriptor;
    const m, const n, const k = .{ real(p.m), real(p.n), real(p.k) };
    const move = real(if (nest.entry == .block) t.move_macs else t.read_macs);
    const work = if (d.on_matrix_unit) @max(m, real(d.mr)) * n * k else (m * n * k + move * (m * k + k * n + m * n) + real(t.item_macs)) * weight(d);
    return if (p.region() == .full) work else work / 2;
}

fn spaceOf(p: *const Problem, nest: *const Nest, parts: Parts, work: f64) Schedule.Space {
    const t = p.tuning;
    const d = &p.kernel.descriptor;
    return .{
        .size = .init(.{ .items = parts.count(), .rows = p.m, .columns = p.n }),
        .grain = .init(.{ .items = 1, .rows = d.mr, .columns = if (nest.entry == .gemv_by_rows) t.gemv_grain_columns else d.nr }),
        .region = p.region(),
        .a_cost = real(if (nest.a.copies()) t.repack_macs else t.reread_a_macs),
        .b_cost = real(if (nest.b.copies()) t.repack_macs else t.reread_b_macs),
        .work = work,
    };
}
