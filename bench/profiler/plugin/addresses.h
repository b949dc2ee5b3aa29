// Works out from the registers what memory an instruction touches, for 512-bit vectors. QEMU does
// not report prefetches or ZA slices, and it reports a vector one element at a time, very slowly.
#pragma once

#include <string.h>

#include "qemu.h"

enum { VECTOR = 64, ZERO_REGISTER = 31 };

typedef struct {
    void *x[32], *p[16];
    GArray *value;
} registers;

static void find_registers(registers *r) {
    GArray *all = qemu_plugin_get_registers();
    const unsigned size = g_array_get_element_size(all);
    for (unsigned i = 0; i < all->length; i++) {
        const char *name = ((const register_descriptor *)(all->data + i * size))->name;
        const unsigned count = !strcmp(name, "x0") ? 32 : !strcmp(name, "p0") ? 16 : 0;
        for (unsigned j = 0; j < count; j++)
            (count == 32 ? r->x : r->p)[j] =
                ((const register_descriptor *)(all->data + (i + j) * size))->handle;
    }
    r->value = g_byte_array_new();
}

// Its low 64 bits.
static uint64_t read_register(registers *r, void *handle) {
    r->value->length = 0;
    qemu_plugin_read_register(handle, r->value);
    return *(uint64_t *)r->value->data;
}

typedef enum { UNKNOWN, PREFETCH, SLICE, ONE_VECTOR, SEVERAL_VECTORS } access_form;

static access_form form_of(uint32_t word) {
    if ((word & 0xffc00000) == 0xf9800000 || (word & 0xffe00c00) == 0xf8800000 ||
        (word & 0xffe0ec00) == 0xf8a06800)
        return PREFETCH;
    if (word >> 24 == 0xe0 || word >> 22 == 0x387) return SLICE;
    if ((word & 0xfe800000) == 0xa0000000) return SEVERAL_VECTORS;
    const bool keeps_width = (word >> 23 & 3) == (word >> 21 & 3);
    const bool has_index = (word & 0xbe00e000) == 0xa4004000;
    const bool has_offset = (word & 0xfe10e000) == 0xa400a000 || (word & 0xfe10e000) == 0xe400e000;
    return keeps_width && (has_index || has_offset) ? ONE_VECTOR : UNKNOWN;
}

typedef struct {
    uint64_t address;
    unsigned bytes;
    bool is_store;
} span;

static uint64_t index_of(registers *r, uint32_t word) {
    return (word >> 16 & 31) == ZERO_REGISTER ? 0 : read_register(r, r->x[word >> 16 & 31]);
}

static int64_t offset_in_vectors(uint32_t word) { return (int32_t)(word << 12) >> 28; }

// From the first active element of a predicate to its last.
static span under_mask(registers *r, uint32_t word, uint64_t start, unsigned shift, bool is_store) {
    const uint64_t mask = read_register(r, r->p[word >> 10 & 7]);
    if (!mask) return (span){};
    const unsigned first = __builtin_ctzll(mask), last = (63 - __builtin_clzll(mask)) >> shift;
    return (span){start + first, ((last + 1) << shift) - first, is_store};
}

// Here the predicate is a count of elements, marked with their size, and inverted by its top bit.
static span under_count(registers *r, uint32_t word, uint64_t start, unsigned total) {
    const unsigned counter = read_register(r, r->p[8 + (word >> 10 & 7)]) & 0xffff;
    if (!(counter & 15)) return (span){};
    const unsigned shift = __builtin_ctz(counter), count = (counter & 0x1ff) >> (shift + 1)
                                                                                    << shift;
    const unsigned bytes = count < total ? count : total;
    const bool is_store = word >> 21 & 1;
    return counter >> 15 ? (span){start + bytes, total - bytes, is_store}
                         : (span){start, bytes, is_store};
}

static span span_of(registers *r, uint32_t word, access_form form) {
    if (!r->value) find_registers(r);
    const uint64_t base = read_register(r, r->x[word >> 5 & 31]);
    if (form == PREFETCH) {
        const uint64_t offset = word >> 24 & 1   ? (word >> 10 & 0xfff) * 8
                                : word >> 21 & 1 ? index_of(r, word) << (word >> 12 & 1) * 3
                                                 : (uint64_t)((int32_t)(word << 11) >> 23);
        return (span){base + offset, 1, false};
    }
    if (form == SLICE) {
        const unsigned shift = word >> 24 & 1 ? 4 : word >> 22 & 3;
        return under_mask(r, word, base + (index_of(r, word) << shift), shift, word >> 21 & 1);
    }
    if (form == ONE_VECTOR) {
        const unsigned shift = word >> 23 & 3;
        const uint64_t offset = word >> 15 & 1 ? (uint64_t)offset_in_vectors(word) * VECTOR
                                               : index_of(r, word) << shift;
        return under_mask(r, word, base + offset, shift, word >> 30 & 1);
    }
    const unsigned total = (word >> 15 & 1 ? 4 : 2) * VECTOR;
    const uint64_t offset = word >> 22 & 1 ? (uint64_t)offset_in_vectors(word) * total
                                           : index_of(r, word) << (word >> 13 & 3);
    return under_count(r, word, base + offset, total);
}
