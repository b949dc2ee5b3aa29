//! Fewer multiplications, for callers who ask: seven products of halves in place of eight, once or
//! twice over, and three real products in place of a complex one's four. After Huang et al.
//! (arXiv:1605.01078), each product adds up its own operands, so nothing large is kept.
const Call = @import("../Call.zig");
const Kernel = @import("../kernel.zig").Kernel;
const matrix = @import("../matrix.zig");
const Job = @import("Job.zig");
const Problem = @import("Problem.zig");
const Terms = @import("Terms.zig");
const Matrix = matrix.Matrix;

/// For each product, the signs of the quarters of A, B and C, row by row.
const seven = [7][3][4]i8{
    .{ .{ 1, 0, 0, 1 }, .{ 1, 0, 0, 1 }, .{ 1, 0, 0, 1 } },
    .{ .{ 0, 0, 1, 1 }, .{ 1, 0, 0, 0 }, .{ 0, 0, 1, -1 } },
    .{ .{ 1, 0, 0, 0 }, .{ 0, 1, 0, -1 }, .{ 0, 1, 0, 1 } },
    .{ .{ 0, 0, 0, 1 }, .{ -1, 0, 1, 0 }, .{ 1, 0, 1, 0 } },
    .{ .{ 1, 1, 0, 0 }, .{ 0, 0, 0, 1 }, .{ -1, 1, 0, 0 } },
    .{ .{ -1, 0, 1, 0 }, .{ 1, 1, 0, 0 }, .{ 0, 0, 0, 1 } },
    .{ .{ 0, 1, 0, -1 }, .{ 0, 0, 1, 1 }, .{ 1, 0, 0, 0 } },
};
/// The product that first writes each quarter of C.
const first_writers = [4]usize{ 0, 2, 1, 0 };
/// For each product, the factors of the real and imaginary parts of both operands, and then of C.
const three = [3][2]matrix.Factor{ .{ .{ 1, 0 }, .{ 1, -1 } }, .{ .{ 0, 1 }, .{ -1, -1 } }, .{ .{ 1, 1 }, .{ 0, 1 } } };
const most_levels = 2;
/// For a problem that is only measured or planned.
const no_terms: Terms = undefined;

const Scheme = struct {
    levels: u2,
    /// The real one that multiplies.
    kernel: *const Kernel,

    /// Null where the usual way is as fast. The problem may be transposed.
    fn of(call: *const Call, p: *Problem) ?Scheme {
        const t = p.tuning;
        if (!p.a.type.isBlas() or p.widens or !p.isPlain() or p.isGram() or !p.hasNoFactors()) return null;
        if (!p.a.hasUnitStride() or !p.b.hasUnitStride() or !p.c.hasUnitStride()) return null;
        const side = @min(p.m, p.n, p.k);
        const least = if (p.kernel.onUnit()) t.unit_strassen_side else t.strassen_side;
        var levels: u2 = 0;
        while (levels < most_levels and side >> (levels + 1) >= least) levels += 1;
        const least_complex = if (p.kernel.onUnit()) t.unit_three_products_side else t.three_products_side;
        if (levels == 0 and !(p.a.type.isComplex() and side >= least_complex)) return null;
        if (!p.c.isRowMajor()) p.transpose();
        return .{ .levels = levels, .kernel = call.machine.kernel(p.a.type.realPart(), p.a.type.realPart(), .usual) catch return null };
    }

    /// One of the products, at a depth of the recursion.
    fn part(scheme: Scheme, item: *const Problem, level: u2, terms: *const Terms) Problem {
        var p = item.*;
        inline for (.{ &p.m, &p.n, &p.k }) |side| side.* = (side.* >> scheme.levels) << (scheme.levels - level);
        p.kernel = scheme.kernel;
        p.terms = terms;
        return p;
    }
};

pub fn multiply(call: *Call, p: *Problem) Call.Error!void {
    const scheme = Scheme.of(call, p) orelse return Job.multiply(call, p);
    var items_left: matrix.Range = .{ .end = p.items() };
    while (p.takeItems(&items_left, 1)) |item| {
        const is_complex = p.a.type.isComplex();
        for (three[0..if (is_complex) 3 else 1], 0..) |factors, index| {
            var terms: Terms = .{ .adder = &p.kernel.core.descriptor, .a = .{ .count = 1 }, .b = undefined, .c = .{ .count = 1 } };
            terms.a.terms[0] = .{ .factor = factors[0] };
            terms.b = terms.a;
            terms.c.terms[0] = .{ .factor = factors[1], .is_unwritten = index == 0 };
            try descend(call, scheme, &item, 0, &terms);
        }
        const even = scheme.part(&item, 0, &no_terms);
        try addEdges(call, &item, even.m, even.n, even.k);
    }
}

/// For `explain`. All the products have the same plan.
pub fn takeOneProduct(call: *const Call, p: *Problem) void {
    const scheme = Scheme.of(call, p) orelse return;
    var items: matrix.Range = .{ .end = 1 };
    p.* = scheme.part(&p.takeItems(&items, 1).?, scheme.levels, &no_terms);
}

fn descend(call: *Call, scheme: Scheme, item: *const Problem, level: u2, terms: *const Terms) Call.Error!void {
    var p = scheme.part(item, level, terms);
    if (level == scheme.levels) return Job.multiply(call, &p);
    for (seven, 0..) |signs, product| try descend(call, scheme, item, level + 1, &.{
        .adder = terms.adder,
        .a = quarters(&terms.a, p.a, p.m, p.k, signs[0], product),
        .b = quarters(&terms.b, p.b, p.k, p.n, signs[1], product),
        .c = quarters(&terms.c, p.c, p.m, p.n, signs[2], product),
    });
}

fn quarters(sum: *const Terms.Sum, m: Matrix, rows: i64, columns: i64, signs: [4]i8, product: usize) Terms.Sum {
    var finer: Terms.Sum = .{};
    for (sum.terms[0..sum.count]) |term| for (signs, first_writers, [_]i64{ 0, 1, 2, 3 }) |sign, first_writer, quarter| {
        if (sign == 0) continue;
        finer.terms[finer.count] = .{
            .data = term.data +% m.at((quarter >> 1) * (rows >> 1), (quarter & 1) * (columns >> 1)).data -% m.data,
            .factor = .{ term.factor[0] * matrix.real(sign), term.factor[1] * matrix.real(sign) },
            .is_unwritten = term.is_unwritten and first_writer == product,
        };
        finer.count += 1;
    };
    return finer;
}

/// What halving has left over goes the usual way: some depth, some columns and some rows.
fn addEdges(call: *Call, item: *const Problem, m: i64, n: i64, k: i64) Call.Error!void {
    for ([_][6]i64{ .{ 0, m, 0, n, k, 1 }, .{ 0, m, n, item.n, 0, 0 }, .{ m, item.m, 0, item.n, 0, 0 } }) |edge| {
        const top, const bottom, const left, const right, const depth, const beta = edge;
        var p = item.*;
        p.m, p.n, p.k = .{ bottom - top, right - left, item.k - depth };
        p.a, p.b, p.c = .{ item.a.at(top, depth), item.b.at(depth, left), item.c.at(top, left) };
        p.beta = .{ matrix.real(beta), 0 };
        try Job.multiply(call, &p);
    }
}
