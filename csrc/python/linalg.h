// The native calls behind pysme.linalg. Python has checked the shapes and made the results.
#pragma once

#include <algorithm>

#include "call.h"
#include "pysme_private.h"

namespace linalg {

// The bits of `flags`.
enum {
    UPPER = 1,
    CONJUGATE = 2,
    IS_FACTORED = 4,
    CLEARS = 8,
    SIDE_IS_VECTOR = 16,
    SEEKS_NOISE = 32
};

// The matrices of a system, and the batch axes along which they are broadcast.
struct Stack {
    _pysme_system_axis axes[NPY_MAXDIMS];
    int count = 0, taken = 0;

    // The last `own` axes of an array are its matrix's. A vector is a column.
    pysme_matrix take(py::handle given, int own) {
        const int place = taken++;
        if (given.is_none()) return {};
        PyArrayObject *array = as_array(given);
        const int batch = PyArray_NDIM(array) - own;
        for (; count < batch; count++) axes[count] = {1, {}};
        // Innermost first, since arrays broadcast from their last axes.
        for (int i = 0; i < batch; i++) {
            if (PyArray_DIM(array, batch - 1 - i) == 1) continue;
            axes[i].size = PyArray_DIM(array, batch - 1 - i);
            axes[i].strides[place] = PyArray_STRIDE(array, batch - 1 - i);
        }
        const npy_intp *strides = PyArray_STRIDES(array) + batch, bytes = PyArray_ITEMSIZE(array);
        return view(PyArray_DATA(array), own > 0 ? strides[0] : bytes, own > 1 ? strides[1] : bytes,
                    known_type(PyArray_DESCR(array)));
    }

