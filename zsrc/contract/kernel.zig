//! The kernel contract, in its six parts. layout_check.zig holds them to the C headers.
pub const multiply = @import("multiply.zig");
pub const move = @import("move.zig");
pub const finish = @import("finish.zig");
pub const factor = @import("factor.zig");
pub const decompose = @import("decompose.zig");
pub const search = @import("search.zig");

pub const Kernel = extern struct {
    multiply: multiply.Multiplier = undefined,
    move: move.Mover = .{},
    finish: finish.Finisher = .{},
    factor: factor.Factorer = .{},
    decompose: decompose.Decomposer = .{},
    search: search.Searcher = .{},
};
