// NumPy arrays as the views that libpysme takes.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>

#include <unistd.h>

#include <cstring>
#include <optional>
#include <utility>

#include "pysme.h"

namespace py = pybind11;

inline std::optional<pysme_type> kernel_type(int type_number) {
    static_assert(sizeof(long) == 8);
    switch (type_number) {
    case NPY_FLOAT: return PYSME_F32;
    case NPY_DOUBLE: return PYSME_F64;
    case NPY_CFLOAT: return PYSME_C64;
    case NPY_CDOUBLE: return PYSME_C128;
    case NPY_HALF: return PYSME_F16;
    case NPY_BOOL: return PYSME_BOOL;
    case NPY_BYTE: return PYSME_I8;
    case NPY_UBYTE: return PYSME_U8;
    case NPY_SHORT:
    case NPY_USHORT: return PYSME_I16;
    case NPY_INT:
    case NPY_UINT: return PYSME_I32;
    case NPY_LONG:
    case NPY_ULONG:
    case NPY_LONGLONG:
    case NPY_ULONGLONG: return PYSME_I64;
    default: return std::nullopt;
    }
}

// By number and by name, never by size or equality: on a Mac, long double equals float64.
inline std::optional<pysme_type> kernel_type(const PyArray_Descr *dtype) {
    if (dtype->type_num < NPY_USERDEF) return kernel_type(dtype->type_num);
    const char *name = dtype->typeobj->tp_name, *last_dot = strrchr(name, '.');
    const bool is_bfloat16 = !strcmp(last_dot ? last_dot + 1 : name, "bfloat16");
    if (is_bfloat16 && PyDataType_ELSIZE(dtype) == 2) return PYSME_BF16;
    return std::nullopt;
}

inline bool is_half(std::optional<pysme_type> type) {
    return type == PYSME_F16 || type == PYSME_BF16;
}

inline bool is_complex(uint8_t type) { return type == PYSME_C64 || type == PYSME_C128; }

inline bool is_real_float(std::optional<pysme_type> type) {
    return type == PYSME_F32 || type == PYSME_F64 || is_half(type);
}

inline uint8_t known_type(const PyArray_Descr *dtype) {
    if (const auto type = kernel_type(dtype)) return *type;
    throw py::type_error(std::string("pysme has no kernel for ") + dtype->typeobj->tp_name);
}

inline PyArrayObject *as_array(py::handle object) {
    return reinterpret_cast<PyArrayObject *>(object.ptr());
}

inline bool is_plain(PyObject *object) {
    return PyArray_CheckExact(object) && PyArray_ISBEHAVED_RO(as_array(object));
}

// Wraps any call that takes the GIL back. At exit, Python ends a daemon thread there by unwinding
// it, which would run destructors that touch Python objects without the GIL. The thread sleeps
// instead.
template <class Function> auto retaking_gil(Function function) {
    struct Guard {
        bool returned = false;
        ~Guard() {
            while (!returned) pause();
        }
    } guard;
    const auto result = function();
    guard.returned = true;
    return result;
}

inline py::object checked(void *new_reference) {
    if (!new_reference) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(static_cast<PyObject *>(new_reference));
}

inline pysme_matrix view(void *data, int64_t row_stride, int64_t column_stride, uint8_t type,
                         int64_t batch_stride = 0) {
    return {data, row_stride, column_stride, batch_stride, type, PYSME_GENERAL, false, false};
}

inline pysme_matrix transposed(pysme_matrix m) {
    std::swap(m.row_stride, m.column_stride);
    m.upper = !m.upper;
    return m;
}

// An array of up to two dimensions. A vector is a column, and a scalar is 1 x 1.
struct Matrix {
    int64_t rows, columns;
    pysme_matrix data;
    // Carried along, because the strides of a single row or column cannot tell.
    bool is_transposed = false;

    Matrix(PyArrayObject *array, uint8_t type) {
        const int dimensions = PyArray_NDIM(array);
        rows = dimensions > 0 ? PyArray_DIM(array, 0) : 1;
        columns = dimensions > 1 ? PyArray_DIM(array, 1) : 1;
        data = view(PyArray_DATA(array), dimensions > 0 ? PyArray_STRIDE(array, 0) : 0,
                    dimensions > 1 ? PyArray_STRIDE(array, 1) : 0, type);
    }

    void transpose() {
        std::swap(rows, columns);
        data = transposed(data);
        is_transposed = !is_transposed;
    }
};

inline Matrix as_matrix(py::handle x) {
    return {as_array(x), known_type(PyArray_DESCR(as_array(x)))};
}

// The lowest address of an array, and the one past its highest.
inline std::pair<const char *, const char *> extent(PyArrayObject *array) {
    const char *low = PyArray_BYTES(array), *high = low + PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_DIM(array, axis) == 0) return {low, low};
        const npy_intp span = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        (span < 0 ? low : high) += span;
    }
    return {low, high};
}

inline bool may_overlap(PyArrayObject *x, PyArrayObject *y) {
    const auto [x_low, x_high] = extent(x);
    const auto [y_low, y_high] = extent(y);
    return x_low < y_high && y_low < x_high;
}
