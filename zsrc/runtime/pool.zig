//! The thread pool. Its one primitive runs independent tasks, claimed from a counter, with the
//! caller working too. Workers start when first needed, spin briefly after a job, then sleep.
const std = @import("std");
const Seats = @import("Seats.zig");
const Topology = @import("topology.zig").Topology;
const cpu = @import("cpu.zig");
const signals = @import("signals.zig");
const Atomic = std.atomic.Value;

pub const max_workers = 256;
const poll_ns = 10 * std.time.ns_per_ms;
const stack_bytes = 512 << 10;

pub const Cancel = ?*const fn (?*anyopaque) callconv(.c) bool;

/// The thread that called the library, as the workers of its jobs need to know it.
pub const Caller = struct {
    /// Asked, by the caller alone, whether to stop.
    cancel: Cancel = null,
    context: ?*anyopaque = null,
    cancelled: Atomic(bool) = .init(false),
    shield: signals.Shield = .{},
    /// Workers run where the caller may, if that has been read.
    affinity: cpu.Affinity = undefined,
    has_affinity: bool = false,
    /// Another library's threads, to work on in place of the pool's.
    team: Team = null,

    /// Returns how many CPUs it may use. A count up to `oldest_ns` old will do, and then workers stay
    /// where they are.
    pub fn readAffinity(caller: *Caller, oldest_ns: i64) i64 {
        const now = nanoseconds(.MONOTONIC);
        const is_recent = oldest_ns > 0 and now - affinity_read_at.load(.monotonic) < oldest_ns;
        if (is_recent) return allowed_cpus.load(.monotonic);
        caller.affinity = .{};
        caller.affinity.read();
        caller.has_affinity = true;
        const count = caller.affinity.count() orelse max_workers;
        allowed_cpus.store(count, .monotonic);
        affinity_read_at.store(now, .monotonic);
        return count;
    }

    /// Whether to stop. Call it between blocks: it is also when the caller takes its signals.
    pub fn poll(caller: *Caller, worker: usize) bool {
        if (caller.cancelled.load(.monotonic)) return true;
        if (worker != 0) return false;
        const forks_before = forks;
        const was_shielded = caller.shield.lower();
        const stops = if (caller.cancel) |cancel| cancel(caller.context) else false;
        if (was_shielded) caller.shield.raise();
        // If a handler forked and this is the child, the other workers' tasks are lost.
        if (!stops and forks == forks_before) return false;
        caller.cancelled.store(true, .monotonic);
        return true;
    }
};

const Team = ?*const fn (*const fn (*anyopaque) callconv(.c) void, *anyopaque, c_uint, c_uint) callconv(.c) void;
pub const Host = extern struct { threads: i64, parallel: Team };

/// What a job asks of the pool.
pub const Demand = struct {
    workers: usize = 1,
    tasks: usize = 1,
    /// Too short to repay waking a worker, unless it follows so soon on the last that more are likely.
    is_brief: bool = false,
    /// Each task but the first comes with a matrix unit, if one is free.
    offers_units: bool = false,
};

/// For a job whose tasks find their own work, and say when there is none left.
pub const endless = std.math.maxInt(u32);

pub const Turn = struct {
    /// Null stands for all of them. Task 0 is always the caller's.
    task: ?usize,
    /// The caller is worker 0. No two workers that run at once have the same number.
    worker: usize = 0,
    place: Seats.Place = .core,
};

/// Returns whether the worker should go on.
const Step = *const fn (context: *anyopaque, task: usize, worker: usize, place: Seats.Place) callconv(.c) bool;

/// If set, it runs every job in place of the threads. The profiler thus follows the schedule of another machine.
pub var stand_in: ?*const fn (Step, *anyopaque, workers: usize, tasks: usize, units: bool) callconv(.c) void = null;

