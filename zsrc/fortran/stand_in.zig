//! The routines inside libpysme itself, where only the patch can find them. They stand in for those of
//! another library, and so compute through the wary functions of pysme_private.h.
const std = @import("std");
const api = @import("../api/types.zig");
const Call = @import("Call.zig");
const drivers = @import("drivers.zig");
const level3 = @import("level3.zig");
const table = @import("table.zig");
const vectors = @import("vectors.zig");

extern fn _pysme_level3_wary(api.Routine, *const api.Product) api.Verdict;
extern fn _pysme_solve_each_wary([*]const api.System, count: usize, *api.Failure) api.Verdict;
extern fn _pysme_replace_factors_wary(*const api.System) api.Verdict;
extern fn _pysme_decompose_wary(*const api.Decomposition, count: *i64) api.Verdict;

pub fn multiply(family: level3.Family, p: *const api.Product) api.Verdict {
    return _pysme_level3_wary(family.routine(), p);
}

pub fn solve(systems: []const api.System, failure: *api.Failure) api.Verdict {
    return _pysme_solve_each_wary(systems.ptr, systems.len, failure);
}

pub fn replaceFactors(system: api.System) api.Verdict {
    return _pysme_replace_factors_wary(&system);
}

pub fn decompose(given: *const api.Decomposition, count: *i64) api.Verdict {
    return _pysme_decompose_wary(given, count);
}

/// Calls a function of any signature with arguments as they came in registers and on the stack.
fn callWith(comptime function: anytype, given: *const api.Arguments) api.Verdict {
    var typed: std.meta.ArgsTuple(@TypeOf(function)) = undefined;
    comptime var words = 0;
    comptime var reals = 0;
    inline for (&typed) |*argument| {
        const is_real = @typeInfo(@TypeOf(argument.*)) == .float;
        const source = if (is_real) &given.reals[reals] else &given.words[words];
        argument.* = @as(*const @TypeOf(argument.*), @ptrCast(source)).*;
        if (is_real) reals += 1 else words += 1;
    }
    return @call(.never_inline, function, typed);
}

fn StandIn(comptime routine: table.Routine) type {
    return struct {
        fn call(given: *api.Arguments) callconv(.c) api.Verdict {
            if (routine.family.named) |named| {
                const both = &comptime [2]Call.Places{ routine.places(false), routine.places(true) };
                const own: Call = .{
                    .given = given,
                    .places = &both[@intFromBool(given.is_cblas)],
                    .element = routine.element,
                };
                const file = if (routine.family.depth == .vectors) vectors else drivers;
                return @field(file, named.function)(own) orelse .doubtful;
            }
            inline for (.{ c_int, i64 }) |Size| if (given.is_wide == (Size == i64)) {
                const Functions = routine.Functions(Size);
                if (comptime routine.isLevel3()) if (given.is_cblas) return callWith(Functions.cblas, given);
                return callWith(Functions.fortran, given);
            };
            unreachable;
        }
    };
}

const described: [table.routines.len]api.FortranRoutine = list: {
    @setEvalBranchQuota(10_000_000);
    var list: [table.routines.len]api.FortranRoutine = undefined;
    for (&list, table.routines) |*entry, routine| entry.* = .{
        .name = routine.name(),
        .family = routine.bareName(),
        .function = StandIn(routine).call,
        .type = routine.element,
        .result_type = if (routine.family.returns == .real) routine.element.realPart() else routine.element,
        .returns = routine.family.returns != .nothing,
        .depth = routine.family.depth,
        .sizes = .{ routine.sizes(false), routine.sizes(true) },
        .length = routine.family.length,
    };
    break :list list;
};

export fn _pysme_fortran_routine(index: usize, result: *api.FortranRoutine) void {
    result.* = described[index];
}
