//! Every routine of BLAS and LAPACK that pysme has.
//! The exports of libpysme_blas and the patch's stand-ins follow from it.
const std = @import("std");
const api = @import("../api/types.zig");
const Call = @import("Call.zig");
const lapack = @import("lapack.zig");
const level3 = @import("level3.zig");
const signatures = @import("signatures.zig");
const Type = api.matrix.Type;

/// A routine in all its types. The other fields are those of _pysme_routine in pysme_private.h.
const Family = struct {
    name: [:0]const u8,
    depth: api.Depth,
    sizes: [3]u8,
    length: u8 = 0,
    /// If the complex routines have another name.
    complex_name: ?[:0]const u8 = null,
    is_only_complex: bool = false,
    /// False for one that only stands in for another library's, which it needs for what is illegal.
    is_exported: bool = true,
    /// For one that is described by the names of its arguments. The function is in drivers.zig or vectors.zig.
    named: ?struct { arguments: []const u8, function: []const u8 } = null,
    returns: enum { nothing, element, real } = .nothing,

    fn of(comptime name: [:0]const u8, depth: api.Depth, function: []const u8, comptime arguments: []const u8) Family {
        return .{
            .name = name,
            .depth = depth,
            .sizes = @splat(0),
            .length = Call.placesOf(arguments, false, false).get(.lwork),
            .complex_name = if (std.mem.startsWith(u8, name, "sy")) "he" ++ name[2..] else null,
            .is_exported = false,
            .named = .{ .arguments = arguments, .function = function },
        };
    }

    fn eigen(comptime name: [:0]const u8, comptime arguments: []const u8) Family {
        return .of(name, .decomposed, "eigenvalues", arguments);
    }

    /// A name that ends in u is that of the complex routines, and the real ones drop the letter.
    fn vector(comptime name: [:0]const u8, function: []const u8, comptime arguments: []const u8) Family {
        var family: Family = .of(name, .vectors, function, arguments);
        const last = name[name.len - 1];
        if (last == 'u') family.name, family.complex_name = .{ name[0 .. name.len - 1] ++ "", name };
        family.is_only_complex = last == 'c';
        if (std.mem.endsWith(u8, arguments, "result")) family.returns = .element;
        if (std.mem.eql(u8, arguments, "n x incx")) family.returns = .real;
        return family;
    }
};

const subset = "vl vu il iu abstol found w z ldz";

