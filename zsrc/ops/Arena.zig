//! Hands out parts of some scratch memory in turn. The code that lays the parts out also measures them, so a bound
//! cannot fall out of step.
const Arena = @This();
const matrix = @import("../matrix.zig");
const scratch = @import("../runtime/scratch.zig");
const Matrix = matrix.Matrix;

address: usize,
layout: scratch.Layout = .{},

/// Any address will do, since none is used, but a pointer may not be null.
pub const measuring: Arena = .{ .address = scratch.alignment };

/// What `make(arena, arguments...)` takes.
pub fn measure(comptime make: anytype, arguments: anytype) i64 {
    var arena = measuring;
    _ = @call(.auto, make, .{&arena} ++ arguments);
    return arena.layout.bytes;
}

pub fn bytes(arena: *Arena, count: i64) usize {
    return arena.address + arena.layout.add(count);
}

pub fn array(arena: *Arena, comptime T: type, count: i64) []T {
    return @as([*]T, @ptrFromInt(arena.bytes(count * @sizeOf(T))))[0..@intCast(count)];
}

pub fn byRows(arena: *Arena, element: matrix.Type, rows: i64, columns: i64) Matrix {
    var m: Matrix = .dense(0, element, rows, columns);
    m.data, m.batch_stride = .{ arena.bytes(m.batch_stride), 0 };
    return m;
}

pub fn byColumns(arena: *Arena, element: matrix.Type, rows: i64, columns: i64) Matrix {
    return arena.byRows(element, columns, rows).transposed();
}
