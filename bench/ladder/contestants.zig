//! Everything that the native benchmark can time, behind one signature.
const std = @import("std");
const builtin = @import("builtin");
const pysme = @import("pysme");
const Matrix = pysme.matrix.Matrix;

/// As in rung.h.
pub fn Product(comptime T: type) type {
    return extern struct {
        m: i64,
        n: i64,
        k: i64,
        a: [*]const T,
        b: [*]const T,
        c: [*]T,
        lda: i64,
        ldb: i64,
        ldc: i64,
        scratch: [*]T,
    };
}

pub fn Contestant(comptime T: type) type {
    return struct {
        name: []const u8,
        run: *const fn (*const Product(T)) callconv(.c) void,
        /// How it goes on several threads: not at all, by equal blocks of rows, or by its own means.
        parallel: enum { no, by_rows, itself } = .no,
        /// False for half of a product, which leaves no result.
        checked: bool = true,
    };
}

pub const names = "V00,V01,V02,V03,V04,V05,V06,N01,N02,N03,N04,N05,pysme,pysme-pack,pysme-compute,BLAS";

fn rung(comptime T: type, comptime name: []const u8) Contestant(T) {
    return .{
        .name = name,
        .run = @extern(*const fn (*const Product(T)) callconv(.c) void, .{ .name = name ++ "_" ++ @typeName(T) }),
        .parallel = if (std.mem.eql(u8, name, "V01") or std.mem.eql(u8, name, "V06")) .by_rows else .no,
    };
}

/// Those that this machine can run.
pub fn available(comptime T: type, arena: std.mem.Allocator) ![]const Contestant(T) {
    const features = pysme.Machine.get().features;
    var list: std.ArrayList(Contestant(T)) = .empty;
    if (T != f16) try list.appendSlice(arena, &.{ rung(T, "V00"), rung(T, "V01") });
    if (builtin.cpu.arch == .aarch64) {
        if (T != f16 and features.contains(.sme2) and (T == f32 or features.contains(.sme_f64f64)))
            try list.appendSlice(arena, &.{
                rung(T, "V02"),
                rung(T, "V03"),
                rung(T, "V04"),
                rung(T, "V05"),
                rung(T, "V06"),
            });
        if (T == f32) try list.appendSlice(arena, &.{ rung(T, "N01"), rung(T, "N02"), rung(T, "N03") });
        if (T == f16 and features.contains(.fp16)) try list.appendSlice(arena, &.{ rung(T, "N04"), rung(T, "N05") });
    }
    try list.append(arena, .{ .name = "pysme", .run = Pysme(T).whole, .parallel = .itself });
    if (T != f16) {
        try list.append(arena, .{ .name = "pysme-pack", .run = Pysme(T).packing, .checked = false });
        try list.append(arena, .{ .name = "pysme-compute", .run = Pysme(T).computing, .checked = false });
        if (blas.gemm[@intFromBool(T == f64)] != null) {
            try list.append(arena, .{ .name = "BLAS", .run = blas.Gemm(T).run, .parallel = .itself });
        }
    }
    return list.items;
}

pub fn setThreads(count: c_int) void {
    pysme.Machine.get().threads.store(count, .monotonic);
    if (blas.set_count) |set| set(count);
    if (blas.set_single) |set| set(@intFromBool(count == 1));
}

