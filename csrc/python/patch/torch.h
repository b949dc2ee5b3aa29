// What stands in for PyTorch's products on the CPU.
//
// Its operators check shapes, make the result and record gradients, and only then call these
// functions, whose names in C++ spell out their parameters. Tensors are read through its stable C
// interface, so pysme is not built against it.
#pragma once

#include "../product.h"
#include "host.h"
#include "rule.h"
#include "worth.h"

namespace patch::torch {

using Tensor = const void *;

// c10::Scalar. Its tag is 0 for a double and 1 for an integer.
struct Scalar {
    int tag;
    union alignas(16) {
        double real;
        int64_t whole;
    };

    // NaN for any other, and for an integer that a double might not hold.
    double value() const {
        return tag == 0 ? real : tag == 1 && whole == int32_t(whole) ? double(whole) : NAN;
    }
};

// Set by Python, in this order. The readers return 0 if all is well.
inline struct Library {
    int (*dimensions)(Tensor, int64_t *);
    int (*sizes)(Tensor, int64_t **);
    int (*strides)(Tensor, int64_t **);
    int (*dtype)(Tensor, int32_t *);
    int (*read)(Tensor, void **), (*write)(Tensor, void **);
    void (*products[2])(void *, Tensor, Tensor, Tensor);
    void (*sums[3])(void *, Tensor, Tensor, Tensor, const Scalar &, const Scalar &, Tensor);
    void (*gemm)(int8_t, int, int, int64_t, int64_t, int64_t, const Scalar &, void *, int64_t,
                 void *, int64_t, const Scalar &, void *, int64_t);
} library;
inline Host host;
inline TorchRivals rivals;

// By the numbers of c10::ScalarType. A complex tensor may be conjugated lazily, which cannot be
// seen here, so it is left to the door of the BLAS.
inline std::optional<pysme_type> type_of(int32_t number) {
    constexpr pysme_type TYPES[] = {PYSME_U8,  PYSME_I8,  PYSME_I16, PYSME_I32,
                                    PYSME_I64, PYSME_F16, PYSME_F32, PYSME_F64};
    constexpr int32_t BFLOAT16 = 15;
    if (number == BFLOAT16) return PYSME_BF16;
    return number >= 0 && number < 8 ? std::optional(TYPES[number]) : std::nullopt;
}

inline int64_t bytes_of(uint8_t type) {
    return type == PYSME_F64 || type == PYSME_I64   ? 8
           : type == PYSME_F32 || type == PYSME_I32 ? 4
           : type == PYSME_I8 || type == PYSME_U8   ? 1
                                                    : 2;
}

// A tensor as items, rows and columns, which are broadcast from its last axis.
struct Operand {
    int64_t sizes[3] = {1, 1, 1}, strides[3] = {};
    int32_t dtype = -1;
    void *data = nullptr;

    // A vector is a column if `is_column`.
    bool take_shape(Tensor tensor, bool is_column) {
        int64_t count, *own_sizes, *own_strides;
        if (library.dimensions(tensor, &count) || count + is_column > 3 ||
            library.sizes(tensor, &own_sizes) || library.strides(tensor, &own_strides))
            return false;
        for (int64_t i = 0, at = 3 - is_column - count; i < count; i++, at++)
            sizes[at] = own_sizes[i], strides[at] = own_sizes[i] == 1 ? 0 : own_strides[i];
        return !library.dtype(tensor, &dtype);
    }

    pysme_matrix as(uint8_t type) const {
        const int64_t bytes = bytes_of(type);
        return view(data,
                    sizes[1] == 1 ? bytes * sizes[2] * (strides[2] ? strides[2] : 1)
                                  : strides[1] * bytes,
                    sizes[2] == 1 ? bytes : strides[2] * bytes, type, strides[0] * bytes);
    }

    // Its strides are never negative.
    const char *end(int64_t bytes) const {
        int64_t last = 0;
        for (int i = 0; i < 3; i++) last += (sizes[i] - 1) * strides[i];
        return static_cast<const char *>(data) + (last + 1) * bytes;
    }

