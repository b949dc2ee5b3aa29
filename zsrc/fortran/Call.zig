//! A call of a routine that is described by the names of its arguments. So one function can serve all the routines that
//! do the same thing, in every type, as Fortran or CBLAS, and with sizes of either width.
const Call = @This();
const std = @import("std");
const api = @import("../api/types.zig");
const Matrix = api.matrix.Matrix;
const Type = api.matrix.Type;

given: *api.Arguments,
places: *const Places,
element: Type,

/// As the documentation of BLAS and LAPACK has them.
pub const Name = enum {
    // zig fmt: off
    order, itype, jobz, jobu, jobvt, range, uplo, trans, diag, m, n, nrhs, alpha, real_alpha, beta,
    a, lda, b, ldb, x, incx, y, incy, result, vl, vu, il, iu, abstol, found, w, z, ldz,
    s, u, ldu, vt, ldvt, rcond, rank, isuppz, work, lwork, rwork, lrwork, iwork, liwork, ifail, info,
    // zig fmt: on
};

/// Among the words of the arguments, counted from 1. It is 0 for one that is not there.
pub const Places = std.EnumArray(Name, u8);

pub fn placesOf(comptime names: []const u8, comptime is_complex: bool, comptime is_cblas: bool) Places {
    @setEvalBranchQuota(1_000_000);
    var places: Places = .initFill(0);
    var words, var place: u8 = .{ std.mem.tokenizeScalar(u8, names, ' '), 0 };
    while (words.next()) |word| {
        const name = @field(Name, word);
        const is_word = switch (name) {
            .rwork, .lrwork => is_complex,
            .order => is_cblas,
            .result => is_cblas and is_complex,
            .alpha, .beta => !is_cblas or is_complex,
            .real_alpha => !is_cblas,
            else => true,
        };
        place += @intFromBool(is_word);
        if (is_word) places.set(name, place);
    }
    return places;
}

pub fn has(call: Call, name: Name) bool {
    return call.places.get(name) != 0;
}

pub fn address(call: Call, name: Name) usize {
    return call.given.words[call.places.get(name) - 1];
}

pub fn size(call: Call, name: Name) i64 {
    const word = &call.given.words[call.places.get(name) - 1];
    const at = if (call.given.is_cblas) @intFromPtr(word) else word.*;
    return if (call.given.is_wide) @as(*const i64, @ptrFromInt(at)).* else @as(*const i32, @ptrFromInt(at)).*;
}

pub fn put(call: Call, name: Name, index: usize, value: i64) void {
    if (call.given.is_wide)
        @as([*]i64, @ptrFromInt(call.address(name)))[index] = value
    else
        @as([*]i32, @ptrFromInt(call.address(name)))[index] = @intCast(value);
}

/// Null if it is none of those allowed. CBLAS numbers them from the first of each kind of flag.
pub fn letter(call: Call, name: Name, allowed: []const u8) ?u8 {
    if (call.given.is_cblas) {
        const number = @as(u32, @truncate(call.address(name))) -% @as(u32, switch (name) {
            .order => 101,
            .trans => 111,
            .uplo => 121,
            else => 131,
        });
        return if (number < allowed.len) allowed[number] else null;
    }
    const given = std.ascii.toUpper(@as(*const u8, @ptrFromInt(call.address(name))).*);
    return allowed[std.mem.findScalar(u8, allowed, given) orelse return null];
}

/// CBLAS passes a real factor in a floating-point register.
pub fn factor(call: Call, name: Name) api.matrix.Factor {
    const element = if (name == .real_alpha) call.element.realPart() else call.element;
    const at = if (call.has(name)) call.address(name) else @intFromPtr(&call.given.reals[@intFromBool(name == .beta)]);
    return byColumns(at, element, 1).get(0, 0);
}

pub fn reals(call: Call, name: Name) Matrix {
    return byColumns(call.address(name), call.element.realPart(), 0);
}

/// Null if its leading dimension is too short.
pub fn view(call: Call, name: Name, leading: Name, rows: i64) ?Matrix {
    if (call.size(leading) < @max(rows, 1)) return null;
    return byColumns(call.address(name), call.element, call.size(leading));
}

pub fn byColumns(data: usize, element: Type, rows: i64) Matrix {
    return .{ .data = data, .row_stride = element.bytes(), .column_stride = rows *| element.bytes(), .type = element };
}
