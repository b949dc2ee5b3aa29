// What stands in for the Fortran routines that SciPy calls. Each passes its arguments to libpysme's
// routine of the same name.
#pragma once

#include <array>

#include "rule.h"
#include "tally.h"
#include "worth.h"

namespace patch {

// Every argument is a pointer. zheevr has the most, and Fortran passes the lengths of its letters
// after them. A routine ignores those that it does not have.
constexpr size_t MOST_ARGUMENTS = 23 + 3;
template <size_t> using Argument = void *;
using Places = std::make_index_sequence<MOST_ARGUMENTS>;

constexpr size_t ROUTINE_COUNT = _PYSME_FORTRAN_ROUTINES;
// SciPy's modules may reach one routine at several addresses: under Accelerate's old name and its
// new one, or in MKL's dispatcher and in the library that this has loaded.
constexpr size_t ORIGINALS_EACH = 3;

inline _pysme_routine our_routines[ROUTINE_COUNT];
inline uintptr_t original_routines[ROUTINE_COUNT * ORIGINALS_EACH];

// These routines cannot raise, so the exception comes as their caller returns to Python.
inline void raise_no_memory_soon() {
    if (PyGILState_GetThisThreadState())
        return with_gil(
            [] { PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), PyExc_MemoryError); });
    // A worker of OpenMP must not wait for the GIL, which the thread that waits for it may hold.
    Py_AddPendingCall([](void *) { return raise_status(PYSME_NO_MEMORY), -1; }, nullptr);
}

template <size_t... places>
void call_original(uintptr_t address, void *const *arguments, std::index_sequence<places...>) {
    reinterpret_cast<void (*)(Argument<places>...)>(address)(arguments[places]...);
}

[[gnu::noinline]] inline void call_routine(size_t slot, void *const *arguments) {
    const _pysme_routine &own = our_routines[slot % ROUTINE_COUNT];
    // Place 0 stands for an argument that the routine lacks.
    const auto size = [&](uint8_t place) -> int64_t {
        return place ? *static_cast<int *>(arguments[place - 1]) : 0;
    };
    const int64_t rows = size(own.sizes[0]), columns = size(own.sizes[1]),
                  stated = size(own.sizes[2]);
    const bool is_right =
        own.depth == _PYSME_DEPTH_BY_SIDE && toupper(*static_cast<char *>(arguments[0])) == 'R';
    const int64_t depth = own.depth == _PYSME_DEPTH_GIVEN     ? stated
                          : own.depth == _PYSME_DEPTH_SHORTER ? std::min(rows, columns)
                          : is_right                          ? columns
                                                              : rows;
    const int64_t width = columns + (own.depth == _PYSME_DEPTH_FACTORED ? rows : 0);
    const auto original = [&] { call_original(original_routines[slot], arguments, Places()); };
    const bool is_taken =
        own.depth == _PYSME_DEPTH_DECOMPOSED
            ? takes_decomposition(own.type, 1, rows, columns, true)
            : takes_routine(own.type, rows, width, depth, own.depth != _PYSME_DEPTH_GIVEN,
                            own.depth >= _PYSME_DEPTH_SHORTER);
    if (size(own.length) == -1 || !is_taken) return original();
    const auto ours = [&] {
        return tally::taking(own.family, own.type, 1, rows, columns, stated,
                             [&] { return own.function(arguments); });
    };
    // In reproducible mode ours doubt nothing but errors, which have no values.
    if (!follow_rule(ours, original, [] { return true; })) raise_no_memory_soon();
}

template <size_t slot, size_t... places> void routine(Argument<places>... given) {
    void *const arguments[] = {given...};
    call_routine(slot, arguments);
}

template <size_t slot, size_t... places> uintptr_t routine_for(std::index_sequence<places...>) {
    return uintptr_t(routine<slot, places...>);
}

template <size_t... slots> auto all_routines(std::index_sequence<slots...>) {
    return std::array{routine_for<slots>(Places())...};
}

// `find` gives the addresses that a routine with a name may have. Returns a stand-in for each.
inline py::dict fortran_stand_ins(py::handle find) {
    const auto stand_ins = all_routines(std::make_index_sequence<std::size(original_routines)>());
    py::dict swaps;
    for (size_t index = 0; index < ROUTINE_COUNT; index++) {
        _pysme_fortran_routine(index, &our_routines[index]);
        for (const py::handle address : py::iterable(find(our_routines[index].name))) {
            const auto found = address.cast<uintptr_t>();
            for (size_t slot = index; slot < stand_ins.size(); slot += ROUTINE_COUNT) {
                if (!original_routines[slot]) original_routines[slot] = found;
                if (original_routines[slot] != found) continue;
                swaps[address] = stand_ins[slot];
                break;
            }
        }
    }
    return swaps;
}

} // namespace patch
