// Entries of libpysme that serve the Python package and its tests. They may change in any release.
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

// pysme_gemm, pysme_linear and pysme_explain for a product with a `batch` of 1, repeated along
// `count` axes. The strides must keep every item aligned and in bounds. The axes are left in
// disorder. A negative `reproducible` stands for the process's setting.
pysme_status _pysme_gemm_stack(const pysme_product *, _pysme_axis *, size_t count,
                               const pysme_options *, int8_t reproducible);
pysme_status _pysme_linear_stack(const pysme_product *, const pysme_layer *, _pysme_axis *,
                                 size_t count, const pysme_options *, int8_t reproducible);
pysme_status _pysme_explain_stack(const pysme_product *, _pysme_axis *, size_t count,
                                  const pysme_options *, int8_t reproducible, pysme_plan *);
// pysme_gemm, but it leaves the flags of overflow, underflow and invalid operations raised.
pysme_status _pysme_gemm_raising(const pysme_product *);
// pysme_pack, but it can be cancelled.
pysme_status _pysme_pack_with(const pysme_matrix *b, int64_t k, int64_t n, bool allow_f16_sums,
                              const pysme_options *, pysme_packed **result);
// Writes what a quantised matrix holds, as dense rows.
void _pysme_unpack_codes(const pysme_packed *, int16_t *codes, double *scales, double *zero_points);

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
