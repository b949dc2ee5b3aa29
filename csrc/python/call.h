// One call into libpysme: the GIL, Ctrl-C, and statuses as exceptions.
#pragma once

#include <atomic>
#include <chrono>

#include "arrays.h"

// How many calls this module has made. Tests use it to prove that work came this way.
inline std::atomic<uint64_t> calls_made;
// The only thread on which Python runs signal handlers.
inline std::atomic<unsigned long> main_thread;

// Not an atomic increment: that costs more than a tiny product, and a lost count harms nothing.
inline void count_call() {
    calls_made.store(calls_made.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

// Returns false, for the convenience of callers.
inline bool raise_status(pysme_status status) {
    PyObject *kind = status == PYSME_NO_MEMORY       ? PyExc_MemoryError
                     : status == PYSME_BAD_TYPE      ? PyExc_TypeError
                     : status == PYSME_CANCELLED     ? PyExc_RuntimeError
                     : status == PYSME_VECTOR_LENGTH ? PyExc_RuntimeError
                                                     : PyExc_ValueError;
    if (!PyErr_Occurred()) PyErr_SetString(kind, pysme_status_message(status));
    return false;
}

inline void check(pysme_status status) {
    if (status != PYSME_OK && !raise_status(status)) throw py::error_already_set();
}

inline void take_gil_back(PyThreadState *thread) {
    retaking_gil([&] { return PyEval_RestoreThread(thread), 0; });
}

// Takes the GIL back twenty times a second, to let Python run its signal handlers.
struct SignalWatch {
    using Clock = std::chrono::steady_clock;
    PyThreadState *thread;
    Clock::time_point next{};

    static bool poll(void *context) {
        auto &watch = *static_cast<SignalWatch *>(context);
        const auto now = Clock::now();
        const bool is_first = watch.next == Clock::time_point{};
        if (now < watch.next) return false;
        watch.next = now + std::chrono::milliseconds(50);
        if (is_first) return false;
        PyEval_RestoreThread(watch.thread);
        const bool raised = PyErr_CheckSignals() != 0;
        watch.thread = PyEval_SaveThread();
        return raised;
    }
};

// In multiply-adds, of which writing a result takes the time of about eight.
inline double work_of(const pysme_product &p) {
    return double(p.m) * double(p.n) * (double(p.k) + 8);
}

// Releasing the GIL costs about as much as a 32^3 product, so less than a few of those keep it.
constexpr double LEAST_WORK_WITHOUT_GIL = 100000;

// Calls `function(options)`. Needs the GIL, and returns false with an exception set.
template <class Function> bool run(double work, int64_t threads, Function function) {
    pysme_options options = {threads, nullptr, nullptr};
    pysme_status status;
    if (work < LEAST_WORK_WITHOUT_GIL) {
        status = function(&options);
    } else {
        SignalWatch watch{PyEval_SaveThread()};
        if (PyThread_get_thread_ident() == main_thread.load(std::memory_order_relaxed))
            options = {threads, SignalWatch::poll, &watch};
        status = function(&options);
        take_gil_back(watch.thread);
    }
    return status == PYSME_OK || raise_status(status);
}
