//! Every kernel there is. build.zig compiles this list, and engine/table.zig chooses from it.
const std = @import("std");
const features = @import("runtime/features.zig");

/// Fastest first.
pub const Backend = enum {
    sme2,
    neon,
    avx512,
    avx2,
    portable,

    pub fn suits(backend: Backend, arch: std.Target.Cpu.Arch) bool {
        return switch (backend) {
            .sme2, .neon => arch == .aarch64,
            .avx512, .avx2 => arch == .x86_64,
            .portable => true,
        };
    }

    pub fn needs(backend: Backend) features.Features {
        return .initMany(switch (backend) {
            .sme2 => &.{ .neon, .sme, .sme2 },
            .neon => &.{.neon},
            .avx512 => &.{ .avx2, .avx512 },
            .avx2 => &.{.avx2},
            .portable => &.{},
        });
    }

    /// In the compiler's names. SVE is never enabled: Apple's cores have it only in streaming mode.
    pub fn compilerFeatures(backend: Backend) []const []const u8 {
        const avx2 = [_][]const u8{ "avx2", "fma", "f16c", "bmi", "bmi2" };
        return switch (backend) {
            .sme2 => &.{"sme2"},
            .avx512 => comptime &(avx2 ++ [_][]const u8{ "avx512f", "avx512bw", "avx512dq", "avx512vl" }),
            .avx2 => &avx2,
            .neon, .portable => &.{},
        };
    }

    /// The backend that runs on the core itself, beside a matrix unit.
    pub fn onCore(backend: Backend) Backend {
        return if (backend == .sme2) .neon else backend;
    }
};

/// One compilation of a backend's source, with TYPE_<name> defined. What types it takes, packs and
/// sums in is for the kernel to say.
pub const Variant = enum {
    f32,
    f64,
    c64,
    c128,
    f16,
    f16_sum16,
    bf16,
    i8,
    i16,
    i32,
    i64,
    /// It rounds float32 to bytes, and multiplies those by quantised weights. It has a source of its own.
    rounding,

    /// The variant that this one needs. Most are multiplied on its vector tiles, once they have been packed.
    pub fn lender(variant: Variant) ?Variant {
        return switch (variant) {
            .c64, .f16, .bf16, .rounding => .f32,
            .c128 => .f64,
            else => null,
        };
    }
};

pub const Row = struct {
    backend: Backend,
    /// Instructions beyond the backend's own: a suffix for names, what the CPU must have, and what
    /// the compiler calls it.
    extension: ?struct { name: []const u8, needs: ?features.Feature = null, compiler_feature: []const u8 = "" } = null,
    variants: []const Variant = &(plain_variants ++ [_]Variant{.rounding}),
};

const plain_variants = [_]Variant{ .f32, .f64, .c64, .c128, .f16, .bf16, .i8, .i16, .i32, .i64 };

/// Of the rows that a CPU can run, the first to take a pair of types gets it.
pub const rows = [_]Row{
    .{ .backend = .sme2, .variants = &.{ .f32, .c64, .f16, .bf16, .i8, .rounding } },
    extended(.sme2, "f64f64", .sme_f64f64, "sme_f64f64", &.{ .f64, .c128 }),
    extended(.sme2, "f16f16", .sme_f16f16, "sme_f16f16", &.{.f16_sum16}),
    extended(.neon, "dotprod", .dotprod, "dotprod", &.{ .i8, .rounding }),
    extended(.neon, "bf16", .fast_bfdot, "bf16", &.{.bf16}),
    extended(.neon, "fp16", .fp16, "fullfp16", &.{.f16_sum16}),
    .{ .backend = .neon },
    extended(.avx512, "vnni", .avx512_vnni, "avx512vnni", &.{ .i8, .rounding }),
    extended(.avx512, "bf16", .avx512_bf16, "avx512bf16", &.{.bf16}),
    .{ .backend = .avx512 },
    extended(.avx2, "vnni", .avx_vnni, "avxvnni", &.{ .i8, .rounding }),
    .{ .backend = .avx2 },
    .{ .backend = .portable, .variants = &plain_variants },
    // This comes last, so that it is chosen only where every step must be fused.
    .{
        .backend = .portable,
        .extension = .{ .name = "fused" },
        .variants = &.{ .f32, .f64, .c64, .c128, .f16, .bf16, .rounding },
    },
};

fn extended(
    backend: Backend,
    name: []const u8,
    needs: features.Feature,
    compiler_feature: []const u8,
    variants: []const Variant,
) Row {
    return .{
        .backend = backend,
        .extension = .{ .name = name, .needs = needs, .compiler_feature = compiler_feature },
        .variants = variants,
    };
}

/// The part of the list that one build compiles, from -Dbackends and -Dtypes. Empty means all.
pub const Selection = struct {
    arch: std.Target.Cpu.Arch,
    backends: []const u8 = "",
    types: []const u8 = "",

    pub fn hasBackend(selection: Selection, backend: Backend) bool {
        const serves_unit = backend == Backend.sme2.onCore() and names(selection.backends, "sme2");
        return backend.suits(selection.arch) and (serves_unit or names(selection.backends, @tagName(backend)));
    }

    pub fn hasVariant(selection: Selection, variant: Variant) bool {
        for (std.enums.values(Variant)) |other| {
            if ((other == variant or other.lender() == variant) and names(selection.types, @tagName(other))) {
                return true;
            }
        }
        return false;
    }

    fn names(list: []const u8, name: []const u8) bool {
        var each = std.mem.tokenizeScalar(u8, list, ',');
        while (each.next()) |word| if (std.ascii.eqlIgnoreCase(word, name)) return true;
        return list.len == 0;
    }
};
