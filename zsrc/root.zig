//! libpysme. Its C API is in api/. The declarations here are public only for the native benchmark.
pub const Machine = @import("api/Machine.zig");
pub const contract = @import("contract/multiply.zig");
pub const engines = @import("engine/table.zig");
pub const matrix = @import("matrix.zig");
pub const products = @import("api/products.zig");

comptime {
    _ = products;
    _ = @import("api/describe.zig");
    _ = @import("api/explain.zig");
    _ = @import("api/packing.zig");
    _ = @import("api/search.zig");
    _ = @import("api/settings.zig");
    _ = @import("api/systems.zig");
    _ = @import("api/wary.zig");
    _ = @import("fortran/stand_in.zig");
}

test {
    _ = @import("api/scratch_test.zig");
    _ = @import("api/tuning.zig");
    _ = @import("contract/conformance/all.zig");
    _ = @import("engine/cores/cut.zig");
    _ = @import("engine/units/blocks.zig");
    _ = @import("magnitudes.zig");
    _ = @import("ops/linalg/determinant.zig");
    _ = @import("ops/sharing/schedule_test.zig");
    _ = @import("runtime/Seats.zig");
    _ = @import("runtime/axes.zig");
    if (@import("builtin").os.tag == .linux) _ = @import("runtime/linux.zig");
    _ = @import("runtime/macos.zig");
    _ = @import("runtime/pool.zig");
    _ = @import("runtime/topology.zig");
}
