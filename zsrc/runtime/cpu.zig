//! What the CPU can do, and the floating-point state of a thread.
const builtin = @import("builtin");
const Topology = @import("topology.zig").Topology;
const system = if (builtin.os.tag == .macos) @import("macos.zig") else @import("linux.zig");
const is_arm = builtin.cpu.arch == .aarch64;

pub const Feature = @import("features.zig").Feature;
pub const Features = @import("features.zig").Features;
pub const prepareWorker = system.prepareWorker;
pub const Affinity = system.Affinity;
pub const currentCpu = system.currentCpu;

pub fn detectTopology() Topology {
    var topology = system.detectTopology();
    if (!is_arm) topology.family = @import("x86.zig").family();
    return topology;
}

pub fn detectFeatures() Features {
    if (is_arm) return system.armFeatures();
    var features = @import("x86.zig").features();
    features.setPresent(.rosetta, system.isTranslated());
    return features;
}

/// Of the calling thread. Needs SME.
pub fn streamingVectorBytes() i64 {
    if (!is_arm) return 0;
    // `rdsvl x0, #1`, by its encoding, since this file is compiled for CPUs without SME.
    return asm volatile (".inst 0x04bf5820"
        : [bytes] "={x0}" (-> i64),
    );
}

/// The floating-point exceptions that a product can raise, each at its bit of the status register.
pub const Exceptions = struct {
    pub const invalid: u64 = 1;
    pub const overflow: u64 = if (is_arm) 1 << 2 else 1 << 3;
    pub const underflow: u64 = if (is_arm) 1 << 3 else 1 << 4;
};

/// Rounding and flush modes, and exception flags. Entering streaming mode sets every flag.
pub const FloatState = struct {
    modes: u64,
    flags: u64 = 0,

    pub fn read() FloatState {
        if (is_arm) return .{ .modes = readRegister("fpcr"), .flags = readRegister("fpsr") };
        var mxcsr: u32 = undefined;
        asm volatile ("stmxcsr (%[to])"
            :
            : [to] "r" (&mxcsr),
            : .{ .memory = true });
        return .{ .modes = mxcsr };
    }

    /// Those of `Exceptions` whose flags are set.
    pub fn raised(state: FloatState) u64 {
        return (if (is_arm) state.flags else state.modes) & (Exceptions.invalid |
            Exceptions.overflow | Exceptions.underflow);
    }

    /// With the same flags, but rounding to nearest, keeping subnormals and trapping nothing.
    pub fn withStandardModes(state: FloatState) FloatState {
        const x86_flags, const x86_traps_off = .{ 0x3f, 0x1f80 };
        return if (is_arm)
            .{ .modes = 0, .flags = state.flags }
        else
            .{ .modes = state.modes & x86_flags | x86_traps_off };
    }

    pub fn roundsToNearest(state: FloatState) bool {
        return state.modes & (3 << if (is_arm) 22 else 13) == 0;
    }

    /// Has an Arm core give every NaN the same bits, as a matrix unit does, until the state is restored.
    pub fn useDefaultNan() void {
        if (!is_arm) return;
        const modes, const default_nan = .{ readRegister("fpcr"), 1 << 25 };
        if (modes & default_nan == 0) writeRegister("fpcr", modes | default_nan);
    }

    pub fn raising(state: FloatState, exceptions: u64) FloatState {
        return if (is_arm)
            .{ .modes = state.modes, .flags = state.flags | exceptions }
        else
            .{ .modes = state.modes | exceptions };
    }

    /// A write stalls the pipeline, so only what has changed is written.
    pub fn restore(state: FloatState) void {
        const now = read();
        if (is_arm) {
            if (now.modes != state.modes) writeRegister("fpcr", state.modes);
            if (now.flags != state.flags) writeRegister("fpsr", state.flags);
        } else if (now.modes != state.modes) {
            const mxcsr: u32 = @intCast(state.modes);
            asm volatile ("ldmxcsr (%[from])"
                :
                : [from] "r" (&mxcsr),
                : .{ .memory = true });
        }
    }

    fn readRegister(comptime name: []const u8) u64 {
        return asm volatile ("mrs %[value], " ++ name
            : [value] "=r" (-> u64),
            :
            : .{ .memory = true });
    }

    fn writeRegister(comptime name: []const u8, value: u64) void {
        asm volatile ("msr " ++ name ++ ", %[value]"
            :
            : [value] "r" (value),
            : .{ .memory = true });
    }
};
