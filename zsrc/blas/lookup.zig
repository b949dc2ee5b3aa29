//! The Fortran routines inside libpysme itself, where only the patch of SciPy can find them.
const std = @import("std");
const lapack = @import("lapack.zig");
const routines = @import("routines.zig");
const symbols = @import("symbols.zig");

export fn _pysme_fortran_routine(wanted: [*:0]const u8) usize {
    const name = std.mem.span(wanted);
    inline for (symbols.types) |entry| {
        const prefix, const T, const element = entry;
        const Lapack = lapack.Of(element, c_int, prefix);
        inline for (lapack.names ++ .{ "getri", "potri", "trtri", "trtrs" }) |own| if (std.mem.eql(u8, name, prefix ++ own)) return @intFromPtr(&@field(Lapack, own));
        if (std.mem.eql(u8, name, prefix ++ if (@typeInfo(T) == .float) "orgqr" else "ungqr")) return @intFromPtr(&Lapack.orgqr);
        inline for (comptime std.enums.values(routines.Family)) |family| {
            if (comptime family.isHermitian() and @typeInfo(T) == .float) continue;
            if (std.mem.eql(u8, name, prefix ++ @tagName(family))) return @intFromPtr(&symbols.Of(T, c_int, family, prefix ++ @tagName(family)).fortran);
        }
    }
    return 0;
}
