// A library that has OpenMP threads of its own, whose calls pysme takes as a guest.
//
// Those threads spin for milliseconds after each of its loops, on the cores that pysme's would
// need. So pysme works on them instead, and keeps to the library's own limit.
#pragma once

#include <array>

#include "../arrays.h"
#include "pysme_private.h"

namespace patch {

// All null for a library without OpenMP.
struct Host {
    int (*is_in_parallel)();
    int (*most_threads)();
    decltype(_pysme_host::parallel) parallel;

    static Host at(const std::array<uintptr_t, 3> &addresses) {
        return {reinterpret_cast<int (*)()>(addresses[0]),
                reinterpret_cast<int (*)()>(addresses[1]),
                reinterpret_cast<decltype(parallel)>(addresses[2])};
    }

    template <class Work> auto run(Work work) const {
        if (!is_in_parallel || !most_threads) return work();
        const _pysme_host own = {is_in_parallel() ? 1 : std::max(most_threads(), 1), parallel};
        _pysme_be_guest_of(&own);
        const auto result = work();
        _pysme_be_guest_of(nullptr);
        return result;
    }
};

inline py::object call_as_guest(const std::array<uintptr_t, 3> &host, py::handle function,
                                py::tuple arguments) {
    const auto call = [&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); };
    return checked(Host::at(host).run([&] { return retaking_gil(call); }));
}

} // namespace patch
