//! Holds every entry of every kernel that this CPU can run to the contract, without the driver.
const std = @import("std");
const Trial = @import("Trial.zig");
const factors = @import("factors.zig");
const layers = @import("layers.zig");
const moves = @import("moves.zig");
const products = @import("products.zig");
const searches = @import("searches.zig");
const spectra = @import("spectra.zig");
const triangles = @import("triangles.zig");
const Kernel = @import("../kernel.zig").Kernel;
const table = @import("../../engine/table.zig");
const cpu = @import("../../runtime/cpu.zig");

const rounds = 20;

fn forEveryKernel(comptime checks: anytype) !void {
    return forKernels(.plain, checks);
}

fn forKernels(kind: enum { plain, rounding }, comptime checks: anytype) !void {
    var generator: std.Random.DefaultPrng = .init(1);
    const features = cpu.detectFeatures();
    for (table.compiled) |compiled| {
        if (!compiled.runsOn(features) or (compiled.variant == .rounding) != (kind == .rounding)) continue;
        errdefer std.debug.print("in {s}\n", .{compiled.name});
        var kernel: Kernel = .{};
        compiled.describe(&kernel);
        if (kernel.multiply.block == null) continue;
        var arena: std.heap.ArenaAllocator = .init(std.heap.page_allocator);
        defer arena.deinit();
        const trial: Trial = .{
            .memory = arena.allocator(),
            .random = generator.random(),
            .kernel = &kernel,
            .d = &kernel.multiply,
            .is_unit = compiled.row.backend == .sme2,
        };
        for (0..rounds) |_| inline for (checks) |check| try check(trial);
    }
}

test "blocks are exact and contained, with any batch, factors, conjugation, region and start" {
    try forEveryKernel(.{products.blockIsExact});
}

test "an element's bits depend on k and on its start alone" {
    try forEveryKernel(.{ products.sameBitsAnywhere, products.startsAsTold, products.isTheChainItClaims });
}

test "both forms of gemv, and tiny stacks" {
    try forEveryKernel(.{ products.gemvIsExact, products.tinyIsExact });
}

test "triangles are multiplied and solved" {
    try forEveryKernel(.{triangles.isExact});
}

test "panels, substitution and small systems" {
    try forEveryKernel(.{
        factors.findsKnownFactors,
        factors.reflectsOntoATriangle,
        factors.substitutesExactly,
        factors.solvesEachLaneApart,
    });
}

test "bands, secular equations and small decompositions" {
    try forEveryKernel(.{
        spectra.chasesABandOntoItsDiagonals,
        spectra.findsEveryRoot,
        spectra.decomposesEachLaneApart,
    });
}

test "sketches, sifting and distances" {
    try forEveryKernel(.{ searches.sketchesBoundTheirScores, searches.siftsInOrder, searches.measuresInOrder });
}

test "narrow weights, widening and layers" {
    try forEveryKernel(.{ layers.widensNarrowWeights, layers.converts, layers.finishesALayer });
}

test "rounded rows times quantised weights" {
    try forKernels(.rounding, .{layers.multipliesRoundedRows});
}

test "packing, copying and storing" {
    try forEveryKernel(.{
        moves.unpacksWhatItPacked,
        moves.panelsTakeWhatTheirTypeSays,
        moves.copies,
        moves.stores,
        moves.takesAndPutsParts,
    });
}