fn Pysme(comptime T: type) type {
    return struct {
        const element = @field(pysme.matrix.Type, @typeName(T));
        /// Room for the largest blocks of A and of B.
        var panels: [2][16 << 20]u8 align(128) = undefined;

        fn view(data: [*]const T, stride: i64) Matrix {
            return .{
                .data = @intFromPtr(data),
                .row_stride = stride * @sizeOf(T),
                .column_stride = @sizeOf(T),
                .type = element,
            };
        }

        fn whole(p: *const Product(T)) callconv(.c) void {
            const status = pysme.products.pysme_gemm(
                &.{ .m = p.m, .n = p.n, .k = p.k, .a = view(p.a, p.lda), .b = view(p.b, p.ldb), .c = view(p.c, p.ldc) },
                null,
            );
            if (status != .ok) std.process.fatal("pysme failed: {t}", .{status});
        }

        fn packing(p: *const Product(T)) callconv(.c) void {
            half(p, true);
        }

        fn computing(p: *const Product(T)) callconv(.c) void {
            half(p, false);
        }

        /// Walks the blocks of pysme's plan, and either packs them or multiplies what was packed last.
        fn half(p: *const Product(T), packs: bool) void {
            const engine = pysme.engines.find(element, element, .usual) catch
                std.process.fatal("this build has no {t}", .{element});
            const d = &engine.multiply;
            const blocks = engine.packedBlocks(p.m, p.n, p.k);
            var rows_left: pysme.matrix.Range = .{ .end = p.m };
            while (rows_left.take(blocks.mc)) |rows| {
                var depth_left: pysme.matrix.Range = .{ .end = p.k };
                while (depth_left.take(blocks.kc)) |depth| {
                    const a: pysme.contract.Operand = .of(
                        .a,
                        view(p.a, p.lda).at(rows.start, depth.start),
                        .@"packed",
                        @intFromPtr(&panels[0]),
                    );
                    if (packs) d.pack.?(.a, &a, rows.len(), depth.len());
                    var columns_left: pysme.matrix.Range = .{ .end = p.n };
                    while (columns_left.take(blocks.nc)) |columns| {
                        const b: pysme.contract.Operand = .of(
                            .b,
                            view(p.b, p.ldb).at(depth.start, columns.start),
                            .@"packed",
                            @intFromPtr(&panels[1]),
                        );
                        const c = view(p.c, p.ldc).at(rows.start, columns.start);
                        const beta: f64 = if (depth.start > 0) 1 else 0;
                        const start: pysme.contract.Start = if (beta == 1 and engine.kind == .units)
                            .from_c
                        else
                            .from_zero;
                        if (packs) d.pack.?(.b, &b, columns.len(), depth.len());
                        if (!packs) {
                            d.block.?(&.{
                                .m = rows.len(),
                                .n = columns.len(),
                                .k = depth.len(),
                                .a = a,
                                .b = b,
                                .c = c.data,
                                .c_stride = c.row_stride,
                                .beta = beta,
                                .start = start,
                                .pace = &.{ .walks_across = true, .c_is_far = true },
                            });
                        }
                    }
                }
            }
        }
    };
}

pub const blas = struct {
    var gemm: [2]?*anyopaque = .{ null, null };
    var has_wide_integers = false;
    var set_count: ?*const fn (c_int) callconv(.c) void = null;
    var set_single: ?*const fn (c_uint) callconv(.c) void = null;

    pub const usual: []const [:0]const u8 = if (builtin.os.tag == .macos)
        &.{"/System/Library/Frameworks/Accelerate.framework/Accelerate"}
    else
        &.{ "libopenblas.so.0", "libmkl_rt.so", "libblis.so.4", "libblas.so.3" };

    /// The copies of OpenBLAS in NumPy's and SciPy's wheels rename their symbols.
    pub fn open(path: [:0]const u8) bool {
        const library = std.c.dlopen(path, .{ .NOW = true }) orelse return false;
        inline for (.{ .{ "", "" }, .{ "scipy_", "" }, .{ "scipy_", "64_" } }) |affixes| {
            const prefix, const suffix = affixes;
            if (std.c.dlsym(library, prefix ++ "cblas_sgemm" ++ suffix)) |sgemm| {
                gemm = .{ sgemm, std.c.dlsym(library, prefix ++ "cblas_dgemm" ++ suffix) };
                has_wide_integers = suffix.len > 0;
                const setter = std.c.dlsym(library, prefix ++ "openblas_set_num_threads" ++ suffix) orelse
                    std.c.dlsym(library, "MKL_Set_Num_Threads");
                set_count = @ptrCast(@alignCast(setter));
                set_single = @ptrCast(@alignCast(std.c.dlsym(library, "BLASSetThreading")));
                return true;
            }
        }
        return false;
    }

    fn Gemm(comptime T: type) type {
        return struct {
            fn run(p: *const Product(T)) callconv(.c) void {
                if (has_wide_integers) call(i64, p) else call(c_int, p);
            }

            fn call(comptime I: type, p: *const Product(T)) void {
                const Function = fn (
                    c_int,
                    c_int,
                    c_int,
                    I,
                    I,
                    I,
                    T,
                    [*]const T,
                    I,
                    [*]const T,
                    I,
                    T,
                    [*]T,
                    I,
                ) callconv(.c) void;
                const function: *const Function = @ptrCast(@alignCast(gemm[@intFromBool(T == f64)]));
                const row_major = 101;
                const as_is = 111;
                function(
                    row_major,
                    as_is,
                    as_is,
                    @intCast(p.m),
                    @intCast(p.n),
                    @intCast(p.k),
                    1,
                    p.a,
                    @intCast(p.lda),
                    p.b,
                    @intCast(p.ldb),
                    0,
                    p.c,
                    @intCast(p.ldc),
                );
            }
        };
    }
};
