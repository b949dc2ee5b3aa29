//! Runs a function on a stack from the heap, for a caller that may have next to none of its own.
const std = @import("std");
const builtin = @import("builtin");
const ration = @import("scratch.zig").ration;

/// Several times what the library needs, since a signal's handler may run on it too.
const bytes = 96 << 10;

pub fn call(context: anytype, comptime function: fn (@TypeOf(context)) void) error{NoMemory}!void {
    try ration.ask();
    const memory = std.c.malloc(bytes) orelse return error.NoMemory;
    defer std.c.free(memory);
    const erased = struct {
        fn run(pointer: *anyopaque) callconv(.c) void {
            function(@ptrCast(@alignCast(pointer)));
        }
    };
    pysme_call_on_stack(context, erased.run, @intFromPtr(memory) + bytes);
}

extern fn pysme_call_on_stack(
    argument: *anyopaque,
    function: *const fn (*anyopaque) callconv(.c) void,
    top: usize,
) void;

// The frame pointer remembers the old stack.
comptime {
    const name = if (builtin.os.tag == .macos) "_pysme_call_on_stack" else "pysme_call_on_stack";
    const hidden = if (builtin.os.tag == .macos) ".private_extern " else ".hidden ";
    asm (".text\n.p2align 4\n.globl " ++ name ++ "\n" ++ hidden ++ name ++ "\n" ++
            name ++ ":\n" ++ if (builtin.cpu.arch == .aarch64)
            \\ stp x29, x30, [sp, #-16]!
            \\ mov x29, sp
            \\ mov sp, x2
            \\ blr x1
            \\ mov sp, x29
            \\ ldp x29, x30, [sp], #16
            \\ ret
        else
            \\ pushq %rbp
            \\ movq %rsp, %rbp
            \\ movq %rdx, %rsp
            \\ callq *%rsi
            \\ leave
            \\ retq
    );
}
