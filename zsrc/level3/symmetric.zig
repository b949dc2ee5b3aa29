//! The rank-2k update, as two products into one triangle of a symmetric or Hermitian C.
const Call = @import("../Call.zig");
const Job = @import("../gemm/Job.zig");
const Problem = @import("../gemm/Problem.zig");
const matrix = @import("../matrix.zig");

pub fn rank2K(call: *Call, p: *const Problem) Call.Error!void {
    const hermitian = p.c.structure == .hermitian;
    var products: [2]Problem = @splat(p.*);
    products[1].a = p.b.transposed().conjugatedIf(hermitian);
    products[1].b = p.a.transposed().conjugatedIf(hermitian);
    products[1].alpha[1] = if (hermitian) -p.alpha[1] else p.alpha[1];
    products[1].beta = matrix.one;

    var jobs: [2]Job = undefined;
    for (&jobs, &products) |*job, *product| job.prepare(call, product);
    // The second product must not fail after the first has written.
    _ = try call.lease.reserve(jobs[1].scratchBytes());
    for (&jobs) |*job| try job.run();
}
