//! Keeps signals away from a thread that is in streaming mode.
//!
//! From macOS 15.4, returning from a handler that interrupted streaming code zeroes most of each
//! vector register, and the result is silently wrong. A signal that is held back stays pending, and
//! arrives as soon as the shield is lowered.
//!
//! Computing again after a signal is no way out: the handler itself starts in streaming mode, and
//! dies at its first NEON instruction.
const std = @import("std");

/// Every signal but those of a fault in the thread itself, which cannot wait.
var asynchronous: std.c.sigset_t = undefined;

/// Call before any shield is raised.
pub fn prepare() void {
    _ = std.c.sigfillset(&asynchronous);
    for ([_]std.c.SIG{ .SEGV, .BUS, .ILL, .FPE, .TRAP, .SYS }) |fault| _ = std.c.sigdelset(&asynchronous, fault);
}

extern "c" fn pthread_sigmask(how: c_int, set: *const std.c.sigset_t, before: ?*std.c.sigset_t) c_int;

pub const Shield = struct {
    is_up: bool = false,
    before: std.c.sigset_t = undefined,

    pub fn raise(shield: *Shield) void {
        if (shield.is_up) return;
        _ = pthread_sigmask(std.c.SIG.BLOCK, &asynchronous, &shield.before);
        shield.is_up = true;
    }

    /// Gives the thread its own mask back, and says whether there was anything to do.
    pub fn lower(shield: *Shield) bool {
        if (!shield.is_up) return false;
        shield.is_up = false;
        _ = pthread_sigmask(std.c.SIG.SETMASK, &shield.before, null);
        return true;
    }
};
