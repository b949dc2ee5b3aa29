// What stands in for the Fortran routines that SciPy calls. Each passes its arguments to libpysme's
// routine of the same name.
#pragma once

#include <array>

#include "patch_rule.h"
#include "patch_worth.h"
#include "tally.h"

namespace patch {

// Every argument is a pointer, and gemm has the most. A routine ignores those that it does not
// have, and the others leave room for the lengths that Fortran passes with its letters.
#define FORTRAN_PARAMETERS                                                                         \
    int *a, int *b, int *c, int *d, int *e, int *f, int *g, int *h, int *i, int *j, int *k,        \
        int *l, int *m, int *n, int *o
#define FORTRAN_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o
// Only libpysme's return anything, which is a _pysme_verdict.
using Routine = uint8_t (*)(FORTRAN_PARAMETERS);

// What the third size of a routine's work is, beside the rows and the columns of its result.
enum class Depth : uint8_t {
    GIVEN,    // an argument
    BY_SIDE,  // the order of a square on the left or the right, as the first argument says
    ROWS,     // of a solve with factors
    SHORTER,  // of a factorisation
    FACTORED, // the rows again, and the columns grow by as many: both at once
};

struct Family {
    const char *name;
    Depth depth;
    // The places, counted from 1, of the sizes, and of the length of LAPACK's workspace, which is
    // -1 in a call that only asks for that.
    uint8_t sizes[3], length = 0;
};

constexpr Family FAMILIES[] = {
    {"gemm", Depth::GIVEN, {3, 4, 5}},    {"symm", Depth::BY_SIDE, {3, 4}},
    {"hemm", Depth::BY_SIDE, {3, 4}},     {"syrk", Depth::GIVEN, {3, 3, 4}},
    {"herk", Depth::GIVEN, {3, 3, 4}},    {"syr2k", Depth::GIVEN, {3, 3, 4}},
    {"her2k", Depth::GIVEN, {3, 3, 4}},   {"trmm", Depth::BY_SIDE, {5, 6}},
    {"trsm", Depth::BY_SIDE, {5, 6}},     {"potrf", Depth::SHORTER, {2, 2}},
    {"potrs", Depth::ROWS, {2, 3}},       {"posv", Depth::FACTORED, {2, 3}},
    {"potri", Depth::SHORTER, {2, 2}},    {"getrf", Depth::SHORTER, {1, 2}},
    {"getrs", Depth::ROWS, {2, 3}},       {"gesv", Depth::FACTORED, {1, 2}},
    {"getri", Depth::SHORTER, {1, 1}, 6}, {"trtrs", Depth::ROWS, {4, 5}},
    {"trtri", Depth::SHORTER, {3, 3}},    {"geqrf", Depth::SHORTER, {1, 2}, 7},
    {"orgqr", Depth::SHORTER, {1, 2}, 8}, {"ungqr", Depth::SHORTER, {1, 2}, 8},
};
constexpr char TYPE_LETTERS[] = "sdcz";
constexpr size_t ROUTINE_COUNT = 4 * std::size(FAMILIES);
// SciPy's modules may reach one routine at several addresses: under Accelerate's old name and its
// new one, or in MKL's dispatcher and in the library that this has loaded.
constexpr size_t ORIGINALS_EACH = 3;

inline Routine our_routines[ROUTINE_COUNT], original_routines[ROUTINE_COUNT * ORIGINALS_EACH];

// These routines cannot raise, so the exception comes as their caller returns to Python.
inline void raise_no_memory_soon() {
    if (PyGILState_GetThisThreadState())
        return with_gil(
            [] { PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), PyExc_MemoryError); });
    // A worker of OpenMP must not wait for the GIL, which the thread that waits for it may hold.
    Py_AddPendingCall([](void *) { return raise_status(PYSME_NO_MEMORY), -1; }, nullptr);
}

[[gnu::noinline]] inline void call_routine(FORTRAN_PARAMETERS, size_t slot) {
    const size_t index = slot % ROUTINE_COUNT;
    const Family &family = FAMILIES[index / 4];
    // Place 0 stands for an argument that the routine lacks.
    const int none = 0, *const given[] = {&none, FORTRAN_ARGUMENTS};
    const int64_t rows = *given[family.sizes[0]], columns = *given[family.sizes[1]],
                  stated = *given[family.sizes[2]];
    const bool is_right =
        family.depth == Depth::BY_SIDE && toupper(*reinterpret_cast<char *>(a)) == 'R';
    const int64_t depth = family.depth == Depth::GIVEN     ? stated
                          : family.depth == Depth::SHORTER ? std::min(rows, columns)
                          : is_right                       ? columns
                                                           : rows;
    const int64_t width = columns + (family.depth == Depth::FACTORED ? rows : 0);
    const auto original = [&] { original_routines[slot](FORTRAN_ARGUMENTS); };
    if (*given[family.length] == -1 ||
        !takes_routine(index % 4, rows, width, depth, family.depth != Depth::GIVEN,
                       family.depth >= Depth::SHORTER))
        return original();
    const auto ours = [&] {
        return tally::taking(family.name, index % 4, 1, rows, columns, stated,
                             [&] { return our_routines[index](FORTRAN_ARGUMENTS); });
    };
    // In reproducible mode ours doubt nothing but illegal arguments, which have no values.
    if (!follow_rule(ours, original, [] { return true; })) raise_no_memory_soon();
}

template <size_t slot> uint8_t routine(FORTRAN_PARAMETERS) {
    return call_routine(FORTRAN_ARGUMENTS, slot), _PYSME_SURE;
}

template <size_t... slots> constexpr auto all_routines(std::index_sequence<slots...>) {
    return std::array<Routine, sizeof...(slots)>{routine<slots>...};
}

// `find` gives the addresses that a routine with a name may have. Returns a stand-in for each.
inline py::dict fortran_stand_ins(py::handle find) {
    constexpr auto stand_ins =
        all_routines(std::make_index_sequence<std::size(original_routines)>());
    py::dict swaps;
    for (size_t index = 0; index < ROUTINE_COUNT; index++) {
        const std::string name = TYPE_LETTERS[index % 4] + std::string(FAMILIES[index / 4].name);
        our_routines[index] = reinterpret_cast<Routine>(_pysme_fortran_routine(name.c_str()));
        if (!our_routines[index]) continue;
        for (const py::handle address : py::iterable(find(name))) {
            const auto found = reinterpret_cast<Routine>(address.cast<uintptr_t>());
            for (size_t slot = index; slot < stand_ins.size(); slot += ROUTINE_COUNT) {
                if (!original_routines[slot]) original_routines[slot] = found;
                if (original_routines[slot] != found) continue;
                swaps[address] = uintptr_t(stand_ins[slot]);
                break;
            }
        }
    }
    return swaps;
}

} // namespace patch
