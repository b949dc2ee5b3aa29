//! The one step that turns sums into a result, once their last k is done and while they are in the
//! cache: the factors that the kernel has not applied, a layer's bias, activation and residual,
//! narrowing, a real diagonal, and mirroring.
const std = @import("std");
const Kernel = @import("../kernel.zig").Kernel;
const matrix = @import("../matrix.zig");
const Problem = @import("Problem.zig");
const staging = @import("staging.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Sums = union(enum) {
    /// There is no product, so C is only scaled.
    none,
    /// The kernel has summed into C itself, factors and all.
    in_c,
    /// Bare sums, whose corner is that of the patch.
    scratch: Matrix,
};

/// What the kernel has done already.
pub const Done = struct { has_bias: bool = false };

/// Finishes some rows and columns of every item along the problem's batch axis.
pub inline fn patch(p: *const Problem, sums: Sums, rows: Range, columns: Range, done: Done) void {
    if (sums != .in_c or p.c.structure != .general or p.layer != null) everyItem(p, sums, rows, columns, done);
}

fn everyItem(p: *const Problem, sums: Sums, rows: Range, columns: Range, done: Done) void {
    std.debug.assert(p.outer.len == 0 and rows.end <= p.m and columns.end <= p.n);
    if (sums == .scratch and p.c.structure == .general and p.layer == null and !(p.widens and p.c.type.isHalf())) {
        var corner = p.c.at(rows.start, columns.start);
        // Items of one row run on like the rows of one matrix.
        if (p.m == 1 and p.batch > 1) corner.row_stride = corner.batch_stride;
        // Copying can transpose whole vectors at a time.
        if (p.hasNoFactors() and corner.type == sums.scratch.type and corner.type == p.kernel.descriptor.a_type) {
            const on_core: staging.Copier = .{ .kernel = p.kernel.core, .tuning = p.tuning };
            return on_core.copyItems(p.batch, rows.len(), columns.len(), sums.scratch, corner);
        }
        if (corner.runsOn(rows.len())) return store(p.kernel, p.batch * rows.len(), columns.len(), sums.scratch, corner, p.alpha, p.beta);
    }
    var item: i64 = 0;
    while (item < p.batch) : (item += 1) {
        const c = p.c.item(item);
        if (p.layer != null or (p.widens and p.c.type.isHalf())) {
            const corner = c.at(rows.start, columns.start);
            const from = switch (sums) {
                .none => null,
                .in_c => corner,
                .scratch => |all| all.item(item),
            };
            const bias = if (done.has_bias) null else p.bias();
            storeLayer(p, from, if (bias) |whole| whole.at(rows.start, columns.start) else null, corner, rows.len(), columns.len());
            continue;
        }
        switch (sums) {
            .none => storeRegion(p, null, c, rows, columns),
            .in_c => {},
            .scratch => |all| storeRegion(p, all.item(item), c, rows, columns),
        }
        if (c.structure == .hermitian) staging.clearImaginaryDiagonal(c, rows.within(columns));
        if (p.mirrors) staging.mirror(.of(p), c, rows, columns);
    }
}

fn storeLayer(p: *const Problem, sums: ?Matrix, bias: ?Matrix, to: Matrix, rows: i64, columns: i64) void {
    const layer = p.layer orelse &Problem.Layer{};
    const is_stored = sums != null and sums.?.data == to.data;
    if (is_stored and bias == null and layer.activation == .identity and layer.residual_offset == null) return;
    const no_bias: Matrix = .dense(0, .f32, 0, 0);
    p.kernel.core.descriptor.layer.?(&.{
        .rows = rows,
        .columns = columns,
        .sums = if (sums) |s| s.data else 0,
        .sums_stride = if (sums) |s| s.row_stride else 0,
        .to = .of(to),
        .bias = .of(bias orelse no_bias),
        .residual = if (layer.residual_offset) |offset| matrix.offset(to.data, offset) else 0,
        .to_type = to.type,
        .bias_type = (bias orelse no_bias).type,
        .activation = layer.activation,
    });
}

fn storeRegion(p: *const Problem, sums: ?Matrix, c: Matrix, rows: Range, columns: Range) void {
    var rows_left = rows;
    while (rows_left.take(if (p.region() == .full) rows.len() else 1)) |some| {
        const part = p.columnsInRegion(some, columns);
        if (part.len() <= 0) continue;
        const from = if (sums) |s| s.at(some.start - rows.start, part.start - columns.start) else null;
        store(p.kernel, some.len(), part.len(), from, c.at(some.start, part.start), p.alpha, p.beta);
    }
}

/// to = alpha sums + beta to; without sums, to = beta to.
pub fn store(kernel: *const Kernel, rows: i64, columns: i64, sums: ?Matrix, to: Matrix, alpha: matrix.Factor, beta: matrix.Factor) void {
    std.debug.assert(sums == null or sums.?.isRowMajor());
    // Rows that run on from each other are one long row, which fills the vectors.
    if (rows > 1 and rowsRunOn(to, columns) and (sums == null or rowsRunOn(sums.?, columns))) return store(kernel, 1, rows * columns, sums, to, alpha, beta);
    const flip = sums == null and !to.isRowMajor();
    kernel.core.descriptor.store.?(&.{
        .rows = if (flip) columns else rows,
        .columns = if (flip) rows else columns,
        .sums = if (sums) |s| s.data else 0,
        .sums_stride = if (sums) |s| s.row_stride else 0,
        .to = .of(if (flip) to.transposed() else to),
        .to_bytes = to.type.bytes(),
        .alpha = alpha,
        .beta = beta,
        .as_truth = to.type == .bool,
    });
}

fn rowsRunOn(m: Matrix, columns: i64) bool {
    return m.isRowMajor() and m.row_stride == columns * m.column_stride;
}