const Job = struct {
    context: *anyopaque,
    step: Step,
    offers_units: bool,
    units: Seats = .{},
    tasks: usize,
    workers: usize,
    caller: *Caller,
    float_state: cpu.FloatState,
    /// The floating-point exceptions that the other workers met.
    raised: Atomic(u64) = .init(0),
    next: Atomic(usize) = .init(1),

    /// On a thread other than the caller's.
    fn help(job: *Job, worker: usize) void {
        job.float_state.restore();
        job.work(worker);
        const raised = cpu.FloatState.read().raised();
        if (raised != job.float_state.raised()) _ = job.raised.fetchOr(raised, .monotonic);
    }

    fn work(job: *Job, worker: usize) void {
        // The first task is the caller's, so a repeated call finds its data in the same cache.
        var task = if (worker == 0) 0 else job.next.fetchAdd(1, .monotonic);
        while (task < job.tasks) : (task = job.next.fetchAdd(1, .monotonic)) {
            // Behind its shield the caller's poll is costly, and the task itself knows when one is due.
            const is_shielded = worker == 0 and job.caller.shield.is_up;
            if (task > 0 and if (is_shielded) job.caller.cancelled.load(.monotonic) else job.caller.poll(worker)) {
                return;
            }
            const seeks_unit = job.offers_units and task > 0;
            const cluster = if (seeks_unit) topology.clusterOf(cpu.currentCpu()) else null;
            const seat = if (seeks_unit) job.units.take(&topology, cluster) else null;
            const goes_on = job.step(job.context, task, worker, Seats.placeOf(&topology, cluster, seat));
            job.units.leave(seat);
            if (!goes_on) return;
            if (worker != 0 and wouldHoldUpTheEnd(task, job.next.load(.monotonic), job.tasks, job.workers)) return;
        }
    }
};

/// A worker that has landed on a slow core sees the others begin many tasks during one of its own.
/// Once fewer than that are left, they are sooner done without it.
pub fn wouldHoldUpTheEnd(finished: usize, next: usize, tasks: usize, workers: usize) bool {
    return next - finished > (tasks -| next) + workers;
}

const Pool = struct {
    /// Held by the one caller whose job is running.
    busy: Atomic(bool) = .init(false),
    started: usize = 0,
    last_job_ended: i64 = 0,
    job: *Job = undefined,
    /// A worker joins the job by taking a ticket, whose number becomes its own. The caller withdraws
    /// the tickets that are left when the tasks run out, so it never waits for a worker to wake.
    tickets: Atomic(usize) align(128) = .init(0),
    finished: Atomic(usize) align(128) = .init(0),
    sleepers: Atomic(usize) align(128) = .init(0),
    caller_sleeps: Atomic(bool) = .init(false),
    mutex: std.c.pthread_mutex_t = .{},
    tickets_offered: std.c.pthread_cond_t = .{},
    worker_finished: std.c.pthread_cond_t = .{},
};

var pool: Pool = .{};
var forks: usize = 0;
var fork_handler_installed = false;
var topology: Topology = .{};
var worker_svl_bytes: i64 = 0;
var spin_ns: i64 = 0;
var allowed_cpus: Atomic(i64) = .init(max_workers);
var affinity_read_at: Atomic(i64) = .init(0);

/// Call before the first job.
pub fn prepare(machine: Topology, svl_bytes: i64, idle_spin_ns: i64) void {
    topology = machine;
    worker_svl_bytes = svl_bytes;
    spin_ns = idle_spin_ns;
    signals.prepare();
    if (!fork_handler_installed) fork_handler_installed = std.c.pthread_atfork(null, null, resetInChild) == 0;
}

fn resetInChild() callconv(.c) void {
    pool = .{};
    forks += 1;
}

/// Whether another thread's job has the workers just now.
pub fn isBusy() bool {
    return pool.busy.load(.monotonic);
}

/// Calls `function(context, turn)` for every task, on up to `demand.workers` threads. A caller that is to work
/// alone, as when it finds the pool busy, makes one call for them all. A worker leaves if the function returns false.
pub fn run(demand: Demand, caller: *Caller, context: anytype, comptime function: anytype) void {
    const erased = struct {
        fn step(pointer: *anyopaque, task: usize, worker: usize, place: Seats.Place) callconv(.c) bool {
            const own: @TypeOf(context) = @ptrCast(@alignCast(pointer));
            const goes_on = function(own, Turn{ .task = task, .worker = worker, .place = place });
            return @TypeOf(goes_on) == void or goes_on;
        }
    };
    const workers = @min(demand.workers, demand.tasks, max_workers);
    if (workers <= 1 or !fork_handler_installed or pool.busy.swap(true, .acquire)) {
        _ = function(context, Turn{ .task = null });
        return;
    }
    // GNU OpenMP hangs in a forked child.
    const forks_before, const team = .{ forks, if (forks == 0) caller.team else null };
    if (stand_in) |simulate| {
        simulate(erased.step, @constCast(context), workers, demand.tasks, demand.offers_units);
    } else if (team == null and demand.is_brief and nanoseconds(.MONOTONIC) - pool.last_job_ended > spin_ns) {
        _ = function(context, Turn{ .task = null });
    } else {
        var job: Job = .{
            .context = @constCast(context),
            .step = erased.step,
            .offers_units = demand.offers_units,
            .tasks = demand.tasks,
            .workers = workers,
            .caller = caller,
            .float_state = .read(),
        };
        if (team) |parallel| Guest.share(&job, parallel) else share(&job, workers - 1);
        cpu.FloatState.read().raising(job.raised.load(.monotonic)).restore();
    }
    if (forks != forks_before) return;
    pool.last_job_ended = nanoseconds(.MONOTONIC);
    pool.busy.store(false, .release);
}

