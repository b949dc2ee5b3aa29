//! What one call into the library holds while it runs.
const Call = @This();
const std = @import("std");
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
    call.caller.team = null;
    call.lease = .{};
    if (has_had_hosts.load(.monotonic)) call.followHost();
}

threadlocal var host: ?*const pool.Host = null;
/// Most programs never pay for reading the thread's own variable.
var has_had_hosts: std.atomic.Value(bool) = .init(false);

pub fn beGuestOf(given: ?*const pool.Host) void {
    if (!has_had_hosts.load(.monotonic)) has_had_hosts.store(true, .monotonic);
    host = given;
}

noinline fn followHost(call: *Call) void {
    const own = host orelse return;
    call.ceiling, call.caller.team = .{ @min(call.ceiling, own.threads), own.parallel };
}

pub inline fn end(call: *Call) void {
    call.lease.release();
    _ = call.caller.shield.lower();
}
