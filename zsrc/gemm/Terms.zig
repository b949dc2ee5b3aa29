//! One product of Strassen's scheme: a sum of blocks of A times a sum of blocks of B, which is added
//! to several blocks of C. The sums are made a cache block at a time, in place of staging and finishing.
const Terms = @This();
const Tuning = @import("../Tuning.zig");
const kernel = @import("../kernel.zig");
const matrix = @import("../matrix.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// Each term's `data` counts from the first block of its matrix.
pub const Sum = struct { terms: [kernel.Terms.most]kernel.Term = undefined, count: usize = 0 };

/// A core's, of the matrices' own type. The one that multiplies is real.
adder: *const kernel.Descriptor,
a: Sum,
b: Sum,
c: Sum,

fn job(sum: *const Sum, first: Matrix, middle: Matrix, rows: i64, columns: i64) kernel.Terms {
    if (!first.isRowMajor()) return job(sum, first.transposed(), middle.transposed(), columns, rows);
    var terms = sum.terms;
    for (terms[0..sum.count]) |*term| term.data +%= first.data;
    return .{ .rows = rows, .columns = columns, .count = @intCast(sum.count), .middle = middle.data, .middle_stride = middle.row_stride, .term_stride = first.row_stride, .terms = terms };
}

/// `to` becomes the sum of the blocks that `first` stands for, and lies in the same order.
pub fn add(terms: *const Terms, t: *const Tuning, side: kernel.Side, first: Matrix, to: Matrix, rows: i64, columns: i64) void {
    var sum = job(if (side == .a) &terms.a else &terms.b, first, to, rows, columns);
    sum.lead = sum.term_stride *% @divCeil(t.terms_lead_bytes, sum.columns * first.type.bytes());
    terms.adder.add_terms.?(&sum);
}

pub fn stripRows(t: *const Tuning, d: *const kernel.Descriptor) i64 {
    return 2 * d.mr * if (d.on_matrix_unit) t.unit_half_strip_tiles else t.half_strip_tiles;
}

/// A few rows are multiplied into `sums` while their blocks of C are prefetched, and then added to
/// those. A kernel prefetches two blocks at most, so with four it takes the rows in two halves.
pub fn multiply(terms: *const Terms, t: *const Tuning, d: *const kernel.Descriptor, whole: kernel.Block, c: Matrix, is_first: bool, sums: usize) void {
    d.pack(.b, &whole.b, whole.n, whole.k);
    const strip: Matrix = .dense(sums, d.sum_type, stripRows(t, d), whole.n);
    // A strip is small, but the A that it is part of is not.
    var tuning = t.kernel;
    tuning.far_bytes = 0;
    var block = whole;
    block.tuning = &tuning;
    block.b.state = .@"packed";
    block.c_stride = strip.row_stride;
    block.beta = 0;
    block.start = .from_zero;

    var rows_left: Range = .{ .end = whole.m };
    while (rows_left.take(stripRows(t, d))) |rows| {
        var adding = job(&terms.c, c.at(rows.start, 0), strip, rows.len(), whole.n);
        var unfetched = adding.terms[0..terms.c.count];
        var part_left = rows;
        while (part_left.take(@divExact(stripRows(t, d), @divCeil(adding.count, 2)))) |part| {
            block.m = part.len();
            block.a.data = matrix.offset(whole.a.data, part.start * whole.a.lane_stride);
            block.a.panels = matrix.offset(whole.a.panels, d.packed_bytes(.a, part.start, whole.k));
            block.c = strip.at(part.start - rows.start, 0).data;
            for ([_]usize{ 1, 0 }) |place| {
                block.ahead[place] = if (unfetched.len == 0) .{} else .{ .data = unfetched[0].data, .stride = c.row_stride, .lines = rows.len(), .bytes = whole.n * c.column_stride };
                unfetched = unfetched[@min(unfetched.len, 1)..];
            }
            d.block(&block);
        }
        for (adding.terms[0..terms.c.count]) |*term| term.is_unwritten = term.is_unwritten and is_first;
        terms.adder.add_to_terms.?(&adding);
    }
}
