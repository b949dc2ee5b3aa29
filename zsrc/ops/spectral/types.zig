//! What a caller asks of eigenvalues and singular values, as pysme_private.h describes it.
const std = @import("std");
const matrix = @import("../../matrix.zig");
const linalg = @import("../linalg/types.zig");

pub const Decomposition = extern struct {
    rows: i64,
    columns: i64,
    sides: i64 = 0,
    a: matrix.Matrix,
    b: matrix.Matrix = linalg.absent,
    values: matrix.Matrix,
    left: matrix.Matrix = linalg.absent,
    right: matrix.Matrix = linalg.absent,
    squares: matrix.Matrix = linalg.absent,
    wanted: Wanted = .{},
    cutoff: f64 = 0,
    goal: Goal,
    pencil: Pencil = .a_by_b,
    is_full: bool = false,

    pub const Goal = enum(u8) { eigenvalues, singular_values, least_squares };
    pub const Pencil = enum(u8) { a_by_b, a_b, b_a };
    pub const matrices = .{ "a", "b", "values", "left", "right", "squares" };

    pub fn hasVectors(given: *const Decomposition) bool {
        return given.left.data != 0;
    }
};

pub const Wanted = extern struct {
    first: i64 = 0,
    end: i64 = 0,
    above: f64 = 0,
    up_to: f64 = 0,

    pub fn isAll(wanted: Wanted) bool {
        return wanted.end == 0;
    }

    pub fn within(above: f64, up_to: f64) Wanted {
        return .{ .end = std.math.maxInt(i64), .above = above, .up_to = up_to };
    }

    pub fn between(first: i64, end: i64) Wanted {
        return .{ .first = first, .end = end, .above = -std.math.inf(f64), .up_to = std.math.inf(f64) };
    }
};

pub const Findings = extern struct { failed_item: i64 = 0, count: i64 = 0 };
