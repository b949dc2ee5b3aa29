//! The Fortran routines inside libpysme itself, where only the patch can find them. They stand in for those of
//! another library, and so compute through the wary functions of pysme_private.h.
const std = @import("std");
const api = @import("../api/types.zig");
const drivers = @import("drivers.zig");
const level3 = @import("level3.zig");
const table = @import("table.zig");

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

/// A routine as a function of the list of its arguments, which are all addresses.
fn Listed(comptime routine: table.Routine) type {
    return struct {
        fn call(arguments: [*]const usize) callconv(.c) api.Verdict {
            if (routine.family.arguments) |names| {
                const places = &comptime drivers.placesOf(names, routine.element.isComplex());
                return drivers.Call.run(.{ .arguments = arguments, .places = places, .element = routine.element });
            }
            const function = routine.Functions(c_int).fortran;
            var typed: std.meta.ArgsTuple(@TypeOf(function)) = undefined;
            inline for (&typed, 0..) |*argument, place| {
                argument.* = if (@TypeOf(argument.*) == usize) arguments[place] else @ptrFromInt(arguments[place]);
            }
            return @call(.auto, function, typed);
        }
    };
}

export fn _pysme_fortran_routine(index: usize, result: *api.FortranRoutine) void {
    inline for (table.routines, 0..) |routine, place| if (index == place) {
        result.* = .{
            .name = comptime routine.name(),
            .family = comptime routine.bareName(),
            .function = Listed(routine).call,
            .type = routine.element,
            .depth = routine.family.depth,
            .sizes = routine.family.sizes,
            .length = routine.family.length,
        };
    };
}
