//! For each query, the points that may yet be among its k best. Scores come with bounds on their error, as
//! csrc/kernels/contract/search.h defines, so a point is dropped only once k others are surely better.
const Shortlists = @This();
const std = @import("std");
const Sift = @import("../contract/search.zig").Sift;
const Range = @import("../matrix.zig").Range;

pub const Candidate = struct { index: i64, score: f32 };

pub const List = struct {
    /// Room for more than k.
    candidates: []Candidate,
    count: usize = 0,
    /// The k highest lower bounds so far, as a heap with the least on top, and then an infinity.
    bounds: []f32,
    /// Twice the query's slack.
    margin: f32 = 0,
    /// A point with a lower score is out.
    threshold: f32 = -std.math.inf(f32),
    /// For so many blocks of points, beginning with this one, the list takes nothing and all must be measured.
    blocks_unscreened: u32 = 0,

    pub fn clear(list: *List, margin: f32) void {
        @memset(list.bounds, -std.math.inf(f32));
        list.bounds[list.bounds.len - 1] = std.math.inf(f32);
        list.* = .{ .candidates = list.candidates, .bounds = list.bounds, .margin = margin };
        if (std.math.isInf(margin)) list.blocks_unscreened = std.math.maxInt(u32);
    }

    /// Drops those that have fallen below the threshold, and any of the given points.
    pub fn prune(list: *List, unwanted: Range) void {
        var kept: usize = 0;
        for (list.candidates[0..list.count]) |candidate| {
            list.candidates[kept] = candidate;
            const is_unwanted = candidate.index >= unwanted.start and candidate.index < unwanted.end;
            kept += @intFromBool(candidate.score >= list.threshold) & @intFromBool(!is_unwanted);
        }
        list.count = kept;
    }

    fn raise(list: *List, bound: f32) void {
        const heap = list.bounds;
        var place: usize = 0;
        while (2 * place + 2 < heap.len) {
            const child = 2 * place + 1 + @intFromBool(heap[2 * place + 2] < heap[2 * place + 1]);
            if (heap[child] >= bound) break;
            heap[place] = heap[child];
            place = child;
        }
        heap[place] = bound;
        list.threshold = heap[0] - list.margin;
    }
};

/// Where the bounds have let too many points through, they are not tried again for this many blocks.
const blocks_after_overflow = 8;
/// With less room than this left, a list would be pruned too often.
pub const least_room = 32;
/// The first points are sifted in pieces that double from this, so that the threshold can rise between them.
const first_piece = 64;

lists: []List,
sift: *const Sift,
/// These three have an element for each point of the present block.
terms: []f32,
slacks: []f32,
places: []i32,
/// The index of that block's first point, and how many came before it.
first: i64 = 0,
seen: i64 = 0,

/// Takes the products of one query with some points of the block. They may hold the terms already.
pub fn take(all: *const Shortlists, query: i64, products: [*]const f32, columns: Range, has_terms: bool) void {
    const list = &all.lists[@intCast(query)];
    var left = columns;
    while (left.take(@max(all.seen + left.start, first_piece))) |piece| {
        if (list.blocks_unscreened > 0) return;
        const sums = products + @as(usize, @intCast(piece.start - columns.start));
        const terms = if (has_terms) null else all.terms.ptr + @as(usize, @intCast(piece.start));
        const found: usize = @intCast(all.sift(sums, terms, piece.len(), list.threshold, all.places.ptr));
        // Points in sorted order would each raise the threshold in turn, so a long series is taken in strides.
        const stride = found / first_piece * 4 + 1;
        for (0..@min(stride, found)) |start| {
            var i = start;
            while (i < found) : (i += stride) {
                const place: usize = @intCast(all.places[i]);
                const score = sums[place] + if (terms) |own| own[place] else 0;
                if (score >= list.threshold and !all.add(list, piece.start + all.places[i], score)) return;
            }
        }
    }
}

inline fn add(all: *const Shortlists, list: *List, column: i64, score: f32) bool {
    const bound = score - 2 * all.slacks[@intCast(column)];
    if (bound > list.bounds[0]) list.raise(bound);
    if (list.count == list.candidates.len) {
        list.prune(.{ .end = 0 });
        if (list.count + least_room > list.candidates.len) {
            list.blocks_unscreened = blocks_after_overflow;
            return false;
        }
    }
    list.candidates[list.count] = .{ .index = all.first + column, .score = score };
    list.count += 1;
    return true;
}