/// A job on the threads of OpenMP, which are left as they were found.
const Guest = struct {
    job: *Job,
    caller: std.c.pthread_t,
    joined: Atomic(usize) = .init(1),
    was_shielded: bool = false,

    fn share(job: *Job, parallel: @typeInfo(Team).optional.child) void {
        var guest: Guest = .{ .job = job, .caller = std.c.pthread_self() };
        // A team of another size would stop or start threads. And new ones would inherit a raised shield.
        guest.was_shielded = job.caller.shield.lower();
        parallel(work, &guest, 0, 0);
    }

    fn work(pointer: *anyopaque) callconv(.c) void {
        const guest: *Guest = @ptrCast(@alignCast(pointer));
        if (std.c.pthread_self() == guest.caller) {
            if (guest.was_shielded) guest.job.caller.shield.raise();
            return guest.job.work(0);
        }
        const number = guest.joined.fetchAdd(1, .monotonic);
        if (number >= guest.job.workers) return;
        var shield: signals.Shield = .{};
        if (worker_svl_bytes != 0) shield.raise();
        defer _ = shield.lower();
        const own: cpu.FloatState = .read();
        defer own.restore();
        cpu.prepareWorker(worker_svl_bytes);
        guest.job.help(number);
    }
};

fn share(job: *Job, wanted: usize) void {
    while (pool.started < wanted and startWorker()) pool.started += 1;
    const helpers = @min(wanted, pool.started);
    const forks_before = forks;
    pool.job = job;
    pool.finished.store(0, .monotonic);
    pool.tickets.store(helpers, .seq_cst);
    if (pool.sleepers.load(.seq_cst) > 0) signal(&pool.tickets_offered, helpers);

    job.work(0);

    if (forks != forks_before) return;
    const joined = helpers - pool.tickets.swap(0, .acq_rel);
    var spinner: Spinner = .{};
    while (pool.finished.load(.acquire) < joined) {
        if (spinner.spin()) continue;
        sleepUntilFinished(joined);
        _ = job.caller.poll(0);
        if (forks != forks_before) return;
    }
}

fn signal(condition: *std.c.pthread_cond_t, times: usize) void {
    // Taking the mutex waits out a thread that has decided to sleep but is not yet asleep.
    _ = std.c.pthread_mutex_lock(&pool.mutex);
    _ = std.c.pthread_mutex_unlock(&pool.mutex);
    for (0..times) |_| _ = std.c.pthread_cond_signal(condition);
}

/// Sleeps until the workers have finished, or until it is time to poll for cancellation.
fn sleepUntilFinished(joined: usize) void {
    const deadline = nanoseconds(.REALTIME) + poll_ns;
    const time: std.c.timespec = .{
        .sec = @divFloor(deadline, std.time.ns_per_s),
        .nsec = @mod(deadline, std.time.ns_per_s),
    };
    _ = std.c.pthread_mutex_lock(&pool.mutex);
    defer _ = std.c.pthread_mutex_unlock(&pool.mutex);
    pool.caller_sleeps.store(true, .seq_cst);
    defer pool.caller_sleeps.store(false, .monotonic);
    if (pool.finished.load(.seq_cst) < joined) {
        _ = std.c.pthread_cond_timedwait(&pool.worker_finished, &pool.mutex, &time);
    }
}