    bool meets(const Operand &other, int64_t bytes) const {
        return data < other.end(bytes) && other.data < end(bytes);
    }

    bool repeats_itself() const {
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++)
                if (sizes[i] > 1 &&
                    (strides[i] == 0 || (i != j && sizes[j] > 1 && strides[j] <= strides[i] &&
                                         strides[i] < strides[j] * sizes[j])))
                    return true;
        return false;
    }
};

inline void fill(const Operand &to, const Operand &from, int64_t bytes) {
    const bool is_run = to.strides[2] == 1 && from.strides[2] == 1;
    const int64_t run = is_run ? to.sizes[2] : 1;
    for (int64_t item = 0; item < to.sizes[0]; item++)
        for (int64_t i = 0; i < to.sizes[1]; i++)
            for (int64_t j = 0; j < to.sizes[2]; j += run) {
                const auto at = [&](const Operand &x) {
                    const int64_t place = item * x.strides[0] + i * x.strides[1] + j * x.strides[2];
                    return static_cast<char *>(x.data) + place * bytes;
                };
                memcpy(at(to), at(from), size_t(run * bytes));
            }
}

// Beyond the types of a BLAS, the library can only add to 16-bit floats, as a layer does.
inline bool has_usual_factors(const pysme_product &p) {
    const double alpha = p.alpha[0], beta = p.beta[0];
    if (is_blas(p.c.type)) return std::isfinite(alpha) && std::isfinite(beta) && alpha != 0;
    return alpha == 1 && (beta == 0 || (beta == 1 && is_half(pysme_type(p.c.type))));
}

// A bias stands for what the result would otherwise hold already.
inline uint8_t compute(pysme_product p, const void *bias) {
    const bool is_layer = p.beta[0] != 0 && !is_blas(p.c.type);
    const pysme_layer layer = {bias, bias ? nullptr : p.c.data, p.c.type, PYSME_IDENTITY};
    if (is_layer) p.beta[0] = 0;
    const pysme_status status =
        is_layer ? pysme_linear(&p, &layer, nullptr) : pysme_gemm(&p, nullptr);
    return status == PYSME_OK          ? _PYSME_SURE
           : status == PYSME_NO_MEMORY ? _PYSME_UNDONE
                                       : _PYSME_DOUBTFUL;
}

inline bool is_wanted(const pysme_product &p) {
    if (p.batch < 1 || p.m < 1 || p.n < 1 || p.k < 1 || !has_usual_factors(p)) return false;
    return takes_from_torch(p, rivals);
}

// `prepare` gives the product its addresses, and may give it a bias, or else refuses it.
template <class Prepare, class Original>
void follow(const char *function, pysme_product &p, Prepare prepare, Original original) {
    const auto leave = [&](tally::Reason reason) {
        // The door of the BLAS counts the calls that go on to that.
        if (is_blas(p.c.type)) return original();
        tally::timing(function, p.c.type, p.batch, p.m, p.n, p.k,
                      [&] { return original(), reason; });
    };
    if (!is_wanted(p)) return leave(tally::NO_GAIN);
    uint8_t verdict;
    const auto ours = [&] {
        return verdict =
                   tally::taking(function, p.c.type, p.batch, p.m, p.n, p.k, [&]() -> uint8_t {
                       const void *bias = nullptr;
                       if (!prepare(&bias)) return _PYSME_DOUBTFUL;
                       return host.run([&] { return compute(p, bias); });
                   });
    };
    if (!follow_rule(ours, [&] { leave(tally::Reason(verdict)); }, [] { return true; }))
        raise_no_memory_soon();
}

