//! LAPACK's drivers for eigenvalues, singular values and least squares. They only stand in for those of another
//! library, which reports what is illegal and answers queries for workspace.
const std = @import("std");
const api = @import("../api/types.zig");
const Call = @import("Call.zig");
const client = @import("stand_in.zig");
const Matrix = api.matrix.Matrix;
const Name = Call.Name;
const Verdict = api.Verdict;

/// None of the workspace is used, but too little is an error, and a length of -1 is a query.
fn hasWorkspace(call: Call, least: i64) bool {
    for ([_]Name{ .lrwork, .liwork }) |name| if (call.has(name) and call.size(name) < 1) return false;
    return call.size(.lwork) >= least;
}

fn succeed(call: Call) Verdict {
    Call.byColumns(call.address(.work), call.element, 1).put(0, 0, .{ api.matrix.real(call.size(.lwork)), 0 });
    call.put(.info, 0, 0);
    return .sure;
}

/// For a result that the caller has no room for yet. Free its data.
fn allocate(element: api.matrix.Type, rows: i64, columns: i64) ?Matrix {
    const memory = std.c.malloc(@intCast(rows *| columns *| element.bytes())) orelse return null;
    return Call.byColumns(@intFromPtr(memory), element, rows);
}

fn hermitian(call: Call, name: Name, leading: Name) ?Matrix {
    var m = call.view(name, leading, call.size(.n)) orelse return null;
    m.structure, m.upper = .{ .hermitian, (call.letter(.uplo, "UL") orelse return null) == 'U' };
    return m;
}

fn wantedBy(call: Call) ?api.Wanted {
    const order = call.size(.n);
    switch (if (call.has(.range)) call.letter(.range, "AVI") orelse return null else 'A') {
        'V' => {
            const above, const up_to = .{ call.reals(.vl).get(0, 0)[0], call.reals(.vu).get(0, 0)[0] };
            return if (above < up_to) .within(above, up_to) else null;
        },
        'I' => {
            const first, const end = .{ call.size(.il) - 1, call.size(.iu) };
            if (first < 0 or first >= end or end > order) return null;
            return if (end - first < order) .between(first, end) else .{};
        },
        else => return .{},
    }
}

/// These three return null for an illegal argument, or an empty matrix.
pub fn eigenvalues(call: Call) ?Verdict {
    const order, const has_vectors = .{ call.size(.n), (call.letter(.jobz, "NV") orelse return null) == 'V' };
    if (order < 1 or !hasWorkspace(call, order)) return null;
    var given: api.Decomposition = .{
        .goal = .eigenvalues,
        .rows = order,
        .columns = order,
        .a = hermitian(call, .a, .lda) orelse return null,
        .values = call.reals(.w),
        .wanted = wantedBy(call) orelse return null,
    };
    const vectors = if (call.has(.z)) call.view(.z, .ldz, if (has_vectors) order else 1) else given.a;
    given.left = (vectors orelse return null).at(0, 0);
    if (!has_vectors) given.left.data = 0;
    if (call.has(.b)) {
        given.b = hermitian(call, .b, .ldb) orelse return null;
        given.pencil = std.enums.fromInt(api.Decomposition.Pencil, call.size(.itype) - 1) orelse return null;
    }
    var count: i64 = 0;
    const verdict = client.decompose(&given, &count);
    if (verdict != .sure) return verdict;
    if (call.has(.found)) call.put(.found, 0, count);
    if (has_vectors) for (0..@intCast(count)) |j| {
        // For a subset, SciPy has no room for these.
        const has_supports = call.has(.isuppz) and given.wanted.isAll();
        if (has_supports) for ([_]i64{ 1, order }, 2 * j..) |row, place| call.put(.isuppz, place, row);
        if (call.has(.ifail)) call.put(.ifail, j, 0);
    };
    return succeed(call);
}

