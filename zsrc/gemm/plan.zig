//! How a problem is computed. A plan comes from the whole problem and never sees the thread count,
//! so the bits of a result cannot depend on that.
const matrix = @import("../matrix.zig");
const Direct = @import("Direct.zig");
const Nest = @import("Nest.zig");
const Problem = @import("Problem.zig");
const Split = @import("Split.zig");
const engine = @import("engine.zig");
const orientation = @import("orientation.zig");
const stack = @import("stack.zig");
const staging = @import("staging.zig");

pub const Plan = union(enum) {
    /// There is no product, and C = beta C.
    scale,
    /// One call of the kernel, with no loop around it.
    direct: Direct,
    /// Loops over cache blocks.
    blocked: Nest,
    /// Few outputs and a long k, whose pieces are summed apart and then added in order.
    split_k: Split,

    /// Also rewrites the problem into the form that the route wants.
    pub inline fn make(p: *Problem) Plan {
        if (p.hasNoProduct()) return .scale;
        if (p.terms != null) return .{ .blocked = .forTerms(p) };
        if (p.isStack()) stack.regroup(p);
        engine.choose(p);
        if (repaysMirror(p)) mirror(p);
        if (Direct.of(p)) |direct| return .{ .direct = direct };

        p.forgetUnusedStrides();
        const entry = chooseEntry(p);
        if (Split.of(p, entry)) |split| return .{ .split_k = split };
        return .{ .blocked = .make(p, entry, p.k) };
    }

    /// The loops that the route runs, if it has any.
    pub fn nest(plan: *const Plan) ?*const Nest {
        return switch (plan.*) {
            .scale, .direct => null,
            .blocked => |*loops| loops,
            .split_k => |*split| &split.nest,
        };
    }

    /// For `explain`, which tells the kinds of blocked product apart.
    pub fn name(plan: *const Plan, p: *const Problem) [:0]const u8 {
        return switch (plan.*) {
            .split_k => if (p.isGemv()) "gemv" else "split_k",
            .blocked => |loops| name: {
                if (p.terms != null) break :name "strassen";
                if (p.mirrors) break :name "syrk";
                if (p.isStack() and p.m == 1 and p.b.batch_stride == 0 and p.outer.len == 0) break :name if (p.n == 1) "gemv" else "thin";
                if (loops.widens_in_registers or p.isGemv()) break :name "gemv";
                if (p.isStack()) break :name "stack";
                if (p.prepacked != null) break :name "packed";
                const is_one_block = loops.blocks.mc >= p.m and loops.blocks.nc >= p.n and loops.blocks.kc >= p.k;
                if (is_one_block and @max(p.m, p.n, p.k) <= p.tuning.unit_direct_side) break :name "direct";
                break :name if (@min(p.m, p.n) <= p.tuning.thin_side) "thin" else "packed";
            },
            else => @tagName(plan.*),
        };
    }
};

fn repaysMirror(p: *const Problem) bool {
    const t = p.tuning;
    if (!p.isGram()) return false;
    const is_near = p.m *| p.m *| p.c.type.bytes() <= t.near_mirror_bytes;
    const is_large = !p.isStack() and p.m >= t.mirror_tiles * p.kernel.descriptor.nr and p.k >= t.mirror_depth >> @intFromBool(is_near) and @max(p.m, p.k) > t.direct_side;
    // Two complex triangles would round differently, and the result would not be quite symmetric.
    return (is_large or (p.a.type.isComplex() and p.m > 1)) and p.a.type.isBlas() and p.mayTranspose() and p.isPlain() and p.layer == null and matrix.equals(p.beta, 0);
}

fn mirror(p: *Problem) void {
    p.mirrors = true;
    p.c.structure = .symmetric;
    p.c.upper = p.c.isColumnMajor();
}

fn chooseEntry(p: *Problem) Nest.Entry {
    const usual = if (suitsGemv(p)) orientGemv(p) else orientBlocks(p);
    if (p.kernel.onUnit() or p.widens or p.prepacked != null or !p.mayTranspose()) return usual;
    if (p.a.structure != .general or p.b.structure != .general or p.a.conjugate or p.b.conjugate) return usual;
    if (isTooSmallToPack(p)) return .tiny;
    const entry = orientation.choose(p, usual);
    if (entry == .tiny or (entry == .gemv_by_rows and p.m > 1)) stack.makeItemsOfRows(p);
    return entry;
}

fn isTooSmallToPack(p: *const Problem) bool {
    const d = &p.kernel.descriptor;
    const is_in_place = d.b_in_place and (p.a.hasUnitStride() or p.m * p.k == 1) and (p.b.isRowMajor() or (p.n == 1 and p.b.isColumnMajor()));
    const window_bytes = 2 * d.lanes * p.a.type.bytes();
    const fits_windows = p.k <= d.window_depth and p.batch >= p.tuning.kernel.lane_table_items and
        @max(p.a.batch_stride, p.b.batch_stride, p.m * p.n * p.a.type.bytes()) <= window_bytes;
    // Its sums start from zero, so a chain must fit in one block.
    return p.isStack() and p.macs() <= (if (fits_windows) p.tuning.window_macs else p.tuning.tiny_macs) and p.k <= p.tuning.most_depth and d.tiny != null and p.isPlain() and !is_in_place;
}

fn suitsGemv(p: *const Problem) bool {
    if (!p.isGemv()) return false;
    // No kernel keeps complex dot products in order if they share a vector.
    return p.mayTranspose() or (p.m == 1 and (p.n == 1 or readsByRows(p)));
}

fn readsByRows(p: *const Problem) bool {
    return if (p.b.hasUnitStride()) !p.b.isColumnMajor() else staging.isByRows(p.b, p.k, p.n);
}

/// Makes A the vector. The whole matrix decides in which order it is read, and that choice is
/// carried to every block: the strides of a block one column wide could not tell.
fn orientGemv(p: *Problem) Nest.Entry {
    if (p.m > 1) p.transpose();
    const by_rows = readsByRows(p);
    const suits_unit = p.kernel.descriptor.gemv_by_rows != null and p.b.hasUnitStride() and !p.widens and (by_rows or !p.reproducible);
    if (!suits_unit) p.kernel = p.kernel.core;
    return if (by_rows) .gemv_by_rows else .gemv_by_dots;
}

/// Kernels write C a row at a time, so a column-major C is computed as its transpose.
fn orientBlocks(p: *Problem) Nest.Entry {
    if (p.prepacked != null or !p.mayTranspose()) return .block;
    if (p.n > 1 and p.c.isColumnMajor() and !p.c.isRowMajor()) p.transpose();
    // Transposed, a large column-major B becomes a row-major A, which needs no packing.
    const b_is_large = p.m <= p.tuning.thin_side and @min(p.n, p.k) >= p.tuning.swap_side;
    if (b_is_large and p.b.isColumnMajor() and p.kernel.descriptor.a_in_place and p.isPlain()) p.transpose();
    return .block;
}
