//! The functions of pysme.h that measure distances and find neighbours.
const table = @import("../engine/table.zig");
const matrix = @import("../matrix.zig");
const Packed = @import("../ops/packed/Packed.zig");
const Best = @import("../ops/search/Best.zig");
const Points = @import("../ops/search/Points.zig");
const Search = @import("../ops/search/Search.zig");
const distances = @import("../ops/search/distances.zig");
const nearest = @import("../ops/search/nearest.zig");
const Entry = @import("Entry.zig");
const api = @import("types.zig");
const validate = @import("validate.zig");
const Error = Entry.Error;
const Options = ?*const api.Options;

/// No memory could hold a block of wider vectors, and its size would overflow.
const most_width = 1 << 40;

fn plain(given: *const matrix.Matrix, count: i64, width: i64) Error!Points {
    return .{ .count = count, .width = width, .view = try validate.generalMatrix(given, count, width) };
}

fn checked(pointer: ?*const api.Search) Error!Search {
    const given = pointer orelse return error.NullPointer;
    if (!validate.isOneOf(matrix.Metric, &given.metric)) return error.BadType;
    const packed_points: ?*const Packed = @ptrCast(@alignCast(given.packed_points));
    const search: Search = .{
        .queries = try plain(&given.queries, given.m, given.width),
        .points = if (packed_points) |b| .ofPacked(b) else try plain(&given.points, given.n, given.width),
        .metric = given.metric,
        .engine = try table.find(.f32, .f32, .usual),
    };
    _ = try table.find(.f64, .f64, .usual);
    if (packed_points) |b| try validate.usable(b);
    if (search.points.count != given.n or search.points.width != given.width) return error.BadSize;
    for ([_]matrix.Type{ search.queries.view.type, search.points.view.type }) |element| {
        if (!element.isRealFloat() and !element.isByte()) return error.BadType;
    }
    return if (given.width > most_width) error.NoMemory else search;
}

fn result(address: usize, element: matrix.Type, rows: i64, columns: i64) Error!matrix.Matrix {
    const m: matrix.Matrix = .{ .data = address, .row_stride = 8 *| columns, .column_stride = 8, .type = element };
    try validate.view(&m, rows, columns, 1);
    return m;
}

fn measure(given: ?*const api.Search, to: usize, options: Options) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .reproducible);
    defer entry.end();
    const search = try checked(given);
    if (search.metric == .dot) return error.BadType;
    try distances.run(entry.worker(), search, try result(to, .f64, search.queries.count, search.points.count));
}

export fn pysme_cdist(search: ?*const api.Search, to: usize, options: Options) api.Status {
    return Entry.status(measure(search, to, options));
}

fn find(given: ?*const api.Search, k: i64, values: usize, indices: usize, options: Options) Error!void {
    var entry: Entry = undefined;
    try entry.begin(options, .reproducible);
    defer entry.end();
    const search = try checked(given);
    if (k < 1 or k > search.points.count) return error.BadSize;
    _ = try result(values, .f64, search.queries.count, k);
    _ = try result(indices, .i64, search.queries.count, k);
    const count: usize = @intCast(search.queries.count * k);
    if (count == 0) return;
    try entry.onAmpleStack(nearest.run, .{ entry.worker(), &search, k, Best{
        .distances = @as([*]f64, @ptrFromInt(values))[0..count],
        .indices = @as([*]i64, @ptrFromInt(indices))[0..count],
    } });
}

export fn pysme_nearest(search: ?*const api.Search, k: i64, to: usize, indices: usize, options: Options) api.Status {
    return Entry.status(find(search, k, to, indices, options));
}