pub fn singularValues(call: Call) ?Verdict {
    const rows, const columns = .{ call.size(.m), call.size(.n) };
    const count = @min(rows, columns);
    var jobs: [2]u8 = undefined;
    for (&jobs, [_]Name{ .jobu, .jobvt }) |*job, name| {
        job.* = call.letter(if (call.has(name)) name else .jobz, "ASON") orelse return null;
    }
    // One letter for both overwrites A with the vectors that fit it.
    if (call.has(.jobz) and jobs[0] == 'O') jobs[@intFromBool(rows >= columns)] = 'S';
    if (count < 1 or (jobs[0] == 'O' and jobs[1] == 'O') or !hasWorkspace(call, 3 * count)) return null;
    var given: api.Decomposition = .{
        .goal = .singular_values,
        .rows = rows,
        .columns = columns,
        .a = call.view(.a, .lda, rows) orelse return null,
        .values = call.reals(.s),
        .is_full = jobs[@intFromBool(rows < columns)] == 'A',
    };
    const heights: [2]i64 = .{ rows, if (jobs[1] == 'A') columns else count };
    const sides = [_]*Matrix{ &given.left, &given.right };
    for (sides, jobs, heights, [_][2]Name{ .{ .u, .ldu }, .{ .vt, .ldvt } }) |side, job, height, names| {
        const own = call.view(names[0], names[1], if (job == 'A' or job == 'S') height else 1) orelse return null;
        if (job != 'N') side.* = if (job == 'O') given.a else own;
    }
    // The phase of a vector depends on its partner, so the library makes both.
    var unwanted: ?*anyopaque = null;
    defer std.c.free(unwanted);
    if ((jobs[0] == 'N') != (jobs[1] == 'N')) {
        const side = @intFromBool(jobs[1] == 'N');
        sides[side].* = allocate(call.element, heights[side], if (side == 0) count else columns) orelse return .undone;
        unwanted = @ptrFromInt(sides[side].data);
    }
    var found: i64 = 0;
    const verdict = client.decompose(&given, &found);
    return if (verdict == .sure) succeed(call) else verdict;
}

pub fn leastSquares(call: Call) ?Verdict {
    const rows, const columns, const sides = .{ call.size(.m), call.size(.n), call.size(.nrhs) };
    if (@min(rows, columns, sides) < 1 or !hasWorkspace(call, 2 * @min(rows, columns))) return null;
    const cutoff = call.reals(.rcond).get(0, 0)[0];
    const roundoff: f64 = if (call.element.scalarBytes() == 4) 0x1p-24 else 0x1p-53;
    const a = call.view(.a, .lda, rows) orelse return null;
    const b = call.view(.b, .ldb, @max(rows, columns)) orelse return null;
    // B stays whole until the result is sure. One more row is for the squares.
    const x = allocate(call.element, columns + 1, sides) orelse return .undone;
    defer std.c.free(@ptrFromInt(x.data));
    var squares = x.at(columns, 0).transposed();
    squares.type = call.element.realPart();
    var rank: i64 = 0;
    const verdict = client.decompose(&.{
        .goal = .least_squares,
        .rows = rows,
        .columns = columns,
        .sides = sides,
        .a = a,
        .b = b,
        .values = call.reals(.s),
        .left = x,
        .squares = squares,
        .cutoff = if (cutoff > 0 and cutoff < 1) cutoff else roundoff,
    }, &rank);
    if (verdict != .sure) return verdict;
    // Of the rows below X, only the sum of squares is specified.
    for (0..@intCast(sides)) |side| for (0..@intCast(@max(rows, columns))) |row| {
        const i: i64, const j: i64 = .{ @intCast(row), @intCast(side) };
        b.put(i, j, if (i < columns) x.get(i, j) else .{ if (i == columns) @sqrt(squares.get(j, 0)[0]) else 0, 0 });
    };
    call.put(.rank, 0, rank);
    return succeed(call);
}
