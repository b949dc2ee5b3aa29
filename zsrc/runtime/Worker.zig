//! One thread's hold on a call: its number, its scratch memory, and whether it may share work out.
//!
//! Scratch memory is a stack. An operation reserves all that it could need before its first write,
//! takes its own part, and hands a copy of the worker down with the rest. Returning gives the part back.
const Worker = @This();
const std = @import("std");
const Call = @import("Call.zig");
const pool = @import("pool.zig");
const scratch = @import("scratch.zig");

pub const Error = error{ NoMemory, Cancelled };

pub const Tuning = struct {
    /// The calling thread looks for signals after this much work. That reads a clock, and on a matrix
    /// unit it takes two system calls.
    poll_ns: i64 = 150_000,
    /// Less work than this is over before a sleeping worker has repaid the cost of waking it.
    brief_ns: i64 = 100_000,
    /// How long an idle worker spins before it sleeps: about what waking it would cost.
    spin_ns: i64 = 60_000,
};
pub var tuning: Tuning = .{};

/// Brief work makes do with a reading of the affinity this old, to save the system call.
const recent_ns = std.time.ns_per_ms;

call: *Call,
/// The calling thread is number 0.
number: u32 = 0,
/// False inside a task, where the other threads are busy with tasks of their own.
may_share: bool = true,
/// How many threads are doing work like its own at this moment, and so would want a matrix unit when it does.
crowd: u16 = 1,
/// The free part of its scratch memory. It is 0 until something has been reserved.
free: usize = 0,
free_bytes: i64 = 0,

/// The same worker with at least `bytes` free. Only the outermost operation of a call can lack memory.
pub inline fn reserve(worker: Worker, bytes: i64) Error!Worker {
    if (bytes <= worker.free_bytes) return worker;
    if (worker.free != 0 or !worker.may_share) return worker.stopForWrongBound();
    var result = worker;
    result.free = try worker.call.lease.reserve(bytes);
    result.free_bytes = bytes;
    return result;
}

/// An outer operation has reserved less than it promised. That must never corrupt memory.
fn stopForWrongBound(worker: Worker) Error {
    @branchHint(.cold);
    if (std.debug.runtime_safety) unreachable;
    worker.call.caller.cancelled.store(true, .monotonic);
    return error.Cancelled;
}

/// Takes bytes that have been reserved. The amount is a multiple of `scratch.alignment`.
pub fn take(worker: *Worker, bytes: i64) usize {
    std.debug.assert(bytes <= worker.free_bytes and @mod(bytes, scratch.alignment) == 0);
    worker.free_bytes -= bytes;
    defer worker.free += @intCast(bytes);
    return worker.free;
}

/// The worker that runs a task of `parallel`, with its own share of the free scratch memory.
pub fn forTask(worker: Worker, index: usize, bytes_each: i64) Worker {
    const skipped = bytes_each * @as(i64, @intCast(index));
    std.debug.assert(skipped + bytes_each <= worker.free_bytes and (worker.may_share or index == 0));
    return .{
        .call = worker.call,
        .number = if (worker.may_share) @intCast(index) else worker.number,
        .may_share = false,
        .crowd = worker.crowd,
        .free = worker.free + @as(usize, @intCast(skipped)),
        .free_bytes = bytes_each,
    };
}

/// At most this many threads can work for it.
pub fn ceiling(worker: Worker) i64 {
    return if (worker.may_share) worker.call.ceiling else 1;
}

pub fn findsBrief(ns: f64) bool {
    return ns < @as(f64, @floatFromInt(tuning.brief_ns));
}

/// How many threads can really work for it now. A program may restrict its affinity at any time, but
/// asking costs a system call, so only work that would be shared asks, and only once.
pub fn threadsFor(worker: Worker, ns: f64) i64 {
    const call = worker.call;
    if (worker.may_share and !call.has_asked_for_affinity) {
        call.has_asked_for_affinity = true;
        const cpus = call.caller.readAffinity(if (findsBrief(ns)) recent_ns else 0);
        if (call.follows_affinity) call.ceiling = @min(call.ceiling, cpus);
    }
    return worker.ceiling();
}

/// Until the next poll. The threads of the pool never take a signal in any case.
pub inline fn holdSignals(worker: Worker) void {
    if (worker.number == 0) worker.call.caller.shield.raise();
}

pub fn poll(worker: Worker) error{Cancelled}!void {
    if (worker.call.caller.poll(worker.number)) return error.Cancelled;
}

/// Polls before work of about `ns`, but only once enough has been done to repay that.
pub fn pollBefore(worker: Worker, ns: f64) error{Cancelled}!void {
    if (worker.number != 0) return worker.poll();
    if (worker.call.unpolled_ns >= @as(f64, @floatFromInt(tuning.poll_ns))) {
        worker.call.unpolled_ns = 0;
        try worker.poll();
    }
    worker.call.unpolled_ns += ns;
}

/// Calls `function(context, turn)` as `pool.run` does. A task that meets a cancellation need only stop, since its
/// poll has recorded that.
pub fn parallel(worker: Worker, demand: pool.Demand, context: anytype, comptime function: anytype) Error!void {
    std.debug.assert(demand.workers <= worker.ceiling());
    pool.run(demand, &worker.call.caller, context, function);
    if (worker.call.caller.cancelled.load(.monotonic)) return error.Cancelled;
}
