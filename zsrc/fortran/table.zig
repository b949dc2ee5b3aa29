//! Every Fortran routine that pysme has. The exports of libpysme_blas and the patch's stand-ins follow from it.
const api = @import("../api/types.zig");
const drivers = @import("drivers.zig");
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
    /// Of a driver, by name.
    arguments: ?[]const u8 = null,

    fn driver(comptime name: [:0]const u8, comptime arguments: []const u8) Family {
        const places = drivers.placesOf(arguments, false);
        return .{
            .name = name,
            .depth = .decomposed,
            .sizes = .{ places.get(if (places.get(.m) != 0) .m else .n), places.get(.n), 0 },
            .length = places.get(.lwork),
            .complex_name = if (name[0] == 's') "he" ++ name[2..] else null,
            .is_exported = false,
            .arguments = arguments,
        };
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
    .{ .name = "potri", .depth = .shorter, .sizes = .{ 2, 2, 0 }, .is_exported = false },
    .{ .name = "getrf", .depth = .shorter, .sizes = .{ 1, 2, 0 } },
    .{ .name = "getrs", .depth = .rows, .sizes = .{ 2, 3, 0 } },
    .{ .name = "gesv", .depth = .factored, .sizes = .{ 1, 2, 0 } },
    .{ .name = "getri", .depth = .shorter, .sizes = .{ 1, 1, 0 }, .length = 6, .is_exported = false },
    .{ .name = "trtrs", .depth = .rows, .sizes = .{ 4, 5, 0 }, .is_exported = false },
    .{ .name = "trtri", .depth = .shorter, .sizes = .{ 3, 3, 0 }, .is_exported = false },
    .{ .name = "geqrf", .depth = .shorter, .sizes = .{ 1, 2, 0 }, .length = 7 },
    .{
        .name = "orgqr",
        .depth = .shorter,
        .sizes = .{ 1, 2, 0 },
        .length = 8,
        .complex_name = "ungqr",
        .is_exported = false,
    },
    .driver("syev", "jobz uplo n a lda w work lwork rwork info"),
    .driver("syevd", "jobz uplo n a lda w work lwork rwork lrwork iwork liwork info"),
    .driver("syevr", "jobz range uplo n a lda " ++ subset ++ " isuppz work lwork rwork lrwork iwork liwork info"),
    .driver("syevx", "jobz range uplo n a lda " ++ subset ++ " work lwork rwork iwork ifail info"),
    .driver("sygv", "itype jobz uplo n a lda b ldb w work lwork rwork info"),
    .driver("sygvd", "itype jobz uplo n a lda b ldb w work lwork rwork lrwork iwork liwork info"),
    .driver("sygvx", "itype jobz range uplo n a lda b ldb " ++ subset ++ " work lwork rwork iwork ifail info"),
    .driver("gesdd", "jobz m n a lda s u ldu vt ldvt work lwork rwork iwork info"),
    .driver("gesvd", "jobu jobvt m n a lda s u ldu vt ldvt work lwork rwork info"),
    .driver("gelsd", "m n nrhs a lda b ldb s rcond rank work lwork rwork iwork info"),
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
        return routine.letter ++ routine.bareName();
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
    var list: []const Routine = &.{};
    for (families) |family| for (.{ "s", "d", "c", "z" }, [_]Type{ .f32, .f64, .c64, .c128 }) |letter, element| {
        if (family.is_only_complex and !element.isComplex()) continue;
        list = list ++ [_]Routine{.{ .family = family, .element = element, .letter = letter }};
    };
    break :list list;
};
