//! Operations reserve scratch memory by a bound, before they plan their products. No plan may exceed it.
const std = @import("std");
const Shape = @import("../engine/Shape.zig");
const table = @import("../engine/table.zig");
const matrix = @import("../matrix.zig");
const Job = @import("../ops/matmul/Job.zig");
const Problem = @import("../product/Problem.zig");
const Entry = @import("Entry.zig");

fn side(random: std.Random) i64 {
    return @intFromFloat(@exp2(random.float(f64) * if (random.boolean()) @as(f64, 8) else 21));
}

/// Row-major, column-major or stepped. It is only planned for, so it needs no memory.
fn view(random: std.Random, element: matrix.Type, rows: i64, columns: i64) matrix.Matrix {
    if (random.boolean()) return view(random, element, columns, rows).transposed();
    const step = element.bytes() << @intFromBool(random.uintLessThan(u8, 3) == 0);
    return .{ .data = random.int(u32), .row_stride = columns * step, .column_stride = step, .type = element };
}

test "no job needs more scratch memory than its bound" {
    var generator: std.Random.DefaultPrng = .init(1);
    const random = generator.random();
    var entry: Entry = undefined;
    try entry.begin(&.{ .threads = 1 }, .default);
    defer entry.end();
    for (0..20_000) |_| {
        const element = ([_]matrix.Type{ .f32, .f64, .c64, .c128 })[random.uintLessThan(usize, 4)];
        const order: Shape.Order = if (random.boolean()) .runs else .free;
        const engine = table.find(element, element, if (order == .runs) .reproducible else .usual) catch continue;
        var sides = [3]i64{ side(random), side(random), side(random) };
        const m, const n, const k = sides;
        var p: Problem = .{ .engine = engine, .shape = .{
            .m = m,
            .n = n,
            .k = k,
            .a = view(random, element, m, k).conjugatedIf(random.boolean()),
            .b = view(random, element, k, n),
            .c = view(random, element, m, n),
            .beta = if (random.boolean()) matrix.one else matrix.zero,
            .order = order,
        } };
        var job: Job = undefined;
        job.prepare(entry.worker(), &p, null);
        std.mem.sort(i64, &sides, {}, std.sort.desc(i64));
        errdefer std.debug.print("{t} {d} x {d} x {d}\n", .{ element, m, n, k });
        try std.testing.expect(job.scratchBytes() <= Job.mostScratchBytes(engine, sides[0], sides[1]));
    }
}