    // Runs the system, once all its matrices have been taken.
    _pysme_failure solve(const _pysme_system &s, int64_t threads) {
        std::reverse(axes, axes + count);
        double items = 1;
        for (int i = 0; i < count; i++) items *= double(axes[i].size);
        _pysme_failure failure = {};
        if (items == 0) return failure;
        const double work =
            items * double(s.rows) * double(s.columns + 1) * double(s.record_count + s.sides + 8);
        count_call();
        const auto call = [&](const pysme_options *options) {
            return _pysme_solve(&s, axes, size_t(count), options, &failure);
        };
        if (!run(work, threads, call)) throw py::error_already_set();
        return failure;
    }
};

inline int64_t from_end(py::handle array, int axis) {
    return PyArray_DIM(as_array(array), PyArray_NDIM(as_array(array)) - axis);
}

// Returns None, or the first item that failed and its column, counted from 0 and from 1. An item
// whose pivot is only noise has a column of 0.
inline py::object solve(uint8_t goal, uint8_t structure, int flags, py::handle a,
                        py::handle factors, py::handle records, py::handle b, py::handle x,
                        py::handle logarithm, int64_t threads) {
    const int side_axes = goal == PYSME_GOAL_DETERMINANT ? 0 : flags & SIDE_IS_VECTOR ? 1 : 2;
    Stack stack;
    _pysme_system s = {};
    s.rows = from_end(a, 2);
    s.columns = from_end(a, 1);
    s.sides = x.is_none() || side_axes == 0 ? 0 : side_axes == 1 ? 1 : from_end(x, 1);
    s.record_count = records.is_none() ? std::min(s.rows, s.columns) : from_end(records, 1);
    s.b_rows = b.is_none() ? 0 : from_end(b, side_axes);
    s.a = stack.take(a, 2);
    s.factors = stack.take(factors, 2);
    s.records = stack.take(records, 1);
    s.b = stack.take(b, side_axes);
    s.x = stack.take(x, side_axes);
    s.reals = stack.take(logarithm, 0);
    s.goal = goal;
    s.a.structure = structure;
    s.a.upper = flags & UPPER;
    s.a.conjugate = flags & CONJUGATE;
    s.is_factored = flags & IS_FACTORED;
    s.clears = flags & CLEARS;
    s.scrutiny = flags & SEEKS_NOISE ? _PYSME_SCRUTINY_FOR_NOISE : _PYSME_SCRUTINY_NONE;

    const _pysme_failure failure = stack.solve(s, threads);
    if (failure.column == 0 && failure.suspect_item == 0) return py::none();
    return py::make_tuple((failure.column ? failure.item : failure.suspect_item) - 1,
                          failure.column);
}

// A QR in slabs, of the first `count` columns. Without `factors`, `a` holds them already.
inline py::object reflect(py::handle a, py::handle factors, py::handle records, int64_t count,
                          py::handle b, py::handle x, py::handle squares, int64_t threads) {
    Stack stack;
    _pysme_system s = {};
    s.rows = from_end(a, 2);
    s.columns = from_end(a, 1);
    s.sides = x.is_none() ? 0 : from_end(x, 1);
    s.record_count = s.b_rows = count;
    s.a = stack.take(a, 2);
    s.factors = stack.take(factors, 2);
    s.records = stack.take(records, 1);
    s.b = stack.take(b, 2);
    s.x = stack.take(x, 2);
    s.reals = stack.take(squares, 1);
    s.goal = PYSME_GOAL_SLAB_QR;
    s.is_factored = factors.is_none();
    stack.solve(s, threads);
    return py::none();
}

// Returns whether it has converged.
inline py::object orthogonalise(py::handle rows, int64_t order, int64_t threads) {
    const Matrix given(as_array(rows), known_type(PyArray_DESCR(as_array(rows))));
    bool has_converged;
    const auto call = [&](const pysme_options *options) {
        return _pysme_orthogonalise(&given.data, order, options, &has_converged);
    };
    if (!run(100 * double(order) * double(order) * double(order), threads, call))
        throw py::error_already_set();
    return py::bool_(has_converged);
}

// Up to this order, checking the operands in Python is a good part of the time.
constexpr npy_intp SHORT_PATH_ORDER = 128;

inline bool is_plain_matrix(py::handle given, int type_number, int least_axes, npy_intp rows) {
    PyArrayObject *array = as_array(given);
    return is_plain(given.ptr()) && PyArray_TYPE(array) == type_number &&
           PyArray_NDIM(array) >= least_axes && PyArray_NDIM(array) <= 2 &&
           PyArray_DIM(array, 0) == rows;
}

// cholesky, solve or inv of one small, plain matrix. It returns None for any other, and on a
// failure, and leaves those to Python.
inline py::object solve_if_plain(uint8_t goal, int flags, py::handle a, py::handle b,
                                 int64_t threads) {
    if (!is_plain(a.ptr()) || PyArray_NDIM(as_array(a)) != 2) return py::none();
    const int type = PyArray_TYPE(as_array(a));
    const npy_intp order = from_end(a, 1);
    const bool has_b = goal == PYSME_GOAL_SOLVE, is_cholesky = goal == PYSME_GOAL_FACTOR;
    if (!(type == NPY_FLOAT || type == NPY_DOUBLE || type == NPY_CFLOAT || type == NPY_CDOUBLE) ||
        order > SHORT_PATH_ORDER || !is_plain_matrix(a, type, 2, order) ||
        (has_b && !is_plain_matrix(b, type, 1, order)))
        return py::none();
    PyArrayObject *like = as_array(has_b ? b : a);
    const py::object result =
        checked(PyArray_SimpleNew(PyArray_NDIM(like), PyArray_DIMS(like), type));
    const py::handle none = Py_None, made = result;
    if (PyArray_NDIM(like) == 1) flags |= SIDE_IS_VECTOR;
    const py::object failure =
        solve(goal, is_cholesky ? PYSME_HERMITIAN : PYSME_GENERAL, flags, a,
              is_cholesky ? made : none, none, b, is_cholesky ? none : made, none, threads);
    return failure.is_none() ? result : py::object(py::none());
}

// For an aligned array of a floating type. NumPy's own test would make an array of its answers.
inline py::object is_finite(py::handle given) {
    PyArrayObject *array = as_array(given);
    if (PyArray_SIZE(array) == 0) return py::bool_(true);
    const uint8_t type = known_type(PyArray_DESCR(array));
    const auto check = [&](char *data, npy_intp count, npy_intp stride) {
        const pysme_matrix row = view(data, 0, stride, type);
        return _pysme_is_finite(&row, count);
    };
    if (PyArray_ISONESEGMENT(array))
        return py::bool_(check(PyArray_BYTES(array), PyArray_SIZE(array), PyArray_ITEMSIZE(array)));

    NpyIter *walk = NpyIter_New(array, NPY_ITER_READONLY | NPY_ITER_EXTERNAL_LOOP, NPY_KEEPORDER,
                                NPY_NO_CASTING, nullptr);
    if (!walk) throw py::error_already_set();
    NpyIter_IterNextFunc *next = NpyIter_GetIterNext(walk, nullptr);
    bool finite;
    do {
        finite = check(*NpyIter_GetDataPtrArray(walk), *NpyIter_GetInnerLoopSizePtr(walk),
                       *NpyIter_GetInnerStrideArray(walk));
    } while (finite && next(walk));
    NpyIter_Deallocate(walk);
    return py::bool_(finite);
}

} // namespace linalg
