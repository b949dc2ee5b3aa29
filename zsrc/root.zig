//! libpysme. The C API is in abi.zig; the rest is public only for the native benchmark.
pub const abi = @import("abi.zig");
pub const Machine = @import("Machine.zig");
pub const blocking = @import("gemm/blocking.zig");
pub const kernel = @import("kernel.zig");
pub const matrix = @import("matrix.zig");

comptime {
    _ = abi;
    _ = @import("describe.zig");
    _ = @import("blas/lookup.zig");
    _ = @import("blas/wary.zig");
}

test {
    _ = @import("conformance_test.zig");
    _ = @import("gemm/schedule_test.zig");
    _ = @import("gemm/blocking.zig");
    _ = @import("magnitudes.zig");
    _ = @import("lapack/determinant.zig");
    _ = @import("runtime/topology.zig");
    if (@import("builtin").os.tag == .linux) _ = @import("runtime/linux.zig");
    _ = @import("runtime/macos.zig");
    _ = @import("runtime/pool.zig");
}
