// Puts pysme into the loops of NumPy's matmul, matvec, vecmat and vecdot, and takes it out again.
#pragma once

#include <array>

#include "rule.h"
#include "tally.h"
#include "worth.h"

namespace patch {

// Set by Python: a function that returns what np.geterr does, and whether NumPy reports the
// floating-point errors of its BLAS, which it does not if that is Accelerate.
inline PyObject *error_settings;
inline bool blas_reports;

inline void set_error_reporting(py::handle settings, bool reports) {
    error_settings = settings.inc_ref().ptr();
    blas_reports = reports;
}

// Whether np.errstate has an underflow do anything.
inline bool reports_underflow() {
    bool found = false;
    with_gil([&] {
        if (PyErr_Occurred()) return;
        PyObject *settings = PyObject_CallNoArgs(error_settings);
        PyObject *action = settings ? PyDict_GetItemString(settings, "under") : nullptr;
        found = !action || PyUnicode_CompareWithASCIIString(action, "ignore") != 0;
        Py_XDECREF(settings);
        PyErr_Clear();
    });
    return found;
}

// Returns a _pysme_verdict.
inline uint8_t multiply(const char *function, const pysme_product &p, bool reports) {
    reports &= blas_reports || !is_blas(p.c.type);
    const auto work = [&] { return _pysme_gemm_wary(&p, reports ? reports_underflow : nullptr); };
    return tally::taking(function, p.c.type, p.batch, p.m, p.n, p.k, work);
}

// Puts `ours` in the place of a ufunc's loop, or else puts `own` back. A loop that this NumPy lacks
// is passed over.
inline void swap_loop(PyUFuncObject *ufunc, const int *signature, PyUFuncGenericFunction ours,
                      PyUFuncGenericFunction *own, bool patched) {
    PyUFunc_ReplaceLoopBySignature(ufunc, patched ? ours : *own, signature, patched ? own : &ours);
}

// A form's bits say whether the result has rows, and whether it has columns.
constexpr const char *UFUNC_NAMES[] = {"vecdot", "matvec", "vecmat", "matmul"};
inline PyUFuncGenericFunction numpy_loops[std::size(UFUNC_NAMES)][NPY_NTYPES_LEGACY];

// The sizes are the stack's, then m, k and n. The strides are the stack's, then each matrix's.
inline pysme_product product_of(int form, uint8_t type, char **data, const npy_intp *sizes,
                                const npy_intp *strides) {
    const bool has_rows = form & 1, has_columns = form & 2;
    const npy_intp *next = strides + 3;
    const auto take = [&](int operand, bool rows, bool columns) {
        const npy_intp row_stride = rows ? *next++ : 0;
        return view(data[operand], row_stride, columns ? *next++ : 0, type, strides[operand]);
    };
    pysme_product p = {has_rows ? sizes[1] : 1,
                       has_columns ? sizes[2 + has_rows] : 1,
                       sizes[1 + has_rows],
                       sizes[0],
                       take(0, has_rows, true),
                       take(1, true, has_columns),
                       take(2, has_rows, has_columns),
                       {1, 0},
                       {0, 0},
                       nullptr,
                       false};
    p.a.conjugate = !has_rows && is_complex(type);
    return p;
}

// NumPy may or may not hold the GIL here.
template <int form, int type_number>
void loop(char **data, const npy_intp *sizes, const npy_intp *strides, void *extra) {
    const pysme_product p = product_of(form, *kernel_type(type_number), data, sizes, strides);
    const auto original = [&] { numpy_loops[form][type_number](data, sizes, strides, extra); };
    if (!takes_product(p)) return original();
    const auto ours = [&] { return multiply(UFUNC_NAMES[form], p, true); };
    const auto again = [&] { return _pysme_gemm_wary(&p, nullptr) != _PYSME_UNDONE; };
    if (!follow_rule(ours, original, again)) raise_no_memory();
}

template <int form, int... numbers> void swap_each(PyUFuncObject *ufunc, bool patched) {
    (swap_loop(ufunc, std::array{numbers, numbers, numbers}.data(), loop<form, numbers>,
               &numpy_loops[form][numbers], patched),
     ...);
}

template <int form> void swap_loops(PyUFuncObject *ufunc, bool patched) {
    swap_each<form, NPY_FLOAT, NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE, NPY_HALF, NPY_BOOL, NPY_BYTE,
              NPY_UBYTE, NPY_SHORT, NPY_USHORT, NPY_INT, NPY_UINT, NPY_LONG, NPY_ULONG,
              NPY_LONGLONG, NPY_ULONGLONG>(ufunc, patched);
}

// Calls for a ufunc must alternate, starting with true.
inline void set_loops(py::handle ufunc, int form, bool patched) {
    constexpr decltype(&swap_loops<0>) by_form[] = {swap_loops<0>, swap_loops<1>, swap_loops<2>,
                                                    swap_loops<3>};
    by_form[form](reinterpret_cast<PyUFuncObject *>(ufunc.ptr()), patched);
}

} // namespace patch
