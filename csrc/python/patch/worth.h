// Which work the patch takes. In reproducible mode that is all that it can, and otherwise only what
// it is sure to do no slower than the original.
#pragma once

#include <algorithm>
#include <optional>

#include "../arrays.h"
#include "pysme_private.h"

namespace patch {

// What Python has found out about the library behind NumPy, and about the machine.
struct Platform {
    bool numpy_is_on_accelerate;
    // For each BLAS type, whether pysme has a matrix unit for it.
    bool has_unit[4];
};
inline Platform platform;

// The kinds of call for which `pysme tune` measures a crossover.
enum Kind { PRODUCT, BY_VECTOR, FACTORING, QR, DECOMPOSING, KINDS };
// By kind, for real and for complex numbers: the multiply-adds, counted as m n k, from which pysme
// has been seen to beat NumPy's library here. 0 if that has not been measured.
inline double crossovers[KINDS][2];

inline bool is_blas(uint8_t type) { return type <= PYSME_C128; }

// Accelerate reaches the matrix unit of every Apple chip, where NEON is a third as fast. With SME2,
// pysme draws level once it has repaid the two system calls around its own use of the unit, and in
// a factorisation once the panels, which run on a core, are a small part. These are the sides of
// cubes of multiply-adds. Items of a stack up to the last are gained on by sharing them out.
constexpr double ACCELERATE_PRODUCT_SIDE = 128, ACCELERATE_FACTOR_SIDE = 512,
                 ACCELERATE_ITEM_SIDE = 64;

struct Work {
    Kind kind;
    uint8_t type;
    int64_t items;
    double item_macs;
};

// Whether the original's library decides the matter: by a measurement, or by being Accelerate.
inline std::optional<bool> verdict_on_size(const Work w, bool is_on_accelerate) {
    const auto is_at_least = [&](double side) { return w.item_macs >= side * side * side; };
    if (!is_blas(w.type) || (w.items > 1 && !is_at_least(ACCELERATE_ITEM_SIDE + 1))) return {};
    const double measured = crossovers[w.kind][is_complex(w.type)];
    if (measured > 0 && is_on_accelerate == platform.numpy_is_on_accelerate)
        return w.item_macs >= measured;
    const double side = w.kind < FACTORING ? ACCELERATE_PRODUCT_SIDE : ACCELERATE_FACTOR_SIDE;
    if (is_on_accelerate && !(platform.has_unit[w.type] && is_at_least(side))) return false;
    return {};
}

inline Kind product_kind(int64_t m, int64_t n) { return std::min(m, n) > 1 ? PRODUCT : BY_VECTOR; }

// NumPy ends a sum of bools at the first true term, which beats packing a thin product's operands.
constexpr int64_t LEAST_BOOL_SIDE = 32;

// With fewer multiply-adds, NumPy is done before a plan has been made. The second is for a lone
// product with a vector, in a type that its BLAS has.
constexpr double LEAST_MACS = 1 << 11, LEAST_VECTOR_MACS = 1 << 14;
// A lone complex product is only level with a BLAS's, and must also repay the search for doubts.
constexpr double LEAST_COMPLEX_MACS = 96 * 96 * 96;
// A BLAS has loops of its own for a vector times a matrix with a shorter side. Where it takes dot
// products, or complex numbers, it stays level up to the second.
constexpr int64_t LEAST_SIDE_BY_VECTOR = 8, LEAST_DOT_PRODUCTS = 64;

inline bool takes_product(const pysme_product &p) {
    const uint8_t type = p.a.type;
    if (type == PYSME_BOOL) return std::min(p.m, p.n) >= LEAST_BOOL_SIDE;
    if (pysme_get_reproducible()) return true;
    const int64_t bytes = type == PYSME_F32 ? 4 : type == PYSME_F64 ? 8 : 0;
    // Nothing is gained on dot products whose elements must be fetched one by one.
    const bool are_scattered =
        bytes && p.m * p.n == 1 && (p.a.column_stride != bytes || p.b.row_stride != bytes);
    if (are_scattered && p.k > 32) return false;
    const Work work = {product_kind(p.m, p.n), type, p.batch, double(p.m) * p.n * p.k};
    const auto verdict = verdict_on_size(work, platform.numpy_is_on_accelerate);
    // The sides of a product with a vector matter as much as its size.
    if (verdict && (!*verdict || work.kind == PRODUCT)) return *verdict;
    const bool needs_no_plan = bytes && p.a.column_stride == bytes && p.b.column_stride == bytes &&
                               std::max({p.m, p.n, p.k}) <= 32;
    if (needs_no_plan && p.batch == 1) return true;
    const double macs = p.batch * work.item_macs;
    if (p.batch == 1 && is_complex(type) && std::min(p.m, p.n) > 1)
        return macs >= LEAST_COMPLEX_MACS;
    if (p.batch > 1 || std::min(p.m, p.n) > 1 || !is_blas(type)) return macs >= LEAST_MACS;
    const int64_t depth_stride = p.n == 1 ? p.a.column_stride : p.b.row_stride;
    const int64_t least_outputs =
        depth_stride == bytes || !bytes ? LEAST_DOT_PRODUCTS : LEAST_SIDE_BY_VECTOR;
    return (verdict || macs >= LEAST_VECTOR_MACS) && p.m * p.n >= least_outputs &&
           p.k >= (bytes ? LEAST_SIDE_BY_VECTOR : LEAST_DOT_PRODUCTS);
}

// The multiply-adds, counted as m n k, below which the original is done before pysme has begun.
constexpr double LEAST_ROUTINE_MACS = 32 * 32 * 32;
// A QR gains nothing from a stack, and little on a small matrix.
constexpr int64_t LEAST_QR_ELEMENTS = 1 << 13;
// A stack of small systems gains by filling the lanes of a vector, once it has this many items and
// this many rows in all.
constexpr int64_t LEAST_SYSTEMS = 4, LEAST_SYSTEM_ROWS = 64;
// With a thinner side, keeping a backup and looking for doubts would cost more than is gained.
constexpr int64_t LEAST_GUARDED_SIDE = 16;

inline bool takes_system(const _pysme_system &s, int64_t items) {
    if (pysme_get_reproducible()) return true;
    const int64_t depth = s.record_count + s.sides;
    const bool is_qr = s.goal == PYSME_GOAL_QR;
    if (is_qr && s.record_count < LEAST_GUARDED_SIDE) return false;
    const double macs = double(s.rows) * s.columns * s.record_count;
    const Work work = {is_qr ? QR : FACTORING, s.a.type, items, macs};
    if (const auto verdict = verdict_on_size(work, platform.numpy_is_on_accelerate))
        return *verdict;
    if (is_qr) return s.rows * s.columns >= LEAST_QR_ELEMENTS;
    return (items >= LEAST_SYSTEMS && items * s.rows >= LEAST_SYSTEM_ROWS) ||
           double(s.rows) * s.columns * depth >= LEAST_ROUTINE_MACS;
}

// For eigenvalues, singular values and least squares. A lone matrix that is small enough to go
// by lane would leave the other lanes idle, and a door in Python must also repay its own time.
constexpr double LEAST_DRIVER_MACS = 26 * 26 * 26, LEAST_DECOMPOSITION_MACS = 40 * 40 * 40;
constexpr double LEAST_DECOMPOSITIONS = 8, LEAST_DECOMPOSED_ELEMENTS = 512;

inline bool takes_decomposition(uint8_t type, int64_t items, int64_t rows, int64_t columns,
                                bool is_driver, bool is_on_accelerate) {
    if (pysme_get_reproducible()) return true;
    const int64_t side = std::min(rows, columns);
    const Work work = {DECOMPOSING, type, items, double(rows) * columns * side};
    if (items >= LEAST_DECOMPOSITIONS && items * side * side >= LEAST_DECOMPOSED_ELEMENTS)
        return verdict_on_size(work, is_on_accelerate).value_or(true);
    if (work.item_macs < LEAST_DRIVER_MACS) return false;
    return verdict_on_size(work, is_on_accelerate)
        .value_or(is_driver || work.item_macs >= LEAST_DECOMPOSITION_MACS);
}

inline bool takes_routine(uint8_t type, int64_t m, int64_t n, int64_t k, bool is_guarded,
                          bool factors, bool is_on_accelerate) {
    if (is_guarded && std::min(m, n) < LEAST_GUARDED_SIDE) return false;
    const Work work = {factors ? FACTORING : product_kind(m, n), type, 1, double(m) * n * k};
    // A routine costs more to reach than NumPy's calls, which are what has been measured.
    if (work.item_macs < LEAST_ROUTINE_MACS) return false;
    return verdict_on_size(work, is_on_accelerate)
        .value_or(!is_complex(type) || factors || work.item_macs >= LEAST_COMPLEX_MACS);
}

// What PyTorch has to multiply with on this machine.
struct TorchRivals {
    bool has_bfloat16_matrices; // instructions that pysme does not use
    bool has_mkl_on_intel;
};

// It multiplies integers in plain loops, and so it does 16-bit floats, or else it first rearranges
// them. A stack of a BLAS type goes to one call of its BLAS, and must be larger to gain.
constexpr double LEAST_TORCH_MACS = 1 << 12, LEAST_TORCH_STACK_MACS = 1 << 20;
// MKL is level with pysme on Intel's cores, but for tiny items, and for a few rows times the
// weights of a large layer.
constexpr int64_t MOST_TINY_MACS = 12 * 12 * 12, MOST_FEW_ROWS = 32, LEAST_LAYER_WEIGHTS = 1 << 19;

inline bool takes_from_torch(const pysme_product &p, TorchRivals rivals) {
    if (pysme_get_reproducible()) return true;
    const uint8_t type = p.a.type;
    const double item_macs = double(p.m) * p.n * p.k, macs = p.batch * item_macs;
    if (!is_blas(type))
        return macs >= LEAST_TORCH_MACS && !(type == PYSME_BF16 && rivals.has_bfloat16_matrices);
    if (p.batch > 1 && item_macs <= MOST_TINY_MACS) return macs >= LEAST_TORCH_MACS;
    // The door of the BLAS decides on a lone product.
    if (!rivals.has_mkl_on_intel) return p.batch > 1 && macs >= LEAST_TORCH_STACK_MACS;
    return p.batch == 1 && p.m <= MOST_FEW_ROWS && p.n * p.k >= LEAST_LAYER_WEIGHTS &&
           p.b.row_stride < p.b.column_stride;
}

// For the doors that are in Python.
inline bool beats_numpys_blas(uint8_t type, int64_t m, int64_t n, int64_t k) {
    const Work work = {product_kind(m, n), type, 1, double(m) * n * k};
    return pysme_get_reproducible() ||
           verdict_on_size(work, platform.numpy_is_on_accelerate).value_or(true);
}

inline void set_platform(bool numpy_is_on_accelerate, bool has_single_unit, bool has_double_unit) {
    platform = {numpy_is_on_accelerate,
                {has_single_unit, has_double_unit, has_single_unit, has_double_unit}};
}

} // namespace patch
