// What stands in for np.dot, ndarray.dot and np.inner, in NumPy's own tables of methods. Plain
// vectors and matrices of one dtype are multiplied here. Python brings other large operands into
// that form, and NumPy gets the rest, every mistake among them.
#pragma once

#include "patch_loops.h"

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

// This and the next return a new reference, null with an exception set, or nothing.
inline std::optional<PyObject *> plain_dot(PyArrayObject *a, PyArrayObject *b, PyObject *out,
                                           bool is_inner) {
    const auto type = kernel_type(PyArray_DESCR(a));
    // NumPy takes a lone element for a scalar.
    if (!type || PyArray_SIZE(a) <= 1 || PyArray_SIZE(b) <= 1) return {};
    Matrix left(a, *type), right(b, *type);
    const bool has_rows = PyArray_NDIM(a) == 2, has_columns = PyArray_NDIM(b) == 2;
    if (!has_rows) left.transpose();
    if (is_inner && has_columns) right.transpose();
    const npy_intp sides[] = {left.rows, right.columns}, *shape = sides + !has_rows;
    const int dimensions = has_rows + has_columns;
    if (left.columns != right.rows || (out && !suits_as_out(out, a, b, dimensions, shape)))
        return {};

    pysme_product p = {left.rows, right.columns, right.rows, 1,       left.data, right.data,
                       {},        {1, 0},        {0, 0},     nullptr, false};
    if (!is_worthwhile(p)) return {};
    if (!out) Py_INCREF(PyArray_DESCR(a));
    PyObject *result =
        out ? Py_NewRef(out) : PyArray_SimpleNewFromDescr(dimensions, shape, PyArray_DESCR(a));
    if (!result) return nullptr;
    const npy_intp bytes = PyArray_ITEMSIZE(a);
    p.c = view(PyArray_DATA(as_array(result)), sides[1] * bytes, bytes, *type);
    PyUFunc_clearfperr();
    PyThreadState *thread = work_of(p) < LEAST_WORK_WITHOUT_GIL ? nullptr : PyEval_SaveThread();
    const bool is_done = multiply(is_inner ? "inner" : "dot", p);
    const int errors = dot_warns ? PyUFunc_getfperr() : 0;
    if (thread) take_gil_back(thread);
    if (is_done && !PyErr_Occurred() &&
        (!errors || PyUFunc_GiveFloatingpointErrors("dot", errors) == 0))
        return PyArray_Return(as_array(result));
    Py_DECREF(result);
    if (is_done) return nullptr;
    return {};
}

inline std::optional<PyObject *> any_dot(PyObject *a, PyObject *b, PyObject *out, bool is_inner) {
    if (out == Py_None) out = nullptr;
    PyArrayObject *left = as_array(a), *right = as_array(b);
    if (is_plain(a) && is_plain(b) && PyArray_TYPE(left) == PyArray_TYPE(right) &&
        PyArray_NDIM(left) <= 2 && PyArray_NDIM(right) <= 2)
        return plain_dot(left, right, out, is_inner);
    const auto size = [](PyObject *x) { return PyArray_Check(x) ? PyArray_SIZE(as_array(x)) : 0; };
    if (out || (size(a) + size(b) < LEAST_GENERAL_ELEMENTS && !pysme_get_reproducible())) return {};
    PyObject *result =
        PyObject_CallFunctionObjArgs(general_dot, a, b, is_inner ? Py_True : Py_False, nullptr);
    if (result != Py_None) return result;
    Py_DECREF(result);
    return {};
}

template <bool is_method>
PyObject *dot(PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    const Py_ssize_t needed = is_method ? 1 : 2, named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    const bool is_usual =
        count >= needed && count + named <= needed + 1 &&
        (!named || PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "out") == 0);
    if (is_usual)
        if (const auto result =
                any_dot(is_method ? self : arguments[0], arguments[needed - 1],
                        count + named > needed ? arguments[needed] : nullptr, false))
            return *result;
    return (is_method ? numpy_method : numpy_dot)(self, arguments, count, keywords);
}

inline PyObject *inner(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (count == 2)
        if (const auto result = any_dot(arguments[0], arguments[1], nullptr, true)) return *result;
    return numpy_inner(self, arguments, count);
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
