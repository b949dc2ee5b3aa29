//! A matrix packed once, to serve as B in many products.
const Packed = @This();
const std = @import("std");
const Call = @import("../Call.zig");
const Kernel = @import("../kernel.zig").Kernel;
const matrix = @import("../matrix.zig");
const scratch = @import("../runtime/scratch.zig");
const Problem = @import("Problem.zig");
const blocking = @import("blocking.zig");
const staging = @import("staging.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The panels make sense only to the kernel that packed them.
kernel: *const Kernel,
type: matrix.Type,
k: i64,
n: i64,
panels: Problem.Prepacked,
/// Holds this struct, and then the panels.
memory: scratch.Kept,
/// The same matrix for a kernel whose sums are chains, made when it is first needed.
twin: std.atomic.Value(?*Packed) = .init(null),

const header_bytes = std.mem.alignForward(usize, @sizeOf(Packed), 256);

pub fn create(call: *Call, kernel: *const Kernel, b: Matrix, k: i64, n: i64) Call.Error!*Packed {
    // Beyond any address space, and far enough from overflow in the sizes below.
    if (@max(k, 1) *| @max(n, 1) > 1 << 48) return error.NoMemory;
    const d = &kernel.descriptor;
    const side = call.tuning().prepacked_side;
    const blocks = blocking.forPacking(call.tuning(), d, side, @max(n, side), @max(k, 1));
    const kc = blocks.kc;
    const chunk_bytes = d.packed_bytes(.b, n, kc);
    const last_bytes = if (@mod(k, kc) == 0) 0 else d.packed_bytes(.b, n, @mod(k, kc));

    const order = staging.orderIfNeeded(b, k, n);
    const stage = try call.lease.reserve(if (order == null) 0 else staging.bytes(b.type, kc, blocks.nc));
    const memory: scratch.Kept = try .allocate(header_bytes + @as(usize, @intCast(@divFloor(k, kc) * chunk_bytes + last_bytes)));
    errdefer memory.free();
    const result: *Packed = @ptrCast(memory.bytes.ptr);
    result.* = .{
        .kernel = kernel,
        .type = b.type,
        .k = k,
        .n = n,
        .panels = .{ .data = @intFromPtr(result) + header_bytes, .kc = kc, .chunk_bytes = chunk_bytes },
        .memory = memory,
    };

    call.prepareFor(kernel);
    const copier: staging.Copier = .{ .kernel = kernel, .tuning = call.tuning() };
    var depth_left: Range = .{ .end = if (n == 0) 0 else k };
    while (depth_left.take(kc)) |depth| {
        var columns_left: Range = .{ .end = n };
        while (columns_left.take(blocks.nc)) |columns| {
            const block = if (order) |o| staging.stage(copier, b, depth, columns, o, stage) else b.at(depth.start, columns.start);
            d.pack(.b, &.of(.b, block, .to_pack, result.panels.address(d, depth, columns.start)), columns.len(), depth.len());
            try call.poll(0);
        }
    }
    return result;
}

pub fn unpack(self: *const Packed, to: Matrix) void {
    const d = &self.kernel.descriptor;
    var depth_left: Range = .{ .end = self.k };
    while (depth_left.take(self.panels.kc)) |depth| {
        d.unpack(&.of(.b, to.at(depth.start, 0), .@"packed", self.panels.address(d, depth, 0)), self.n, depth.len());
    }
}

/// Itself, if its own kernel will do.
pub fn forChains(self: *Packed, call: *Call) !*const Packed {
    if (self.kernel.descriptor.is_chain or !self.type.isFloat()) return self;
    if (self.twin.load(.acquire)) |twin| return twin;
    var plain: Matrix = .dense(0, self.type, self.k, self.n);
    const memory: scratch.Kept = try .allocate(@intCast(@max(plain.batch_stride, 1)));
    defer memory.free();
    plain.data = @intFromPtr(memory.bytes.ptr);
    self.unpack(plain);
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
