//! The functions of pysme_private.h that factor and solve.
const table = @import("../engine/table.zig");
const magnitudes = @import("../magnitudes.zig");
const matrix = @import("../matrix.zig");
const Slabs = @import("../ops/linalg/Slabs.zig");
const Stack = @import("../ops/linalg/Stack.zig");
const jacobi = @import("../ops/linalg/jacobi.zig");
const join = @import("../runtime/axes.zig").join;
const Entry = @import("Entry.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");
const Options = ?*const api.Options;

fn solve(given: *const api.System, axes: []api.SystemAxis, options: Options, failure: *api.Failure) Entry.Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .as_set);
    defer entry.end();
    var stack: Stack = .{
        .system = given.*,
        .axes = join(axes),
        .order = if (entry.reproducible) .runs else .free,
        .engine = undefined,
    };
    try validate.system(&stack.system);
    stack.engine = try table.find(given.a.type, given.a.type, validate.sumsFor(entry.reproducible, false));
    failure.* = try if (Slabs.suit(&stack.system, stack.order)) inSlabs(&entry, &stack) else stack.run(entry.worker());
}

noinline fn inSlabs(entry: *Entry, stack: *const Stack) !api.Failure {
    var slabs: Slabs = .{ .engine = stack.engine, .order = stack.order, .system = stack.system, .axes = stack.axes };
    return slabs.run(entry.worker());
}

pub export fn _pysme_solve(
    system: *const api.System,
    axes: ?[*]api.SystemAxis,
    count: usize,
    options: Options,
    failure: *api.Failure,
) api.Status {
    return Entry.status(solve(system, if (axes) |given| given[0..count] else &.{}, options, failure));
}

export fn _pysme_slab_records(element: matrix.Type, rows: i64, columns: i64, count: i64) i64 {
    return Slabs.recordLength(element, rows, columns, count);
}

fn orthogonalise(rows: *const matrix.Matrix, order: i64, options: Options, has_converged: *bool) Entry.Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .reproducible);
    defer entry.end();
    const engine = try table.find(rows.type, rows.type, .reproducible);
    has_converged.* = try jacobi.orthogonalise(entry.worker(), engine, rows.*, order);
}

export fn _pysme_orthogonalise(
    rows: *const matrix.Matrix,
    order: i64,
    options: Options,
    has_converged: *bool,
) api.Status {
    return Entry.status(orthogonalise(rows, order, options, has_converged));
}

export fn _pysme_is_finite(row: *const matrix.Matrix, columns: i64) bool {
    return magnitudes.Block.isFinite(.{ .m = row.*, .rows = 1, .columns = columns });
}
