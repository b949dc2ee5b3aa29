//! libpysme_blas: the Fortran and CBLAS symbols of level 3 and some of LAPACK, on top of libpysme's C API.
const std = @import("std");
const lapack = @import("blas/lapack.zig");
const routines = @import("blas/routines.zig");
const symbols = @import("blas/symbols.zig");

pub const is_standalone = true;

comptime {
    for (symbols.types) |entry| {
        const prefix, const T, const element = entry;
        for (lapack.names) |name| {
            for (.{ .{ c_int, "_" }, .{ c_int, "$NEWLAPACK" }, .{ i64, "$NEWLAPACK$ILP64" } }) |form| {
                @export(&@field(lapack.Of(element, form[0], prefix), name), .{ .name = prefix ++ name ++ form[1] });
            }
        }
        for (std.enums.values(routines.Family)) |family| {
            if (family.isHermitian() and @typeInfo(T) == .float) continue;
            const name = prefix ++ @tagName(family);
            const Usual = symbols.Of(T, c_int, family, name);
            const Wide = symbols.Of(T, i64, family, name);
            @export(&Usual.fortran, .{ .name = name ++ "_" });
            @export(&Usual.cblas, .{ .name = "cblas_" ++ name });
            // What Accelerate's headers have called them since macOS 13.3.
            for (.{ .{ Usual, "$NEWLAPACK" }, .{ Wide, "$NEWLAPACK$ILP64" } }) |renamed| {
                @export(&renamed[0].fortran, .{ .name = name ++ renamed[1] });
                @export(&renamed[0].cblas, .{ .name = "cblas_" ++ name ++ renamed[1] });
            }
        }
    }
}
