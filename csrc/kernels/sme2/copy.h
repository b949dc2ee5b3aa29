// Copies between views that each have contiguous rows or columns, transposing through ZA where they
// differ.
#pragma once

#include "za.h"

// `from` has `lines` lines of `length` adjacent elements; in `to` they are lines or cross lines.
OUTLINED void copy_lines(const char *from, int64_t from_stride, char *to, int64_t to_stride,
                         int64_t lines, int64_t length, bool transposing) STREAMING {
    const int64_t size = VECTOR_BYTES / ELEMENT_BYTES;
    for (int64_t i = 0; !transposing && i < lines; i++) {
        for (int64_t at = 0; at < length * ELEMENT_BYTES; at += QUAD_BYTES) {
            const svcount_t active = first_bytes_of_quad(length * ELEMENT_BYTES - at);
            store_quad(to + i * to_stride + at, load_quad(from + i * from_stride + at, active),
                       active);
        }
    }
    for (int64_t i = 0; transposing && i < lines; i += size) {
        for (int64_t j = 0; j < length; j += size) {
            const svbool_t along = first_bytes((length - j) * ELEMENT_BYTES);
            const svbool_t across = first_bytes((lines - i) * ELEMENT_BYTES);
            for (int64_t row = 0; row < MIN(lines - i, size); row++)
                VALUES(svld1_hor_za, )(0, row, along,
                                       from + (i + row) * from_stride + j * ELEMENT_BYTES);
            for (int64_t column = 0; column < MIN(length - j, size); column++)
                VALUES(svst1_ver_za, )(0, column, across,
                                       to + (j + column) * to_stride + i * ELEMENT_BYTES);
        }
    }
}

ENTRY void copy(const kernel_copy *job) {
    const bool from_rows = job->from.column_stride == ELEMENT_BYTES;
    const bool to_rows = job->to.column_stride == ELEMENT_BYTES;
    copy_lines(job->from.data, from_rows ? job->from.row_stride : job->from.column_stride,
               job->to.data, to_rows ? job->to.row_stride : job->to.column_stride,
               from_rows ? job->rows : job->columns, from_rows ? job->columns : job->rows,
               from_rows != to_rows);
}
