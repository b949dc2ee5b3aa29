//! The native benchmark: times and checks each contestant, and prints its row as it finishes.
const std = @import("std");
const Options = @import("Options.zig");
const contestants = @import("contestants.zig");

const Row = struct {
    rung: []const u8,
    type: []const u8,
    m: usize,
    n: usize,
    k: usize,
    threads: usize,
    seconds: f64,
    gflops: f64,
    @"error": ?f64,
    ok: bool,
};

const Bench = struct {
    io: std.Io,
    out: *std.Io.Writer,
    options: Options,
    all_ok: bool = true,

    fn shape(bench: *Bench, m: usize, n: usize, k: usize) !void {
        inline for (.{ f32, f64, f16 }) |T| {
            if (bench.options.types.len == 0 or Options.names(bench.options.types, @typeName(T))) {
                try bench.rows(T, m, n, k);
            }
        }
    }

    fn rows(bench: *Bench, comptime T: type, m: usize, n: usize, k: usize) !void {
        var arena: std.heap.ArenaAllocator = .init(std.heap.page_allocator);
        defer arena.deinit();
        const memory = arena.allocator();
        const nt: usize = bench.options.nt;
        const operands = try memory.alignedAlloc(T, .@"64", m * k + k * n);
        var generator: std.Random.DefaultPrng = .init(0);
        for (operands) |*x| x.* = @floatCast(generator.random().float(f32) - 0.5);
        const c = try memory.alignedAlloc(T, .@"64", m * n);
        const p: contestants.Product(T) = .{
            .m = @intCast(m),
            .n = @intCast(n),
            .k = @intCast(k),
            .a = operands.ptr,
            .b = operands.ptr + m * k,
            .c = c.ptr,
            .lda = @intCast(k),
            .ldb = @intCast(n),
            .ldc = @intCast(n),
            .scratch = (try memory.alignedAlloc(T, .@"64", (m + 256 * nt) * (k + 1))).ptr,
        };

        for ([_]usize{ 1, nt }, 0..) |threads, pass| for (try contestants.available(T, memory)) |contestant| {
            const too_slow = std.mem.eql(u8, contestant.name, "V00") and m * n * k > 1e9;
            const wanted = if (bench.options.rungs.len == 0)
                !too_slow
            else
                Options.names(bench.options.rungs, contestant.name);
            if (!wanted or (pass == 1 and (nt == 1 or contestant.parallel == .no))) continue;
            @memset(c, std.math.nan(T));
            const seconds = try bench.time(T, contestant, p, threads);
            const found: ?f64 = if (contestant.checked) sampledError(T, p) else null;
            // Rounding errors of random signs stay far below the worst case, which is k times this.
            const ok = (found orelse 0) <= 8 * @as(f64, std.math.floatEps(T));
            const gflops = 2 * @as(f64, @floatFromInt(m * n * k)) / seconds / 1e9;
            try bench.print(.{
                .rung = contestant.name,
                .type = @typeName(T),
                .m = m,
                .n = n,
                .k = k,
                .threads = threads,
                .seconds = seconds,
                .gflops = gflops,
                .@"error" = found,
                .ok = ok,
            });
        };
    }

    fn time(
        bench: *Bench,
        comptime T: type,
        contestant: contestants.Contestant(T),
        p: contestants.Product(T),
        threads: usize,
    ) !f64 {
        contestants.setThreads(@intCast(threads));
        var best = std.math.inf(f64);
        var spent: f64 = 0;
        while (true) {
            const start = std.Io.Clock.awake.now(bench.io);
            if (contestant.parallel == .by_rows and threads > 1)
                try byRows(T, contestant, p, threads)
            else
                contestant.run(&p);
            const seconds = @as(f64, @floatFromInt(@max(start.untilNow(bench.io, .awake).nanoseconds, 1))) / 1e9;
            best = @min(best, seconds);
            spent += seconds;
            if (!(spent < bench.options.seconds)) return best;
        }
    }

    fn print(bench: *Bench, row: Row) !void {
        bench.all_ok = bench.all_ok and row.ok;
        if (bench.options.json) {
            try std.json.Stringify.value(row, .{}, bench.out);
        } else {
            try bench.out.print(
                "{s:<14}{s:<5}{d:>7}{d:>7}{d:>7}{d:>8}{d:>12.6}{d:>10.1}",
                .{ row.rung, row.type, row.m, row.n, row.k, row.threads, row.seconds, row.gflops },
            );
            if (row.@"error") |found| try bench.out.print("{e:>10.1}{s}", .{ found, if (row.ok) "" else "  WRONG" });
        }
        try bench.out.writeByte('\n');
        try bench.out.flush();
    }
};

