// Entries of libpysme that serve the Python package, libpysme_blas and the tests. They may change
// in any release.
#pragma once

#include <stddef.h>

#include "pysme.h"

#ifdef __cplusplus
extern "C" {
#endif

// One batch axis: its length, at least 1, and the stride in bytes of each matrix along it.
typedef struct {
    int64_t size, a_stride, b_stride, c_stride;
} _pysme_axis;

// How a product is computed. The last follows the process's setting.
typedef enum { _PYSME_DEFAULT, _PYSME_REPRODUCIBLE, _PYSME_STRASSEN, _PYSME_USUAL } _pysme_mode;

// pysme_gemm, pysme_linear and pysme_explain for a product with a `batch` of 1, repeated along
// `count` axes. The strides must keep every item aligned and in bounds. The axes are left in
// disorder.
pysme_status _pysme_gemm_stack(const pysme_product *, _pysme_axis *, size_t count,
                               const pysme_options *, uint8_t mode);
pysme_status _pysme_linear_stack(const pysme_product *, const pysme_layer *, _pysme_axis *,
                                 size_t count, const pysme_options *, uint8_t mode);
pysme_status _pysme_explain_stack(const pysme_product *, _pysme_axis *, size_t count,
                                  const pysme_options *, uint8_t mode, pysme_plan *);
// pysme_pack, but it can be cancelled.
pysme_status _pysme_pack_with(const pysme_matrix *b, int64_t k, int64_t n, bool allow_f16_sums,
                              const pysme_options *, pysme_packed **result);
// Writes what a quantised matrix holds, as dense rows.
void _pysme_unpack_codes(const pysme_packed *, int16_t *codes, double *scales, double *zero_points);

typedef enum {
    PYSME_GOAL_FACTOR,
    PYSME_GOAL_SOLVE,            // A X = B
    PYSME_GOAL_SOLVE_TRANSPOSED, // the same with the transpose of a general A
    PYSME_GOAL_INVERT,
    PYSME_GOAL_DETERMINANT, // X is one element
    PYSME_GOAL_QR,          // with an X, it is Q times B, which is padded with rows of zeros
} _pysme_goal;

// How closely the factors and the result of a system are looked at.
typedef enum {
    _PYSME_SCRUTINY_NONE,
    // An item is suspect if a pivot of LU is no more than the rounding errors of its terms.
    _PYSME_SCRUTINY_FOR_NOISE,
    // An item is suspect if another library might well treat it otherwise: a pivot is small, or
    // something is not finite. Cholesky passes a NaN on, and does not fail for it.
    _PYSME_SCRUTINY_WARY,
} _pysme_scrutiny;

// A factorisation and its use, for matrices of one BLAS type. A general A is factored by LU or QR,
// a Hermitian one by Cholesky, and a triangular one needs none. A matrix with null data is absent:
// unwanted factors and steps are kept in scratch memory, and a missing B is the identity.
// `factors` may be `a` itself, and X may be B. Nothing else that is written may overlap.
typedef struct {
    int64_t rows, columns; // of A
    int64_t sides;         // the columns of B and X
    int64_t step_count;    // min(rows, columns), or for QR any fewer
    int64_t b_rows;        // for QR
    pysme_matrix a, factors;
    pysme_matrix steps; // adjacent: LU's pivot rows as I32, counted from 0, or QR's factors tau
    pysme_matrix b, x;
    pysme_matrix logarithm; // of the determinant's size, which X then lacks
    uint8_t goal;           // a _pysme_goal
    bool is_factored;       // `a` and `steps` hold the factors. QR writes to `a`, and restores it.
    // Cholesky writes zeros to the other triangle. QR does so in the end, in the rows that R needs.
    bool clears;
    uint8_t scrutiny; // a _pysme_scrutiny
    // A suspect item's X is not wanted, and factors that were given must then be left whole.
    bool stops_if_suspect;
} _pysme_system;

// One batch axis, with a stride for each matrix of a system, in their order.
typedef struct {
    int64_t size, strides[6];
} _pysme_system_axis;

// The first item that is singular or not positive definite, its first bad column, and the first
// suspect item. All count from 1, and are 0 if there is none. A failed item's X is unspecified.
// Under scrutiny, a solve also fails for a pivot that only a fused multiply-add has kept from zero.
typedef struct {
    int64_t item, column, suspect_item;
} _pysme_failure;

// Pivots that are given must name rows of A.
pysme_status _pysme_solve(const _pysme_system *, const _pysme_system_axis *, size_t count,
                          const pysme_options *, _pysme_failure *);

// The entries below stand in for another library, the original. They are sure of a result if it is
// what the original would give, up to rounding, and with no error to report. Otherwise the operands
// are as they were, unless the result is doubtful in reproducible mode, where it is always written.
typedef enum { _PYSME_SURE, _PYSME_DOUBTFUL, _PYSME_UNDONE } _pysme_verdict;

// Each returns a _pysme_verdict. `reports_underflow` says whether the original would now do that,
// and is null if it reports no errors at all. Only a lone system may overwrite its input.
uint8_t _pysme_gemm_wary(const pysme_product *, bool (*reports_underflow)(void));
uint8_t _pysme_solve_wary(const _pysme_system *, const _pysme_system_axis *, size_t count,
                          _pysme_failure *);
// The address of a Fortran routine such as "dgemm", with 32-bit sizes, or 0. It returns a
// _pysme_verdict, which is doubtful for an illegal argument, and sure of any reproducible result.
uintptr_t _pysme_fortran_routine(const char *name);
// Of one row of a floating type.
bool _pysme_is_finite(const pysme_matrix *, int64_t columns);

// For tests: after so many more requests for scratch memory, the next `refusals` fail. Returns how
// many refusals of the last call's were left.
int64_t _pysme_ration_memory(int64_t grants, int64_t refusals);
// The machine and the choices made for it, as JSON. Returns the length, or 0 if it does not fit.
int64_t _pysme_describe(char *buffer, int64_t size);
// Reads the environment again. No other call may be running.
void _pysme_reconfigure(void);
// Runs register-only multiply-adds of a pysme_type, and returns the operations done: 0 if the
// backend has no such loop.
int64_t _pysme_peak(uint8_t type, int64_t rounds);

#ifdef __cplusplus
}
#endif
