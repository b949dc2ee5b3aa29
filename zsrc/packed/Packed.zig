//! A matrix packed once, to serve as B in many products.
const Packed = @This();
const std = @import("std");
const Call = @import("../Call.zig");
const Machine = @import("../Machine.zig");
const Weights = @import("../api.zig").Weights;
const Problem = @import("../gemm/Problem.zig");
const blocking = @import("../gemm/blocking.zig");
const staging = @import("../gemm/staging.zig");
const Kernel = @import("../kernel.zig").Kernel;
const matrix = @import("../matrix.zig");
const scratch = @import("../runtime/scratch.zig");
const narrow = @import("narrow.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

pub const Error = narrow.Error;

type: matrix.Type,
k: i64,
n: i64,
form: Problem.Prepacked,
/// Holds this struct, and then the matrix.
memory: scratch.Kept,
/// The same matrix for a kernel whose sums are chains, made when it is first needed.
twin: std.atomic.Value(?*Packed) = .init(null),

const header_bytes = std.mem.alignForward(usize, @sizeOf(Packed), 256);

/// Beyond any address space, and far enough from overflow in the sizes that follow.
fn checkSize(k: i64, n: i64) Error!void {
    if (@max(k, 1) *| @max(n, 1) > 1 << 48) return error.NoMemory;
}

fn place(memory: scratch.Kept, element: matrix.Type, k: i64, n: i64, form: Problem.Prepacked) *Packed {
    const result: *Packed = @ptrCast(memory.bytes.ptr);
    result.* = .{ .type = element, .k = k, .n = n, .form = form, .memory = memory };
    return result;
}

pub fn createNarrow(call: *Call, weights: Weights) Error!*Packed {
    try checkSize(weights.k, weights.n);
    const made = try narrow.create(call, weights, header_bytes);
    return place(made.memory, weights.type, weights.k, weights.n, .{ .narrow = made.weights });
}

pub fn create(call: *Call, kernel: *const Kernel, b: Matrix, k: i64, n: i64) Error!*Packed {
    const d = &kernel.descriptor;
    // Panels would hold such a matrix in twice its size, and so take twice as long to read.
    if (b.type.isHalf() and d.packed_b_type == .f32)
        return createNarrow(call, .{ .k = k, .n = n, .b = b, .storage = if (b.type == .f16) .f16 else .bf16, .type = b.type, .group_size = @max(k, 1) });

    try checkSize(k, n);
    // The same goes for complex panels, which hold i b beside each row b.
    if (b.type.isComplex()) return createPlain(call, kernel, b, k, n);
    const side = call.tuning().prepacked_side;
    const blocks = blocking.forPacking(call.tuning(), d, side, @max(n, side), @max(k, 1));
    const kc = blocks.kc;
    const chunk_bytes = d.packed_bytes(.b, n, kc);
    const last_bytes = if (@mod(k, kc) == 0) 0 else d.packed_bytes(.b, n, @mod(k, kc));

    const order = staging.orderIfNeeded(kernel, b, k, n);
    const stage = try call.lease.reserve(if (order == null) 0 else staging.bytes(b.type, kc, blocks.nc));
    const memory: scratch.Kept = try .allocate(header_bytes + @as(usize, @intCast(@divFloor(k, kc) * chunk_bytes + last_bytes)));
    errdefer memory.free();
    const panels: Problem.Panels = .{ .kernel = kernel, .data = @intFromPtr(memory.bytes.ptr) + header_bytes, .kc = kc, .chunk_bytes = chunk_bytes };

    call.prepareFor(kernel);
    const copier: staging.Copier = .{ .kernel = kernel, .tuning = call.tuning() };
    var depth_left: Range = .{ .end = if (n == 0) 0 else k };
    while (depth_left.take(kc)) |depth| {
        var columns_left: Range = .{ .end = n };
        while (columns_left.take(blocks.nc)) |columns| {
            const block = if (order) |o| staging.stage(copier, b, 1, depth, columns, o, stage) else b.at(depth.start, columns.start);
            d.pack(.b, &.of(.b, block, .to_pack, panels.address(depth, columns.start)), columns.len(), depth.len());
            try call.poll(0);
        }
    }
    return place(memory, b.type, k, n, .{ .panels = panels });
}

fn createPlain(call: *Call, kernel: *const Kernel, b: Matrix, k: i64, n: i64) Error!*Packed {
    var copy: Matrix = .dense(0, b.type, k, n);
    const memory: scratch.Kept = try .allocate(header_bytes + @as(usize, @intCast(copy.batch_stride)));
    errdefer memory.free();
    copy.data = @intFromPtr(memory.bytes.ptr) + header_bytes;
    copy.batch_stride = 0;
    const copier: staging.Copier = .{ .kernel = kernel.core, .tuning = call.tuning() };
    var rows_left: Range = .{ .end = k };
    while (rows_left.take(@divCeil(call.tuning().block_outputs, @max(n, 1)))) |rows| {
        copier.copy(rows.len(), n, b.at(rows.start, 0), copy.at(rows.start, 0));
        try call.poll(0);
    }
    return place(memory, b.type, k, n, .{ .plain = copy });
}

pub fn unpack(self: *const Packed, machine: *const Machine, to: Matrix) Error!void {
    if (self.form == .narrow) return narrow.unpack(machine, &self.form.narrow, self.k, self.n, to);
    if (self.form == .plain) {
        const copier: staging.Copier = .{ .kernel = (machine.kernel(self.type, self.type, .usual) catch unreachable).core, .tuning = &machine.tuning };
        return copier.copy(self.k, self.n, self.form.plain, to);
    }
    const panels = &self.form.panels;
    var depth_left: Range = .{ .end = self.k };
    while (depth_left.take(panels.kc)) |depth| {
        panels.kernel.descriptor.unpack(&.of(.b, to.at(depth.start, 0), .@"packed", panels.address(depth, 0)), self.n, depth.len());
    }
}

/// Itself, if it will do.
pub fn forChains(self: *Packed, call: *Call) Error!*const Packed {
    if (self.form != .panels or self.form.panels.kernel.descriptor.is_chain or !self.type.isFloat()) return self;
    if (self.twin.load(.acquire)) |twin| return twin;
    var plain: Matrix = .dense(0, self.type, self.k, self.n);
    const memory: scratch.Kept = try .allocate(@intCast(@max(plain.batch_stride, 1)));
    defer memory.free();
    plain.data = @intFromPtr(memory.bytes.ptr);
    try self.unpack(call.machine, plain);
    const twin = try create(call, try call.machine.kernel(self.type, self.type, .reproducible), plain, self.k, self.n);
    const earlier = self.twin.cmpxchgStrong(null, twin, .acq_rel, .acquire) orelse return twin;
    twin.destroy();
    return earlier.?;
}

pub fn bytes(self: *const Packed) usize {
    return self.memory.bytes.len + if (self.twin.load(.acquire)) |twin| twin.bytes() else 0;
}

pub fn destroy(self: *Packed) void {
    if (self.twin.load(.acquire)) |twin| twin.destroy();
    self.memory.free();
}
