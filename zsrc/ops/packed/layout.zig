//! The sizes and places of narrow weights, which move.h describes. They are stored in files just as they lie.
const std = @import("std");
const Narrow = @import("../../contract/move.zig").Narrow;
const matrix = @import("../../matrix.zig");
const lanes = Narrow.lanes;

/// Every field is a whole number, since it may come from a file.
pub const Layout = extern struct {
    k: i64,
    n: i64,
    group_size: i64,
    storage: i64,
    type: i64,
    factor_type: i64,
    code_offset: i64,
    has_shifts: i64,
    has_offsets: i64,
    is_plain: i64,
    suits_unit: i64,
    rounds_a: i64,

    pub fn of(w: *const Narrow, k: i64, n: i64, rounds_a: bool) Layout {
        return .{
            .k = k,
            .n = n,
            .group_size = w.group_size,
            .storage = @backingInt(w.storage),
            .type = @backingInt(w.value_type),
            .factor_type = @backingInt(w.factor_type),
            .code_offset = w.code_offset,
            .has_shifts = @intFromBool(w.shifts != 0),
            .has_offsets = @intFromBool(w.has_offsets),
            .is_plain = @intFromBool(w.is_plain),
            .suits_unit = @intFromBool(w.suits_unit),
            .rounds_a = @intFromBool(rounds_a),
        };
    }

    /// The weights, with no address yet. Null if no weights could have this layout.
    pub fn checked(l: Layout) ?Narrow {
        if (l.k < 0 or l.n < 0 or !fitsInMemory(
            l.k,
            l.n,
        ) or l.group_size < 1 or l.group_size > @max(l.k, 1)) return null;
        const storage = std.enums.fromInt(matrix.Storage, l.storage) orelse return null;
        const value_type = std.enums.fromInt(matrix.Type, l.type) orelse return null;
        const factor_type = std.enums.fromInt(matrix.Type, l.factor_type) orelse return null;
        const flags = l.has_shifts | l.has_offsets | l.is_plain | l.suits_unit | l.rounds_a;
        if (flags | 1 != 1 or !value_type.isRealFloat() or l.has_offsets > l.has_shifts) return null;
        if (factor_type != .f16 and factor_type != .f32 and (factor_type != .f64 or value_type != .f64)) return null;
        if (l.code_offset != 0 and l.code_offset != storage.half()) return null;
        if (storage.float()) |stored| {
            if (l.has_shifts != 0 or (value_type.isHalf() and value_type != stored)) return null;
        } else {
            if (value_type.isHalf() and l.is_plain | l.suits_unit != 0) return null;
            if (l.is_plain != 0 and l.has_shifts != 0 and (l.has_offsets == 0 or l.code_offset != 0)) return null;
            if (l.suits_unit != 0 and !hasWholeGroups(l.k, l.group_size, unit_group_multiple)) return null;
        }
        var w = unplaced(l.k, l.group_size, storage, value_type, factor_type);
        w.code_offset, w.has_offsets = .{ @intCast(l.code_offset), l.has_offsets != 0 };
        w.is_plain, w.suits_unit = .{ l.is_plain != 0, l.suits_unit != 0 };
        return if (l.rounds_a == 0 or suitsRounding(&w, l.k)) w else null;
    }
};

pub const unit_group_multiple = 8;

/// Within any address space, and far enough from overflow in the sizes that follow.
pub fn fitsInMemory(k: i64, n: i64) bool {
    return @max(k, 1) *| @max(n, 1) <= 1 << 48;
}

pub fn hasWholeGroups(k: i64, group_size: i64, multiple: i64) bool {
    return group_size >= k or @mod(group_size, multiple) == 0;
}

pub fn suitsRounding(w: *const Narrow, k: i64) bool {
    const has_segments = w.group_size == 16 or hasWholeGroups(k, w.group_size, 32);
    return w.storage.float() == null and w.value_type != .f64 and has_segments;
}

pub fn unplaced(
    k: i64,
    group_size: i64,
    storage: matrix.Storage,
    value_type: matrix.Type,
    factors: matrix.Type,
) Narrow {
    return .{
        .codes = 0,
        .panel_bytes = Narrow.rowOffset(storage, matrix.roundUp(k, Narrow.depth_multiple)),
        .factor_panel_bytes = if (storage.float() == null) @divCeil(k, group_size) * lanes * factors.bytes() else 0,
        .group_size = group_size,
        .storage = storage,
        .factor_type = factors,
        .value_type = value_type,
        .code_offset = storage.half(),
    };
}

pub fn bytes(w: *const Narrow, n: i64, has_shifts: bool) i64 {
    return @divCeil(n, lanes) * (w.panel_bytes + (w.factor_panel_bytes << @intFromBool(has_shifts)));
}

pub fn place(w: *Narrow, n: i64, has_shifts: bool, address: usize) void {
    const panels = @divCeil(n, lanes);
    w.codes = address;
    w.scales = if (w.storage.float() == null) matrix.offset(address, panels * w.panel_bytes) else 0;
    w.shifts = if (has_shifts) matrix.offset(w.scales, panels * w.factor_panel_bytes) else 0;
}
