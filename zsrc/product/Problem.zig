//! What is to be multiplied: a shape, two sources, a sink and an engine. A plan is made from it.
const Problem = @This();
const Side = @import("../contract/multiply.zig").Side;
const Engine = @import("../engine/Engine.zig");
const Shape = @import("../engine/Shape.zig");
const Sink = @import("sink.zig").Sink;
const Source = @import("source.zig").Source;

shape: Shape,
/// Those of A and B as they were given, before any transposition.
sources: [2]Source = .{ .{ .plain = .{} }, .{ .plain = .{} } },
/// Set it with `setSink`.
sink: Sink = .{ .store = .{} },
engine: *const Engine,

/// Of the operand that is now on this side.
pub fn source(p: *const Problem, side: Side) *const Source {
    return &p.sources[@backingInt(side) ^ @intFromBool(p.shape.is_transposed)];
}

/// Only B can have a source that changes how it reaches the kernel.
pub fn setSources(p: *Problem, a: Source, b: Source) void {
    p.sources = if (p.shape.is_transposed) .{ b, a } else .{ a, b };
    b.describe(&p.shape);
}

pub fn setSink(p: *Problem, sink: Sink) void {
    p.sink = sink;
    p.shape.allowance = sink.allowance();
}
