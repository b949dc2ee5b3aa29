// The calls that the patch has taken, and their time, for `pysme run --report`.
#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "../call.h"
#include "pysme_private.h"

namespace tally {

// A function, a pysme_type, the items of a stack, and m, n and k. A size that it lacks is 0.
using Kind = std::tuple<std::string, uint8_t, int64_t, int64_t, int64_t, int64_t>;
struct Total {
    int64_t calls;
    double seconds;
};

inline std::atomic<bool> is_on;
inline std::mutex lock;
inline std::map<Kind, Total> &totals = *new std::map<Kind, Total>;

inline void add(const Kind &kind, double seconds) {
    const std::lock_guard<std::mutex> guard(lock);
    Total &total = totals[kind];
    total.calls++;
    total.seconds += seconds;
}

// Passes on the _pysme_verdict of `work`. The GIL may or may not be held.
template <class Work>
uint8_t taking(const char *function, uint8_t type, int64_t items, int64_t m, int64_t n, int64_t k,
               Work work) {
    count_call();
    if (!is_on.load(std::memory_order_relaxed)) return work();
    const auto start = std::chrono::steady_clock::now();
    const uint8_t verdict = work();
    if (verdict != _PYSME_SURE && !pysme_get_reproducible()) return verdict;
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    // No exception may pass through NumPy or SciPy, and without memory only a count is lost.
    try {
        add({function, type, items, m, n, k}, taken.count());
    } catch (const std::bad_alloc &) {
    }
    return verdict;
}

inline py::dict read() {
    std::unique_lock<std::mutex> guard(lock);
    const auto copy = totals;
    guard.unlock();
    py::dict result;
    for (const auto &[kind, total] : copy)
        result[py::cast(kind)] = py::make_tuple(total.calls, total.seconds);
    return result;
}

} // namespace tally
