//! The rank-2k update, as two products into one triangle of a symmetric or Hermitian C.
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const Job = @import("../matmul/Job.zig");

pub fn rank2K(given: Worker, p: *const Problem) Worker.Error!void {
    const s = &p.shape;
    const is_hermitian = s.c.structure == .hermitian;
    var products: [2]Problem = @splat(p.*);
    const second = &products[1].shape;
    second.a = s.b.transposed().conjugatedIf(is_hermitian);
    second.b = s.a.transposed().conjugatedIf(is_hermitian);
    second.alpha[1] = if (is_hermitian) -s.alpha[1] else s.alpha[1];
    second.beta = matrix.one;

    var jobs: [2]Job = undefined;
    for (&jobs, &products) |*job, *product| job.prepare(given, product, null);
    const worker = try given.reserve(@max(jobs[0].scratchBytes(), jobs[1].scratchBytes()));
    for (&jobs) |*job| try job.run(worker);
}
