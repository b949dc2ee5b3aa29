// The operands of matmul as one product with any number of batch axes, by NumPy's rules for
// vectors, broadcasting and the memory order of the result.
#pragma once

#include <algorithm>

#include "call.h"
#include "pysme_private.h"

// All that a product needs of an array.
struct Strided {
    void *data;
    int dimensions;
    const npy_intp *shape, *strides;
    uint8_t type;

    static Strided of(PyArrayObject *array, uint8_t type) {
        return {PyArray_DATA(array), PyArray_NDIM(array), PyArray_DIMS(array),
                PyArray_STRIDES(array), type};
    }

    // Axes count back from the last, which is 1. One that is missing or has a length of 1
    // broadcasts.
    npy_intp size(int back) const { return back <= dimensions ? shape[dimensions - back] : 1; }
    npy_intp stride(int back) const { return back <= dimensions ? strides[dimensions - back] : 0; }
    npy_intp broadcast_stride(int back) const { return size(back) == 1 ? 0 : stride(back); }
};

// Functions that return false, or null, have set a Python exception.
class Product {
  public:
    int dimensions;
    npy_intp shape[NPY_MAXDIMS + 2];

    bool match(const Strided &a, const Strided &b, const Strided *out) {
        if (a.dimensions == 0 || b.dimensions == 0)
            return refuse("operand %zd does not have enough dimensions (has %zd, needs %zd)",
                          a.dimensions != 0, 0, 1);
        has_rows = a.dimensions > 1;
        has_columns = b.dimensions > 1;
        // NumPy makes a matrix into a stack of vectors if `out` has too few dimensions for it.
        if (out && out->dimensions < has_rows + has_columns) has_rows = false;
        if (out && out->dimensions < has_columns) has_columns = false;
        const int a_core = 1 + has_rows, b_core = 1 + has_columns, core = has_rows + has_columns;

        product = {has_rows ? a.size(2) : 1,
                   has_columns ? b.size(1) : 1,
                   a.size(1),
                   1,
                   view(a.data, has_rows ? a.stride(2) : 0, a.stride(1), a.type),
                   view(b.data, b.stride(b_core), has_columns ? b.stride(1) : 0, b.type),
                   {},
                   {1, 0},
                   {0, 0},
                   nullptr,
                   false};
        if (b.size(b_core) != product.k) return mismatch(1, b.size(b_core), product.k);
        if (out && has_rows && out->size(core) != product.m)
            return mismatch(2, out->size(core), product.m);
        if (out && has_columns && out->size(1) != product.n)
            return mismatch(2, out->size(1), product.n);

        axis_count = std::max(
            {a.dimensions - a_core, b.dimensions - b_core, out ? out->dimensions - core : 0});
        items = 1;
        for (int axis = 0; axis < axis_count; axis++) {
            const int back = axis_count - axis;
            const npy_intp a_size = a.size(a_core + back), b_size = b.size(b_core + back);
            const npy_intp size = out ? out->size(core + back) : a_size != 1 ? a_size : b_size;
            for (const npy_intp own : {a_size, b_size})
                if (own != 1 && own != size)
                    return refuse("operands could not be broadcast together: batch axis %zd has "
                                  "lengths %zd and %zd",
                                  axis, own, size);
            axes[axis] = {
                size, {a.broadcast_stride(a_core + back), b.broadcast_stride(b_core + back), 0}};
            shape[axis] = size;
            items *= double(size);
        }
        dimensions = axis_count;
        if (has_rows) shape[dimensions++] = product.m;
        if (has_columns) shape[dimensions++] = product.n;
        return true;
    }

    // The strides of a new result. Order 'K' keeps its batch axes in the order of the operands'.
    void lay_out(npy_intp element_bytes, NPY_ORDER order, npy_intp *strides) const {
        int inner_first[NPY_MAXDIMS + 2];
        for (int place = 0; place < dimensions; place++)
            inner_first[place] = order == NPY_FORTRANORDER ? place : dimensions - 1 - place;
        if (order == NPY_KEEPORDER) follow_operands(inner_first + dimensions - axis_count);
        // Unsigned, because a result too large to exist is refused only later.
        npy_uintp step = element_bytes;
        for (int place = 0; place < dimensions; place++) {
            strides[inner_first[place]] = npy_intp(step);
            step *= shape[inner_first[place]];
        }
    }

    PyObject *allocate(PyArray_Descr *dtype, NPY_ORDER order) const {
        npy_intp strides[NPY_MAXDIMS + 2];
        const bool is_c_order = axis_count < 2 && order != NPY_FORTRANORDER;
        if (!is_c_order) lay_out(PyDataType_ELSIZE(dtype), order, strides);
        Py_INCREF(dtype);
        return PyArray_NewFromDescr(&PyArray_Type, dtype, dimensions, shape,
                                    is_c_order ? nullptr : strides, nullptr, 0, nullptr);
    }

    void aim(const Strided &c, const pysme_packed *packed_b, bool allow_f16_sums) {
        const int core = has_rows + has_columns;
        product.c =
            view(c.data, has_rows ? c.stride(core) : 0, has_columns ? c.stride(1) : 0, c.type);
        product.packed_b = packed_b;
        product.allow_f16_sums = allow_f16_sums;
        for (int axis = 0; axis < axis_count; axis++)
            axes[axis].strides[2] = c.broadcast_stride(core + axis_count - axis);
    }

    bool is_empty() const { return items == 0 || product.m == 0 || product.n == 0; }

    bool multiply(const pysme_layer *layer, int64_t threads, uint8_t mode) {
        if (is_empty()) return true;
        count_call();
        return run(work_of(product) * items, threads, [&](const pysme_options *options) {
            if (layer) return _pysme_linear_stack(&product, layer, axes, axis_count, options, mode);
            return _pysme_gemm_stack(&product, axes, axis_count, options, mode);
        });
    }

    pysme_status explain(int64_t threads, uint8_t mode, _pysme_explanation *found) {
        const pysme_options options = {threads, nullptr, nullptr};
        return _pysme_explain_stack(&product, axes, axis_count, &options, mode, found);
    }

  private:
    pysme_product product;
    bool has_rows, has_columns;
    int axis_count;
    _pysme_axis axes[NPY_MAXDIMS];
    double items;

    static bool refuse(const char *format, Py_ssize_t x, Py_ssize_t y, Py_ssize_t z) {
        char whole[160] = "matmul: ";
        PyErr_Format(PyExc_ValueError, strcat(whole, format), x, y, z);
        return false;
    }

    static bool mismatch(int operand, npy_intp size, npy_intp wanted) {
        return refuse(
            "operand %zd has a mismatch in its core dimension (size %zd is different from %zd)",
            operand, size, wanted);
    }

    // 1 if every operand that moves along both axes has x inside y, 0 if one has not, and -1 if
    // none moves along both.
    static int lies_inside(const _pysme_axis &x, const _pysme_axis &y) {
        int verdict = -1;
        for (const int operand : {0, 1})
            if (x.strides[operand] != 0 && y.strides[operand] != 0)
                verdict =
                    verdict != 0 && std::abs(x.strides[operand]) < std::abs(y.strides[operand]);
        return verdict;
    }

    void follow_operands(int *inner_first) const {
        for (int place = 1; place < axis_count; place++) {
            int to = place;
            for (int other = place - 1; other >= 0; other--) {
                const int verdict = lies_inside(axes[inner_first[place]], axes[inner_first[other]]);
                if (verdict == 0) break;
                if (verdict == 1) to = other;
            }
            std::rotate(inner_first + to, inner_first + place, inner_first + place + 1);
        }
    }
};
