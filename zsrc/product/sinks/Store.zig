//! C = alpha sums + beta C, rounded to C's type, within its region, and with a real diagonal if it is Hermitian.
const Store = @This();
const std = @import("std");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const matrix = @import("../../matrix.zig");
const Section = @import("../sink.zig").Section;
const Matrix = matrix.Matrix;

pub fn allowance(_: *const Store) Shape.Allowance {
    return .all;
}

pub fn finish(_: *const Store, section: *const Section) void {
    const s = section.shape;
    if (s.c.structure == .general and (section.is_in_c or storesAllItems(section))) return;
    var item: i64 = 0;
    while (item < s.batch) : (item += 1) {
        if (!section.is_in_c) storeItem(section, item);
        if (s.c.structure != .hermitian) continue;
        staging.clearImaginaryDiagonal(s.c.item(item), section.rows.within(section.columns));
    }
}

/// In one go, if that is possible.
fn storesAllItems(section: *const Section) bool {
    const s, const core = .{ section.shape, section.engine.core };
    const sums = section.sums orelse return false;
    const rows, const columns = .{ section.rows.len(), section.columns.len() };
    var corner = section.corner();
    // Items of one row run on like the rows of one matrix.
    if (s.m == 1 and s.batch > 1) corner.row_stride = corner.batch_stride;
    // Copying can transpose whole vectors at a time.
    if (s.hasNoFactors() and corner.type == sums.type and corner.type == core.multiply.a_type) {
        staging.copyItems(core, s.batch, rows, columns, sums, corner);
    } else if (corner.runsOn(rows)) {
        block(core, s.batch * rows, columns, sums, corner, s.alpha, s.beta);
    } else return false;
    return true;
}

fn storeItem(section: *const Section, item: i64) void {
    const s = section.shape;
    var rows_left = section.rows;
    while (rows_left.take(if (s.region() == .full) section.rows.len() else 1)) |rows| {
        const columns = s.columnsInRegion(rows, section.columns);
        if (columns.len() <= 0) continue;
        const down, const across = .{ rows.start - section.rows.start, columns.start - section.columns.start };
        const from = if (section.sums) |sums| sums.item(item).at(down, across) else null;
        const to = s.c.item(item).at(rows.start, columns.start);
        block(section.engine, rows.len(), columns.len(), from, to, s.alpha, s.beta);
    }
}

/// to = alpha sums + beta to. Without sums, to = beta to.
pub fn block(
    e: *const Engine,
    rows: i64,
    columns: i64,
    sums: ?Matrix,
    to: Matrix,
    alpha: matrix.Factor,
    beta: matrix.Factor,
) void {
    std.debug.assert(sums == null or sums.?.isRowMajor());
    // Rows that run on from each other are one long row, which fills the vectors.
    const is_one_row = rowsRunOn(to, columns) and (sums == null or rowsRunOn(sums.?, columns));
    if (rows > 1 and is_one_row) return block(e, 1, rows * columns, sums, to, alpha, beta);
    const flips = sums == null and !to.isRowMajor();
    e.finish.store.?(&.{
        .rows = if (flips) columns else rows,
        .columns = if (flips) rows else columns,
        .sums = if (sums) |s| s.data else 0,
        .sums_stride = if (sums) |s| s.row_stride else 0,
        .to = .of(if (flips) to.transposed() else to),
        .to_bytes = to.type.bytes(),
        .alpha = alpha,
        .beta = beta,
        .as_truth = to.type == .bool,
    });
}

fn rowsRunOn(m: Matrix, columns: i64) bool {
    return m.isRowMajor() and m.row_stride == columns * m.column_stride;
}
