//! Gives each vector the sign or phase that decompose.h states.
const contract = @import("../../contract/decompose.zig");
const matrix = @import("../../matrix.zig");
const Tools = @import("../linalg/Tools.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The vectors are its columns.
pub const Vectors = struct { m: Matrix, length: i64 };

/// Each of `count` leaders gets its phase, and its partner the opposite turn.
pub fn fix(t: *const Tools, count: i64, leaders: Vectors, partners: ?Vectors) Tools.Error!void {
    const fixer: Fixer = .{ .leaders = leaders, .partners = partners orelse .{ .m = leaders.m, .length = 0 } };
    try t.inStrips(count, 4 * leaders.length + 2 * fixer.partners.length, at_once, fixer);
}

/// So many vectors use whole cache lines if their elements are adjacent, and few streams if they are not.
const at_once = 16;

const Fixer = struct {
    leaders: Vectors,
    partners: Vectors,

    pub fn move(fixer: Fixer, some: Range) void {
        switch (fixer.leaders.m.type) {
            inline .f32, .f64, .c64, .c128 => |element| fixer.fixAs(element, some),
            else => unreachable,
        }
    }

    fn fixAs(fixer: Fixer, comptime element: matrix.Type, some: Range) void {
        const is_complex = comptime element.isComplex();
        const share = if (is_complex) contract.phase_share * contract.phase_share else contract.phase_share;
        var leaders, var partners = .{ fixer.leaders.m.at(0, some.start), fixer.partners.m.at(0, some.start) };
        leaders.type, partners.type = .{ element, element };
        const count: usize = @intCast(some.len());

        // From the end, the last to come near the largest so far is the first to come near the largest of all.
        var bars: [at_once]f64 = @splat(0);
        var places: [at_once]i64 = @splat(0);
        var row = fixer.leaders.length - 1;
        while (row >= 0) : (row -= 1) for (bars[0..count], places[0..count], 0..) |*bar, *place, j| {
            const x = leaders.get(row, @intCast(j));
            const size = if (is_complex) x[0] * x[0] + x[1] * x[1] else @abs(x[0]);
            place.* = if (size >= bar.*) row else place.*;
            bar.* = if (size * share > bar.*) size * share else bar.*;
        };
        var phases: [at_once]matrix.Factor = undefined;
        for (phases[0..count], places[0..count], 0..) |*phase, place, j| {
            const x = leaders.get(place, @intCast(j));
            const size = if (is_complex) @sqrt(x[0] * x[0] + x[1] * x[1]) else @abs(x[0]);
            phase.* = .{ x[0] / size, x[1] / size };
        }
        turn(is_complex, leaders, fixer.leaders.length, phases[0..count], -1);
        turn(is_complex, partners, fixer.partners.length, phases[0..count], 1);
        if (is_complex) for (places[0..count], 0..) |place, j| {
            leaders.put(place, @intCast(j), .{ leaders.get(place, @intCast(j))[0], 0 });
        };
    }

    /// Adding zero leaves no negative zeros.
    inline fn turn(comptime is_complex: bool, m: Matrix, length: i64, phases: []const matrix.Factor, way: f64) void {
        for (0..@intCast(length)) |row| for (phases, 0..) |phase, j| {
            const x, const sine = .{ m.get(@intCast(row), @intCast(j)), way * phase[1] };
            const real = if (is_complex) x[0] * phase[0] - x[1] * sine else x[0] * phase[0];
            m.put(@intCast(row), @intCast(j), .{ real + 0, x[0] * sine + x[1] * phase[0] + 0 });
        };
    }
};
