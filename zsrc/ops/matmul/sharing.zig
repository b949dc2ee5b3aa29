//! How a plan's work is shared between threads. Nothing here can change the bits of a result.
const contract = @import("../../contract/multiply.zig");
const Shape = @import("../../engine/Shape.zig");
const choice = @import("../../engine/choice.zig");
const real = @import("../../matrix.zig").real;
const Plan = @import("../../product/Plan.zig");
const loops = @import("../../product/loops.zig");
const Worker = @import("../../runtime/Worker.zig");
const Schedule = @import("../sharing/Schedule.zig");
const Space = @import("../sharing/Space.zig");
const Team = @import("Team.zig");
const Uneven = @import("Uneven.zig");

pub const Tuning = struct {
    /// A cut makes both sides read or pack some row of A or column of B. Each costs as much as this many outputs.
    repack_outputs: i64 = 24,
};
pub var tuning: Tuning = .{};

pub const Sharing = union(enum) {
    alone,
    /// Each task is a box of the result, for which its worker packs what it needs.
    boxes: Schedule,
    team: Team,
    uneven: Uneven,

    /// What is asked for beside the usual.
    pub const Wishes = struct { together: ?choice.Together, has_errand: bool };

    /// In place, since it is large. With `pieces`, the plan is for those pieces of one item's k.
    pub fn choose(
        sharing: *Sharing,
        worker: Worker,
        plan: *const Plan,
        s: *const Shape,
        pieces: ?i64,
        wishes: Wishes,
    ) void {
        const e, const entry = .{ plan.problem.engine, plan.cut.entry };
        sharing.* = .alone;
        if (worker.ceiling() == 1) return;
        const ns = e.ns(s, entry) / if (pieces == null) 1 else real(s.items());
        var crew: Schedule.Crew = .of(worker, e, ns);
        if (e.kind == .units and pieces == null and ns >= 2 * crew.worker_ns) {
            crew.threads = @min(worker.threadsFor(ns), e.usefulThreads(s, ns));
        }
        const count = crew.workersFor(ns);
        var space = spaceOf(plan, pieces orelse s.items(), ns);
        if (wishes.together != null or (wishes.has_errand and pieces == null)) {
            // An errand is mostly a core's work, so it is worth one more thread than there are units.
            const threads = if (wishes.together) |together| together.threads else @as(i64, @intCast(count)) + 1;
            sharing.* = .{ .uneven = undefined };
            return sharing.uneven.make(plan, space, @intCast(@min(threads, worker.threadsFor(ns))), wishes.together);
        }
        if (count == 1) return;

        // A tall, thin result has no columns for a team to share, and little of B to pack again.
        const is_tall = pieces == null and s.n <= e.multiply.nr and s.m >= 2 * e.multiply.nr;
        if (is_tall and e.kind == .units and entry == .block) {
            space.grain.set(.rows, e.multiply.nr);
        } else if (e.kind == .units and entry == .block) {
            // Workers with blocks of their own must fit in one L2 together, with what they pack from.
            const fit_together = 2 * plan.workspace.bytes * @as(i64, @intCast(count)) <= e.traits.cache_bytes;
            const are_enough = space.size.get(.items) >= count;
            if (plan.problem.shape.allowance.cuts_rows and !(are_enough and fit_together)) {
                sharing.* = .{ .team = .{ .workers = count, .is_brief = Worker.findsBrief(ns) } };
                return;
            }
            // Units are cut apart only where one thread would pack anew as well.
            const shares_operand = pieces == null and (s.a.batch_stride == 0 or s.b.batch_stride == 0);
            const items = if (shares_operand) plan.items_at_once else 1;
            space.grain = .init(.{
                .items = items,
                .rows = if (are_enough) s.m else plan.cut.blocks.mc,
                .columns = s.n,
            });
        }
        sharing.* = .{ .boxes = .make(space, crew) };
    }

    pub fn workers(sharing: *const Sharing) usize {
        return switch (sharing.*) {
            .alone => 1,
            inline else => |*kind| kind.workers,
        };
    }

    pub fn usesBothEngines(sharing: *const Sharing) bool {
        return sharing.* == .uneven and sharing.uneven.together != null;
    }

    pub fn bytesEach(sharing: *const Sharing, plan: *const Plan) i64 {
        const on_cores = if (sharing.usesBothEngines()) sharing.uneven.on_cores.workspace.bytes else 0;
        return @max(plan.workspace.bytes, on_cores);
    }

    pub fn scratchBytes(sharing: *const Sharing, plan: *const Plan) i64 {
        return sharing.bytesEach(plan) * @as(i64, @intCast(sharing.workers()));
    }

    pub fn runLoops(
        sharing: *const Sharing,
        plan: *const Plan,
        worker: Worker,
        s: *const Shape,
        part: loops.Box,
    ) !void {
        if (sharing.* == .team) return loops.runWith(sharing.team, plan, worker, s, part, 1);
        return loops.run(plan, worker, s, part);
    }
};

fn spaceOf(plan: *const Plan, parts: i64, ns: f64) Space {
    const s, const e, const entry = .{ &plan.problem.shape, plan.problem.engine, plan.cut.entry };
    const d = &e.multiply;
    const has_items_in_lanes = s.order == .runs and entry == .gemv_by_dots and s.n <= contract.most_lane_side;
    const rows, const columns = e.grain(s, entry);
    return .{
        .size = .init(.{ .items = parts, .rows = s.m, .columns = s.n }),
        .grain = .init(.{
            .items = if (has_items_in_lanes) d.lanes else 1,
            .rows = rows,
            .columns = columns,
        }),
        .region = s.region(),
        .repack_cost = real(tuning.repack_outputs),
        .ns = ns,
    };
}
