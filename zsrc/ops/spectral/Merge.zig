//! The second half of merging two pieces. The roots of the secular equation are the new values, and take the first
//! slots of the piece. Its vectors, times the old ones of its poles, are the new vectors.
const Merge = @This();
const contract = @import("../../contract/decompose.zig");
const matrix = @import("../../matrix.zig");
const Tools = @import("../linalg/Tools.zig");
const Arena = @import("../Arena.zig");
const Deflation = @import("Deflation.zig");
const Method = @import("Method.zig");
const Pieces = @import("Pieces.zig");
const Matrix = matrix.Matrix;
const Range = matrix.Range;

/// The vectors of so many roots are made at once: enough for a fast product, and little beside the matrix.
const block_roots = 256;

deflation: Deflation,
equation: contract.Secular,
/// For each dropped slot, the one that it ends in.
homes: []i32,
roots: []i32,
/// A column for each root of a block, and a row for each pole.
block: Matrix,

/// For pieces of up to this many rows.
pub fn make(arena: *Arena, method: Method, most: i64) Merge {
    var arrays: [11][*]f64 = undefined;
    for (&arrays) |*array| array.* = arena.array(f64, contract.Secular.padded(most)).ptr;
    const roots = @min(block_roots, matrix.roundUp(most, contract.secular_multiple));
    return .{
        .deflation = .make(arena, most),
        .equation = .{
            .count = 0,
            .poles = arrays[0],
            .squares = arrays[1],
            .z = arrays[2],
            .origins = arrays[3],
            .offsets = arrays[4],
            .scales = arrays[5..7].*,
            .edges = arrays[7..9].*,
            .new_edges = arrays[9..11].*,
            .rows = arena.array(i32, most).ptr,
            .is_squared = !method.is_hermitian,
            .is_single = method.element.scalarBytes() == 4,
        },
        .homes = arena.array(i32, most),
        .roots = arena.array(i32, most),
        .block = arena.byRows(method.element.realPart(), if (method.has_vectors) most else 0, roots),
    };
}

/// The tools are those of the real type.
pub noinline fn run(merge: *Merge, t: *const Tools, pieces: *const Pieces, piece: Range) Tools.Error!void {
    merge.deflation.run(pieces, piece);
    merge.equation.count = @intCast(merge.deflation.kept.items.len);
    if (merge.equation.count > 0) merge.pose();
    for ([_]contract.SecularStep{ .solve, .refit, .measure }) |step| {
        try merge.share(t, step, .{ .end = merge.equation.count });
    }
    merge.placeValues();
    if (merge.equation.count == 0 or !pieces.method.has_vectors) return;
    const depths, const wanted = .{ merge.orderPoles(), merge.wantedRoots() };
    for (0..pieces.method.sides()) |side| try merge.combine(t, side, depths, wanted);
}

fn pose(merge: *Merge) void {
    const d, const e = .{ &merge.deflation, &merge.equation };
    var total: f64 = 0;
    for (d.kept.items, 0..) |slot, j| {
        e.poles[j], e.z[j] = .{ d.pieces.values[@intCast(slot)] * d.scale, d.z[d.own(slot)] };
        e.squares[j] = e.z[j] * e.z[j];
        total += e.squares[j];
        for (e.edges, d.pieces.edges) |to, from| to[j] = from[@intCast(slot)];
    }
    // The last root is within the total of the squares from its pole.
    const last, const reach = .{ e.poles[d.kept.items.len - 1], 2.5 * total };
    var far = d.tolerance + if (e.is_squared) @sqrt(last * last + reach) else last + reach;
    for (d.kept.items.len..@intCast(contract.Secular.padded(e.count))) |j| {
        e.poles[j], e.squares[j], e.z[j], e.edges[0][j], e.edges[1][j] = .{ far, 0, 0, 0, 0 };
        far += 1;
    }
}

fn share(merge: *const Merge, t: *const Tools, step: contract.SecularStep, roots: Range) Tools.Error!void {
    const Step = struct {
        merge: *const Merge,
        step: contract.SecularStep,
        first: i64,

        pub fn move(s: @This(), some: Range) void {
            var e = s.merge.equation;
            e.step, e.first, e.end = .{ s.step, s.first + some.start, s.first + some.end };
            e.to, e.to_stride = .{ s.merge.block.at(0, some.start).data, s.merge.block.row_stride };
            s.merge.deflation.pieces.secular(&e);
        }
    };
    // A term takes about as long as moving an element, and a root takes several sums of them.
    const terms = merge.equation.count * @as(i64, if (step == .solve) 8 else 1);
    try t.inStrips(roots.len(), terms, Tools.strip, Step{ .merge = merge, .step = step, .first = roots.start });
}

