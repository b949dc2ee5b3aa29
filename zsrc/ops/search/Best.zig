//! The k nearest points to one query so far, as a heap with the worst on top. A tie goes to the lower index.
const Best = @This();
const std = @import("std");

distances: []f64,
indices: []i64,

/// One of the lists that lie one after another.
pub fn row(all: Best, index: i64, k: i64) Best {
    const start: usize, const count: usize = .{ @intCast(index * k), @intCast(k) };
    return .{ .distances = all.distances[start..][0..count], .indices = all.indices[start..][0..count] };
}

pub fn clear(best: Best) void {
    @memset(best.distances, std.math.inf(f64));
    @memset(best.indices, std.math.maxInt(i64));
}

pub inline fn offer(best: Best, distance: f64, index: i64) void {
    if (distance <= best.distances[0] and best.isWorse(0, distance, index)) {
        best.sink(best.distances.len, distance, index);
    }
}

/// Puts the best first.
pub fn sort(best: Best) void {
    var count = best.distances.len;
    while (count > 1) {
        count -= 1;
        const distance, const index = .{ best.distances[count], best.indices[count] };
        best.distances[count], best.indices[count] = .{ best.distances[0], best.indices[0] };
        best.sink(count, distance, index);
    }
}

inline fn isWorse(best: Best, place: usize, distance: f64, index: i64) bool {
    return if (best.distances[place] == distance) best.indices[place] > index else best.distances[place] > distance;
}

/// Replaces the top of the heap of the first `count`.
fn sink(best: Best, count: usize, distance: f64, index: i64) void {
    var place: usize = 0;
    while (2 * place + 1 < count) {
        const left, const right = .{ 2 * place + 1, @min(2 * place + 2, count - 1) };
        const child = left + @intFromBool(best.isWorse(right, best.distances[left], best.indices[left]));
        if (!best.isWorse(child, distance, index)) break;
        best.distances[place], best.indices[place] = .{ best.distances[child], best.indices[child] };
        place = child;
    }
    best.distances[place], best.indices[place] = .{ distance, index };
}
