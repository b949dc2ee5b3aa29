//! What one call into the library holds while it runs.
const Call = @This();
const pool = @import("pool.zig");
const scratch = @import("scratch.zig");

/// The most workers that it may use.
ceiling: i64,
/// Whether the ceiling is lowered to the number of CPUs that the caller may run on.
follows_affinity: bool,
has_asked_for_affinity: bool,
/// Roughly how long the calling thread has worked since it last polled.
unpolled_ns: f64,
caller: pool.Caller,
lease: scratch.Lease,

/// In place and field by field, so that the large fields cost nothing until they are used.
pub inline fn begin(call: *Call, ceiling: i64, follows_affinity: bool, cancel: pool.Cancel, context: ?*anyopaque) void {
    call.ceiling = @min(ceiling, pool.max_workers);
    call.follows_affinity = follows_affinity;
    call.has_asked_for_affinity = false;
    call.unpolled_ns = 0;
    call.caller.cancel = cancel;
    call.caller.context = context;
    call.caller.cancelled = .init(false);
    call.caller.shield.is_up = false;
    call.caller.has_affinity = false;
    call.lease = .{};
}

pub inline fn end(call: *Call) void {
    call.lease.release();
    _ = call.caller.shield.lower();
}
