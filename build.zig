//! zig build              libpysme, libpysme_blas and their headers
//! zig build test         the Zig tests
//! zig build run -- ...   the native benchmark
//! zig build --help       lists the other steps, and the options that build fewer kernels
//!
//! The build is optimised for speed unless --release=safe asks for Zig's safety checks and C's
//! undefined-behaviour checks. Only kernels are compiled for more than the baseline CPU.
const std = @import("std");
const catalog = @import("zsrc/catalog.zig");
const Build = std.Build;

const Rung = struct { file: []const u8, type: []const u8, features: []const []const u8 = &.{}, arm_only: bool = true };

const rungs = [_]Rung{
    .{ .file = "scalar", .type = "f32", .arm_only = false },
    .{ .file = "scalar", .type = "f64", .arm_only = false },
    .{ .file = "sme", .type = "f32", .features = &.{"sme2"} },
    .{ .file = "sme", .type = "f64", .features = &.{ "sme2", "sme_f64f64" } },
    .{ .file = "neon", .type = "f32" },
    .{ .file = "neon_f16", .type = "f16", .features = &.{"fullfp16"} },
};

// Contraction is off so that the source alone decides what is fused, and so what the bits are.
const c_flags = [_][]const u8{ "-std=c23", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off", "-fno-strict-aliasing" };
// Streaming code may not call memcpy or memset, and must keep its control flow readable by the audit.
// A prologue must also come first: moved further down, its calls of the SME support routines
// overwrite registers that are in use.
const streaming_flags = [_][]const u8{
    "-fno-builtin",
    "-fno-jump-tables",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-fno-unroll-loops",
    "-mllvm",
    "-enable-shrink-wrap=false",
};
// One copy of each loop for all its shapes. That is for the portable backend, which no common CPU needs, and for
// the build with a check on each access, which would otherwise take minutes to compile.
const unspecialised_flags = [_][]const u8{
    "-DUNSPECIALISED",
    "-mllvm",
    "-pragma-unroll-threshold=0",
    "-Wno-pass-failed",
};

const Config = struct {
    b: *Build,
    target: Build.ResolvedTarget,
    optimize: std.lang.Optimize,
    strip: bool,
    selection: catalog.Selection,

    fn module(config: Config, root: ?[]const u8, features: []const []const u8) *Build.Module {
        const b = config.b;
        var query = config.target.query;
        for (config.target.result.cpu.arch.allFeaturesList()) |feature| {
            for (features) |name| {
                if (std.mem.eql(u8, name, feature.name)) query.cpu_features_add.addFeature(feature.index);
            }
        }
        const result = b.createModule(.{
            .root_source_file = if (root) |path| b.path(path) else null,
            .target = b.resolveTargetQuery(query),
            .optimize = config.optimize,
            .strip = config.strip,
            .link_libc = true,
            .pic = true,
            .stack_protector = false,
            .omit_frame_pointer = true,
            .sanitize_c = if (config.optimize == .safe) .trap else .off,
        });
        result.addIncludePath(b.path("csrc/include"));
        return result;
    }

    fn object(config: Config, name: []const u8, source: []const u8, features: []const []const u8) *Build.Step.Compile {
        const is_unspecialised = config.optimize == .safe or std.mem.startsWith(u8, name, "portable");
        const streams = features.len > 0 and std.mem.eql(u8, features[0], "sme2");
        const root = config.module(null, features);
        root.addCSourceFile(.{
            .file = config.b.path(source),
            .flags = if (streams)
                &(c_flags ++ streaming_flags)
            else if (is_unspecialised)
                &(c_flags ++ unspecialised_flags)
            else
                &c_flags,
        });
        return config.b.addObject(.{ .name = name, .root_module = root });
    }

    fn kernel(config: Config, row: catalog.Row, variant: catalog.Variant) *Build.Step.Compile {
        const b = config.b;
        const prefix = if (row.extension) |e| b.fmt("{t}_{s}", .{ row.backend, e.name }) else @tagName(row.backend);
        const more: []const []const u8 = if (row.extension) |e| &.{e.compiler_feature} else &.{};
        const features = std.mem.concat(b.allocator, []const u8, &.{ row.backend.compilerFeatures(), more }) catch
            @panic("OOM");
        const folder = if (row.backend == .sme2) "sme2" else "simd";
        const source = b.fmt("csrc/kernels/{s}/{s}.c", .{ folder, if (variant == .rounding) "rounding" else "kernel" });
        const result = config.object(b.fmt("{s}_{t}", .{ prefix, variant }), source, features);
        const lender = for (row.variants) |other| (if (other == variant.lender()) break other) else null;
        const root = result.root_module;
        root.addIncludePath(b.path(b.fmt("csrc/kernels/{t}", .{row.backend})));
        root.addCMacro(b.fmt("TYPE_{t}", .{variant}), "1");
        if (variant == .rounding) root.addCMacro("TYPE_f32", "1");
        if (row.extension) |e| root.addCMacro(b.fmt("EXTENSION_{s}", .{e.name}), "1");
        root.addCMacro("KERNEL_NAME", b.fmt("pysme_kernel_{s}", .{result.name}));
        root.addCMacro("TILES_NAME", b.fmt("pysme_tiles_{s}_{t}", .{ prefix, lender orelse variant }));
        if (lender == null) root.addCMacro("DEFINES_TILES", "1");
        return result;
    }

    /// The Zig layer with every kernel of the target's architecture.
    fn core(config: Config) *Build.Module {
        const b = config.b;
        const objects = b.step("objects", "Install each kernel's object file, to inspect its code");
        const arch = config.target.result.cpu.arch;
        const result = config.module("zsrc/root.zig", &.{});
        const options = b.addOptions();
        options.addOption([]const u8, "backends", config.selection.backends);
        options.addOption([]const u8, "types", config.selection.types);
        result.addOptions("options", options);
        for (catalog.rows) |row| {
            for (row.variants) |variant| {
                if (!config.selection.hasBackend(row.backend) or !config.selection.hasVariant(variant)) continue;
                const compiled = config.kernel(row, variant);
                result.addObject(compiled);
                objects.dependOn(&b.addInstallFile(
                    compiled.getEmittedBin(),
                    b.fmt("objects/{s}.o", .{compiled.name}),
                ).step);
            }
        }
        if (arch == .aarch64) {
            const support = config.module(null, &.{"sme2"});
            support.addAssemblyFile(b.path("csrc/kernels/sme2/support.S"));
            result.addObject(b.addObject(.{ .name = "sme_support", .root_module = support }));
        }
        return result;
    }

    /// The rungs of the ladder. They share the core's detection and SME support routines.
    fn withRungs(config: Config, root: []const u8, core_module: *Build.Module) *Build.Module {
        const b = config.b;
        const result = config.module(root, &.{});
        result.addImport("pysme", core_module);
        for (rungs) |rung| {
            if (rung.arm_only and config.target.result.cpu.arch != .aarch64) continue;
            const compiled = config.object(
                b.fmt("{s}_{s}", .{ rung.file, rung.type }),
                b.fmt("bench/ladder/{s}.c", .{rung.file}),
                rung.features,
            );
            compiled.root_module.addCMacro(b.fmt("TYPE_{s}", .{rung.type}), "1");
            compiled.root_module.addCMacro("SUFFIX", rung.type);
            result.addObject(compiled);
        }
        return result;
    }

    fn sharedLibrary(config: Config, name: []const u8, root: *Build.Module) *Build.Step.Compile {
        const library = config.b.addLibrary(.{ .name = name, .linkage = .dynamic, .root_module = root });
        library.link_z_defs = true;
        library.linker_allow_shlib_undefined = false;
        library.headerpad_max_install_names = true;
        return library;
    }

    fn installLibrary(config: Config, library: *Build.Step.Compile) *Build.Step {
        const b = config.b;
        if (config.target.result.os.tag != .macos) return &b.addInstallArtifact(library, .{}).step;
        const trim = b.addRunArtifact(hostProgram(b, "trim_exports", "scripts/trim_exports.zig"));
        trim.addFileArg(library.getEmittedBin());
        const name = b.fmt("lib{s}.dylib", .{library.name});
        return &b.addInstallLibFile(trim.addOutputFileArg(name), name).step;
    }
};

/// The host's architecture and system, but the oldest CPU and system release that are supported.
fn defaultTarget(host: std.Target) std.Target.Query {
    return .{
        .cpu_arch = host.cpu.arch,
        .cpu_model = .baseline,
        .os_tag = host.os.tag,
        .os_version_min = if (host.os.tag == .macos) .{ .semver = .{ .major = 13, .minor = 0, .patch = 0 } } else null,
        .abi = host.abi,
        .glibc_version = if (host.isGnuLibC()) .{ .major = 2, .minor = 28, .patch = 0 } else null,
    };
}

/// A list of an enum's names, with commas between them.
fn listOption(b: *Build, comptime Names: type, name: []const u8, description: []const u8) []const u8 {
    const list = std.ascii.allocLowerString(b.allocator, b.option([]const u8, name, description) orelse "") catch
        @panic("OOM");
    var words = std.mem.tokenizeScalar(u8, list, ',');
    while (words.next()) |word| {
        if (std.meta.stringToEnum(Names, word) == null) {
            std.process.fatal("-D{s}: zsrc/catalog.zig has no '{s}'", .{ name, word });
        }
    }
    return list;
}

fn hostProgram(b: *Build, name: []const u8, source: []const u8) *Build.Step.Compile {
    return b.addExecutable(.{
        .name = name,
        .root_module = b.createModule(.{ .root_source_file = b.path(source), .target = b.graph.host }),
    });
}

/// Compiles only if the Zig structs and enums are laid out as the C headers' are.
fn layoutCheck(config: Config) *Build.Step {
    const b = config.b;
    const printer = hostProgram(b, "layout_check", "zsrc/layout_check.zig");
    const assertions = config.module(null, &.{});
    assertions.addCSourceFile(.{
        .file = b.addRunArtifact(printer).captureStdOut(.{ .basename = "layout.c" }),
        .flags = &c_flags,
    });
    const compiled = b.addObject(.{ .name = "layout", .root_module = assertions });
    _ = compiled.getEmittedBin();
    return &compiled.step;
}

pub fn build(b: *Build) void {
    const target = b.standardTargetOptions(.{ .default_target = defaultTarget(b.graph.host.result) });
    const config: Config = .{
        .b = b,
        .target = target,
        .selection = .{
            .arch = target.result.cpu.arch,
            .backends = listOption(b, catalog.Backend, "backends", "Build only these, such as avx2,portable"),
            .types = listOption(b, catalog.Variant, "types", "Build only these, such as f32,f64"),
        },
        .optimize = if (b.graph.release_mode == .safe) .safe else .fast,
        .strip = !(b.option(bool, "symbols", "Keep symbols and debug information") orelse false),
    };
    const core = config.core();
    const library = config.sharedLibrary("pysme", core);
    const install_library = config.installLibrary(library);
    b.step("library", "Install libpysme alone").dependOn(install_library);

    // Linked as a file, because linkLibrary would leave a path into the build cache in the result.
    const blas = config.module("zsrc/blas.zig", &.{});
    blas.addObjectFile(library.getEmittedBin());
    blas.addRPathSpecial(if (config.target.result.os.tag == .macos) "@loader_path" else "$ORIGIN");
    b.getInstallStep().dependOn(install_library);
    b.getInstallStep().dependOn(config.installLibrary(config.sharedLibrary("pysme_blas", blas)));
    b.installFile("csrc/include/pysme.h", "include/pysme.h");
    b.installFile("csrc/include/pysme_blas.h", "include/pysme_blas.h");

    const tests = b.addTest(.{ .root_module = core });
    const test_step = b.step("test", "Run the Zig tests");
    test_step.dependOn(&b.addRunArtifact(tests).step);
    test_step.dependOn(layoutCheck(config));
    const programs = b.step("test-programs", "Install the programs that pytest runs");
    if (config.target.result.cpu.arch == .aarch64) {
        const caller = config.module(null, &.{"sme2"});
        caller.addCSourceFile(.{ .file = b.path("tests/native/sme_caller.c"), .flags = &(c_flags ++ streaming_flags) });
        caller.linkLibrary(library);
        caller.addRPathSpecial(if (config.target.result.os.tag == .macos) "@loader_path/../lib" else "$ORIGIN/../lib");
        programs.dependOn(&b.addInstallArtifact(
            b.addExecutable(.{ .name = "sme_caller", .root_module = caller }),
            .{},
        ).step);
        programs.dependOn(&b.addInstallArtifact(tests, .{}).step);
        if (config.target.result.os.tag == .linux) {
            const witness = config.module(null, &.{"sme2"});
            witness.addCSourceFile(.{ .file = b.path("tests/native/signal_witness.c"), .flags = &c_flags });
            programs.dependOn(config.installLibrary(config.sharedLibrary("signal_witness", witness)));
        }
    }

    const ladder = b.addExecutable(.{
        .name = "ladder",
        .root_module = config.withRungs("bench/ladder/main.zig", core),
    });
    const run = b.addRunArtifact(ladder);
    run.addPassthruArgs();
    b.step("run", "Run the native benchmark").dependOn(&run.step);
    b.step("ladder", "Install the native benchmark").dependOn(&b.addInstallArtifact(ladder, .{}).step);
    const rung_library = config.sharedLibrary("rungs", config.withRungs("bench/ladder/library.zig", core));
    const rungs_step = b.step("rungs", "Install the rungs as a library, for the profiler");
    rungs_step.dependOn(&b.addInstallArtifact(rung_library, .{}).step);
}
