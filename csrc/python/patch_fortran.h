// What stands in for the Fortran routines that SciPy calls. Each passes its arguments to libpysme's
// routine of the same name, or to the original if they are illegal or the work is tiny.
#pragma once

#include <array>

#include "pysme_private.h"
#include "tally.h"

namespace patch {

// Every argument is a pointer, and gemm has the most. A routine ignores those that it does not
// have, and the others leave room for the lengths that Fortran passes with its letters.
#define FORTRAN_PARAMETERS                                                                         \
    int *a, int *b, int *c, int *d, int *e, int *f, int *g, int *h, int *i, int *j, int *k,        \
        int *l, int *m, int *n, int *o
#define FORTRAN_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o
// Only those of BLAS return anything: whether they did the work.
using Routine = bool (*)(FORTRAN_PARAMETERS);

struct Family {
    const char *name;
    // The places, counted from 1, of the sizes that describe a call, of LAPACK's `info`, and of the
    // length of its workspace, which is -1 in a call that only asks for that.
    uint8_t sizes[3], info, length = 0;
};

constexpr Family FAMILIES[] = {
    {"gemm", {3, 4, 5}, 0},  {"symm", {3, 4}, 0},     {"hemm", {3, 4}, 0},
    {"syrk", {3, 3, 4}, 0},  {"herk", {3, 3, 4}, 0},  {"syr2k", {3, 3, 4}, 0},
    {"her2k", {3, 3, 4}, 0}, {"trmm", {5, 6}, 0},     {"trsm", {5, 6}, 0},
    {"potrf", {2, 2}, 5},    {"potrs", {2, 3}, 8},    {"posv", {2, 3}, 8},
    {"getrf", {1, 2}, 6},    {"getrs", {2, 3}, 9},    {"gesv", {1, 2}, 8},
    {"getri", {1, 1}, 7, 6}, {"trtrs", {4, 5}, 10},   {"geqrf", {1, 2}, 8, 7},
    {"orgqr", {1, 2}, 9, 8}, {"ungqr", {1, 2}, 9, 8},
};
constexpr char TYPE_LETTERS[] = "sdcz";
constexpr size_t ROUTINE_COUNT = 4 * std::size(FAMILIES);
// If the sizes of a call multiply to less, or those of a gemm or a rank update to less than the
// second, the other library is done before pysme has made a plan.
constexpr double LEAST_AREA = 32 * 32, LEAST_VOLUME = 24 * 24 * 24;
// LAPACKE's `info` for a lack of memory. Something may have been written by then.
constexpr int NO_MEMORY_INFO = -1010;

inline Routine our_routines[ROUTINE_COUNT], original_routines[ROUTINE_COUNT];

[[gnu::noinline]] inline void call_routine(FORTRAN_PARAMETERS, size_t index) {
    const Family &family = FAMILIES[index / 4];
    // Place 0 stands for an argument that the routine lacks.
    const int none = 0, *const given[] = {&none, FORTRAN_ARGUMENTS};
    const int rows = *given[family.sizes[0]], columns = *given[family.sizes[1]],
              depth = *given[family.sizes[2]];
    const auto work = [&] {
        const bool is_done = our_routines[index](FORTRAN_ARGUMENTS);
        return family.info ? *given[family.info] >= 0 || *given[family.info] == NO_MEMORY_INFO
                           : is_done;
    };
    const double area = double(rows) * columns;
    const bool is_worthwhile =
        (family.sizes[2] ? area * depth >= LEAST_VOLUME : area >= LEAST_AREA) ||
        pysme_get_reproducible();
    if (!is_worthwhile || *given[family.length] == -1 ||
        !tally::taking(family.name, index % 4, 1, rows, columns, depth, work))
        original_routines[index](FORTRAN_ARGUMENTS);
}

template <size_t index> bool routine(FORTRAN_PARAMETERS) {
    return call_routine(FORTRAN_ARGUMENTS, index), true;
}

template <size_t... indices> constexpr auto all_routines(std::index_sequence<indices...>) {
    return std::array<Routine, ROUTINE_COUNT>{routine<indices>...};
}

// `find` gives the address of the routine with a name, or 0. Returns a stand-in for each address.
// There is only one for each name, so a second library's routine gets none.
inline py::dict fortran_stand_ins(py::handle find) {
    constexpr auto stand_ins = all_routines(std::make_index_sequence<ROUTINE_COUNT>());
    py::dict swaps;
    for (size_t index = 0; index < ROUTINE_COUNT; index++) {
        const std::string name = TYPE_LETTERS[index % 4] + std::string(FAMILIES[index / 4].name);
        our_routines[index] = reinterpret_cast<Routine>(_pysme_fortran_routine(name.c_str()));
        const auto found =
            reinterpret_cast<Routine>(our_routines[index] ? find(name).cast<uintptr_t>() : 0);
        if (!original_routines[index]) original_routines[index] = found;
        if (found && found == original_routines[index])
            swaps[py::int_(uintptr_t(found))] = uintptr_t(stand_ins[index]);
    }
    return swaps;
}

} // namespace patch