fn byRows(comptime T: type, contestant: contestants.Contestant(T), p: contestants.Product(T), count: usize) !void {
    const Share = struct {
        fn run(who: contestants.Contestant(T), part: contestants.Product(T)) void {
            who.run(&part);
        }
    };
    var threads: [255]std.Thread = undefined;
    const m: usize = @intCast(p.m);
    for (threads[0..count], 0..) |*thread, index| {
        const first = m * index / count;
        var part = p;
        part.m = @intCast(m * (index + 1) / count - first);
        part.a += first * @as(usize, @intCast(p.lda));
        part.c += first * @as(usize, @intCast(p.ldc));
        part.scratch += (first + 256 * index) * @as(usize, @intCast(p.k + 1));
        thread.* = try std.Thread.spawn(.{}, Share.run, .{ contestant, part });
    }
    for (threads[0..count]) |thread| thread.join();
}

/// Over every element of a small result; over an even spread, and the last, of a large one.
fn sampledError(comptime T: type, p: contestants.Product(T)) f64 {
    const n: usize = @intCast(p.n);
    const k: usize = @intCast(p.k);
    const elements = @as(usize, @intCast(p.m)) * n;
    const samples = @min(elements, @max(499, 4_000_000 / k));
    var worst: f64 = 0;
    for (1..samples + 1) |sample| {
        const index = sample * elements / samples - 1;
        var sum: f64 = 0;
        var magnitude: f64 = 1e-3;
        for (0..k) |step| {
            const term = @as(f64, p.a[index / n * k + step]) * @as(f64, p.b[step * n + index % n]);
            sum += term;
            magnitude += @abs(term);
        }
        const found = @abs(p.c[index] - sum) / magnitude;
        worst = if (std.math.isFinite(found)) @max(worst, found) else std.math.floatMax(f32);
    }
    return worst;
}

pub fn main(init: std.process.Init) !u8 {
    const arena = init.arena.allocator();
    var buffer: [1024]u8 = undefined;
    var stdout: std.Io.File.Writer = .initStreaming(.stdout(), init.io, &buffer);
    const options: Options = .parse((try init.minimal.args.toSlice(arena))[1..]);
    var bench: Bench = .{ .io = init.io, .out = &stdout.interface, .options = options };
    defer bench.out.flush() catch {};
    if (options.help) {
        try bench.out.writeAll(Options.usage);
        return 0;
    }
    Options.expectAmong(options.rungs, contestants.names);
    Options.expectAmong(options.types, "f32,f64,f16");
    if (options.blas.len > 0) {
        if (!contestants.blas.open(try arena.dupeSentinel(u8, options.blas, 0))) {
            Options.fail("'{s}' is not a library with cblas_sgemm", .{options.blas});
        }
    } else for (contestants.blas.usual) |name| {
        if (contestants.blas.open(name)) break std.debug.print("BLAS is {s}.\n", .{name});
    } else std.debug.print("No BLAS was found; name one with --blas.\n", .{});

    if (!options.json) {
        try bench.out.print(
            "{s:<14}{s:<5}{s:>7}{s:>7}{s:>7}{s:>8}{s:>12}{s:>10}{s:>10}\n",
            .{ "rung", "type", "m", "n", "k", "threads", "seconds", "GFLOPS", "error" },
        );
    }
    if (options.sweep.len == 0) try bench.shape(options.m, options.n, options.k);
    var sizes = std.mem.tokenizeScalar(u8, options.sweep, ',');
    while (sizes.next()) |text| {
        const size = Options.positive(u31, "sweep", text);
        try bench.shape(size, size, size);
    }
    return @intFromBool(!bench.all_ok);
}