/// Dropped slots make way for the roots, by moving to later slots that were kept.
fn placeValues(merge: *Merge) void {
    const d, const e = .{ &merge.deflation, &merge.equation };
    const pieces, const start = .{ d.pieces, d.piece.start };
    var free = d.kept.items;
    for (d.dropped.items, merge.homes[0..d.dropped.items.len]) |slot, *home| {
        home.* = slot;
        if (slot >= start + e.count) continue;
        while (free[0] < start + e.count) free = free[1..];
        home.*, free = .{ free[0], free[1..] };
        for ([_][]f64{ pieces.values, pieces.edges[0], pieces.edges[1] }) |x| x[@intCast(home.*)] = x[@intCast(slot)];
    }
    for (merge.roots[0..@intCast(e.count)], @as(usize, @intCast(start)).., 0..) |*root, slot, i| {
        const origin, const offset = .{ e.origins[i], e.offsets[i] };
        const value = origin + if (e.is_squared) offset / (origin + @sqrt(origin * origin + offset)) else offset;
        root.*, pieces.values[slot] = .{ @intCast(slot), value / d.scale };
        for (pieces.edges, e.new_edges) |to, from| to[slot] = from[i];
    }
    var lists: [2][]const i32 = .{ merge.roots[0..@intCast(e.count)], merge.homes[0..d.dropped.items.len] };
    for (pieces.sorted[@intCast(start)..@intCast(d.piece.end)]) |*slot| {
        slot.* = Deflation.takeLeast(pieces.values, &lists).?;
    }
}

/// Gives each pole its row, in the order of their reaches. Returns the rows that have elements in each half.
fn orderPoles(merge: *Merge) [2]Range {
    const d = &merge.deflation;
    var counts: [3]i32 = @splat(0);
    for (d.kept.items) |slot| counts[@backingInt(d.reaches[d.own(slot)])] += 1;
    var next: [3]i32 = .{ 0, counts[0], counts[0] + counts[1] };
    for (d.kept.items, merge.equation.rows) |slot, *row| {
        const own = &next[@backingInt(d.reaches[d.own(slot)])];
        row.*, own.* = .{ own.*, own.* + 1 };
    }
    return .{ .{ .end = counts[0] + counts[1] }, .{ .start = counts[0], .end = merge.equation.count } };
}

/// Only the last merge can leave some out.
fn wantedRoots(merge: *const Merge) Range {
    const pieces, const count = .{ merge.deflation.pieces, merge.equation.count };
    if (merge.deflation.piece.len() < pieces.method.order or pieces.wanted.isAll()) return .{ .end = count };
    const places = pieces.chosen();
    var roots: Range = .{ .start = count, .end = 0 };
    for (pieces.sorted[@intCast(places.start)..@intCast(places.end)]) |slot| if (slot < count) {
        roots = .{ .start = @min(roots.start, slot - @mod(slot, contract.secular_multiple)), .end = slot + 1 };
    };
    return roots;
}

fn combine(merge: *const Merge, t: *const Tools, side: usize, depths: [2]Range, wanted: Range) Tools.Error!void {
    const d = &merge.deflation;
    const pieces, const start = .{ d.pieces, d.piece.start };
    const vectors, const old = .{ pieces.vectors[side], pieces.spare.at(start, 0) };
    const columns, const cut = .{ pieces.columnsOf(d.piece, side), pieces.halves(d.piece)[1].start };
    const Gatherer = struct {
        merge: *const Merge,
        from: Matrix,
        to: Matrix,
        halves: [2]Range,

        pub fn move(g: @This(), some: Range) void {
            for (@intCast(some.start)..@intCast(some.end)) |j| {
                const slot = g.merge.deflation.kept.items[j];
                const reach = g.merge.deflation.reaches[g.merge.deflation.own(slot)];
                const start_half, const end_half = .{ @intFromBool(reach == .second), @intFromBool(reach != .first) };
                const reached: Range = .{ .start = g.halves[start_half].start, .end = g.halves[end_half].end };
                Pieces.copyRow(reached, g.from, slot, g.to, g.merge.equation.rows[j]);
            }
        }
    };
    const halves: [2]Range = .{ .{ .start = start, .end = cut }, .{ .start = cut, .end = columns.end } };
    const gatherer: Gatherer = .{ .merge = merge, .from = vectors, .to = old, .halves = halves };
    try t.inStrips(merge.equation.count, columns.len(), Tools.strip, gatherer);
    for (d.dropped.items, merge.homes[0..d.dropped.items.len]) |slot, home| {
        if (home != slot) Pieces.copyRow(columns, vectors, slot, vectors, home);
    }
    var left = wanted;
    const at_once = matrix.evenBlock(wanted.len(), block_roots, contract.secular_multiple);
    while (left.take(at_once)) |roots| {
        try merge.share(t, if (side == 0) .right else .left, roots);
        for (halves, depths) |half, depth| {
            const a, const b = .{ merge.block.at(depth.start, 0).transposed(), old.at(depth.start, half.start) };
            const c = vectors.at(start + roots.start, half.start);
            try t.multiply(.set, roots.len(), half.len(), depth.len(), a, b, c);
        }
    }
}
