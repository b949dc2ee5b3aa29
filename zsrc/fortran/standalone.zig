//! How the routines of libpysme_blas compute and fail. They cannot return a lack of memory, so they try
//! one thread, which needs the least, and then plain loops, which need none.
const std = @import("std");
const api = @import("../api/types.zig");
const frugal = @import("frugal.zig");
const level3 = @import("level3.zig");

extern fn pysme_gemm(*const api.Product, ?*const api.Options) api.Status;
extern fn pysme_rank2k(*const api.Product, ?*const api.Options) api.Status;
extern fn pysme_trmm(*const api.Product, ?*const api.Options) api.Status;
extern fn pysme_trsm(*const api.Product, ?*const api.Options) api.Status;
extern fn _pysme_solve(
    *const api.System,
    axes: ?[*]api.SystemAxis,
    count: usize,
    ?*const api.Options,
    api.Mode,
    *api.Failure,
) api.Status;
extern fn pysme_get_reproducible() bool;
extern fn pysme_status_message(api.Status) [*:0]const u8;
extern fn dprintf(file: c_int, format: [*:0]const u8, ...) c_int;

fn run(family: level3.Family, p: *const api.Product, threads: i64) api.Status {
    const options: api.Options = .{ .threads = threads };
    return switch (family.routine()) {
        .gemm => pysme_gemm(p, &options),
        .rank2k => pysme_rank2k(p, &options),
        .trmm => pysme_trmm(p, &options),
        .trsm => pysme_trsm(p, &options),
    };
}

pub fn multiply(family: level3.Family, p: *const api.Product) api.Verdict {
    var status = run(family, p, 0);
    if (status == .no_memory) status = run(family, p, 1);
    if (!needsPlainLoops(status)) return verdict(status);
    switch (family) {
        .trmm => frugal.multiplyByTriangle(p.m, p.n, p.alpha, p.a, p.c),
        .trsm => frugal.solveTriangle(p.m, p.n, p.alpha, p.a, p.c),
        else => frugal.multiply(p, family.isRank2k()),
    }
    return .sure;
}

/// Runs the systems in turn, until one fails.
pub fn solve(systems: []const api.System, failure: *api.Failure) api.Verdict {
    for (systems) |*system| {
        var status = _pysme_solve(system, null, 0, null, .as_set, failure);
        if (status == .no_memory) status = _pysme_solve(system, null, 0, &.{ .threads = 1 }, .as_set, failure);
        if (needsPlainLoops(status))
            failure.column = frugal.solve(system)
        else if (status != .ok)
            return verdict(status);
        if (failure.column != 0) break;
    }
    return .sure;
}

/// For a solve by LU, when there is no memory even to renumber Fortran's pivots.
pub fn solveWithOwnPivots(system: *const api.System, pivots: anytype) api.Verdict {
    _ = needsPlainLoops(.no_memory);
    frugal.solveByLu(system, pivots, 1);
    return .sure;
}

fn needsPlainLoops(status: api.Status) bool {
    if (status != .no_memory and status != .misaligned) return false;
    if (pysme_get_reproducible()) {
        _ = dprintf(2, "pysme: a result is not reproducible, because %s\n", pysme_status_message(status));
    }
    return true;
}

fn verdict(status: api.Status) api.Verdict {
    if (status == .ok) return .sure;
    _ = dprintf(2, "pysme: a routine did nothing, because %s\n", pysme_status_message(status));
    return .undone;
}

/// A handler of the program's own, or of the BLAS behind this library. Defining one here would
/// take it over for that library's other routines.
fn handler(comptime Function: type, comptime name: [:0]const u8) ?*const Function {
    // An ELF program exports its own only if some library refers to it. Mach-O has no such weak reference.
    if (@import("builtin").os.tag != .macos) return @extern(?*const Function, .{ .name = name, .linkage = .weak });
    const rtld_default: *anyopaque = @ptrFromInt(@as(usize, @bitCast(@as(isize, -2))));
    return @ptrCast(@alignCast(std.c.dlsym(rtld_default, name)));
}

pub fn reportIllegal(comptime name: [:0]const u8, place: c_int, comptime is_cblas: bool) void {
    if (is_cblas) {
        const Xerbla = fn (c_int, [*:0]const u8, [*:0]const u8, ...) callconv(.c) void;
        if (handler(Xerbla, "cblas_xerbla")) |xerbla| return xerbla(place, "cblas_" ++ name, "");
    } else if (handler(fn ([*]const u8, *const c_int, usize) callconv(.c) void, "xerbla_")) |xerbla| {
        var padded: [7]u8 = "      \x00".*;
        _ = std.ascii.upperString(&padded, name);
        return xerbla(&padded, &place, 6);
    }
    _ = dprintf(
        2,
        "pysme: parameter %d of %s has an illegal value\n",
        place,
        ((if (is_cblas) "cblas_" else "") ++ name).ptr,
    );
}
