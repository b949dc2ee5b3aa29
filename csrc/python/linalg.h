// The native calls behind pysme.linalg. Python has checked the shapes and made the results.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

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
    SEEKS_NOISE = 32,
    IS_FULL = 64
};

// The matrices of a system, and the batch axes along which they are broadcast.
struct Stack {
    // On the heap, since a factorisation needs most of the smallest stack that Python allows.
    std::vector<_pysme_system_axis> axes;
    int taken = 0;

    // The last `own` axes of an array are its matrix's. A vector is a column.
    pysme_matrix take(py::handle given, int own) {
        const int place = taken++;
        if (given.is_none()) return {};
        PyArrayObject *array = as_array(given);
        const int batch = PyArray_NDIM(array) - own;
        if (batch > int(axes.size())) axes.resize(size_t(batch), {1, {}});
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

    // Calls a function of pysme_private.h, once all the matrices have been taken.
    template <class Problem, class Outcome>
    Outcome call(pysme_status (*function)(const Problem *, _pysme_system_axis *, size_t,
                                          const pysme_options *, uint8_t, Outcome *),
                 const Problem &problem, int64_t depth, int64_t threads, uint8_t mode) {
        std::reverse(axes.begin(), axes.end());
        double items = 1;
        for (const _pysme_system_axis &axis : axes) items *= double(axis.size);
        Outcome outcome = {};
        if (items == 0) return outcome;
        const double work =
            items * double(problem.rows) * double(problem.columns + 1) * double(depth + 8);
        count_call();
        const auto with = [&](const pysme_options *options) {
            return function(&problem, axes.data(), axes.size(), options, mode, &outcome);
        };
        if (!run(work, threads, with)) throw py::error_already_set();
        return outcome;
    }
};

inline int64_t from_end(py::handle array, int axis) {
    return PyArray_DIM(as_array(array), PyArray_NDIM(as_array(array)) - axis);
}

// Returns None, or the first item that failed and its column, counted from 0 and from 1. An item
// whose pivot is only noise has a column of 0.
inline py::object solve(uint8_t goal, uint8_t structure, int flags, py::handle a,
                        py::handle factors, py::handle records, py::handle b, py::handle x,
                        py::handle logarithm, int64_t threads, uint8_t mode) {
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

    const _pysme_failure failure =
        stack.call(_pysme_solve, s, s.record_count + s.sides, threads, mode);
    if (failure.column == 0 && failure.suspect_item == 0) return py::none();
    return py::make_tuple((failure.column ? failure.item : failure.suspect_item) - 1,
                          failure.column);
}

// A QR in slabs. Without `factors`, `a` holds them already, and `q` gets the first columns of Q.
inline py::object reflect(py::handle a, py::handle factors, py::handle records, py::handle q,
                          int64_t threads, uint8_t mode) {
    Stack stack;
    _pysme_system s = {};
    s.rows = from_end(a, 2);
    s.columns = from_end(a, 1);
    s.sides = q.is_none() ? 0 : from_end(q, 1);
    s.record_count = s.b_rows = std::min(s.rows, s.columns);
    s.a = stack.take(a, 2);
    s.factors = stack.take(factors, 2);
    s.records = stack.take(records, 1);
    s.b = stack.take(Py_None, 2);
    s.x = stack.take(q, 2);
    s.goal = PYSME_GOAL_SLAB_QR;
    s.is_factored = factors.is_none();
    stack.call(_pysme_solve, s, s.record_count + s.sides, threads, mode);
    return py::none();
}

// The arrays are those of a decomposition, in their order.
inline _pysme_findings find(_pysme_decomposition d, std::array<py::handle, 6> arrays,
                            int64_t threads, uint8_t mode, int flags = 0) {
    Stack stack;
    d.rows = from_end(arrays[0], 2);
    d.columns = from_end(arrays[0], 1);
    const auto *next = arrays.begin();
    for (pysme_matrix *m : {&d.a, &d.b, &d.values, &d.left, &d.right, &d.squares})
        *m = stack.take(*next++, m == &d.values || m == &d.squares ? 1 : 2);
    d.a.upper = flags & UPPER;
    d.is_full = flags & IS_FULL;
    // A decomposition takes about ten times as long as a factorisation.
    const int64_t width = d.is_full ? std::max(d.rows, d.columns) : std::min(d.rows, d.columns);
    return stack.call(_pysme_decompose, d, 10 * width + d.sides, threads, mode);
}

// Returns None, or the first item that is not finite, counted from 0.
inline py::object decompose(uint8_t goal, int flags, py::handle a, py::handle values,
                            py::handle left, py::handle right, int64_t threads, uint8_t mode) {
    _pysme_decomposition d = {};
    d.goal = goal;
    const auto found = find(d, {a, Py_None, values, left, right, Py_None}, threads, mode, flags);
    return found.failed_item ? py::object(py::int_(found.failed_item - 1)) : py::none();
}

// Least squares for one matrix. Returns the rank, or None if `a` is not finite.
inline py::object fit(py::handle a, py::handle b, py::handle values, py::handle x,
                      py::handle squares, py::handle cutoff, int64_t threads, uint8_t mode) {
    _pysme_decomposition d = {};
    d.goal = _PYSME_FIND_LEAST_SQUARES;
    d.sides = from_end(b, 1);
    d.cutoff = PyFloat_AsDouble(cutoff.ptr());
    const auto found = find(d, {a, b, values, x, Py_None, squares}, threads, mode);
    return found.failed_item ? py::object(py::none()) : py::int_(found.count);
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
                                 int64_t threads, uint8_t mode) {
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
              is_cholesky ? made : none, none, b, is_cholesky ? none : made, none, threads, mode);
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
