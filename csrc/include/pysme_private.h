// Entries of libpysme that serve the Python package, libpysme_blas and the tests. They may change
// in any release.
#pragma once

#include <stddef.h>

#include "pysme.h"

#ifdef __cplusplus
extern "C" {
#endif

// One batch axis: its length, at least 1, and the strides in bytes of A, B and C along it.
typedef struct {
    int64_t size, strides[3];
} _pysme_axis;

// How a product is computed. _PYSME_AS_SET is the default or the reproducible mode, as the process
// has been set.
typedef enum { _PYSME_DEFAULT, _PYSME_REPRODUCIBLE, _PYSME_STRASSEN, _PYSME_AS_SET } _pysme_mode;

// A plan, with the names of the kernel's entry, of the sources of A and B, of how each reaches the
// kernel, and of the sink. The entry is empty if no kernel runs.
typedef struct {
    pysme_plan plan;
    const char *entry, *sources[2], *accesses[2], *sink;
    bool is_staged[2];
    bool uses_both_engines; // the cores work beside the matrix units
    double estimated_ns;    // on one thread, by the cost model
} _pysme_explanation;

// pysme_gemm, pysme_linear and pysme_explain for a product with a `batch` of 1, repeated along
// `count` axes. The strides must keep every item aligned and in bounds. The array of axes is
// overwritten.
pysme_status _pysme_gemm_stack(const pysme_product *, _pysme_axis *, size_t count,
                               const pysme_options *, uint8_t mode);
pysme_status _pysme_linear_stack(const pysme_product *, const pysme_layer *, _pysme_axis *,
                                 size_t count, const pysme_options *, uint8_t mode);
pysme_status _pysme_explain_stack(const pysme_product *, _pysme_axis *, size_t count,
                                  const pysme_options *, uint8_t mode, _pysme_explanation *);
// pysme_pack, but it can be cancelled.
pysme_status _pysme_pack_with(const pysme_matrix *b, int64_t k, int64_t n, bool allow_f16_sums,
                              const pysme_options *, pysme_packed **result);

// All that describes the bytes of narrow weights, as in kernel_narrow. It is part of a stored
// format.
typedef struct {
    int64_t k, n, group_size, storage, type, factor_type, code_offset;
    int64_t has_shifts, has_offsets, is_plain, suits_unit, rounds_a;
} _pysme_layout;

// Returns the bytes of narrow weights, which are their codes, scales and shifts in turn.
const void *_pysme_narrow_bytes(const pysme_packed *, _pysme_layout *, int64_t *count);
// Checks the layout against the count. Unless it copies them, the bytes must outlive the result.
pysme_status _pysme_adopt_narrow(const _pysme_layout *, const void *bytes, int64_t count,
                                 bool copies, pysme_packed **result);

typedef enum {
    PYSME_GOAL_FACTOR,
    PYSME_GOAL_SOLVE,            // A X = B
    PYSME_GOAL_SOLVE_TRANSPOSED, // the same with the transpose of a general A
    PYSME_GOAL_INVERT,
    PYSME_GOAL_DETERMINANT, // X is one element
    PYSME_GOAL_QR,          // with an X, it is Q times B, which is padded with rows of zeros
    // As QR, but a tall A is factored in slabs of rows, which is faster. Only R is then in LAPACK's
    // form. The records are _pysme_slab_records long, and a B has `record_count` rows.
    PYSME_GOAL_SLAB_QR,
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
// unwanted factors and records are kept in scratch memory, and a missing B is the identity.
// `factors` may be `a` itself, and X may be B. Nothing else that is written may overlap.
typedef struct {
    int64_t rows, columns; // of A
    int64_t sides;         // the columns of B and X
    int64_t record_count;  // min(rows, columns), or for QR any fewer
    int64_t b_rows;        // for QR
    pysme_matrix a, factors;
    // One for each column, adjacent: LU's pivot rows as I32, counted from 0, or QR's factors tau.
    pysme_matrix records;
    pysme_matrix b, x;
    // The logarithm of the determinant's size, which X then lacks. Or for a slab QR, a column that
    // gets the sum of squares of what each column past `record_count` has below R.
    pysme_matrix reals;
    uint8_t goal;     // a _pysme_goal
    bool is_factored; // `a` and `records` hold the factors. QR writes to `a`, and restores it.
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

// Pivots that are given must name rows of A. The axes are outermost first, and are overwritten.
pysme_status _pysme_solve(const _pysme_system *, _pysme_system_axis *, size_t count,
                          const pysme_options *, uint8_t mode, _pysme_failure *);
int64_t _pysme_slab_records(uint8_t type, int64_t rows, int64_t columns, int64_t record_count);

typedef enum {
    _PYSME_FIND_EIGENVALUES,     // rising, of a Hermitian A, with the vectors as columns of `left`
    _PYSME_FIND_SINGULAR_VALUES, // falling, so that A is `left` diag(values) `right`
    _PYSME_FIND_LEAST_SQUARES,   // those too, with the shortest X for A X = B in `left`
} _pysme_finding;

// With a positive definite B, the eigenvalues are those of A x = w B x, A B x = w x or B A x = w x.
// B's Cholesky factor then takes its place.
typedef enum { _PYSME_PENCIL_A_BY_B, _PYSME_PENCIL_A_B, _PYSME_PENCIL_B_A } _pysme_pencil;

// The eigenvalues from place `first` to `end` that lie within the limits. An `end` of 0 means all.
typedef struct {
    int64_t first, end;
    double above, up_to;
} _pysme_wanted;

// A matrix with null data is absent. Singular vectors are wanted on both sides or on neither. A
// lone item's A is read before anything is written, so a result may take its place.
typedef struct {
    int64_t rows, columns; // of A
    int64_t sides;         // the columns of B and X, for least squares
    pysme_matrix a, b;
    pysme_matrix values; // real and adjacent, as one column
    pysme_matrix left, right;
    // For least squares with a tall A, a real column that gets the squared length of what each
    // column of B has beyond the rows of A's triangle.
    pysme_matrix squares;
    _pysme_wanted wanted;
    double cutoff;        // singular values up to this share of the largest count as zero
    uint8_t goal, pencil; // a _pysme_finding and a _pysme_pencil
    bool is_full;         // the singular vectors of the longer side make a square
} _pysme_decomposition;

// The first item, counted from 1, that is not finite or whose B is not positive definite. Its
// results are unspecified. `count` is the first item's values, or for least squares its rank.
typedef struct {
    int64_t failed_item, count;
} _pysme_findings;

// The axes are as for a system, with strides for the six matrices of a decomposition.
pysme_status _pysme_decompose(const _pysme_decomposition *, _pysme_system_axis *, size_t count,
                              const pysme_options *, uint8_t mode, _pysme_findings *);

// The entries below stand in for another library, the original. They are sure of a result if it is
// what the original would give, up to rounding, and with no error to report. Otherwise the operands
// are as they were, unless the result is doubtful in reproducible mode, where it is always written.
typedef enum { _PYSME_SURE, _PYSME_DOUBTFUL, _PYSME_UNDONE } _pysme_verdict;

// Each returns a _pysme_verdict. `reports_underflow` says whether the original would now do that,
// and is null if it reports no errors at all. Only a lone system may overwrite its input.
uint8_t _pysme_gemm_wary(const pysme_product *, bool (*reports_underflow)(void));
uint8_t _pysme_solve_wary(const _pysme_system *, _pysme_system_axis *, size_t count,
                          _pysme_failure *);
// Which function of pysme.h a product is for.
typedef enum { _PYSME_GEMM, _PYSME_RANK2K, _PYSME_TRMM, _PYSME_TRSM } _pysme_level3;
// These four serve the Fortran routines, and are sure of any reproducible result.
uint8_t _pysme_level3_wary(uint8_t function, const pysme_product *);
// A system, or a factorisation and then a solve with it.
uint8_t _pysme_solve_each_wary(const _pysme_system *, size_t count, _pysme_failure *);
// A system whose X takes the place of its factors.
uint8_t _pysme_replace_factors_wary(const _pysme_system *);
// A lone decomposition. `count` is that of its findings.
uint8_t _pysme_decompose_wary(const _pysme_decomposition *, int64_t *count);

// What the third size of a Fortran routine's work is, beside the rows and columns of its result.
typedef enum {
    _PYSME_DEPTH_GIVEN,    // an argument
    _PYSME_DEPTH_BY_SIDE,  // the order of a square on the left or right, as the first argument says
    _PYSME_DEPTH_ROWS,     // the rows, in a solve with factors
    _PYSME_DEPTH_SHORTER,  // the shorter side, in a factorisation
    _PYSME_DEPTH_FACTORED, // the rows, in a factorisation and a solve, which adds as many columns
    _PYSME_DEPTH_DECOMPOSED, // the shorter side, in a decomposition
    _PYSME_DEPTH_VECTORS,    // none, in levels 1 and 2
} _pysme_depth;

// The arguments of a routine as they came: its pointers and whole numbers in turn, and the real
// factors that CBLAS passes by value. A function leaves its result in `reals`, as doubles.
typedef struct {
    const uintptr_t *words;
    double reals[2];
    bool is_cblas;
    bool is_wide; // its sizes have 64 bits
} _pysme_arguments;

// A routine of BLAS or LAPACK. It returns a _pysme_verdict, doubtful for illegal arguments.
typedef struct {
    const char *name, *family; // such as "dgemm" and "gemm"
    uint8_t (*function)(_pysme_arguments *);
    uint8_t type, result_type; // each a pysme_type
    bool returns;              // a value
    uint8_t depth;             // a _pysme_depth
    // The places among the words, counted from 1, of its rows, columns and given depth, for Fortran
    // and then for CBLAS. Then that of the length of LAPACK's workspace, which is -1 in a call that
    // only asks for that. 0 stands for none.
    uint8_t sizes[2][3], length;
} _pysme_routine;

#define _PYSME_FORTRAN_ROUTINES 166
void _pysme_fortran_routine(size_t index, _pysme_routine *);

// A library on whose behalf a thread calls. Unless `parallel` is null, it is OpenMP's
// GOMP_parallel, and work is shared between its threads in place of pysme's own.
typedef struct {
    int64_t threads; // a ceiling
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
} _pysme_host;

// For this thread's calls from now on, until it is given null.
void _pysme_be_guest_of(const _pysme_host *);

// Of one row of a floating type.
bool _pysme_is_finite(const pysme_matrix *, int64_t columns);

// For tests: after so many more requests for scratch memory, the next `refusals` fail. Returns how
// many refusals of the last call's were left.
int64_t _pysme_ration_memory(int64_t grants, int64_t refusals);
// For the profiler: a function that runs each shared job in place of the threads, or null. It calls
// `step` for one task after another. A place is 0 for a core, 1 for a slow unit, 2 for a fast one
// and 3 for an efficiency core.
typedef bool (*_pysme_step)(void *job, size_t task, size_t worker, uint8_t place);
void _pysme_stand_in_for_threads(void (*)(_pysme_step step, void *job, size_t workers, size_t tasks,
                                          bool offers_units));
// The machine and the choices made for it, as JSON. Returns the length, or 0 if it does not fit.
int64_t _pysme_describe(char *buffer, int64_t size);
// Reads the environment again. No other call may be running.
void _pysme_reconfigure(void);
// The same, but from now on with these settings whenever this backend is in use. They are written
// as for _PYSME_TUNING, which still overrides them, and may also give "threads" and "units".
void _pysme_adopt_tuning(const char *backend, const char *settings);
// Runs register-only multiply-adds of a pysme_type, and returns the operations done: 0 if the
// backend has no such loop.
int64_t _pysme_peak(uint8_t type, int64_t rounds);

#ifdef __cplusplus
}
#endif
