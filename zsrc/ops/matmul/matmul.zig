//! The product that a caller asks for, as one job or several.
const Range = @import("../../matrix.zig").Range;
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const Job = @import("Job.zig");
const real_by_complex = @import("real_by_complex.zig");
const three_products = @import("three_products.zig");

pub const Algorithm = enum { usual, fewer_multiplications };

pub fn run(worker: Worker, p: *Problem, algorithm: Algorithm) Worker.Error!void {
    const Runner = struct {
        inline fn take(_: @This(), own: Worker, job: *const Job) Worker.Error!bool {
            try job.run(own);
            return true;
        }
    };
    return eachJob(worker, p, algorithm, Runner{});
}

/// Calls `taker.take(worker, job)` for each job in turn, until that returns false. All of them need the same
/// scratch memory, so only the first can lack it.
pub fn eachJob(worker: Worker, p: *Problem, algorithm: Algorithm, taker: anytype) Worker.Error!void {
    if (real_by_complex.isMixed(&p.shape)) return mixed(worker, p, taker);
    if (algorithm == .fewer_multiplications) return inThrees(worker, p, taker);
    _ = try one(worker, p, taker);
}

noinline fn one(worker: Worker, p: *Problem, taker: anytype) Worker.Error!bool {
    var job: Job = undefined;
    job.prepare(worker, p, null);
    return taker.take(worker, &job);
}

/// Not inlined, so that other products do not pay for its stack.
noinline fn mixed(worker: Worker, p: *Problem, taker: anytype) Worker.Error!void {
    var room: real_by_complex.Room = undefined;
    real_by_complex.rewriteIfFaster(p, &room);
    _ = try one(worker, p, taker);
}

noinline fn inThrees(worker: Worker, p: *Problem, taker: anytype) Worker.Error!void {
    const real = three_products.realEngine(p) orelse {
        _ = try one(worker, p, taker);
        return;
    };
    var item = p.*;
    var items_left: Range = .{ .end = p.shape.items() };
    while (p.shape.takeItems(&items_left, 1)) |shape| {
        item.shape = shape;
        for (0..three_products.count) |index| {
            var part = three_products.part(&item, real, index);
            if (!try one(worker, &part, taker)) return;
        }
    }
}
