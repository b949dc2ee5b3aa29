//! A product with no terms, or with an alpha of 0. Its sink gets zeros, and so C is only scaled.
const Cut = @import("../../engine/Cut.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Worker = @import("../../runtime/Worker.zig");
const Range = matrix.Range;

pub fn run(worker: Worker, p: *const Problem) Worker.Error!void {
    const s, const outputs = .{ &p.shape, Cut.tuning.block_outputs };
    if (s.m == 0 or s.n == 0) return;
    // As in the reference BLAS, an update that changes nothing leaves even a Hermitian diagonal alone.
    if (s.allowance.only_stores and matrix.equals(s.beta, 1)) return;
    const by_rows = @abs(s.c.column_stride) <= @abs(s.c.row_stride);
    const length = @min(if (by_rows) s.n else s.m, outputs);
    const lines = @divFloor(outputs, length);
    var items_left: Range = .{ .end = s.items() };
    while (s.takeItems(&items_left, @max(@divFloor(outputs, s.m * s.n), 1))) |some| {
        var rows_left: Range = .{ .end = s.m };
        while (rows_left.take(if (by_rows) lines else length)) |rows| {
            var columns_left: Range = .{ .end = s.n };
            while (columns_left.take(if (by_rows) length else lines)) |columns| {
                p.sink.finish(&.{
                    .engine = p.engine.core,
                    .shape = &some,
                    .rows = rows,
                    .columns = columns,
                    .sums = null,
                });
                try worker.poll();
            }
        }
    }
}