const families = [_]Family{
    .{ .name = "gemm", .depth = .given, .sizes = .{ 3, 4, 5 } },
    .{ .name = "symm", .depth = .by_side, .sizes = .{ 3, 4, 0 } },
    .{ .name = "hemm", .depth = .by_side, .sizes = .{ 3, 4, 0 }, .is_only_complex = true },
    .{ .name = "syrk", .depth = .given, .sizes = .{ 3, 3, 4 } },
    .{ .name = "herk", .depth = .given, .sizes = .{ 3, 3, 4 }, .is_only_complex = true },
    .{ .name = "syr2k", .depth = .given, .sizes = .{ 3, 3, 4 } },
    .{ .name = "her2k", .depth = .given, .sizes = .{ 3, 3, 4 }, .is_only_complex = true },
    .{ .name = "trmm", .depth = .by_side, .sizes = .{ 5, 6, 0 } },
    .{ .name = "trsm", .depth = .by_side, .sizes = .{ 5, 6, 0 } },
    .{ .name = "potrf", .depth = .shorter, .sizes = .{ 2, 2, 0 } },
    .{ .name = "potrs", .depth = .rows, .sizes = .{ 2, 3, 0 } },
    .{ .name = "posv", .depth = .factored, .sizes = .{ 2, 3, 0 } },
    // Without sizes, this and trtri are taken only in reproducible mode. They do three times the work of LAPACK's.
    .{ .name = "potri", .depth = .shorter, .sizes = @splat(0), .is_exported = false },
    .{ .name = "getrf", .depth = .shorter, .sizes = .{ 1, 2, 0 } },
    .{ .name = "getrs", .depth = .rows, .sizes = .{ 2, 3, 0 } },
    .{ .name = "gesv", .depth = .factored, .sizes = .{ 1, 2, 0 } },
    .{ .name = "getri", .depth = .shorter, .sizes = .{ 1, 1, 0 }, .length = 6, .is_exported = false },
    .{ .name = "trtrs", .depth = .rows, .sizes = .{ 4, 5, 0 }, .is_exported = false },
    .{ .name = "trtri", .depth = .shorter, .sizes = @splat(0), .is_exported = false },
    .{ .name = "geqrf", .depth = .shorter, .sizes = .{ 1, 2, 0 }, .length = 7 },
    .{
        .name = "orgqr",
        .depth = .shorter,
        .sizes = .{ 1, 2, 0 },
        .length = 8,
        .complex_name = "ungqr",
        .is_exported = false,
    },
    .eigen("syev", "jobz uplo n a lda w work lwork rwork info"),
    .eigen("syevd", "jobz uplo n a lda w work lwork rwork lrwork iwork liwork info"),
    .eigen("syevr", "jobz range uplo n a lda " ++ subset ++ " isuppz work lwork rwork lrwork iwork liwork info"),
    .eigen("syevx", "jobz range uplo n a lda " ++ subset ++ " work lwork rwork iwork ifail info"),
    .eigen("sygv", "itype jobz uplo n a lda b ldb w work lwork rwork info"),
    .eigen("sygvd", "itype jobz uplo n a lda b ldb w work lwork rwork lrwork iwork liwork info"),
    .eigen("sygvx", "itype jobz range uplo n a lda b ldb " ++ subset ++ " work lwork rwork iwork ifail info"),
    .of("gesdd", .decomposed, "singularValues", "jobz m n a lda s u ldu vt ldvt work lwork rwork iwork info"),
    .of("gesvd", .decomposed, "singularValues", "jobu jobvt m n a lda s u ldu vt ldvt work lwork rwork info"),
    .of("gelsd", .decomposed, "leastSquares", "m n nrhs a lda b ldb s rcond rank work lwork rwork iwork info"),
    .vector("dotu", "dotu", "n x incx y incy result"),
    .vector("dotc", "dotc", "n x incx y incy result"),
    .vector("nrm2", "nrm2", "n x incx"),
    .vector("asum", "asum", "n x incx"),
    .vector("axpy", "axpy", "n alpha x incx y incy"),
    .vector("gemv", "gemv", "order trans m n alpha a lda x incx beta y incy"),
    .vector("symv", "gemv", "order uplo n alpha a lda x incx beta y incy"),
    .vector("trmv", "trmv", "order uplo trans diag n a lda x incx"),
    .vector("trsv", "trsv", "order uplo trans diag n a lda x incx"),
    .vector("geru", "geru", "order m n alpha x incx y incy a lda"),
    .vector("gerc", "gerc", "order m n alpha x incx y incy a lda"),
    .vector("syr", "gerc", "order uplo n real_alpha x incx a lda"),
    .vector("syr2", "gerc", "order uplo n alpha x incx y incy a lda"),
};

pub const Routine = struct {
    family: Family,
    element: Type,
    letter: [:0]const u8,

    /// Without the letter of its type.
    pub fn bareName(comptime routine: Routine) [:0]const u8 {
        return (if (routine.element.isComplex()) routine.family.complex_name else null) orelse routine.family.name;
    }

    pub fn name(comptime routine: Routine) [:0]const u8 {
        // The real result of a complex vector has a letter of its own.
        const has_two = routine.family.returns == .real and routine.element.isComplex();
        const first = if (!has_two) "" else if (routine.element == .c64) "s" else "d";
        return first ++ routine.letter ++ routine.bareName();
    }

    pub fn places(comptime routine: Routine, comptime is_cblas: bool) Call.Places {
        return Call.placesOf(routine.family.named.?.arguments, routine.element.isComplex(), is_cblas);
    }

    /// CBLAS begins level 3 with the order of storage.
    pub fn sizes(comptime routine: Routine, comptime is_cblas: bool) [3]u8 {
        var found = routine.family.sizes;
        for (&found) |*place| place.* += @intFromBool(is_cblas and place.* != 0);
        if (routine.family.named == null) return found;
        const all = routine.places(is_cblas);
        return .{ all.get(if (all.get(.m) != 0) .m else .n), if (all.get(.a) != 0) all.get(.n) else 0, 0 };
    }

    pub fn isLevel3(comptime routine: Routine) bool {
        return @hasField(level3.Family, routine.family.name);
    }

    /// The function `fortran`, and for level 3 also `cblas`, with sizes of the given integer type.
    pub fn Functions(comptime routine: Routine, comptime Size: type) type {
        const own = routine.family.name;
        if (routine.isLevel3()) return signatures.Of(routine.element, Size, @field(level3.Family, own), routine.name());
        return struct {
            pub const fortran = @field(lapack.Of(routine.element, Size, routine.letter), own);
        };
    }
};

pub const routines: []const Routine = list: {
    @setEvalBranchQuota(1_000_000);
    var list: []const Routine = &.{};
    for (families) |family| for (.{ "s", "d", "c", "z" }, [_]Type{ .f32, .f64, .c64, .c128 }) |letter, element| {
        if (family.is_only_complex and !element.isComplex()) continue;
        list = list ++ [_]Routine{.{ .family = family, .element = element, .letter = letter }};
    };
    break :list list;
};
