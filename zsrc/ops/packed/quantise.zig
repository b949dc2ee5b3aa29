//! Chooses scales and codes, for the columns of one panel side by side.
const std = @import("std");
const Worker = @import("../../runtime/Worker.zig");
const Type = @import("../../matrix.zig").Type;
const lanes = @import("../../contract/move.zig").Narrow.lanes;

pub const Row = @Vector(lanes, f32);
pub const Codes = @Vector(lanes, u8);

pub const Error = error{Cancelled};

/// The rows of a panel or of a group. They are taken in batches, so that a long pass can be cancelled.
pub const Rows = struct {
    worker: Worker,
    all: []Row,

    pub fn take(rest: *Rows) Error!?[]Row {
        if (rest.all.len == 0) return null;
        const batch = rest.all[0..@min(rest.all.len, batch_rows)];
        rest.all = rest.all[batch.len..];
        try rest.worker.pollBefore(@floatFromInt(batch.len * row_ns));
        return batch;
    }
};
pub const batch_rows = 4096;
/// A pass over one row takes about this long.
pub const row_ns = 4;

/// The largest weight of a group is put this far from the end of the codes. The first two are the
/// choices of GGUF's Q4_0 and Q8_0, so the best is never worse than those.
const end_distances = [_]f32{ 0, 1, 0.5, -0.5 };
const gguf_choices = 2;
/// A float16 scale below this has fewer than seven bits.
const least_f16_scale = 0x1p-18;

fn all(value: f32) Row {
    return @splat(value);
}

pub fn largest(t: Type) f32 {
    return if (t == .f16) std.math.floatMax(f16) else if (t == .bf16) 0x1.fep127 else std.math.floatMax(f32);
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

/// The weight of each column that is largest in size, with its sign.
fn extreme(rows: Rows) Error!Row {
    var found, var rest = .{ all(0), rows };
    while (try rest.take()) |batch| for (batch) |row| {
        found = larger(row, found);
    };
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

    pub fn holdsScalesFor(grid: Grid, rows: Rows) Error!bool {
        const scale = @abs(try extreme(rows)) / grid.end();
        const least = @select(f32, scale == all(0), all(1), scale);
        return !grid.has_f16_scales or
            (@reduce(.Min, least) >= least_f16_scale and @reduce(.Max, scale) <= largest(.f16) / 2);
    }

    fn asStored(grid: Grid, scale: Row) Row {
        return if (grid.has_f16_scales) asFloat16(scale) else scale;
    }

    fn asFloat16(scale: Row) Row {
        const Bits = @Vector(lanes, u32);
        const power: Row = @bitCast(@as(Bits, @bitCast(scale)) & @as(Bits, @splat(0x7f80_0000)));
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

    fn trial(grid: Grid, rows: Rows, wanted: Row, peak: Row) Error!Trial {
        const scale = grid.asStored(wanted);
        var loss, var cross, var norm = .{ all(0), all(0), all(0) };
        var rest = rows;
        while (try rest.take()) |batch| for (batch) |row| {
            const steps = inSteps(row, scale);
            const code = grid.nearest(steps);
            loss += (steps - code) * (steps - code);
            cross += steps * code;
            norm += code * code;
        };
        const share = inSteps(scale, peak);
        const is_usable = (scale != all(0)) & (@abs(scale) <= all(grid.largest) / grid.end());
        return .{
            .scale = scale,
            .loss = @select(f32, is_usable, loss * share * share, all(std.math.inf(f32))),
            .refitted = scale * inSteps(cross, norm),
        };
    }

    fn better(best: Trial, other: Trial) Trial {
        const wins = other.loss < best.loss;
        return .{
            .scale = @select(f32, wins, other.scale, best.scale),
            .loss = @select(f32, wins, other.loss, best.loss),
            .refitted = @select(f32, wins, other.refitted, best.refitted),
        };
    }

    pub fn bestScale(grid: Grid, rows: Rows) Error!Row {
        const peak = try extreme(rows);
        var best: Trial = undefined;
        for (end_distances, 0..) |distance, place| {
            const scale = peak / (all(distance) - grid.end());
            const tried = try grid.trial(rows, scale, peak);
            best = if (place == 0) tried else better(best, tried);
            // GGUF rounds its scales to float16, which by chance may suit a group better.
            if (place < gguf_choices and !grid.has_f16_scales) {
                best = better(best, try grid.trial(rows, asFloat16(scale), peak));
            }
        }
        return better(best, try grid.trial(rows, best.refitted, peak)).scale;
    }
};
