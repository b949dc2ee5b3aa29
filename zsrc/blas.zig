//! libpysme_blas: the Fortran and CBLAS symbols of level 3 and some of LAPACK, on top of libpysme's C API.
const table = @import("fortran/table.zig");

pub const is_standalone = true;

/// The type of sizes, and the suffixes of a Fortran name and of a CBLAS one. The last two are what Accelerate's
/// headers have called the routines since macOS 13.3.
const forms = .{
    .{ c_int, "_", "" },
    .{ c_int, "$NEWLAPACK", "$NEWLAPACK" },
    .{ i64, "$NEWLAPACK$ILP64", "$NEWLAPACK$ILP64" },
};

comptime {
    @setEvalBranchQuota(100_000);
    for (table.routines) |routine| for (forms) |form| {
        if (!routine.family.is_exported) continue;
        const Functions = routine.Functions(form[0]);
        @export(&Functions.fortran, .{ .name = routine.name() ++ form[1] });
        if (routine.isLevel3()) @export(&Functions.cblas, .{ .name = "cblas_" ++ routine.name() ++ form[2] });
    };
}