// result = beta addend + alpha a b. With `by_vector`, all but `a` are vectors.
template <class Original>
void multiply(const char *function, bool by_vector, Tensor addend, Tensor a, Tensor b, double beta,
              double alpha, Tensor result, Original original) {
    Operand left, right, to, from;
    if (!left.take_shape(a, false) || !right.take_shape(b, by_vector)) return original();
    const auto type = type_of(left.dtype);
    if (!type || right.dtype != left.dtype) return original();
    pysme_product p = {left.sizes[1],
                       right.sizes[2],
                       left.sizes[2],
                       left.sizes[0],
                       left.as(*type),
                       right.as(*type),
                       view(nullptr, 0, 0, *type),
                       {alpha, 0},
                       {beta, 0},
                       nullptr,
                       false};
    const auto prepare = [&](const void **bias) {
        const int64_t bytes = bytes_of(*type);
        if (!to.take_shape(result, by_vector) || to.dtype != left.dtype || to.repeats_itself() ||
            library.read(a, &left.data) || library.read(b, &right.data) ||
            library.write(result, &to.data) || !left.data || !right.data || !to.data ||
            to.meets(left, bytes) || to.meets(right, bytes))
            return false;
        if (beta != 0 && addend != result) {
            if (!from.take_shape(addend, by_vector) || from.dtype != to.dtype ||
                library.read(addend, &from.data) || !from.data)
                return false;
            const bool is_same =
                from.data == to.data && std::equal(to.strides, to.strides + 3, from.strides);
            if (!is_same && to.meets(from, bytes)) return false;
            const bool is_row =
                from.strides[0] == 0 && from.strides[1] == 0 && from.strides[2] == 1;
            if (is_row && !is_same && !is_blas(*type)) *bias = from.data;
            if (!is_same && !*bias) fill(to, from, bytes);
        }
        p.a.data = left.data, p.b.data = right.data, p.c = to.as(*type);
        return true;
    };
    follow(function, p, prepare, original);
}

template <int index> void product(void *self, Tensor a, Tensor b, Tensor result) {
    multiply(index ? "torch.bmm" : "torch.mm", false, result, a, b, 0, 1, result,
             [&] { library.products[index](self, a, b, result); });
}

template <int index>
void sum(void *self, Tensor addend, Tensor a, Tensor b, const Scalar &beta, const Scalar &alpha,
         Tensor result) {
    constexpr const char *NAMES[] = {"torch.addmm", "torch.baddbmm", "torch.addmv"};
    multiply(NAMES[index], index == 2, addend, a, b, beta.value(), alpha.value(), result,
             [&] { library.sums[index](self, addend, a, b, beta, alpha, result); });
}

// PyTorch's own loops for the types that a BLAS lacks, by columns. On a Mac nothing above this is
// called through a pointer.
inline void gemm(int8_t dtype, int transposes_a, int transposes_b, int64_t m, int64_t n, int64_t k,
                 const Scalar &alpha, void *a, int64_t lda, void *b, int64_t ldb,
                 const Scalar &beta, void *c, int64_t ldc) {
    const auto original = [&] {
        library.gemm(dtype, transposes_a, transposes_b, m, n, k, alpha, a, lda, b, ldb, beta, c,
                     ldc);
    };
    const auto type = type_of(dtype);
    if (!type) return original();
    const auto operand = [&](void *data, int64_t leading, int is_transposed) {
        const pysme_matrix stored = view(data, bytes_of(*type), leading * bytes_of(*type), *type);
        return is_transposed ? transposed(stored) : stored;
    };
    pysme_product p = {m,
                       n,
                       k,
                       1,
                       operand(a, lda, transposes_a),
                       operand(b, ldb, transposes_b),
                       operand(c, ldc, 0),
                       {alpha.value(), 0},
                       {beta.value(), 0},
                       nullptr,
                       false};
    follow("torch.mm", p, [](const void **) { return true; }, original);
}

// Returns the stand-ins for the last six addresses.
inline std::array<uintptr_t, 6> stand_ins(const std::array<uintptr_t, 12> &addresses,
                                          const std::array<uintptr_t, 3> &threads,
                                          bool has_bfloat16_matrices, bool has_mkl_on_intel) {
    static_assert(sizeof library == sizeof addresses);
    memcpy(&library, addresses.data(), sizeof library);
    host = Host::at(threads), rivals = {has_bfloat16_matrices, has_mkl_on_intel};
    return {uintptr_t(product<0>), uintptr_t(product<1>), uintptr_t(sum<0>),
            uintptr_t(sum<1>),     uintptr_t(sum<2>),     uintptr_t(gemm)};
}

} // namespace patch::torch
