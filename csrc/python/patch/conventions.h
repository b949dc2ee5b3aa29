// How another library's BLAS takes its arguments and gives its results. A name does not say, so
// harmless calls find out.
#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "pysme.h"

namespace patch {

// Any routine can be called with these. Whole numbers and pointers come in the words, of which
// zuncsd has the most with the lengths of its letters. CBLAS passes up to two real numbers in
// registers of their own. A routine ignores what it does not have.
constexpr size_t MOST_WORDS = 40;
template <size_t> using Word = uintptr_t;
using EachWord = std::make_index_sequence<MOST_WORDS>;
// The two floating-point registers in which a function may return something.
struct Returned {
    double first, second;
};

template <size_t... places>
Returned call_at(uintptr_t address, const uintptr_t *words, const double *reals,
                 std::index_sequence<places...>) {
    using Routine = Returned (*)(Word<places>..., double, double);
    return reinterpret_cast<Routine>(address)(words[places]..., reals[0], reals[1]);
}

inline Returned call_with(uintptr_t address, const std::array<uintptr_t, MOST_WORDS> &words) {
    return call_at(address, words.data(), std::array<double, 2>{}.data(), EachWord());
}

// As a function of this type returns them.
inline Returned in_registers(uint8_t type, const double *parts) {
    if (type == PYSME_F64 || type == PYSME_C128) return {parts[0], parts[1]};
    const float singles[] = {float(parts[0]), float(parts[1])};
    Returned result = {};
    // x86-64 has both parts of a complex float in the first register, and arm64 one in each.
    memcpy(&result.first, singles, sizeof singles);
    memcpy(&result.second, singles + 1, sizeof(float));
    return result;
}

// The length of this dot product is 1 in 32 bits, and negative in 64.
inline bool has_wide_sizes(uintptr_t ddot, bool is_cblas) {
    const uintptr_t length = ~uintptr_t(0) << 32 | 1, step = 1;
    const double one = 1;
    const auto size = [&](const uintptr_t &x) { return is_cblas ? x : uintptr_t(&x); };
    const uintptr_t x = uintptr_t(&one);
    return call_with(ddot, {size(length), x, size(step), x, size(step)}).first == 0;
}

// Whether a Fortran dot, nrm2 or asum returns as C would. Some compilers return a float as a
// double, and a complex number through a hidden first argument.
inline bool returns_plainly(uintptr_t function, uint8_t type, uint8_t result_type) {
    if (result_type == PYSME_F64) return true;
    int64_t sizes[2] = {-1, -1};
    const uintptr_t size = uintptr_t(sizes);
    if (result_type == type && type != PYSME_F32)
        return call_with(function, {size, size, size, size, size, size}), sizes[0] == -1;
    const float one[] = {1, 0};
    sizes[0] = 1;
    const Returned found = call_with(function, {size, uintptr_t(one), size, uintptr_t(one), size});
    return memcmp(&found.first, one, sizeof(float)) == 0;
}

} // namespace patch
