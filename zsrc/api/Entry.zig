//! A call from outside: what it holds, its mode, and the floating-point state that its thread is to get back.
const Entry = @This();
const Call = @import("../runtime/Call.zig");
const Worker = @import("../runtime/Worker.zig");
const borrowed_stack = @import("../runtime/borrowed_stack.zig");
const cpu = @import("../runtime/cpu.zig");
const Machine = @import("Machine.zig");
const api = @import("types.zig");

pub const Error = Worker.Error || error{ NullPointer, BadSize, BadType, Misaligned, VectorLength, BadValue };

call: Call,
float_state: cpu.FloatState,
reproducible: bool,

pub inline fn begin(entry: *Entry, given: ?*const api.Options, mode: api.Mode) error{BadSize}!void {
    const machine = Machine.get();
    const options = given orelse &api.Options{};
    if (options.threads < 0) return error.BadSize;
    entry.float_state = .read();
    entry.reproducible = if (mode == .as_set) machine.reproducible.load(.monotonic) else mode == .reproducible;
    if (entry.reproducible) entry.float_state.withStandardModes().restore();
    const threads = if (options.threads > 0) options.threads else machine.threads.load(.monotonic);
    entry.call.begin(@min(threads, machine.topology.cpus), machine.cpus_were_detected, options.cancel, options.context);
}

pub inline fn end(entry: *Entry) void {
    entry.call.end();
    entry.float_state.restore();
}

/// The calling thread, with no scratch memory yet.
pub inline fn worker(entry: *Entry) Worker {
    return .{ .call = &entry.call };
}

/// For an operation that would overflow the smallest stack that Python allows a thread. A caller that polls keeps its
/// own, since the poll may run any code. In Python that is the main thread, whose stack is large.
pub fn onAmpleStack(entry: *Entry, comptime function: anytype, arguments: anytype) Result(function) {
    if (entry.call.caller.cancel != null) return @call(.never_inline, function, arguments);
    const Work = struct {
        arguments: @TypeOf(arguments),
        result: Result(function) = undefined,

        fn run(work: *@This()) void {
            work.result = @call(.never_inline, function, work.arguments);
        }
    };
    var work: Work = .{ .arguments = arguments };
    try borrowed_stack.call(&work, Work.run);
    return work.result;
}

fn Result(comptime function: anytype) type {
    return @typeInfo(@TypeOf(function)).@"fn".return_type.?;
}

pub fn status(result: Error!void) api.Status {
    result catch |err| return switch (err) {
        error.NullPointer => .null_pointer,
        error.BadSize => .bad_size,
        error.BadType => .bad_type,
        error.Misaligned => .misaligned,
        error.NoMemory => .no_memory,
        error.Cancelled => .cancelled,
        error.VectorLength => .vector_length,
        error.BadValue => .bad_value,
    };
    return .ok;
}
