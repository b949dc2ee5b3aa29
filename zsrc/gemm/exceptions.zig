//! The floating-point exceptions that a product has met, for callers who report them as NumPy does.
//!
//! The hardware's flags are not enough. A core also raises them in the padding of a tile, and a
//! matrix unit raises none at all. So they only say when to look, and the result decides.
const std = @import("std");
const matrix = @import("../matrix.zig");
const Exceptions = @import("../runtime/cpu.zig").Exceptions;
const Problem = @import("Problem.zig");
const Matrix = matrix.Matrix;

/// `flags` are those that were raised meanwhile, or null if a matrix unit did the work.
pub fn met(p: *const Problem, flags: ?u64) u64 {
    if (!p.c.type.isBlas() and p.c.type != .f16) return 0;
    var found = (flags orelse 0) & Exceptions.underflow;
    // Narrowing to float16 may be done in software, which raises nothing.
    const trusted = if (p.c.type == .f16) null else flags;
    if (trusted) |raised| if (raised & (Exceptions.overflow | Exceptions.invalid) == 0) return found;

    var items_left: matrix.Range = .{ .end = p.items() };
    while (p.takeItems(&items_left, 1)) |item| {
        const result = worstIn(item.c, p.m, p.n);
        if (result == .finite) continue;
        const possible = Exceptions.overflow | if (result == .nan) Exceptions.invalid else 0;
        found |= possible & (trusted orelse switch (worse(worstIn(item.a, p.m, p.k), worstIn(item.b, p.k, p.n))) {
            .finite => possible,
            .infinite => Exceptions.invalid,
            .nan => 0,
        });
    }
    return found;
}

const Class = enum { finite, infinite, nan };

fn worse(x: Class, y: Class) Class {
    return if (x == .nan or y == .finite) x else y;
}

fn worstIn(m: Matrix, rows: i64, columns: i64) Class {
    if (!m.isRowMajor() and m.isColumnMajor()) return worstIn(m.transposed(), columns, rows);
    return switch (m.type.scalarBytes()) {
        2 => classify(f16, m, rows, columns),
        4 => classify(f32, m, rows, columns),
        else => classify(f64, m, rows, columns),
    };
}

/// Without its sign, and read as an integer, an infinity is above any number and a NaN above that.
fn classify(comptime Float: type, m: Matrix, rows: i64, columns: i64) Class {
    const Bits = @Int(.unsigned, @bitSizeOf(Float));
    const lanes = 64 / @sizeOf(Bits);
    const Vector = @Vector(lanes, Bits);
    const magnitude = std.math.maxInt(Bits) >> 1;
    const run = if (m.isRowMajor()) columns else 1;
    var largest: Vector = @splat(0);
    var largest_one: Bits = 0;
    var i: i64 = 0;
    while (i < rows) : (i += 1) {
        var j: i64 = 0;
        while (j < columns) : (j += run) {
            const start: [*]const Bits = @ptrFromInt(m.at(i, j).data);
            var rest = start[0..@intCast(run << @intFromBool(m.type.isComplex()))];
            while (rest.len >= lanes) : (rest = rest[lanes..]) largest = @max(largest, @as(Vector, rest[0..lanes].*) & @as(Vector, @splat(magnitude)));
            for (rest) |bits| largest_one = @max(largest_one, bits & magnitude);
        }
    }
    return switch (std.math.order(@max(largest_one, @reduce(.Max, largest)), @as(Bits, @bitCast(std.math.inf(Float))))) {
        .lt => .finite,
        .eq => .infinite,
        .gt => .nan,
    };
}
