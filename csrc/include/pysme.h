// The C API of libpysme. Every function may be called from any thread, and none aborts.
#ifndef PYSME_H
#define PYSME_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// After any status but PYSME_OK and PYSME_CANCELLED, nothing has been written, unless a function
// says so.
typedef enum {
    PYSME_OK,
    PYSME_NULL_POINTER,
    PYSME_BAD_SIZE,   // negative, overflowing, or not that of the packed matrix
    PYSME_BAD_TYPE,   // no kernel takes these types, structures or factors together
    PYSME_MISALIGNED, // a pointer or stride is no multiple of the scalar's size
    PYSME_NO_MEMORY,
    PYSME_CANCELLED,     // the result is unspecified
    PYSME_VECTOR_LENGTH, // a packed matrix, on a thread that has changed its SME vector length
    PYSME_BAD_VALUE,     // a weight that the storage cannot hold, or a distance that is not finite
} pysme_status;

// Wider unsigned integers wrap just as the signed ones do, so they share a type.
typedef enum {
    PYSME_F32,
    PYSME_F64,
    PYSME_C64,
    PYSME_C128,
    PYSME_F16,
    PYSME_BF16,
    PYSME_I8,
    PYSME_U8,
    PYSME_I16,
    PYSME_I32,
    PYSME_I64,
    PYSME_BOOL, // a byte; an element of the result is 1 if any of its terms is not 0
} pysme_type;

// All but a general matrix are square, and only one triangle of them is used.
typedef enum {
    PYSME_GENERAL,
    PYSME_SYMMETRIC,
    PYSME_HERMITIAN, // the imaginary part of the diagonal counts as zero
    PYSME_TRIANGULAR,
    PYSME_UNIT_TRIANGULAR, // the diagonal counts as ones
} pysme_structure;

// Strides are in bytes, and may be negative or zero. To transpose, swap them and flip `upper`.
typedef struct {
    void *data;
    int64_t row_stride, column_stride, batch_stride;
    uint8_t type;      // a pysme_type
    uint8_t structure; // a pysme_structure
    bool upper;
    bool conjugate;
} pysme_matrix;

typedef struct pysme_packed pysme_packed;

// `batch` products of an m x k A and a k x n B, into an m x n C that overlaps neither.
//
// A and B have one type, except that I8 and U8 mix. C has that type too, or F32 for the 16-bit
// floats, or I16 or I32 for bytes. Structures, and factors other than alpha = 1 and beta = 0, are
// for F32, F64, C64 and C128. If C is F32 or F64, A or B or both may instead be 16-bit floats or
// bytes, which are widened to C's type a block at a time. If C is complex, one of them may be its
// real type.
typedef struct {
    int64_t m, n, k, batch;
    pysme_matrix a, b, c;
    double alpha[2], beta[2];     // real and imaginary parts
    const pysme_packed *packed_b; // if not null, stands for `b`
    bool allow_f16_sums;          // for F16 into F16, where that is faster
} pysme_product;

// A null pointer to options means the defaults, as zeros do.
typedef struct {
    int64_t threads; // a ceiling, in place of the process's
    // Polled by the calling thread between blocks. Return true to stop.
    bool (*cancel)(void *context);
    void *context;
} pysme_options;

// C = alpha A B + beta C. A or B may be symmetric or Hermitian. If C is, only its triangle is
// computed. beta = 0 never reads C, and alpha = 0 never reads A or B.
pysme_status pysme_gemm(const pysme_product *, const pysme_options *);
// pysme_gemm in reproducible mode, whatever the process's setting.
pysme_status pysme_gemm_reproducible(const pysme_product *, const pysme_options *);
// C = alpha A B + (alpha A B)' + beta C for a symmetric C, with conjugation if it is Hermitian.
pysme_status pysme_rank2k(const pysme_product *, const pysme_options *);
// C = alpha A C, and C = alpha inverse(A) C, for a triangular A. k is m; b and beta are unused.
pysme_status pysme_trmm(const pysme_product *, const pysme_options *);
pysme_status pysme_trsm(const pysme_product *, const pysme_options *);

typedef enum {
    PYSME_IDENTITY,
    PYSME_RELU,
    PYSME_GELU,
    PYSME_GELU_TANH,
    PYSME_SILU,
} pysme_activation;

typedef struct {
    const void *bias;     // null, or n adjacent elements that do not overlap C
    const void *residual; // null, or with the type and strides of C: C itself, or apart from it
    uint8_t bias_type;    // any real floating pysme_type
    uint8_t activation;   // a pysme_activation
} pysme_layer;

