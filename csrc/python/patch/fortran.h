// What stands in for the Fortran routines that SciPy calls. Each passes its arguments to libpysme's
// routine of the same name.
#pragma once

#include <array>

#include "rule.h"
#include "tally.h"
#include "worth.h"

namespace patch {

// Every argument is a pointer, and gemm has the most. A routine ignores those that it does not
// have, and the others leave room for the lengths that Fortran passes with its letters.
#define FORTRAN_PARAMETERS                                                                         \
    int *a, int *b, int *c, int *d, int *e, int *f, int *g, int *h, int *i, int *j, int *k,        \
        int *l, int *m, int *n, int *o
#define FORTRAN_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n, o
// Only libpysme's return anything, which is a _pysme_verdict.
using Routine = uint8_t (*)(FORTRAN_PARAMETERS);

constexpr size_t ROUTINE_COUNT = _PYSME_FORTRAN_ROUTINES;
// SciPy's modules may reach one routine at several addresses: under Accelerate's old name and its
// new one, or in MKL's dispatcher and in the library that this has loaded.
constexpr size_t ORIGINALS_EACH = 3;

inline _pysme_routine our_routines[ROUTINE_COUNT];
inline Routine original_routines[ROUTINE_COUNT * ORIGINALS_EACH];

// These routines cannot raise, so the exception comes as their caller returns to Python.
inline void raise_no_memory_soon() {
    if (PyGILState_GetThisThreadState())
        return with_gil(
            [] { PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), PyExc_MemoryError); });
    // A worker of OpenMP must not wait for the GIL, which the thread that waits for it may hold.
    Py_AddPendingCall([](void *) { return raise_status(PYSME_NO_MEMORY), -1; }, nullptr);
}

[[gnu::noinline]] inline void call_routine(FORTRAN_PARAMETERS, size_t slot) {
    const _pysme_routine &own = our_routines[slot % ROUTINE_COUNT];
    // Place 0 stands for an argument that the routine lacks.
    const int none = 0, *const given[] = {&none, FORTRAN_ARGUMENTS};
    const int64_t rows = *given[own.sizes[0]], columns = *given[own.sizes[1]],
                  stated = *given[own.sizes[2]];
    const bool is_right =
        own.depth == _PYSME_DEPTH_BY_SIDE && toupper(*reinterpret_cast<char *>(a)) == 'R';
    const int64_t depth = own.depth == _PYSME_DEPTH_GIVEN     ? stated
                          : own.depth == _PYSME_DEPTH_SHORTER ? std::min(rows, columns)
                          : is_right                          ? columns
                                                              : rows;
    const int64_t width = columns + (own.depth == _PYSME_DEPTH_FACTORED ? rows : 0);
    const auto original = [&] { original_routines[slot](FORTRAN_ARGUMENTS); };
    if (*given[own.length] == -1 ||
        !takes_routine(own.type, rows, width, depth, own.depth != _PYSME_DEPTH_GIVEN,
                       own.depth >= _PYSME_DEPTH_SHORTER))
        return original();
    const auto ours = [&] {
        return tally::taking(own.family, own.type, 1, rows, columns, stated, [&] {
            return reinterpret_cast<Routine>(own.address)(FORTRAN_ARGUMENTS);
        });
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
        _pysme_fortran_routine(index, &our_routines[index]);
        for (const py::handle address : py::iterable(find(our_routines[index].name))) {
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
