//! A complex product as three real ones in place of four, for callers who ask. Each real product reads a
//! combination of the operands' parts, and its sink spreads it over the parts of C.
const Engine = @import("../../engine/Engine.zig");
const table = @import("../../engine/table.zig");
const matrix = @import("../../matrix.zig");
const Problem = @import("../../product/Problem.zig");
const Source = @import("../../product/source.zig").Source;

pub const Tuning = struct {
    /// The least side that repays making and spreading the combinations.
    three_products_side: i64 = 256,
    /// A unit multiplies faster, while its core makes the combinations no sooner.
    unit_three_products_side: i64 = 1024,
};
pub var tuning: Tuning = .{};

/// For each product, the factors of the real and imaginary parts: of both operands, and then of C.
const factors = [3][2]matrix.Factor{
    .{ .{ 1, 0 }, .{ 1, -1 } },
    .{ .{ 0, 1 }, .{ -1, -1 } },
    .{ .{ 1, 1 }, .{ 0, 1 } },
};
pub const count = factors.len;

/// The engine for the real products, or null where the usual way is as fast. The shape may be transposed.
pub fn realEngine(p: *Problem) ?*const Engine {
    const s = &p.shape;
    if (!s.a.type.isComplex() or p.engine.converts(s) or !s.isPlain() or s.isGram() or !s.hasNoFactors()) return null;
    if (!s.a.isContiguous() or !s.b.isContiguous() or !s.c.isContiguous() or s.order != .free) return null;
    const real = table.find(s.a.type.realPart(), s.a.type.realPart(), .usual) catch return null;
    const least_side = if (real.kind == .units) tuning.unit_three_products_side else tuning.three_products_side;
    if (@min(s.m, s.n, s.k) < @max(least_side, 2)) return null;
    if (!s.c.isRowMajor()) s.transpose();
    return real;
}

/// One of the real products of a lone complex one. They must run in order.
pub fn part(item: *const Problem, real: *const Engine, index: usize) Problem {
    var p = item.*;
    const source: Source = .{ .parts = .{ .mover = item.engine, .factors = factors[index][0] } };
    p.engine = real;
    p.setSources(source, source);
    p.setSink(.{ .parts = .{ .finisher = item.engine, .factors = factors[index][1], .adds = index > 0 } });
    return p;
}