// C = activation(A B + bias) + residual, for a real floating C, general matrices, alpha = 1 and
// beta = 0. A packed B must not have been allowed 16-bit sums.
pysme_status pysme_linear(const pysme_product *, const pysme_layer *, const pysme_options *);

typedef struct {
    const char *backend, *kernel, *route;
    int64_t threads, mc, nc, kc, mr, nr, scratch_bytes;
    uint8_t sum_type;
} pysme_plan;

// What pysme_gemm would do with the same arguments.
pysme_status pysme_explain(const pysme_product *, const pysme_options *, pysme_plan *);

// Packs a k x n matrix for use as B. The result does not refer to the original.
pysme_status pysme_pack(const pysme_matrix *b, int64_t k, int64_t n, bool allow_f16_sums,
                        pysme_packed **result);

typedef enum { PYSME_STORE_F16, PYSME_STORE_BF16, PYSME_STORE_I8, PYSME_STORE_I4 } pysme_storage;

// A k x n matrix to be kept in fewer bits than it is multiplied in.
typedef struct {
    int64_t k, n;
    // Real floats, which are rounded or quantised. With scales, it holds codes instead, one to a
    // byte: I8 from -128 or -8, or U8 from 0.
    pysme_matrix b;
    uint8_t storage;    // a pysme_storage
    uint8_t type;       // of A and of the weights' values: F32, F64, F16 or BF16
    int64_t group_size; // rows that share a scale; 0 means 32 for I4, and k for I8
    // Real floats, a row for each group, or with null data. A weight is (code - zero point) scale.
    pysme_matrix scales, zero_points;
} pysme_weights;

pysme_status pysme_pack_narrow(const pysme_weights *, const pysme_options *, pysme_packed **result);

typedef struct {
    bool has_offsets; // `zero_points` holds offsets, and a weight is code scale + offset
    // Products round A to bytes, and take only alpha = 1 and beta = 0. That needs I8 or I4, a type
    // other than F64, and groups of 16 rows, of a multiple of 32 or of all.
    bool rounds_a;
} pysme_quantisation;

pysme_status pysme_pack_quantised(const pysme_weights *, pysme_quantisation, const pysme_options *,
                                  pysme_packed **result);

// Writes the values that a packed matrix multiplies by.
pysme_status pysme_unpack(const pysme_packed *, const pysme_matrix *to);
// Writes only the given columns, one after another.
pysme_status pysme_unpack_columns(const pysme_packed *, const int64_t *columns, int64_t count,
                                  const pysme_matrix *to);
int64_t pysme_packed_bytes(const pysme_packed *);
void pysme_packed_free(pysme_packed *);

typedef enum { PYSME_EUCLIDEAN, PYSME_SQEUCLIDEAN, PYSME_COSINE, PYSME_DOT } pysme_metric;

// m queries and n points, one in each row. Each matrix holds any real floats, I8 or U8.
typedef struct {
    int64_t m, n, width;
    pysme_matrix queries, points;
    const pysme_packed *packed_points; // if not null, its columns stand for `points`
    uint8_t metric;                    // a pysme_metric
} pysme_search;

// Writes the m x n distances, row after row. They are computed by differences in float64, and have
// the same bits on every machine. PYSME_DOT is no distance, and is refused.
pysme_status pysme_cdist(const pysme_search *, double *distances, const pysme_options *);
// Writes the k nearest points to each query by those distances, or the k largest products, as m x k
// arrays. The best comes first, and a tie goes to the lower index. If any distance is NaN or
// infinite, it returns PYSME_BAD_VALUE and the arrays are unspecified.
pysme_status pysme_nearest(const pysme_search *, int64_t k, double *distances, int64_t *indices,
                           const pysme_options *);

// The process's ceiling on threads. Counts below 1 are ignored.
int pysme_get_num_threads(void);
void pysme_set_num_threads(int);

// The process's setting, for every routine here and in libpysme_blas. In reproducible mode each sum
// has one fixed order, so its bits are the same on every machine.
bool pysme_get_reproducible(void);
void pysme_set_reproducible(bool);

const char *pysme_version(void);
const char *pysme_status_message(pysme_status);
// What is wrong with the PYSME_* environment variables, or null. A bad one is ignored.
const char *pysme_environment_error(void);

#ifdef __cplusplus
}
#endif
#endif
