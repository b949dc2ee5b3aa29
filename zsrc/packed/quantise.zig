//! Chooses scales and codes, for the columns of one panel side by side.
const std = @import("std");
const Type = @import("../matrix.zig").Type;
const lanes = @import("../kernel.zig").Narrow.lanes;

pub const Row = @Vector(lanes, f32);
pub const Codes = @Vector(lanes, u8);

/// The largest weight of a group is put this far from the end of the codes. The first two are the
/// choices of GGUF's Q4_0 and Q8_0, so the best is never worse than those.
const end_distances = [_]f32{ 0, 1, 0.5, -0.5 };
/// A float16 scale below this has fewer than seven bits.
const least_f16_scale = 0x1p-18;

fn all(value: f32) Row {
    return @splat(value);
}

pub fn largest(t: Type) f32 {
    return if (t == .f16) std.math.floatMax(f16) else if (t == .bf16) 0x1.fep127 else std.math.floatMax(f32);
}

pub fn areFinite(rows: []const Row) bool {
    var nan_unless_finite = all(0);
    for (rows) |row| nan_unless_finite += row * all(0);
    return @reduce(.And, nan_unless_finite == all(0));
}

/// Whether a finite weight would round to an infinity.
pub fn overflows(rows: []const Row, stored: Type) bool {
    var most = all(0);
    for (rows) |row| most = larger(@select(f32, @abs(row) < all(std.math.inf(f32)), row, all(0)), most);
    return @reduce(.Or, @abs(most) >= all(if (stored == .f16) 0x1.ffep15 else 0x1.ffp127));
}

fn larger(x: Row, y: Row) Row {
    return @select(f32, @abs(x) > @abs(y), x, y);
}

/// With its sign.
fn extreme(rows: []const Row) Row {
    var found = all(0);
    for (rows) |row| found = larger(row, found);
    return found;
}

/// To a multiple of `step`, a power of two. Adding a large number pushes the smaller bits out.
fn rounded(x: Row, step: Row) Row {
    return x + step * all(0x1.8p23) - step * all(0x1.8p23);
}

/// Codes from -half to half - 1, times a scale of either sign.
pub const Grid = struct {
    half: f64,
    has_f16_scales: bool,
    /// No code may stand for more than this.
    largest: f32,

    fn end(grid: Grid) Row {
        return all(@floatCast(grid.half));
    }

    pub fn holdsScalesFor(grid: Grid, rows: []const Row) bool {
        const scale = @abs(extreme(rows)) / grid.end();
        const least = @select(f32, scale == all(0), all(1), scale);
        return !grid.has_f16_scales or (@reduce(.Min, least) >= least_f16_scale and @reduce(.Max, scale) <= largest(.f16) / 2);
    }

    fn asStored(grid: Grid, scale: Row) Row {
        if (!grid.has_f16_scales) return scale;
        const power: Row = @bitCast(@as(@Vector(lanes, u32), @bitCast(scale)) & @as(@Vector(lanes, u32), @splat(0x7f80_0000)));
        return rounded(scale, larger(power * all(0x1p-10), all(0x1p-24)));
    }

    fn inSteps(row: Row, scale: Row) Row {
        return row / @select(f32, scale == all(0), all(1), scale);
    }

    fn nearest(grid: Grid, steps: Row) Row {
        const above = @select(f32, steps > -grid.end(), steps, -grid.end());
        return rounded(@select(f32, above < grid.end() - all(1), above, grid.end() - all(1)), all(1));
    }

    /// Shifted so that none is negative.
    pub fn codes(grid: Grid, row: Row, scale: Row) Codes {
        const shifted: @Vector(lanes, u32) = @bitCast(grid.nearest(inSteps(row, scale)) + grid.end() + all(0x1p23));
        return @truncate(shifted);
    }

    const Trial = struct {
        scale: Row,
        /// Squared, and relative to the largest weight.
        loss: Row,
        /// The scale that least squares would give to the same codes.
        refitted: Row,
    };

    fn trial(grid: Grid, rows: []const Row, wanted: Row, peak: Row) Trial {
        const scale = grid.asStored(wanted);
        var loss, var cross, var norm = .{ all(0), all(0), all(0) };
        for (rows) |row| {
            const steps = inSteps(row, scale);
            const code = grid.nearest(steps);
            loss += (steps - code) * (steps - code);
            cross += steps * code;
            norm += code * code;
        }
        const share = inSteps(scale, peak);
        const is_usable = (scale != all(0)) & (@abs(scale) <= all(grid.largest) / grid.end());
        return .{ .scale = scale, .loss = @select(f32, is_usable, loss * share * share, all(std.math.inf(f32))), .refitted = scale * inSteps(cross, norm) };
    }

    fn better(best: Trial, other: Trial) Trial {
        const wins = other.loss < best.loss;
        return .{ .scale = @select(f32, wins, other.scale, best.scale), .loss = @select(f32, wins, other.loss, best.loss), .refitted = @select(f32, wins, other.refitted, best.refitted) };
    }

    pub fn bestScale(grid: Grid, rows: []const Row) Row {
        const peak = extreme(rows);
        var best = grid.trial(rows, peak / (all(end_distances[0]) - grid.end()), peak);
        for (end_distances[1..]) |distance| best = better(best, grid.trial(rows, peak / (all(distance) - grid.end()), peak));
        return better(best, grid.trial(rows, best.refitted, peak)).scale;
    }
};
