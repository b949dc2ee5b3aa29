//! The values and vectors of a tridiagonal or bidiagonal matrix, by halving it down to single rows and merging the
//! halves again (Cuppen; Gu and Eisenstat). Threads take small pieces whole, and share each large merge.
const std = @import("std");
const matrix = @import("../../matrix.zig");
const Worker = @import("../../runtime/Worker.zig");
const Tools = @import("../linalg/Tools.zig");
const Shares = @import("../sharing/Shares.zig");
const Arena = @import("../Arena.zig");
const Merge = @import("Merge.zig");
const Method = @import("Method.zig");
const Pieces = @import("Pieces.zig");
const Range = matrix.Range;

/// A larger merge has enough work to share.
const most_lone_rows = 128;

/// For each thread, beside what its products take.
pub fn workerBytes(method: Method) i64 {
    return Arena.measure(Merge.make, .{ method, @min(method.order, most_lone_rows) });
}

/// The tools are those of the real type. The arena has room for a `Merge` of all the rows.
pub fn run(t: *const Tools, pieces: *const Pieces, arena: *Arena) Tools.Error!void {
    const method = pieces.method;
    for (pieces.edges) |edge| @memset(edge, 1);
    for (pieces.sorted, 0..) |*slot, place| slot.* = @intCast(place);
    for (pieces.vectors[0..method.sides()]) |m| try t.fill(.{ .ones = true }, method.order, method.order, m);
    // Each link between two rows is to be added back as a term of rank one, which brings this to the diagonal.
    if (method.is_hermitian) for (pieces.beside[0 .. pieces.beside.len - 1], 0..) |link, i| {
        pieces.values[i] -= @abs(link);
        pieces.values[i + 1] -= @abs(link);
    };

    var lone: Lone = .{ .tools = t, .pieces = pieces };
    while (@divCeil(method.order, @as(i64, 1) << lone.depth) > most_lone_rows) lone.depth += 1;
    // Beside its products, each row of a small piece costs about as much as moving so many elements.
    const row_elements = 6000;
    const ns = t.engine.movingNs(method.order * row_elements);
    if (lone.depth == 0 and t.worker.ceiling() > 1 and method.order > most_lone_rows / 2) lone.depth = 1;
    const shares: Shares = .make(t.worker, t.engine.core, @as(i64, 1) << lone.depth, 1, ns);
    try shares.run(t.worker, t.bytesEach(), &lone, Lone.run);
    var merge: Merge = .make(arena, method, method.order);
    try conquer(t, pieces, &merge, .{ .end = method.order }, lone.depth);
}

/// Pieces that lie `depth` halvings down are done already.
fn conquer(t: *const Tools, pieces: *const Pieces, merge: *Merge, piece: Range, depth: u6) Tools.Error!void {
    if (depth == 0 or pieces.isWhole(piece)) return;
    for (pieces.halves(piece)) |half| try conquer(t, pieces, merge, half, depth - 1);
    try merge.run(t, pieces, piece);
}

/// The pieces at one depth.
const Lone = struct {
    tools: *const Tools,
    pieces: *const Pieces,
    depth: u6 = 0,

    fn run(lone: *const Lone, worker: Worker, share: Range, _: usize) Tools.Error!void {
        const method = lone.pieces.method;
        var t = lone.tools.*;
        t.worker = worker;
        var arena: Arena = .{ .address = t.worker.take(workerBytes(method)) };
        var merge: Merge = .make(&arena, method, @min(method.order, most_lone_rows));
        for (@intCast(share.start)..@intCast(share.end)) |number| {
            var piece: Range = .{ .end = method.order };
            for (0..lone.depth) |level| piece = lone.pieces.halves(piece)[number >> @intCast(level) & 1];
            try conquer(&t, lone.pieces, &merge, piece, std.math.maxInt(u6));
        }
    }
};
