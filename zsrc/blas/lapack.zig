//! LAPACK's Fortran routines for Cholesky, LU and QR.
const std = @import("std");
const api = @import("../api.zig");
const routines = @import("routines.zig");
const symbols = @import("symbols.zig");
const Matrix = api.matrix.Matrix;

extern fn _pysme_solve(*const api.System, axes: ?[*]const api.SystemAxis, count: usize, ?*const api.Options, *api.Failure) api.Status;

/// Those that libpysme_blas exports.
pub const names = .{ "potrf", "potrs", "posv", "getrf", "getrs", "gesv", "geqrf" };

/// The `info` of a call that could not be made. It is LAPACKE's for a lack of memory.
const did_nothing = -1010;

/// Sizes, pivots and `info` are of the integer type `Size`.
pub fn Of(comptime element: api.matrix.Type, comptime Size: type, comptime prefix: [:0]const u8) type {
    return struct {
        const Letter = *const u8;
        const Int = *const Size;

        fn view(data: usize, leading: Int) Matrix {
            return .{ .data = data, .row_stride = element.bytes(), .column_stride = @as(i64, leading.*) *| element.bytes(), .type = element };
        }

        fn holds(leading: Int, rows: Int) bool {
            return leading.* >= @max(1, rows.*);
        }

        /// Sets `info` either way.
        fn areLegal(comptime name: [:0]const u8, info: *Size, checks: []const routines.Check) bool {
            const place = routines.firstFailed(checks) orelse 0;
            info.* = -@as(Size, place);
            if (place != 0) symbols.reportIllegal(prefix ++ name, place, false);
            return place == 0;
        }

        fn giveUp(comptime name: [:0]const u8, status: api.Status) Size {
            symbols.reportFailure(prefix ++ name, status);
            return did_nothing;
        }

        /// Returns `info`. One thread needs the least scratch memory.
        fn run(comptime name: [:0]const u8, system: api.System) Size {
            var failure: api.Failure = .{};
            var status = _pysme_solve(&system, null, 0, null, &failure);
            if (status == .no_memory) status = _pysme_solve(&system, null, 0, &.{ .threads = 1 }, &failure);
            return if (status == .ok) @intCast(failure.column) else giveUp(name, status);
        }

        fn factoring(goal: api.Goal, rows: Int, columns: Int, a: Matrix, steps: usize) api.System {
            return .{ .goal = goal, .rows = rows.*, .columns = columns.*, .step_count = @min(rows.*, columns.*), .a = a, .factors = a, .steps = .dense(steps, element, 0, 0) };
        }

        fn solving(goal: api.Goal, n: Int, sides: Int, a: Matrix, pivots: usize, b: Matrix) api.System {
            return .{ .goal = goal, .is_factored = true, .rows = n.*, .columns = n.*, .step_count = n.*, .sides = sides.*, .b_rows = n.*, .a = a, .steps = .dense(pivots, .i32, 0, 0), .b = b, .x = b };
        }

        fn hermitian(uplo: Letter, a: usize, lda: Int) Matrix {
            var m = view(a, lda);
            m.structure = .hermitian;
            m.upper = symbols.isUpper(uplo).?;
            return m;
        }

        fn isCholeskySolve(comptime name: [:0]const u8, uplo: Letter, n: Int, sides: Int, lda: Int, ldb: Int, info: *Size) bool {
            return areLegal(name, info, &.{ .{ 1, symbols.isUpper(uplo) != null }, .{ 2, n.* >= 0 }, .{ 3, sides.* >= 0 }, .{ 5, holds(lda, n) }, .{ 7, holds(ldb, n) } });
        }

        pub fn potrf(uplo: Letter, n: Int, a: usize, lda: Int, info: *Size) callconv(.c) void {
            if (!areLegal("potrf", info, &.{ .{ 1, symbols.isUpper(uplo) != null }, .{ 2, n.* >= 0 }, .{ 4, holds(lda, n) } })) return;
            info.* = run("potrf", factoring(.factor, n, n, hermitian(uplo, a, lda), 0));
        }

        pub fn potrs(uplo: Letter, n: Int, sides: Int, a: usize, lda: Int, b: usize, ldb: Int, info: *Size) callconv(.c) void {
            if (!isCholeskySolve("potrs", uplo, n, sides, lda, ldb, info) or sides.* == 0) return;
            info.* = run("potrs", solving(.solve, n, sides, hermitian(uplo, a, lda), 0, view(b, ldb)));
        }

        pub fn posv(uplo: Letter, n: Int, sides: Int, a: usize, lda: Int, b: usize, ldb: Int, info: *Size) callconv(.c) void {
            if (!isCholeskySolve("posv", uplo, n, sides, lda, ldb, info)) return;
            potrf(uplo, n, a, lda, info);
            if (info.* == 0) potrs(uplo, n, sides, a, lda, b, ldb, info);
        }

        pub fn getrf(m: Int, n: Int, a: usize, lda: Int, pivots: [*]Size, info: *Size) callconv(.c) void {
            if (!areLegal("getrf", info, &.{ .{ 1, m.* >= 0 }, .{ 2, n.* >= 0 }, .{ 4, holds(lda, m) } })) return;
            info.* = run("getrf", factoring(.factor, m, n, view(a, lda), @intFromPtr(pivots)));
            // The library's pivots have 32 bits and count from 0. From the back, they widen in place.
            var left: usize = if (info.* < 0) 0 else @intCast(@min(m.*, n.*));
            while (left > 0) : (left -= 1) pivots[left - 1] = @as([*]i32, @ptrCast(pivots))[left - 1] + 1;
        }

        /// A copy of pivots, as the library counts them. Null once `info` says what went wrong.
        fn fromZero(comptime name: [:0]const u8, n: Int, given: [*]const Size, place: u8, info: *Size) ?[]i32 {
            for (given[0..@intCast(n.*)]) |row| if (!areLegal(name, info, &.{.{ place, row >= 1 and row <= n.* }})) return null;
            const pivots = std.heap.c_allocator.alloc(i32, @intCast(n.*)) catch {
                info.* = giveUp(name, .no_memory);
                return null;
            };
            for (pivots, given) |*pivot, row| pivot.* = @truncate(row - 1);
            return pivots;
        }

        pub fn getrs(trans: Letter, n: Int, sides: Int, a: usize, lda: Int, given: [*]const Size, b: usize, ldb: Int, info: *Size) callconv(.c) void {
            const how = symbols.transpose(trans);
            if (!areLegal("getrs", info, &.{ .{ 1, how != null }, .{ 2, n.* >= 0 }, .{ 3, sides.* >= 0 }, .{ 5, holds(lda, n) }, .{ 8, holds(ldb, n) } }) or sides.* == 0) return;
            const pivots = fromZero("getrs", n, given, 6, info) orelse return;
            defer std.heap.c_allocator.free(pivots);
            info.* = run("getrs", solving(if (how == .no) .solve else .solve_transposed, n, sides, view(a, lda).conjugatedIf(how == .conjugate), @intFromPtr(pivots.ptr), view(b, ldb)));
        }

        pub fn gesv(n: Int, sides: Int, a: usize, lda: Int, pivots: [*]Size, b: usize, ldb: Int, info: *Size) callconv(.c) void {
            if (!areLegal("gesv", info, &.{ .{ 1, n.* >= 0 }, .{ 2, sides.* >= 0 }, .{ 4, holds(lda, n) }, .{ 7, holds(ldb, n) } })) return;
            getrf(n, n, a, lda, pivots, info);
            if (info.* == 0) getrs(&'N', n, sides, a, lda, pivots, b, ldb, info);
        }

        /// The library has scratch memory of its own, and asks for the least `work` that LAPACK allows.
        fn askFor(least: Size, work: usize) void {
            // Rounded up, so that it is still enough as a float32.
            Matrix.dense(work, element, 1, 1).put(0, 0, .{ api.matrix.real(least + (least >> 23)), 0 });
        }

        pub fn geqrf(m: Int, n: Int, a: usize, lda: Int, tau: usize, work: usize, length: Int, info: *Size) callconv(.c) void {
            const least = if (m.* == 0) 1 else @max(1, n.*);
            if (!areLegal("geqrf", info, &.{ .{ 1, m.* >= 0 }, .{ 2, n.* >= 0 }, .{ 4, holds(lda, m) }, .{ 7, length.* == -1 or length.* >= least } })) return;
            askFor(least, work);
            if (length.* != -1) info.* = run("geqrf", factoring(.qr, m, n, view(a, lda), tau));
        }

        /// Sets `info` to the first zero on the diagonal, counted from 1.
        fn isSingular(n: Int, a: Matrix, info: *Size) bool {
            var i: Size = n.*;
            while (i > 0) : (i -= 1) if (api.matrix.equals(a.get(i - 1, i - 1), 0)) {
                info.* = i;
            };
            return info.* != 0;
        }

        pub fn trtrs(uplo: Letter, trans: Letter, diag: Letter, n: Int, sides: Int, a: usize, lda: Int, b: usize, ldb: Int, info: *Size) callconv(.c) void {
            const x: routines.Arguments = .{ .type = element, .upper = symbols.isUpper(uplo), .trans_a = symbols.transpose(trans), .unit = symbols.isUnit(diag), .m = n.*, .n = sides.*, .alpha = api.matrix.one, .a = .{ .data = a, .leading = lda.* }, .b = .{ .data = b, .leading = ldb.* } };
            if (!areLegal("trtrs", info, &.{ .{ 1, x.upper != null }, .{ 2, x.trans_a != null }, .{ 3, x.unit != null }, .{ 4, n.* >= 0 }, .{ 5, sides.* >= 0 }, .{ 7, holds(lda, n) }, .{ 9, holds(ldb, n) } })) return;
            if (!x.unit.? and isSingular(n, view(a, lda), info)) return;
            const status = routines.run(.trsm, &x, 0);
            if (status != .ok) info.* = giveUp("trtrs", status);
        }

        /// The result takes the place of the factors, which the library reads from a copy.
        fn overFactors(comptime name: [:0]const u8, goal: api.Goal, rows: Int, columns: Int, sides: Int, a: Matrix, steps: Matrix, x: Matrix) Size {
            const column_bytes: usize = @intCast(rows.* * element.bytes());
            const copy = std.heap.c_allocator.alloc(u8, column_bytes * @as(usize, @intCast(columns.*))) catch return giveUp(name, .no_memory);
            defer std.heap.c_allocator.free(copy);
            for (0..@intCast(columns.*)) |j| @memcpy(copy[j * column_bytes ..][0..column_bytes], @as([*]const u8, @ptrFromInt(a.at(0, @intCast(j)).data)));
            return run(name, .{ .goal = goal, .is_factored = true, .rows = rows.*, .columns = columns.*, .step_count = columns.*, .sides = sides.*, .a = view(@intFromPtr(copy.ptr), rows), .steps = steps, .x = x });
        }

        pub fn getri(n: Int, a: usize, lda: Int, given: [*]const Size, work: usize, length: Int, info: *Size) callconv(.c) void {
            if (!areLegal("getri", info, &.{ .{ 1, n.* >= 1 }, .{ 3, holds(lda, n) }, .{ 6, length.* == -1 or length.* >= n.* } })) return;
            askFor(n.*, work);
            if (length.* == -1 or isSingular(n, view(a, lda), info)) return;
            const pivots = fromZero("getri", n, given, 4, info) orelse return;
            defer std.heap.c_allocator.free(pivots);
            // The library writes an inverse by rows.
            info.* = overFactors("getri", .invert, n, n, n, view(a, lda), .dense(@intFromPtr(pivots.ptr), .i32, 0, 0), view(a, lda).transposed());
            if (info.* == 0) transposeInPlace(n.*, view(a, lda));
        }

        /// A strip of columns at a time, so that the rows that it meets stay in L1.
        fn transposeInPlace(order: i64, a: Matrix) void {
            const Element = [element.bytes()]u8;
            const strip_columns = 8;
            var left: api.matrix.Range = .{ .end = order };
            while (left.take(strip_columns)) |strip| for (@intCast(strip.start)..@intCast(order)) |i| for (@intCast(strip.start)..@min(@as(usize, @intCast(strip.end)), i)) |j| {
                std.mem.swap(Element, @ptrFromInt(a.at(@intCast(i), @intCast(j)).data), @ptrFromInt(a.at(@intCast(j), @intCast(i)).data));
            };
        }

        pub fn orgqr(m: Int, n: Int, k: Int, a: usize, lda: Int, tau: usize, work: usize, length: Int, info: *Size) callconv(.c) void {
            if (!areLegal("orgqr", info, &.{ .{ 2, n.* <= m.* }, .{ 3, k.* >= 1 and k.* <= n.* }, .{ 5, holds(lda, m) }, .{ 8, length.* == -1 or length.* >= n.* } })) return;
            askFor(n.*, work);
            if (length.* != -1) info.* = overFactors("orgqr", .qr, m, k, n, view(a, lda), .dense(tau, element, 0, 0), view(a, lda));
        }
    };
}
