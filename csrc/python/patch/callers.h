// Finds out whether NumPy's random generators are behind a call. They are compiled, and so leave no
// frame in Python.
#pragma once

#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <unordered_map>

namespace patch {

inline bool is_drawing_samples() {
    // A generator lies about ten calls up.
    void *addresses[32];
    const int count = backtrace(addresses, int(std::size(addresses)));
    // Naming the library of an address takes as long as a small decomposition.
    thread_local std::unordered_map<void *, bool> is_generator;
    for (int i = 0; i < count; i++) {
        const auto [known, is_new] = is_generator.try_emplace(addresses[i]);
        Dl_info found;
        if (is_new && dladdr(addresses[i], &found) && found.dli_fname)
            known->second = strstr(found.dli_fname, "numpy/random/");
        if (known->second) return true;
    }
    return false;
}

} // namespace patch
