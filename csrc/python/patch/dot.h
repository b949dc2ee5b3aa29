// What stands in for np.dot, ndarray.dot and np.inner, in NumPy's own tables of methods. Plain
// vectors and matrices of one dtype are multiplied here. Python takes other large operands,
// and NumPy gets the rest, every mistake among them.
#pragma once

#include "loops.h"

namespace patch {

using Method = PyObject *(*)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
inline Method numpy_dot, numpy_method;
inline PyObject *(*numpy_inner)(PyObject *, PyObject *const *, Py_ssize_t);
inline PyObject *general_dot;
// Older releases of NumPy's dot report no floating-point errors.
inline bool dot_warns;

// With fewer elements in both operands together, a call of Python would cost more than it saves.
constexpr npy_intp LEAST_GENERAL_ELEMENTS = 8192;

inline bool suits_as_out(PyObject *given, PyArrayObject *a, PyArrayObject *b, int dimensions,
                         const npy_intp *shape) {
    PyArrayObject *out = as_array(given);
    return is_plain(given) && PyArray_ISCARRAY(out) && PyArray_TYPE(out) == PyArray_TYPE(a) &&
           dimensions > 0 && PyArray_NDIM(out) == dimensions &&
           std::equal(shape, shape + dimensions, PyArray_DIMS(out)) && !may_overlap(out, a) &&
           !may_overlap(out, b);
}

// Returns a _pysme_verdict.
inline uint8_t plain_dot(PyArrayObject *a, PyArrayObject *b, PyObject *out, bool is_inner,
                         PyObject **values) {
    const auto type = kernel_type(PyArray_DESCR(a));
    // NumPy takes a lone element for a scalar.
    if (!type || PyArray_SIZE(a) <= 1 || PyArray_SIZE(b) <= 1) return _PYSME_DOUBTFUL;
    Matrix left(a, *type), right(b, *type);
    const bool has_rows = PyArray_NDIM(a) == 2, has_columns = PyArray_NDIM(b) == 2;
    if (!has_rows) left.transpose();
    if (is_inner && has_columns) right.transpose();
    const npy_intp sides[] = {left.rows, right.columns}, *shape = sides + !has_rows;
    const int dimensions = has_rows + has_columns;
    pysme_product p = {left.rows, right.columns, right.rows, 1,       left.data, right.data,
                       {},        {1, 0},        {0, 0},     nullptr, false};
    if (left.columns != right.rows || !takes_product(p)) return _PYSME_DOUBTFUL;
    // NumPy has rules of its own for any other `out`, and then needs our values only to reproduce.
    const bool is_usual = !out || suits_as_out(out, a, b, dimensions, shape);
    if (!is_usual && !pysme_get_reproducible()) return _PYSME_DOUBTFUL;

    const bool is_in_place = out && is_usual;
    if (!is_in_place) Py_INCREF(PyArray_DESCR(a));
    PyObject *result = is_in_place
                           ? Py_NewRef(out)
                           : PyArray_SimpleNewFromDescr(dimensions, shape, PyArray_DESCR(a));
    if (!result) return _PYSME_SURE;
    const npy_intp bytes = PyArray_ITEMSIZE(a);
    p.c = view(PyArray_DATA(as_array(result)), sides[1] * bytes, bytes, *type);
    PyUFunc_clearfperr();
    PyThreadState *thread = work_of(p) < LEAST_WORK_WITHOUT_GIL ? nullptr : PyEval_SaveThread();
    const uint8_t verdict = multiply(is_inner ? "inner" : "dot", p, dot_warns);
    if (thread) take_gil_back(thread);
    // The original is about to write to `out`.
    if (is_in_place && verdict == _PYSME_DOUBTFUL && pysme_get_reproducible())
        Py_SETREF(result, PyArray_NewCopy(as_array(out), NPY_CORDER));
    if (!result) return _PYSME_SURE;
    *values = PyArray_Return(as_array(result));
    return is_usual ? verdict : std::max<uint8_t>(verdict, _PYSME_DOUBTFUL);
}

inline uint8_t any_dot(PyObject *a, PyObject *b, PyObject *out, bool is_inner, PyObject **values) {
    if (out == Py_None) out = nullptr;
    PyArrayObject *left = as_array(a), *right = as_array(b);
    if (is_plain(a) && is_plain(b) && PyArray_TYPE(left) == PyArray_TYPE(right) &&
        PyArray_NDIM(left) <= 2 && PyArray_NDIM(right) <= 2)
        return plain_dot(left, right, out, is_inner, values);
    const auto size = [](PyObject *x) { return PyArray_Check(x) ? PyArray_SIZE(as_array(x)) : 0; };
    if (size(a) + size(b) < LEAST_GENERAL_ELEMENTS && !pysme_get_reproducible())
        return _PYSME_DOUBTFUL;
    PyObject *arguments[] = {a, b, out ? Py_True : Py_False, is_inner ? Py_True : Py_False};
    return attempt_in_python(general_dot, arguments, std::size(arguments), nullptr, values);
}

template <bool is_method>
PyObject *dot(PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    const auto ours = [&](PyObject **values) -> uint8_t {
        constexpr const char *NAMES[] = {"a", "b", "out"};
        PyObject *given[std::size(NAMES)] = {is_method ? self : nullptr};
        if (count + is_method > Py_ssize_t(std::size(NAMES))) return _PYSME_DOUBTFUL;
        std::copy_n(arguments, count, given + is_method);
        for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
            const auto name = std::find_if(NAMES, std::end(NAMES), [&](const char *each) {
                return PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), each) == 0;
            });
            if (name == std::end(NAMES) || given[name - NAMES]) return _PYSME_DOUBTFUL;
            given[name - NAMES] = arguments[count + i];
        }
        if (!given[0] || !given[1]) return _PYSME_DOUBTFUL;
        return any_dot(given[0], given[1], given[2], false, values);
    };
    return result_by_rule(ours, [&] {
        return (is_method ? numpy_method : numpy_dot)(self, arguments, count, keywords);
    });
}

