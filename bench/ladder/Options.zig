//! The command line of the native benchmark.
const Options = @This();
const std = @import("std");

pub const usage =
    \\Times each rung of the ladder that this CPU can run, pysme's GEMM, and the system's BLAS.
    \\
    \\  zig build --release=fast run -- [options]
    \\
    \\  --m=N --n=N --k=N   C is m x n, and k is the inner size (1024 each)
    \\  --sweep=N,N,...     squares of these sizes instead
    \\  --nt=N              above 1, adds V01, V06, pysme and BLAS on N threads (1)
    \\  --rungs=A,B,...     of V00-V06, N01-N05, pysme, pysme-pack, pysme-compute and BLAS (all, but
    \\                      V00 only up to 10^9 multiply-adds)
    \\  --types=A,B,...     of f32, f64 and f16 (all)
    \\  --blas=PATH         a library with cblas_sgemm (Accelerate, or one that the loader finds)
    \\  --seconds=S         how long to repeat each row, for its best time (0.3)
    \\  --json              one JSON object a line
    \\
    \\The error is the largest among sampled elements, relative to the sum of the terms' magnitudes.
    \\pysme-pack and pysme-compute run the two halves of pysme's blocks apart, with both operands packed.
    \\
;

m: u31 = 1024,
n: u31 = 1024,
k: u31 = 1024,
nt: u8 = 1,
sweep: []const u8 = "",
rungs: []const u8 = "",
types: []const u8 = "",
blas: []const u8 = "",
seconds: f64 = 0.3,
json: bool = false,
help: bool = false,

pub fn fail(comptime format: []const u8, arguments: anytype) noreturn {
    std.debug.print("error: " ++ format ++ " (see --help)\n", arguments);
    std.process.exit(2);
}

pub fn positive(comptime T: type, name: []const u8, text: []const u8) T {
    const value = std.fmt.parseInt(T, text, 10) catch 0;
    return if (value > 0) value else fail(
        "--{s} takes a number from 1 to {d}, not '{s}'",
        .{ name, std.math.maxInt(T), text },
    );
}

pub fn parse(arguments: []const [:0]const u8) Options {
    var options: Options = .{};
    next: for (arguments) |argument| {
        var halves = std.mem.splitScalar(u8, argument, '=');
        const flag = halves.first();
        const text = halves.rest();
        inline for (comptime std.meta.fieldNames(Options)) |name| {
            if (std.mem.eql(u8, flag, "--" ++ name)) {
                @field(options, name) = switch (@FieldType(Options, name)) {
                    bool => true,
                    []const u8 => text,
                    f64 => std.fmt.parseFloat(f64, text) catch fail("--{s} takes a number, not '{s}'", .{ name, text }),
                    else => |T| positive(T, name, text),
                };
                continue :next;
            }
        }
        fail("unknown option '{s}'", .{argument});
    }
    return options;
}

pub fn names(list: []const u8, name: []const u8) bool {
    var each = std.mem.tokenizeScalar(u8, list, ',');
    while (each.next()) |item| if (std.ascii.eqlIgnoreCase(item, name)) return true;
    return false;
}

pub fn expectAmong(list: []const u8, comptime known: []const u8) void {
    var each = std.mem.tokenizeScalar(u8, list, ',');
    while (each.next()) |item| if (!names(known, item)) fail("'{s}' is not one of " ++ known, .{item});
}
