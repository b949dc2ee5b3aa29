//! C = activation(sums + bias) + residual, rounded once to any real floating type.
const Layer = @This();
const Shape = @import("../../engine/Shape.zig");
const matrix = @import("../../matrix.zig");
const Section = @import("../sink.zig").Section;
const Matrix = matrix.Matrix;

/// The address of one element for each column of C as it was given, or 0.
bias_row: usize = 0,
bias_type: matrix.Type = .f32,
activation: matrix.Activation = .identity,
/// The residual has the strides of C, so each of its elements lies this far from C's.
residual_offset: ?i64 = null,

pub fn allowance(layer: *const Layer) Shape.Allowance {
    // Sums would overwrite a residual that is C itself.
    return .{ .sums_in_c = layer.residual_offset != 0, .cuts_rows = true, .rewriting = .keeping_columns };
}

pub fn bias(layer: *const Layer, shape: *const Shape) ?Matrix {
    if (layer.bias_row == 0) return null;
    var row: Matrix = .dense(layer.bias_row, layer.bias_type, 0, 0);
    if (shape.is_transposed) row = row.transposed();
    return row;
}

pub fn finish(layer: *const Layer, section: *const Section) void {
    const whole = if (section.has_bias) null else layer.bias(section.shape);
    const is_done = whole == null and layer.activation == .identity and layer.residual_offset == null;
    if (section.is_in_c and is_done) return;
    const added: Matrix = if (whole) |m| m.at(section.rows.start, section.columns.start) else .dense(0, .f32, 0, 0);
    var item: i64 = 0;
    while (item < section.shape.batch) : (item += 1) {
        const to = section.corner().item(item);
        section.engine.finish.layer.?(&.{
            .rows = section.rows.len(),
            .columns = section.columns.len(),
            .sums = if (section.sums) |sums| sums.item(item).data else 0,
            .sums_stride = if (section.sums) |sums| sums.row_stride else 0,
            .to = .of(to),
            .bias = .of(added),
            .residual = if (layer.residual_offset) |offset| matrix.offset(to.data, offset) else 0,
            .to_type = to.type,
            .bias_type = added.type,
            .activation = layer.activation,
        });
    }
}
