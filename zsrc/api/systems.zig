//! The functions of pysme_private.h that factor, solve and decompose.
const table = @import("../engine/table.zig");
const magnitudes = @import("../magnitudes.zig");
const matrix = @import("../matrix.zig");
const Slabs = @import("../ops/linalg/Slabs.zig");
const Batch = @import("../ops/spectral/Batch.zig");
const join = @import("../runtime/axes.zig").join;
const Entry = @import("Entry.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");
const Options = ?*const api.Options;

fn solve(entry: *Entry, given: *const api.System, axes: []api.SystemAxis, failure: *api.Failure) Entry.Error!void {
    var slabs: Slabs = .{
        .system = given.*,
        .axes = join(axes),
        .order = if (entry.reproducible) .runs else .free,
        .engine = undefined,
    };
    try validate.system(&slabs.system);
    slabs.engine = try table.find(given.a.type, given.a.type, validate.sumsFor(entry.reproducible, false));
    failure.* = try slabs.runAny(entry.worker());
}

pub export fn _pysme_solve(
    system: *const api.System,
    axes: ?[*]api.SystemAxis,
    count: usize,
    options: Options,
    mode: api.Mode,
    failure: *api.Failure,
) api.Status {
    var entry: Entry = undefined;
    entry.begin(options, mode) catch |err| return Entry.status(err);
    defer entry.end();
    return Entry.status(solve(&entry, system, if (axes) |given| given[0..count] else &.{}, failure));
}

export fn _pysme_slab_records(element: matrix.Type, rows: i64, columns: i64, count: i64) i64 {
    return Slabs.recordLength(element, rows, columns, count);
}

fn decompose(entry: *Entry, given: *const api.Decomposition, axes: []api.SystemAxis) Entry.Error!api.Findings {
    try validate.decomposition(given);
    const element, const sums = .{ given.a.type, validate.sumsFor(entry.reproducible, false) };
    var batch: Batch = .{
        .tools = .of(entry.worker(), try table.find(element, element, sums), if (entry.reproducible) .runs else .free),
        .engines = .{
            .real = try table.find(element.realPart(), element.realPart(), sums),
            .double = try table.find(.f64, .f64, sums),
        },
        .first = given.*,
        .axes = join(axes),
    };
    return batch.run();
}

pub export fn _pysme_decompose(
    given: *const api.Decomposition,
    axes: ?[*]api.SystemAxis,
    count: usize,
    options: Options,
    mode: api.Mode,
    findings: *api.Findings,
) api.Status {
    var entry: Entry = undefined;
    entry.begin(options, mode) catch |err| return Entry.status(err);
    defer entry.end();
    const arguments = .{ &entry, given, if (axes) |all| all[0..count] else @as([]api.SystemAxis, &.{}) };
    findings.* = entry.onAmpleStack(decompose, arguments) catch |err| return Entry.status(err);
    return .ok;
}

export fn _pysme_is_finite(row: *const matrix.Matrix, columns: i64) bool {
    return magnitudes.Block.isFinite(.{ .m = row.*, .rows = 1, .columns = columns });
}
