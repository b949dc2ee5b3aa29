//! How a plan's work is shared between threads. Nothing here can change the bits of a result.
const contract = @import("../../contract/multiply.zig");
const Shape = @import("../../engine/Shape.zig");
const choice = @import("../../engine/choice.zig");
const gemv_lines = @import("../../engine/cores/cut.zig").gemv_lines;
const real = @import("../../matrix.zig").real;
const Plan = @import("../../product/Plan.zig");
const loops = @import("../../product/loops.zig");
const Worker = @import("../../runtime/Worker.zig");
const Schedule = @import("../sharing/Schedule.zig");
const Team = @import("Team.zig");

pub const Tuning = struct {
    /// A cut makes both sides read or pack some row of A or column of B. Each costs as much as this many outputs.
    repack_outputs: i64 = 24,
    /// A gemv by rows is cut into no fewer columns, so that each of its rows is still a long run.
    gemv_grain_columns: i64 = 512,
};
pub var tuning: Tuning = .{};

pub const Sharing = union(enum) {
    alone,
    /// Each task is a box of the result, for which its worker packs what it needs.
    boxes: Schedule,
    team: Team,
    /// Boxes too, but only the first workers are on units. The others have a plan for their own cores.
    helped: struct { boxes: Schedule, units: usize, on_cores: Plan },

    /// In place, since it is large. With `pieces`, the plan is for those pieces of one item's k.
    pub fn choose(sharing: *Sharing, worker: Worker, plan: *const Plan, s: *const Shape, pieces: ?i64) void {
        const e, const entry = .{ plan.problem.engine, plan.cut.entry };
        sharing.* = .alone;
        if (worker.ceiling() == 1) return;
        const ns = e.ns(s, entry) / if (pieces == null) 1 else real(s.items());
        const crew: Schedule.Crew = .of(worker, e, ns);
        const count = crew.workersFor(ns);
        var space = spaceOf(plan, pieces orelse s.items(), ns);
        const is_on_units = e.kind == .units and entry == .block;
        if (is_on_units and pieces == null and sharing.findsHelpers(worker, plan, space, crew)) return;
        if (count == 1) return;

        if (is_on_units) {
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

    fn findsHelpers(
        sharing: *Sharing,
        worker: Worker,
        plan: *const Plan,
        space: Schedule.Space,
        crew: Schedule.Crew,
    ) bool {
        const p = &plan.problem;
        if (crew.workersFor(space.ns) < crew.threads or space.ns < 2 * crew.worker_ns) return false;
        var mixed = crew;
        mixed.threads = choice.withHelpers(p.engine, &p.shape, worker.ceiling(), crew.threads) orelse return false;
        // A core's first task must end well before the whole does.
        mixed.round_percent = @divFloor(crew.round_percent, 2);
        sharing.* = .{ .helped = .{
            .boxes = .make(space, mixed),
            .units = @intCast(crew.threads),
            .on_cores = undefined,
        } };
        var on_cores = p.*;
        on_cores.engine = p.engine.core;
        sharing.helped.on_cores.make(&on_cores, .block, p.shape.k);
        return true;
    }

    pub fn schedule(sharing: *const Sharing) ?*const Schedule {
        return switch (sharing.*) {
            .alone, .team => null,
            .boxes => |*boxes| boxes,
            .helped => |*helped| &helped.boxes,
        };
    }

    pub fn workers(sharing: *const Sharing) usize {
        if (sharing.schedule()) |boxes| return boxes.workers;
        return if (sharing.* == .team) sharing.team.workers else 1;
    }

    /// Null for the whole result.
    pub fn box(sharing: *const Sharing, task: ?usize) ?loops.Box {
        const items, const rows, const columns = sharing.schedule().?.box(task orelse return null).values;
        return .{ .items = items, .rows = rows, .columns = columns };
    }

    pub fn planFor(sharing: *const Sharing, usual: *const Plan, index: usize) *const Plan {
        return if (sharing.* == .helped and index >= sharing.helped.units) &sharing.helped.on_cores else usual;
    }

    pub fn bytesEach(sharing: *const Sharing, plan: *const Plan) i64 {
        return @max(plan.workspace.bytes, if (sharing.* == .helped) sharing.helped.on_cores.workspace.bytes else 0);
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

fn spaceOf(plan: *const Plan, parts: i64, ns: f64) Schedule.Space {
    const s, const e, const entry = .{ &plan.problem.shape, plan.problem.engine, plan.cut.entry };
    const d = &e.multiply;
    const has_items_in_lanes = s.order == .runs and entry == .gemv_by_dots and s.n <= contract.most_lane_side;
    const columns = if (!s.allowance.cuts_rows) s.n else switch (entry) {
        .gemv_by_rows => tuning.gemv_grain_columns,
        .gemv_by_dots => if (e.kind == .units) d.nr else gemv_lines,
        else => d.nr,
    };
    return .{
        .size = .init(.{ .items = parts, .rows = s.m, .columns = s.n }),
        .grain = .init(.{
            .items = if (has_items_in_lanes) d.lanes else 1,
            .rows = if (entry == .gemv_by_dots) s.m else d.mr,
            .columns = columns,
        }),
        .region = s.region(),
        .repack_cost = real(tuning.repack_outputs),
        .ns = ns,
    };
}
