//! A sink takes the sums of a product, one finished section at a time, while they are in the cache.
//!
//! Each kind is a struct in sinks/, with a line in `Sink`. It has a function `finish(sink, section)`. It may
//! also have `bias`, `isDecided` and `allowance`. That returns an `Allowance` of engine/Shape.zig, which lets the
//! planner do more than is safe for any sink.
const Engine = @import("../engine/Engine.zig");
const Shape = @import("../engine/Shape.zig");
const matrix = @import("../matrix.zig");
const Matrix = matrix.Matrix;

/// Some rows and columns of the result, in each of `shape.batch` items. Every element comes in exactly one
/// section, unless the shape's region leaves it out. Items come in any order, and are told apart only by where
/// they lie in C. Unless the sink allows `cuts_rows`, one thread gets all the sections of a row, from left to right.
pub const Section = struct {
    engine: *const Engine,
    /// Its `c` is the view that the operation gave, moved on to the first of these items.
    shape: *const Shape,
    rows: matrix.Range,
    columns: matrix.Range,
    /// Row-major sums of the engine's `multiply.sum_type`, without alpha or beta. Their element (0, 0) is the
    /// section's corner. Null if there is no product, as for k = 0, so that every sum is zero.
    sums: ?Matrix,
    /// Whether `sums` is C itself, with both factors applied. That needs the allowance `sums_in_c`.
    is_in_c: bool = false,
    /// Whether the kernel has added the sink's `bias`.
    has_bias: bool = false,

    /// The corner of the section in C.
    pub fn corner(section: *const Section) Matrix {
        return section.shape.c.at(section.rows.start, section.columns.start);
    }
};

pub const Sink = union(enum) {
    store: @import("sinks/Store.zig"),
    mirror: @import("sinks/Mirror.zig"),
    truth: @import("sinks/Truth.zig"),
    layer: @import("sinks/Layer.zig"),
    parts: @import("sinks/Parts.zig"),
    sift: @import("sinks/Sift.zig"),

    pub fn allowance(sink: *const Sink) Shape.Allowance {
        switch (sink.*) {
            inline else => |*own| return if (@hasDecl(@TypeOf(own.*), "allowance")) own.allowance() else .{},
        }
    }

    /// Several threads may call this at once, for different sections.
    pub fn finish(sink: *const Sink, section: *const Section) void {
        switch (sink.*) {
            inline else => |*own| own.finish(section),
        }
    }

    /// What the sink would add to the sums first of all, if anything. A kernel may do that for it.
    pub fn bias(sink: *const Sink, shape: *const Shape) ?Matrix {
        switch (sink.*) {
            inline else => |*own| return if (@hasDecl(@TypeOf(own.*), "bias")) own.bias(shape) else null,
        }
    }

    /// Whether no further term could change what the sink makes of these unfinished sums.
    pub fn isDecided(sink: *const Sink, section: *const Section) bool {
        switch (sink.*) {
            inline else => |*own| return @hasDecl(@TypeOf(own.*), "isDecided") and own.isDecided(section),
        }
    }
};
