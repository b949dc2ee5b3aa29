//! The entries of pysme_private.h that describe the machine.
const std = @import("std");
const Machine = @import("Machine.zig");
const table = @import("../engine/table.zig");
const tuning = @import("tuning.zig");
const matrix = @import("../matrix.zig");
const scratch = @import("../runtime/scratch.zig");
const pool = @import("../runtime/pool.zig");
const cpu = @import("../runtime/cpu.zig");

fn writeFeatures(json: *std.json.Stringify, features: cpu.Features) !void {
    try json.beginArray();
    var each = features.iterator();
    while (each.next()) |feature| try json.write(@tagName(feature));
    try json.endArray();
}

fn writeMachine(json: *std.json.Stringify, machine: *const Machine) !void {
    try json.beginObject();
    try json.objectField("backend");
    try json.write(@tagName(machine.backend));
    try json.objectField("features");
    try writeFeatures(json, machine.features);
    try json.objectField("missing");
    try json.beginObject();
    for (std.enums.values(table.Backend)) |backend| {
        if (!table.selection.hasBackend(backend)) continue;
        try json.objectField(@tagName(backend));
        try writeFeatures(json, backend.needs().differenceWith(machine.features));
    }
    try json.endObject();
    try json.objectField("svl_bytes");
    try json.write(machine.svl_bytes);
    try json.objectField("units");
    try json.write(machine.topology.units);
    try json.objectField("cpus");
    try json.write(machine.topology.cpus);
    try json.objectField("family");
    try json.write(@tagName(machine.topology.family));
    try json.objectField("caches");
    try json.write(machine.topology.caches);
    try json.objectField("has_every_type");
    try json.write(table.selection.types.len == 0);
    try json.objectField("tuning");
    try json.beginObject();
    for (tuning.all) |number| {
        try json.objectField(number.name);
        try json.write(number.value.*);
    }
    try json.endObject();
    try json.endObject();
}

export fn _pysme_describe(buffer: [*]u8, size: usize) usize {
    var writer: std.Io.Writer = .fixed(buffer[0..size]);
    var json: std.json.Stringify = .{ .writer = &writer };
    writeMachine(&json, Machine.get()) catch return 0;
    return writer.end;
}

export fn _pysme_ration_memory(grants: i64, refusals: i64) i64 {
    return scratch.ration.set(grants, refusals);
}

export fn _pysme_stand_in_for_threads(function: @TypeOf(pool.stand_in)) void {
    pool.stand_in = function;
}

export fn _pysme_reconfigure() void {
    Machine.configure();
}

export fn _pysme_adopt_tuning(backend: [*:0]const u8, settings: [*:0]const u8) void {
    Machine.adopt(std.mem.span(backend), std.mem.span(settings));
}

export fn _pysme_peak(element: matrix.Type, rounds: i64) i64 {
    _ = Machine.get();
    const engine = table.find(element, element, .usual) catch return 0;
    return (engine.multiply.peak orelse return 0)(rounds);
}
