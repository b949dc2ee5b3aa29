// How a kernel turns a block of finished sums, whose rows are contiguous, into a result.
#pragma once

#include "move.h"

// to = alpha sums + beta to, rounded or wrapped to `to_bytes` an element, at any strides.
// Null sums count as zeros.
typedef struct {
    int64_t rows, columns;
    const char *sums;
    int64_t sums_stride;
    kernel_view to;
    int64_t to_bytes;
    double alpha[2], beta[2];
    bool as_truth; // a sum of bytes that is not 0 becomes 1
} kernel_store;

// to = activation(sums + bias) + residual, rounded once to `to_type`. Any of the three inputs may
// be null, and the sums or the residual may be `to` itself.
typedef struct {
    int64_t rows, columns;
    const char *sums;
    int64_t sums_stride;
    kernel_view to, bias;
    const char *residual; // with the type and strides of `to`
    uint8_t to_type, bias_type, activation;
} kernel_layer;

typedef struct {
    void (*store)(const kernel_store *);
    // For a kernel that sums in float32 or float64.
    void (*layer)(const kernel_layer *);
    // For a complex kernel: complex = real (factors[0] + i factors[1]), plus what it held if
    // `adds`.
    void (*put_parts)(const kernel_parts *, bool adds);
} kernel_finisher;