fn startWorker() bool {
    var attributes: std.c.pthread_attr_t = undefined;
    if (std.c.pthread_attr_init(&attributes) != .SUCCESS) return false;
    defer _ = std.c.pthread_attr_destroy(&attributes);
    _ = std.c.pthread_attr_setstacksize(&attributes, stack_bytes);

    // A worker inherits this mask and keeps it, which leaves signals to the process's own threads.
    var shield: signals.Shield = .{};
    shield.raise();
    defer _ = shield.lower();

    var thread: std.c.pthread_t = undefined;
    if (std.c.pthread_create(&thread, &attributes, workerMain, null) != .SUCCESS) return false;
    _ = std.c.pthread_detach(thread);
    return true;
}

fn workerMain(_: ?*anyopaque) callconv(.c) ?*anyopaque {
    cpu.prepareWorker(worker_svl_bytes);
    var affinity: cpu.Affinity = .{};
    while (true) {
        const ticket = takeTicket();
        const job = pool.job;
        if (job.caller.has_affinity) affinity.adopt(&job.caller.affinity);
        job.help(ticket);
        _ = pool.finished.fetchAdd(1, .seq_cst);
        if (pool.caller_sleeps.load(.seq_cst)) signal(&pool.worker_finished, 1);
    }
}

fn takeTicket() usize {
    var spinner: Spinner = .{};
    while (true) {
        const ticket = pool.tickets.load(.monotonic);
        if (ticket > 0 and pool.tickets.cmpxchgWeak(ticket, ticket - 1, .acquire, .monotonic) == null) return ticket;
        if (spinner.spin()) continue;
        _ = std.c.pthread_mutex_lock(&pool.mutex);
        _ = pool.sleepers.fetchAdd(1, .seq_cst);
        if (pool.tickets.load(.seq_cst) == 0) _ = std.c.pthread_cond_wait(&pool.tickets_offered, &pool.mutex);
        _ = pool.sleepers.fetchSub(1, .monotonic);
        _ = std.c.pthread_mutex_unlock(&pool.mutex);
        spinner = .{};
    }
}

const Spinner = struct {
    deadline: i64 = 0,

    /// False once it is time to sleep instead.
    fn spin(spinner: *Spinner) bool {
        for (0..4) |_| std.atomic.spinLoopHint();
        const now = nanoseconds(.MONOTONIC);
        if (spinner.deadline == 0) spinner.deadline = now + spin_ns;
        return now < spinner.deadline;
    }
};

fn nanoseconds(clock: std.c.clockid_t) i64 {
    var time: std.c.timespec = undefined;
    _ = std.c.clock_gettime(clock, &time);
    return time.sec * std.time.ns_per_s + time.nsec;
}

const Tally = struct {
    runs: *[1000]Atomic(u32),

    fn count(tally: *const Tally, turn: Turn) void {
        for (if (turn.task) |one| tally.runs[one..][0..1] else tally.runs) |*runs| _ = runs.fetchAdd(1, .monotonic);
    }
};

test "every task runs once, job after job" {
    prepare(.{}, 0, 60 * std.time.ns_per_us);
    var runs: [1000]Atomic(u32) = @splat(.init(0));
    var never: Caller = .{};
    for (0..300) |round| {
        run(
            .{ .workers = 1 + round % 7, .tasks = runs.len, .is_brief = round % 2 == 0 },
            &never,
            &Tally{ .runs = &runs },
            Tally.count,
        );
    }
    for (runs) |count| try std.testing.expectEqual(300, count.raw);
}

test "a cancelled job stops between tasks" {
    prepare(.{}, 0, 60 * std.time.ns_per_us);
    var runs: [1000]Atomic(u32) = @splat(.init(0));
    var already: Caller = .{ .cancelled = .init(true) };
    run(.{ .workers = 2, .tasks = runs.len }, &already, &Tally{ .runs = &runs }, Tally.count);
    try std.testing.expectEqual(1, runs[0].raw);
    for (runs[1..]) |count| try std.testing.expectEqual(0, count.raw);
}

test "a brief job on its own starts no worker" {
    prepare(.{}, 0, 60 * std.time.ns_per_us);
    var runs: [1000]Atomic(u32) = @splat(.init(0));
    var never: Caller = .{};
    pool.last_job_ended = 0;
    const started = pool.started;
    run(.{ .workers = started + 2, .tasks = runs.len, .is_brief = true }, &never, &Tally{ .runs = &runs }, Tally.count);
    try std.testing.expectEqual(started, pool.started);
    for (runs) |count| try std.testing.expectEqual(1, count.raw);
}
