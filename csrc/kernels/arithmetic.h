// Index arithmetic that every kernel shares.
#pragma once

#include "contract/kernel.h"

// These are macros so that they serve in and out of streaming mode, and in constant expressions.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

// The columns [first, end) of a row that lie in a block's region.
#define REGION_FIRST(block, row)                                                                   \
    ((block)->region == REGION_UPPER ? CLAMP((row) + (block)->diagonal, 0, (block)->n) : 0)
#define REGION_END(block, row)                                                                     \
    ((block)->region == REGION_LOWER ? CLAMP((row) + (block)->diagonal + 1, 0, (block)->n)         \
                                     : (block)->n)
