//! LAPACK's Fortran routines for Cholesky, LU and QR.
const std = @import("std");
const api = @import("../api/types.zig");
const level3 = @import("level3.zig");
const signatures = @import("signatures.zig");
const Matrix = api.matrix.Matrix;
const Verdict = api.Verdict;
const client = signatures.client;

/// Sizes, pivots and `info` are of the integer type `Size`.
pub fn Of(comptime element: api.matrix.Type, comptime Size: type, comptime prefix: [:0]const u8) type {
    return struct {
        const Letter = *const u8;
        const Int = *const Size;

        fn view(data: usize, leading: Int) Matrix {
            return .{
                .data = data,
                .row_stride = element.bytes(),
                .column_stride = @as(i64, leading.*) *| element.bytes(),
                .type = element,
            };
        }

        fn holds(leading: Int, rows: Int) bool {
            return leading.* >= @max(1, rows.*);
        }

        /// Sets `info` either way.
        fn areLegal(comptime name: [:0]const u8, info: *Size, checks: []const level3.Check) bool {
            const place = level3.firstFailed(checks) orelse 0;
            info.* = -@as(Size, place);
            if (signatures.is_standalone and place != 0) client.reportIllegal(prefix ++ name, place, false);
            return place == 0;
        }

        fn run(systems: []const api.System, info: *Size) Verdict {
            var failure: api.Failure = .{};
            const verdict = client.solve(systems, &failure);
            info.* = if (verdict == .undone) -1 else @intCast(failure.column);
            return verdict;
        }

        fn factoring(goal: api.Goal, rows: Int, columns: Int, a: Matrix, records: usize) api.System {
            return .{
                .goal = goal,
                .rows = rows.*,
                .columns = columns.*,
                .record_count = @min(rows.*, columns.*),
                .a = a,
                .factors = a,
                .records = .dense(records, element, 0, 0),
            };
        }

        fn solving(goal: api.Goal, n: Int, sides: Int, a: Matrix, pivots: usize, b: Matrix) api.System {
            return .{
                .goal = goal,
                .is_factored = true,
                .rows = n.*,
                .columns = n.*,
                .record_count = n.*,
                .sides = sides.*,
                .b_rows = n.*,
                .a = a,
                .records = .dense(pivots, .i32, 0, 0),
                .b = b,
                .x = b,
            };
        }

        fn hermitian(uplo: Letter, a: usize, lda: Int) Matrix {
            var m = view(a, lda);
            m.structure = .hermitian;
            m.upper = signatures.isUpper(uplo).?;
            return m;
        }

        fn isCholeskySolve(
            comptime name: [:0]const u8,
            uplo: Letter,
            n: Int,
            sides: Int,
            lda: Int,
            ldb: Int,
            info: *Size,
        ) bool {
            return areLegal(name, info, &.{
                .{ 1, signatures.isUpper(uplo) != null },
                .{ 2, n.* >= 0 },
                .{ 3, sides.* >= 0 },
                .{ 5, holds(lda, n) },
                .{ 7, holds(ldb, n) },
            });
        }

        pub fn potrf(uplo: Letter, n: Int, a: usize, lda: Int, info: *Size) callconv(.c) Verdict {
            if (!areLegal("potrf", info, &.{
                .{ 1, signatures.isUpper(uplo) != null },
                .{ 2, n.* >= 0 },
                .{ 4, holds(lda, n) },
            })) return .doubtful;
            return run(&.{factoring(.factor, n, n, hermitian(uplo, a, lda), 0)}, info);
        }

        pub fn potrs(
            uplo: Letter,
            n: Int,
            sides: Int,
            a: usize,
            lda: Int,
            b: usize,
            ldb: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            if (!isCholeskySolve("potrs", uplo, n, sides, lda, ldb, info)) return .doubtful;
            return run(&.{solving(.solve, n, sides, hermitian(uplo, a, lda), 0, view(b, ldb))}, info);
        }

        pub fn posv(
            uplo: Letter,
            n: Int,
            sides: Int,
            a: usize,
            lda: Int,
            b: usize,
            ldb: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            if (!isCholeskySolve("posv", uplo, n, sides, lda, ldb, info)) return .doubtful;
            const m = hermitian(uplo, a, lda);
            return run(&.{ factoring(.factor, n, n, m, 0), solving(.solve, n, sides, m, 0, view(b, ldb)) }, info);
        }

        /// The library's pivots have 32 bits and count from 0. From the back, they widen in place.
        fn runLu(systems: []const api.System, pivots: [*]Size, info: *Size) Verdict {
            const verdict = run(systems, info);
            var left: usize = if (verdict == .sure) @intCast(systems[0].record_count) else 0;
            while (left > 0) : (left -= 1) pivots[left - 1] = @as([*]i32, @ptrCast(pivots))[left - 1] + 1;
            return verdict;
        }

        pub fn getrf(m: Int, n: Int, a: usize, lda: Int, pivots: [*]Size, info: *Size) callconv(.c) Verdict {
            if (!areLegal("getrf", info, &.{ .{ 1, m.* >= 0 }, .{ 2, n.* >= 0 }, .{ 4, holds(lda, m) } })) {
                return .doubtful;
            }
            return runLu(&.{factoring(.factor, m, n, view(a, lda), @intFromPtr(pivots))}, pivots, info);
        }

        pub fn gesv(
            n: Int,
            sides: Int,
            a: usize,
            lda: Int,
            pivots: [*]Size,
            b: usize,
            ldb: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            if (!areLegal("gesv", info, &.{
                .{ 1, n.* >= 0 },
                .{ 2, sides.* >= 0 },
                .{ 4, holds(lda, n) },
                .{ 7, holds(ldb, n) },
            })) return .doubtful;
            const m, const records = .{ view(a, lda), @intFromPtr(pivots) };
            return runLu(
                &.{ factoring(.factor, n, n, m, records), solving(.solve, n, sides, m, records, view(b, ldb)) },
                pivots,
                info,
            );
        }

        fn areRows(n: Int, pivots: [*]const Size) bool {
            for (pivots[0..@intCast(@max(n.*, 0))]) |row| if (row < 1 or row > n.*) return false;
            return true;
        }

        /// A copy of pivots, as the library counts them.
        fn fromZero(n: Int, given: [*]const Size) ?[]i32 {
            const pivots = std.heap.c_allocator.alloc(i32, @intCast(n.*)) catch return null;
            for (pivots, given) |*pivot, row| pivot.* = @truncate(row - 1);
            return pivots;
        }

        pub fn getrs(
            trans: Letter,
            n: Int,
            sides: Int,
            a: usize,
            lda: Int,
            given: [*]const Size,
            b: usize,
            ldb: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            const how = signatures.transpose(trans);
            if (!areLegal("getrs", info, &.{
                .{ 1, how != null },
                .{ 2, n.* >= 0 },
                .{ 3, sides.* >= 0 },
                .{ 5, holds(lda, n) },
                .{ 8, holds(ldb, n) },
            })) return .doubtful;
            if (n.* == 0 or sides.* == 0) return .sure;
            if (!areLegal("getrs", info, &.{.{ 6, areRows(n, given) }})) return .doubtful;
            var system = solving(
                if (how == .no) .solve else .solve_transposed,
                n,
                sides,
                view(a, lda).conjugatedIf(how == .conjugate),
                0,
                view(b, ldb),
            );
            const pivots = fromZero(n, given) orelse return if (signatures.is_standalone)
                client.solveWithOwnPivots(&system, given)
            else
                .undone;
            defer std.heap.c_allocator.free(pivots);
            system.records.data = @intFromPtr(pivots.ptr);
            return run(&.{system}, info);
        }

        /// The library has scratch memory of its own, and asks for the least `work` that LAPACK allows.
        fn askFor(least: Size, work: usize) void {
            // Rounded up, so that it is still enough as a float32.
            Matrix.dense(work, element, 1, 1).put(0, 0, .{ api.matrix.real(least + (least >> 23)), 0 });
        }

        pub fn geqrf(
            m: Int,
            n: Int,
            a: usize,
            lda: Int,
            tau: usize,
            work: usize,
            length: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            const least = if (m.* == 0) 1 else @max(1, n.*);
            if (!areLegal("geqrf", info, &.{
                .{ 1, m.* >= 0 },
                .{ 2, n.* >= 0 },
                .{ 4, holds(lda, m) },
                .{ 7, length.* == -1 or length.* >= least },
            })) return .doubtful;
            askFor(least, work);
            return if (length.* == -1) .sure else run(&.{factoring(.qr, m, n, view(a, lda), tau)}, info);
        }

        /// Sets `info` to the first zero on the diagonal, counted from 1.
        fn isSingular(n: Int, a: Matrix, info: *Size) bool {
            var i: Size = n.*;
            while (i > 0) : (i -= 1) if (api.matrix.equals(a.get(i - 1, i - 1), 0)) {
                info.* = i;
            };
            return info.* != 0;
        }

        // The routines below only stand in for those of another library, which reports what is illegal.

        pub fn trtrs(
            uplo: Letter,
            trans: Letter,
            diag: Letter,
            n: Int,
            sides: Int,
            a: usize,
            lda: Int,
            b: usize,
            ldb: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            const x: level3.Arguments = .{
                .type = element,
                .upper = signatures.isUpper(uplo),
                .trans_a = signatures.transpose(trans),
                .has_ones = signatures.hasOnes(diag),
                .m = n.*,
                .n = sides.*,
                .alpha = api.matrix.one,
                .a = .{ .data = a, .leading = lda.* },
                .b = .{ .data = b, .leading = ldb.* },
            };
            if (level3.firstIllegal(.trsm, &x) != null) return .doubtful;
            info.* = 0;
            if (!x.has_ones.? and isSingular(n, view(a, lda), info)) return .sure;
            return client.multiply(.trsm, &level3.product(.trsm, &x));
        }

        fn invertTriangle(
            structure: api.matrix.Structure,
            uplo: Letter,
            n: Int,
            a: usize,
            lda: Int,
            info: *Size,
        ) Verdict {
            if (signatures.isUpper(uplo) == null or n.* < 1 or !holds(lda, n)) return .doubtful;
            var triangle = hermitian(uplo, a, lda);
            triangle.structure, info.* = .{ structure, 0 };
            if (structure != .unit_triangular and isSingular(n, triangle, info)) return .sure;
            return client.replaceFactors(solving(.solve, n, n, triangle, 0, view(a, lda)));
        }

        pub fn potri(uplo: Letter, n: Int, a: usize, lda: Int, info: *Size) callconv(.c) Verdict {
            return invertTriangle(.hermitian, uplo, n, a, lda, info);
        }

        pub fn trtri(uplo: Letter, diag: Letter, n: Int, a: usize, lda: Int, info: *Size) callconv(.c) Verdict {
            const has_ones = signatures.hasOnes(diag) orelse return .doubtful;
            return invertTriangle(if (has_ones) .unit_triangular else .triangular, uplo, n, a, lda, info);
        }

        pub fn getri(
            n: Int,
            a: usize,
            lda: Int,
            given: [*]const Size,
            work: usize,
            length: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            if (n.* < 1 or !holds(lda, n) or length.* < n.* or !areRows(n, given)) return .doubtful;
            askFor(n.*, work);
            info.* = 0;
            if (isSingular(n, view(a, lda), info)) return .sure;
            const pivots = fromZero(n, given) orelse return .undone;
            defer std.heap.c_allocator.free(pivots);
            // The library writes an inverse by rows.
            var system = solving(.invert, n, n, view(a, lda), @intFromPtr(pivots.ptr), view(a, lda).transposed());
            system.b.data = 0;
            const verdict = client.replaceFactors(system);
            if (verdict == .sure) transposeInPlace(n.*, view(a, lda));
            return verdict;
        }

        /// A strip of columns at a time, so that the rows that it meets stay in L1.
        fn transposeInPlace(order: i64, a: Matrix) void {
            const Element = [element.bytes()]u8;
            const strip_columns = 8;
            var left: api.matrix.Range = .{ .end = order };
            while (left.take(strip_columns)) |strip| for (@intCast(strip.start)..@intCast(order)) |i|
                for (@intCast(strip.start)..@min(@as(usize, @intCast(strip.end)), i)) |j| {
                    std.mem.swap(
                        Element,
                        @ptrFromInt(a.at(@intCast(i), @intCast(j)).data),
                        @ptrFromInt(a.at(@intCast(j), @intCast(i)).data),
                    );
                };
        }

        pub fn orgqr(
            m: Int,
            n: Int,
            k: Int,
            a: usize,
            lda: Int,
            tau: usize,
            work: usize,
            length: Int,
            info: *Size,
        ) callconv(.c) Verdict {
            if (n.* > m.* or k.* < 1 or k.* > n.* or !holds(lda, m) or length.* < n.*) return .doubtful;
            askFor(n.*, work);
            info.* = 0;
            var system = factoring(.qr, m, k, view(a, lda), tau);
            system.is_factored, system.factors.data, system.sides, system.x = .{ true, 0, n.*, view(a, lda) };
            return client.replaceFactors(system);
        }
    };
}
