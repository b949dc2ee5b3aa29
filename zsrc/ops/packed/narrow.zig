//! Fills in narrow weights, and reads them back.
const std = @import("std");
const Narrow = @import("../../contract/move.zig").Narrow;
const staging = @import("../../engine/staging.zig");
const table = @import("../../engine/table.zig");
const magnitudes = @import("../../magnitudes.zig");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const scratch = @import("../../runtime/scratch.zig");
const Weights = @import("types.zig").Weights;
const Quantisation = @import("types.zig").Quantisation;
const layout = @import("layout.zig");
const quantise = @import("quantise.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;
const Type = matrix.Type;
const lanes = Narrow.lanes;

pub const Error = Worker.Error || error{ BadType, BadValue };
pub const Made = struct { memory: scratch.Kept, weights: Narrow };

/// A matrix unit shifts codes in float32 beside 2^23, which is exact for zero points up to this.
const most_whole_zero_point = 1 << 20;

/// With no larger scale or shift, a segment's term cannot overflow before the activations' own scale meets it.
const most_rounding_factor = 0x1p50;

/// The memory begins with `header_bytes` for the caller.
pub fn create(worker: Worker, w: Weights, how: Quantisation, header_bytes: usize) Error!Made {
    const is_suitable = layout.suitsRounding(&layout.unplaced(w.k, w.group_size, w.storage, w.type, .f16), w.k);
    if ((how.rounds_a and !is_suitable) or (how.has_offsets and w.zero_points.data == 0)) return error.BadType;
    const made = if (w.scales.data != 0)
        try fromCodes(worker, w, how.has_offsets, header_bytes)
    else
        try fromFloats(worker, w, header_bytes, .f16) orelse (try fromFloats(worker, w, header_bytes, .f32)).?;
    errdefer made.memory.free();
    if (how.rounds_a and made.weights.factor_type == .f32) {
        const factors = made.memory.bytes[made.weights.scales - @intFromPtr(made.memory.bytes.ptr) ..];
        const count = @divExact(layout.bytes(&made.weights, w.n, made.weights.shifts != 0), 4);
        const codes = @divExact(@divCeil(w.n, lanes) * made.weights.panel_bytes, 4);
        for (std.mem.bytesAsSlice(f32, factors)[0..@intCast(count - codes)]) |factor| {
            if (@abs(factor) > most_rounding_factor) return error.BadValue;
        }
    }
    return made;
}

fn allocate(w: Weights, header_bytes: usize, factor_type: Type, has_shifts: bool) Error!Made {
    var weights = layout.unplaced(w.k, w.group_size, w.storage, w.type, factor_type);
    const memory: scratch.Kept = try .allocate(header_bytes + @as(
        usize,
        @intCast(layout.bytes(&weights, w.n, has_shifts)),
    ));
    memory.clear();
    layout.place(&weights, w.n, has_shifts, @intFromPtr(memory.bytes.ptr) + header_bytes);
    const is_quantised = w.storage.float() == null;
    const has_whole_groups = layout.hasWholeGroups(w.k, w.group_size, layout.unit_group_multiple);
    weights.is_plain = !(is_quantised and w.type.isHalf());
    weights.suits_unit = weights.is_plain and (!is_quantised or has_whole_groups);
    return .{ .memory = memory, .weights = weights };
}

/// The scales or the shifts of the panel that holds a column.
fn factorPanel(w: *const Narrow, all: usize, column: i64) Matrix {
    const bytes = w.factor_type.bytes();
    return .{
        .data = matrix.offset(all, @divFloor(column, lanes) * w.factor_panel_bytes),
        .row_stride = lanes * bytes,
        .column_stride = bytes,
        .type = w.factor_type,
    };
}

/// A row of the panel that begins at `column`.
fn putCodes(w: *const Narrow, row: i64, column: i64, codes: quantise.Codes) void {
    const Words = @Vector(lanes, u32);
    const byte, const shift = w.code(row, column);
    const line: *align(4) Words = @ptrFromInt(@intFromPtr(byte) & ~@as(usize, 3));
    line.* |= @as(Words, codes) << @splat(@intCast(8 * (row & 3) + shift));
}

/// Null if some column needs scales beyond the range of `factor_type`.
fn fromFloats(worker: Worker, w: Weights, header_bytes: usize, factor_type: Type) Error!?Made {
    const e = (try table.find(.f32, .f32, .usual)).core;
    const made = try allocate(w, header_bytes, factor_type, false);
    var is_kept = false;
    defer if (!is_kept) made.memory.free();
    const room: scratch.Kept = try .allocate(@as(usize, @intCast(w.k + 1)) * @sizeOf(quantise.Row));
    defer room.free();
    const rows: quantise.Rows = .{
        .worker = worker,
        .all = @as([*]quantise.Row, @ptrCast(room.bytes.ptr))[0..@intCast(w.k)],
    };

    var columns_left: Range = .{ .end = w.n };
    while (columns_left.take(lanes)) |columns| {
        var rest, var first: i64 = .{ rows, 0 };
        while (try rest.take()) |batch| : (first += quantise.batch_rows) {
            const count: i64 = @intCast(batch.len);
            const part: Matrix = .dense(@intFromPtr(batch.ptr), .f32, count, lanes);
            if (columns.len() < lanes) @memset(batch, @splat(0));
            staging.copy(e, count, columns.len(), w.b.at(first, columns.start), part);
            const values: magnitudes.Block = .{ .m = part, .rows = count, .columns = lanes };
            const stored = w.storage.float() orelse if (values.isFinite()) continue else return error.BadValue;
            if (quantise.overflows(batch, stored)) return error.BadValue;
            const to: Matrix = .dense(made.weights.address(first, columns.start), stored, count, lanes);
            e.finish.layer.?(&.{
                .rows = count,
                .columns = lanes,
                .sums = part.data,
                .sums_stride = part.row_stride,
                .to = .of(to),
                .to_type = stored,
            });
        }
        if (w.storage.float() == null and !try quantisePanel(&made.weights, rows, columns.start)) return null;
        try worker.poll();
    }
    is_kept = true;
    return made;
}

fn quantisePanel(w: *const Narrow, rows: quantise.Rows, column: i64) Error!bool {
    const grid: quantise.Grid = .{
        .half = matrix.real(w.storage.half()),
        .has_f16_scales = w.factor_type == .f16,
        .largest = quantise.largest(w.value_type),
    };
    if (!try grid.holdsScalesFor(rows)) return false;
    const scales = factorPanel(w, w.scales, column);
    var rows_left: Range = .{ .end = @intCast(rows.all.len) };
    while (rows_left.take(w.group_size)) |group| {
        var members: quantise.Rows = .{
            .worker = rows.worker,
            .all = rows.all[@intCast(group.start)..@intCast(group.end)],
        };
        const scale = try grid.bestScale(members);
        for (@as([lanes]f32, scale), 0..) |value, j| {
            put(scales, @divExact(group.start, w.group_size), @intCast(j), value);
        }
        var place = group.start;
        while (try members.take()) |batch| for (batch) |row| {
            putCodes(w, place, column, grid.codes(row, scale));
            place += 1;
        };
    }
    return true;
}

fn get(m: Matrix, i: i64, j: i64) f64 {
    const address = m.at(i, j).data;
    return switch (m.type) {
        .f16 => @as(*const f16, @ptrFromInt(address)).*,
        .bf16 => @as(f32, @bitCast(@as(u32, @as(*const u16, @ptrFromInt(address)).*) << 16)),
        .f32 => @as(*const f32, @ptrFromInt(address)).*,
        else => @as(*const f64, @ptrFromInt(address)).*,
    };
}

fn put(m: Matrix, i: i64, j: i64, value: f64) void {
    const address = m.at(i, j).data;
    switch (m.type) {
        .f16 => @as(*f16, @ptrFromInt(address)).* = @floatCast(value),
        .f32 => @as(*f32, @ptrFromInt(address)).* = @floatCast(value),
        else => @as(*f64, @ptrFromInt(address)).* = value,
    }
}

/// What holds for every one of the scales, or of the shifts, once it has the type of the sums.
const Survey = struct {
    shortest: Type = .f16,
    least: f64 = 0,
    most: f64 = 0,
    are_whole: bool = true,

    fn of(factors: Matrix, w: Weights) Error!Survey {
        var found: Survey = .{};
        if (factors.data == 0) return found;
        for (0..@intCast(@divCeil(w.k, w.group_size))) |i| for (0..@intCast(w.n)) |j| {
            const given = get(factors, @intCast(i), @intCast(j));
            const single: f32 = @floatCast(given);
            const value: f64 = if (w.type == .f64) given else single;
            if (!std.math.isFinite(value)) return error.BadValue;
            if (value != single) found.shortest = .f64;
            if (found.shortest == .f16 and factors.type != .f16 and @as(f16, @floatCast(single)) != single) {
                found.shortest = .f32;
            }
            found.least = if (i + j == 0) value else @min(found.least, value);
            found.most = if (i + j == 0) value else @max(found.most, value);
            found.are_whole = found.are_whole and @trunc(value) == value;
        };
        return found;
    }

    fn areAll(survey: Survey, value: f64) bool {
        return survey.least == value and survey.most == value;
    }

    fn size(survey: Survey) f64 {
        return @max(-survey.least, survey.most);
    }
};

fn fromCodes(worker: Worker, w: Weights, has_offsets: bool, header_bytes: usize) Error!Made {
    const scales: Survey = try .of(w.scales, w);
    const shifts: Survey = try .of(w.zero_points, w);
    const half = w.storage.half();
    const added = if (w.b.type == .i8) half else 0;
    // Unsigned codes with the middle one as their zero point are signed codes by another name.
    const is_centred = !has_offsets and shifts.areAll(matrix.real(half - added));
    const has_shifts = has_offsets or !(is_centred or shifts.areAll(0));
    const is_wider = has_shifts and shifts.shortest.bytes() > scales.shortest.bytes();
    var made = try allocate(w, header_bytes, if (is_wider) shifts.shortest else scales.shortest, has_shifts);
    errdefer made.memory.free();
    const to = &made.weights;
    to.code_offset, to.has_offsets = .{ if (is_centred) half else added, has_offsets };
    const centres_exactly = !has_shifts and scales.size() * matrix.real(half) <= quantise.largest(.f32);
    to.is_plain = to.is_plain and if (has_offsets) added == 0 else centres_exactly;
    to.suits_unit = to.suits_unit and (has_offsets or (shifts.are_whole and shifts.size() <= most_whole_zero_point));

    var columns_left: Range = .{ .end = w.n };
    while (columns_left.take(lanes)) |columns| {
        for (0..@intCast(w.k)) |row| {
            try worker.pollBefore(quantise.row_ns);
            var codes: [lanes]u8 = @splat(0);
            for (codes[0..@intCast(columns.len())], 0..) |*code, j| {
                const given = w.b.at(@intCast(row), columns.start + @as(i64, @intCast(j)));
                code.* = @as(*const u8, @ptrFromInt(given.data)).* +% added;
            }
            if (w.storage == .i4 and @reduce(.Max, @as(quantise.Codes, codes)) >= 2 * half) return error.BadValue;
            putCodes(to, @intCast(row), columns.start, codes);
        }
        putFactors(w, w.scales, factorPanel(to, to.scales, columns.start), columns);
        if (has_shifts) putFactors(w, w.zero_points, factorPanel(to, to.shifts, columns.start), columns);
        try worker.poll();
    }
    return made;
}

fn putFactors(w: Weights, from: Matrix, panel: Matrix, columns: Range) void {
    const part = from.at(0, columns.start);
    for (0..@intCast(@divCeil(w.k, w.group_size))) |i| for (0..@intCast(columns.len())) |j| {
        put(panel, @intCast(i), @intCast(j), get(part, @intCast(i), @intCast(j)));
    };
}

pub fn unpack(w: *const Narrow, k: i64, wanted: Range, whole: Matrix) void {
    const e = table.coreFor(whole.type.widened());
    // Small enough for any stack.
    var room: [32][lanes]f64 = undefined;
    var panels_left: Range = .{ .start = wanted.start - @mod(wanted.start, lanes), .end = wanted.end };
    while (panels_left.take(lanes)) |panel| {
        const columns = panel.within(wanted);
        const to = whole.at(0, columns.start - wanted.start);
        if (columns.len() == lanes and to.isRowMajor() and to.type == e.multiply.sum_type) {
            e.move.expand.?(&w.at(0, panel.start), lanes, k, to.data, to.row_stride);
            continue;
        }
        var rows_left: Range = .{ .end = k };
        while (rows_left.take(room.len)) |rows| {
            const values = staging.expand(e, w, rows, panel, @intFromPtr(&room)).at(0, columns.start - panel.start);
            // A lone column goes as one row, so that it fills the vectors.
            const is_lone = columns.len() == 1;
            var lone: [room.len]f64 = undefined;
            const row: Matrix = .dense(@intFromPtr(&lone), values.type, 1, rows.len());
            if (is_lone) staging.copy(e, 1, rows.len(), values.transposed(), row);
            e.finish.layer.?(&.{
                .rows = if (is_lone) 1 else rows.len(),
                .columns = if (is_lone) rows.len() else columns.len(),
                .sums = if (is_lone) row.data else values.data,
                .sums_stride = values.row_stride,
                .to = .of(if (is_lone) to.at(rows.start, 0).transposed() else to.at(rows.start, 0)),
                .to_type = to.type,
            });
        }
    }
}
