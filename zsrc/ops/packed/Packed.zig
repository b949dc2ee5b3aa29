//! A matrix packed once, to serve as B in many products.
const Packed = @This();
const std = @import("std");
const Weights = @import("../../contract/move.zig").Narrow;
const Operand = @import("../../contract/multiply.zig").Operand;
const Cut = @import("../../engine/Cut.zig");
const Engine = @import("../../engine/Engine.zig");
const Shape = @import("../../engine/Shape.zig");
const staging = @import("../../engine/staging.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Panels = @import("../../product/sources/Panels.zig");
const Worker = @import("../../runtime/Worker.zig");
const scratch = @import("../../runtime/scratch.zig");
const types = @import("types.zig");
const layout = @import("layout.zig");
const narrow = @import("narrow.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Error = narrow.Error;

/// A matrix is packed in the blocks that suit a product with sides this long.
const usual_side = 1024;

pub const Form = union(enum) { panels: Panels, narrow: Weights, plain: Matrix };

type: matrix.Type,
k: i64,
n: i64,
form: Form,
/// Whether products with narrow weights go to the rounding kernel.
rounds_a: bool = false,
/// Holds this struct, and then the matrix unless that is borrowed.
memory: scratch.Kept,
/// The same matrix for a kernel whose sums are chains, made when it is first needed.
twin: std.atomic.Value(?*Packed) = .init(null),

const header_bytes = std.mem.alignForward(usize, @sizeOf(Packed), 256);

fn place(memory: scratch.Kept, element: matrix.Type, k: i64, n: i64, form: Form) *Packed {
    const result: *Packed = @ptrCast(memory.bytes.ptr);
    result.* = .{ .type = element, .k = k, .n = n, .form = form, .memory = memory };
    return result;
}

pub fn createNarrow(worker: Worker, weights: types.Weights, how: types.Quantisation) Error!*Packed {
    if (!layout.fitsInMemory(weights.k, weights.n)) return error.NoMemory;
    const made = try narrow.create(worker, weights, how, header_bytes);
    const result = place(made.memory, weights.type, weights.k, weights.n, .{ .narrow = made.weights });
    result.rounds_a = how.rounds_a;
    return result;
}

/// Of narrow weights that have been laid out before.
pub fn adopt(given: layout.Layout, data: []const u8, copies: bool) error{ NoMemory, BadSize }!*Packed {
    var weights = given.checked() orelse return error.BadSize;
    if (layout.bytes(&weights, given.n, given.has_shifts != 0) != data.len) return error.BadSize;
    const memory: scratch.Kept = try .allocate(header_bytes + if (copies) data.len else 0);
    if (copies) @memcpy(memory.bytes[header_bytes..][0..data.len], data);
    const address = if (copies) @intFromPtr(memory.bytes.ptr) + header_bytes else @intFromPtr(data.ptr);
    layout.place(&weights, given.n, given.has_shifts != 0, address);
    const result = place(memory, weights.value_type, given.k, given.n, .{ .narrow = weights });
    result.rounds_a = given.rounds_a != 0;
    return result;
}

pub fn create(worker: Worker, e: *const Engine, b: Matrix, k: i64, n: i64) Error!*Packed {
    const d = &e.multiply;
    // Panels would hold such a matrix in twice its size, and so take twice as long to read.
    if (b.type.isHalf() and d.packed_b_type == .f32)
        return createNarrow(worker, .{
            .k = k,
            .n = n,
            .b = b,
            .storage = if (b.type == .f16) .f16 else .bf16,
            .type = b.type,
            .group_size = @max(k, 1),
        }, .{});

    if (!layout.fitsInMemory(k, n)) return error.NoMemory;
    // Complex panels hold i b beside each row b, and so would take twice as long to read as the matrix itself.
    if (b.type.isComplex()) return createPlain(worker, e, b, k, n);
    const blocks = e.packedBlocks(usual_side, @max(n, usual_side), @max(k, 1));
    // The nearest power of two, so that no block of a long sum reaches into a second run.
    const within_runs = @min(std.math.floorPowerOfTwo(i64, blocks.kc + @divFloor(blocks.kc, 2)), Shape.run_depth);
    const kc = if (k > Shape.run_depth and d.sum_type.isFloat()) within_runs else blocks.kc;
    const chunk_bytes = d.packed_bytes(.b, n, kc);
    const last_bytes = if (@mod(k, kc) == 0) 0 else d.packed_bytes(.b, n, @mod(k, kc));

    const order = staging.orderIfNeeded(e, b, k, n);
    const stage = (try worker.reserve(if (order == null) 0 else staging.bytes(b.type, kc, blocks.nc))).free;
    const panel_bytes: usize = @intCast(@divFloor(k, kc) * chunk_bytes + last_bytes);
    const memory: scratch.Kept = try .allocate(header_bytes + panel_bytes);
    errdefer memory.free();
    const panels: Panels = .{
        .engine = e,
        .data = @intFromPtr(memory.bytes.ptr) + header_bytes,
        .kc = kc,
        .chunk_bytes = chunk_bytes,
    };

    e.enter(worker);
    var depth_left: Range = .{ .end = if (n == 0) 0 else k };
    while (depth_left.take(kc)) |depth| {
        var columns_left: Range = .{ .end = n };
        while (columns_left.take(blocks.nc)) |columns| {
            const block = if (order) |o|
                staging.stage(e, b, 1, .{ depth, columns }, o, stage)
            else
                b.at(depth.start, columns.start);
            d.pack.?(.b, &.of(.b, block, .to_pack, panels.address(depth, columns.start)), columns.len(), depth.len());
            try worker.poll();
        }
    }
    return place(memory, b.type, k, n, .{ .panels = panels });
}

fn createPlain(worker: Worker, e: *const Engine, b: Matrix, k: i64, n: i64) Error!*Packed {
    var copy: Matrix = .dense(0, b.type, k, n);
    const memory: scratch.Kept = try .allocate(header_bytes + @as(usize, @intCast(copy.batch_stride)));
    errdefer memory.free();
    copy.data = @intFromPtr(memory.bytes.ptr) + header_bytes;
    copy.batch_stride = 0;
    var rows_left: Range = .{ .end = k };
    while (rows_left.take(@divCeil(Cut.tuning.block_outputs, @max(n, 1)))) |rows| {
        staging.copy(e.core, rows.len(), n, b.at(rows.start, 0), copy.at(rows.start, 0));
        try worker.poll();
    }
    return place(memory, b.type, k, n, .{ .plain = copy });
}

/// Writes some columns. `to` has the matrix's type, or for narrow weights may have that of their sums.
pub fn unpack(self: *const Packed, columns: Range, to: Matrix) void {
    switch (self.form) {
        .narrow => |*weights| narrow.unpack(weights, self.k, columns, to),
        .plain => |plain| staging.copy(table.coreFor(self.type), self.k, columns.len(), plain.at(0, columns.start), to),
        .panels => |*panels| {
            var depth_left: Range = .{ .end = self.k };
            while (depth_left.take(panels.kc)) |depth| {
                const b: Operand = .of(.b, to.at(depth.start, 0), .@"packed", panels.address(depth, 0));
                panels.engine.move.unpack.?(&b, self.n, depth.len(), columns.start, columns.end);
            }
        },
    }
}

/// The same matrix for an engine whose sums are chains. That is itself, unless it was packed for another.
pub fn forChains(self: *Packed, worker: Worker) Error!*const Packed {
    if (self.form != .panels or self.form.panels.engine.multiply.is_chain or !self.type.isFloat()) return self;
    if (self.twin.load(.acquire)) |twin| return twin;
    var plain: Matrix = .dense(0, self.type, self.k, self.n);
    const memory: scratch.Kept = try .allocate(@intCast(@max(plain.batch_stride, 1)));
    defer memory.free();
    plain.data = @intFromPtr(memory.bytes.ptr);
    self.unpack(.{ .end = self.n }, plain);
    const twin = try create(worker, try table.find(self.type, self.type, .reproducible), plain, self.k, self.n);
    const earlier = self.twin.cmpxchgStrong(null, twin, .acq_rel, .acquire) orelse return twin;
    twin.destroy();
    return earlier.?;
}

pub fn bytes(self: *const Packed) usize {
    if (self.form == .narrow) {
        return header_bytes + @as(
            usize,
            @intCast(layout.bytes(&self.form.narrow, self.n, self.form.narrow.shifts != 0)),
        );
    }
    return self.memory.bytes.len + if (self.twin.load(.acquire)) |twin| twin.bytes() else 0;
}

pub fn destroy(self: *Packed) void {
    if (self.twin.load(.acquire)) |twin| twin.destroy();
    self.memory.free();
}
