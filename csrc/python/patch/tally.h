// The calls that the patch has taken and left, with their times and lines, for the report.
//
// The totals lie in a file that Python has mapped. So those of a worker process reach the report
// even if it is killed.
#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "../call.h"
#include "callers.h"
#include "pysme_private.h"

namespace tally {

// Why a call was left, in the order of the words in pysme/_patch/ledger.py.
enum Reason : uint8_t {
    TAKEN,
    DOUBTFUL,
    NO_MEMORY,
    NO_GAIN,
    ON_ACCELERATE,
    BOUND_BY_MEMORY,
    LACKED,
    UNKNOWN_CONVENTION
};
static_assert(int(DOUBTFUL) == _PYSME_DOUBTFUL && int(NO_MEMORY) == _PYSME_UNDONE);

// A function, a pysme_type, the items of a stack, and m, n and k. A size that it lacks is 0.
using Kind = std::tuple<std::string, uint8_t, int64_t, int64_t, int64_t, int64_t>;

// The text has the parts of a kind, the reason and the line, between tabs.
struct Record {
    int64_t calls;
    double seconds;
    char text[240];
};

struct Ledger {
    std::mutex lock;
    Record *next = nullptr, *end = nullptr;
    std::map<std::tuple<Kind, Reason, std::string>, Record *> records;
    // By function: its last line, and its time since that was looked up.
    std::map<std::string, std::pair<std::string, double>> lines;
};
inline std::atomic<bool> is_on;
inline std::atomic<Ledger *> ledger = new Ledger;

// Looking up a line takes the GIL, so brief calls do that only after this much of their time.
constexpr double UNPLACED_SECONDS = 50e-6;

inline void write(Kind kind, Reason reason, double seconds) {
    Ledger &own = *ledger;
    std::unique_lock guard(own.lock);
    auto &[function, type, items, m, n, k] = kind;
    auto &[line, unplaced] = own.lines[function];
    if ((unplaced += seconds) >= UNPLACED_SECONDS || line.empty()) {
        guard.unlock();
        const std::string found = patch::calling_line();
        guard.lock();
        if (!found.empty()) line = found, unplaced = 0;
    }
    // A program with ever new shapes loses those, and not its times.
    if (own.end - own.next < int64_t(own.records.size())) items = m = n = k = 0;
    Record *&record = own.records[{kind, reason, line}];
    if (!record && own.next == own.end) return;
    if (!record) {
        record = own.next++;
        const char *tail = line.c_str() + std::max<size_t>(line.size(), 150) - 150;
        snprintf(record->text, sizeof record->text, "%s\t%d\t%lld\t%lld\t%lld\t%lld\t%d\t%s",
                 function.c_str(), type, (long long)items, (long long)m, (long long)n, (long long)k,
                 reason, tail);
    }
    record->seconds += seconds;
    record->calls++;
}

// Runs the work, which returns why it was left, or nothing if it is not to be counted.
template <class Work>
void timing(const char *function, uint8_t type, int64_t items, int64_t m, int64_t n, int64_t k,
            Work work) {
    if (!is_on.load(std::memory_order_relaxed)) return void(work());
    const auto start = std::chrono::steady_clock::now();
    const std::optional<Reason> reason = work();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    // No exception may pass through NumPy or SciPy, and without memory only a count is lost.
    try {
        if (reason) write({function, type, items, m, n, k}, *reason, taken.count());
    } catch (const std::bad_alloc &) {
    }
}

// Set while an original runs after pysme's own attempt, so that a door further in leaves it alone.
inline thread_local Reason reason_for_original;
// Whether any door may be looking at that.
inline std::atomic<bool> is_watching;

// Passes on the _pysme_verdict of `work`. The GIL may or may not be held.
template <class Work>
uint8_t taking(const char *function, uint8_t type, int64_t items, int64_t m, int64_t n, int64_t k,
               Work work) {
    count_call();
    uint8_t verdict;
    timing(function, type, items, m, n, k, [&]() -> std::optional<Reason> {
        if ((verdict = work()) == _PYSME_SURE) return TAKEN;
        if (is_watching) reason_for_original = Reason(verdict);
        return pysme_get_reproducible() ? std::optional(TAKEN) : std::nullopt;
    });
    return verdict;
}

// Begins on zeroed memory, or with none ends. A forked child must not wait for its parent's lock.
inline void keep_in(uintptr_t address, size_t bytes, bool is_forked) {
    if (is_forked) ledger = new Ledger;
    Ledger &own = *ledger;
    const std::lock_guard guard(own.lock);
    own.next = reinterpret_cast<Record *>(address);
    own.end = own.next + bytes / sizeof(Record);
    own.records.clear();
    for (auto &[function, last] : own.lines) last = {};
    is_on = address != 0;
}

} // namespace tally
