//! What one call into the library holds while it runs.
const Call = @This();
const Machine = @import("Machine.zig");
const Tuning = @import("Tuning.zig");
const Kernel = @import("kernel.zig").Kernel;
const pool = @import("runtime/pool.zig");
const scratch = @import("runtime/scratch.zig");

pub const Error = error{ NoMemory, Cancelled };

machine: *const Machine,
/// The most workers that it may use.
ceiling: i64,
has_read_affinity: bool,
/// What the calling thread has done since it last polled.
unpolled_macs: i64,
caller: pool.Caller,
lease: scratch.Lease,

/// In place and field by field, so that the large fields cost nothing until they are used.
pub inline fn begin(call: *Call, machine: *const Machine, ceiling: i64, cancel: @FieldType(pool.Caller, "cancel"), context: ?*anyopaque) void {
    call.machine = machine;
    call.ceiling = @min(ceiling, machine.topology.cpus, pool.max_workers);
    call.has_read_affinity = false;
    call.unpolled_macs = 0;
    call.caller.cancel = cancel;
    call.caller.context = context;
    call.caller.cancelled = .init(false);
    call.caller.shield.is_up = false;
    call.lease = .{};
}

pub inline fn end(call: *Call) void {
    call.lease.release();
    _ = call.caller.shield.lower();
}

pub fn tuning(call: *const Call) *const Tuning {
    return &call.machine.tuning;
}

/// How many workers a kernel can use. A program may narrow its affinity at any time, but asking
/// costs a system call, so only work that would be shared asks, and only once.
pub fn threadsFor(call: *Call, kernel: *const Kernel, is_brief: bool) i64 {
    if (!call.has_read_affinity) {
        call.has_read_affinity = true;
        const allowed = call.caller.readAffinity(if (is_brief) call.tuning().brief_affinity_ns else 0);
        if (call.machine.cpus_were_detected) call.ceiling = @min(call.ceiling, allowed);
    }
    return if (kernel.onUnit()) @min(call.ceiling, call.machine.topology.units) else call.ceiling;
}

/// Must come before the calling thread enters a kernel.
pub fn prepareFor(call: *Call, kernel: *const Kernel) void {
    if (kernel.onUnit()) call.caller.shield.raise();
}

pub fn poll(call: *Call, worker: usize) error{Cancelled}!void {
    if (call.caller.poll(worker)) return error.Cancelled;
}

/// Polls only after enough work to repay it.
pub fn pollBefore(call: *Call, worker: usize, macs: i64) error{Cancelled}!void {
    if (worker != 0) return call.poll(worker);
    if (call.unpolled_macs >= if (call.caller.shield.is_up) call.tuning().unit_poll_macs else call.tuning().poll_macs) {
        call.unpolled_macs = 0;
        try call.poll(0);
    }
    call.unpolled_macs +|= macs;
}

pub fn parallel(call: *Call, demand: pool.Demand, context: anytype, comptime function: anytype) error{Cancelled}!void {
    pool.run(demand, &call.caller, context, function);
    if (call.caller.cancelled.load(.monotonic)) return error.Cancelled;
}
