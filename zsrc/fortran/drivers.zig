//! LAPACK's drivers for eigenvalues, singular values and least squares. They only stand in for those of another
//! library, which reports what is illegal and answers queries for workspace.
//!
//! Each is described by the names of its arguments, so one function serves all that find the same thing.
const std = @import("std");
const api = @import("../api/types.zig");
const client = @import("stand_in.zig");
const Matrix = api.matrix.Matrix;
const Verdict = api.Verdict;

/// As LAPACK's documentation has them.
const Name = enum {
    // zig fmt: off
    itype, jobz, jobu, jobvt, range, uplo, m, n, nrhs, a, lda, b, ldb, vl, vu, il, iu, abstol, found, w, z, ldz,
    s, u, ldu, vt, ldvt, rcond, rank, isuppz, work, lwork, rwork, lrwork, iwork, liwork, ifail, info,
    // zig fmt: on
};

/// Counted from 1, or 0 for an argument that the driver lacks.
pub const Places = std.EnumArray(Name, u8);

/// Only the complex drivers have `rwork` and `lrwork`.
pub fn placesOf(comptime names: []const u8, comptime is_complex: bool) Places {
    @setEvalBranchQuota(100_000);
    var places: Places = .initFill(0);
    var words, var place: u8 = .{ std.mem.tokenizeScalar(u8, names, ' '), 0 };
    while (words.next()) |word| if (is_complex or !std.mem.endsWith(u8, word, "rwork")) {
        place += 1;
        places.set(@field(Name, word), place);
    };
    return places;
}

pub const Call = struct {
    arguments: [*]const usize,
    places: *const Places,
    element: api.matrix.Type,

    fn has(call: Call, name: Name) bool {
        return call.places.get(name) != 0;
    }

    fn address(call: Call, name: Name) usize {
        return call.arguments[call.places.get(name) - 1];
    }

    fn integers(call: Call, name: Name) [*]c_int {
        return @ptrFromInt(call.address(name));
    }

    fn size(call: Call, name: Name) i64 {
        return call.integers(name)[0];
    }

    /// Null if it is none of those allowed.
    fn letter(call: Call, name: Name, allowed: []const u8) ?u8 {
        const given = std.ascii.toUpper(@as(*const u8, @ptrFromInt(call.address(name))).*);
        return allowed[std.mem.findScalar(u8, allowed, given) orelse return null];
    }

    fn reals(call: Call, name: Name) Matrix {
        return .dense(call.address(name), call.element.realPart(), 0, 1);
    }

    /// Null if its leading dimension is too short.
    fn view(call: Call, name: Name, leading: Name, rows: i64) ?Matrix {
        if (call.size(leading) < @max(rows, 1)) return null;
        return byColumns(call.address(name), call.element, call.size(leading));
    }

    /// None of the workspace is used, but too little is an error, and a length of -1 is a query.
    fn hasWorkspace(call: Call, least: i64) bool {
        for ([_]Name{ .lrwork, .liwork }) |name| if (call.has(name) and call.size(name) < 1) return false;
        return call.size(.lwork) >= least;
    }

    fn succeed(call: Call) Verdict {
        byColumns(call.address(.work), call.element, 1).put(0, 0, .{ api.matrix.real(call.size(.lwork)), 0 });
        call.integers(.info)[0] = 0;
        return .sure;
    }

    pub fn run(call: Call) Verdict {
        const driver = if (call.has(.w)) &eigenvalues else if (call.has(.u)) &singularValues else &leastSquares;
        return driver(call) orelse .doubtful;
    }
};

fn byColumns(address: usize, element: api.matrix.Type, rows: i64) Matrix {
    return .{
        .data = address,
        .row_stride = element.bytes(),
        .column_stride = rows * element.bytes(),
        .type = element,
    };
}

/// For a result that the caller has no room for yet. Free its data.
fn allocate(element: api.matrix.Type, rows: i64, columns: i64) ?Matrix {
    const memory = std.c.malloc(@intCast(rows *| columns *| element.bytes())) orelse return null;
    return byColumns(@intFromPtr(memory), element, rows);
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
fn eigenvalues(call: Call) ?Verdict {
    const order, const has_vectors = .{ call.size(.n), (call.letter(.jobz, "NV") orelse return null) == 'V' };
    if (order < 1 or !call.hasWorkspace(order)) return null;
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
    if (call.has(.found)) call.integers(.found)[0] = @intCast(count);
    if (has_vectors) for (0..@intCast(count)) |j| {
        // For a subset, SciPy has no room for these.
        const has_supports = call.has(.isuppz) and given.wanted.isAll();
        if (has_supports) call.integers(.isuppz)[2 * j ..][0..2].* = .{ 1, @intCast(order) };
        if (call.has(.ifail)) call.integers(.ifail)[j] = 0;
    };
    return call.succeed();
}

fn singularValues(call: Call) ?Verdict {
    const rows, const columns = .{ call.size(.m), call.size(.n) };
    const count = @min(rows, columns);
    var jobs: [2]u8 = undefined;
    for (&jobs, [_]Name{ .jobu, .jobvt }) |*job, name| {
        job.* = call.letter(if (call.has(name)) name else .jobz, "ASON") orelse return null;
    }
    // One letter for both overwrites A with the vectors that fit it.
    if (call.has(.jobz) and jobs[0] == 'O') jobs[@intFromBool(rows >= columns)] = 'S';
    if (count < 1 or (jobs[0] == 'O' and jobs[1] == 'O') or !call.hasWorkspace(3 * count)) return null;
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
    return if (verdict == .sure) call.succeed() else verdict;
}

fn leastSquares(call: Call) ?Verdict {
    const rows, const columns, const sides = .{ call.size(.m), call.size(.n), call.size(.nrhs) };
    if (@min(rows, columns, sides) < 1 or !call.hasWorkspace(2 * @min(rows, columns))) return null;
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
    call.integers(.rank)[0] = @intCast(rank);
    return call.succeed();
}