inline PyObject *inner(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count != 2) return numpy_inner(self, arguments, count);
    return result_by_rule(
        [&](PyObject **values) {
            return any_dot(arguments[0], arguments[1], nullptr, true, values);
        },
        [&] { return numpy_inner(self, arguments, count); });
}

// Returns the address of NumPy's function and of the one that can take its place, or None if it is
// not called in the way expected.
template <class Function>
py::object pair_up(py::handle given, int flags, Function *own, Function ours) {
    const PyMethodDef *method = nullptr;
    if (PyCFunction_Check(given.ptr()))
        method = reinterpret_cast<PyCFunctionObject *>(given.ptr())->m_ml;
    if (Py_IS_TYPE(given.ptr(), &PyMethodDescr_Type))
        method = reinterpret_cast<PyMethodDescrObject *>(given.ptr())->d_method;
    if (!method || method->ml_flags != flags || uintptr_t(method->ml_meth) == uintptr_t(ours))
        return py::none();
    *own = reinterpret_cast<Function>(uintptr_t(method->ml_meth));
    return py::make_tuple(uintptr_t(*own), uintptr_t(ours));
}

inline py::tuple dot_stand_ins(py::handle function, py::handle method, py::handle inner_function,
                               py::handle general, bool warns) {
    general_dot = general.inc_ref().ptr();
    dot_warns = warns;
    constexpr int with_keywords = METH_FASTCALL | METH_KEYWORDS;
    return py::make_tuple(pair_up(function, with_keywords, &numpy_dot, &dot<false>),
                          pair_up(method, with_keywords, &numpy_method, &dot<true>),
                          pair_up(inner_function, METH_FASTCALL, &numpy_inner, &inner));
}

} // namespace patch
