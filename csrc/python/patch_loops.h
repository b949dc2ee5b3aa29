// Puts pysme into the loops of NumPy's matmul, matvec, vecmat and vecdot, and takes it out again.
#pragma once

#include "pysme_private.h"
#include "tally.h"

namespace patch {

// NumPy ends a sum of bools at the first true term, which beats packing a thin product's operands.
constexpr int64_t LEAST_BOOL_SIDE = 32;

// With fewer multiply-adds, NumPy is done before a plan has been made. The second is for a lone
// product with a vector, in a type that its BLAS has.
constexpr double LEAST_MACS = 1 << 11, LEAST_VECTOR_MACS = 1 << 14;

inline bool is_worthwhile(const pysme_product &p) {
    const uint8_t type = p.a.type;
    if (type == PYSME_BOOL) return std::min(p.m, p.n) >= LEAST_BOOL_SIDE;
    const int64_t bytes = type == PYSME_F32 ? 4 : type == PYSME_F64 ? 8 : 0;
    const bool needs_no_plan = bytes && p.a.column_stride == bytes && p.b.column_stride == bytes &&
                               std::max({p.m, p.n, p.k}) <= 32;
    // Nothing is gained on dot products whose elements must be fetched one by one.
    const bool are_scattered =
        bytes && p.m * p.n == 1 && (p.a.column_stride != bytes || p.b.row_stride != bytes);
    if (are_scattered && p.k > 32) return pysme_get_reproducible();
    const bool is_gemv = p.batch == 1 && std::min(p.m, p.n) == 1 && (bytes || is_complex(type));
    const double macs = double(p.batch) * double(p.m) * double(p.n) * double(p.k);
    return (needs_no_plan && p.batch == 1) || macs >= (is_gemv ? LEAST_VECTOR_MACS : LEAST_MACS) ||
           pysme_get_reproducible();
}

// False if NumPy must do it after all, for lack of scratch memory. If NumPy's other bits would
// break a promise, an exception is set instead. It leaves floating-point flags raised.
inline bool multiply(const char *function, const pysme_product &p) {
    pysme_status status;
    const auto work = [&] { return (status = _pysme_gemm_raising(&p)) == PYSME_OK; };
    if (tally::taking(function, p.c.type, p.batch, p.m, p.n, p.k, work)) return true;
    if (!pysme_get_reproducible()) return false;
    const PyGILState_STATE state = retaking_gil([] { return PyGILState_Ensure(); });
    raise_status(status);
    PyGILState_Release(state);
    return true;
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
    if (!is_worthwhile(p) || !multiply(UFUNC_NAMES[form], p))
        numpy_loops[form][type_number](data, sizes, strides, extra);
}

// A loop that this NumPy lacks is passed over.
template <int form, int type_number> void swap_loop(PyUFuncObject *ufunc, bool patched) {
    const int signature[] = {type_number, type_number, type_number};
    PyUFuncGenericFunction &own = numpy_loops[form][type_number], ours;
    PyUFunc_ReplaceLoopBySignature(ufunc, patched ? loop<form, type_number> : own, signature,
                                   patched ? &own : &ours);
}

template <int form, int... type_numbers> void swap_each(PyUFuncObject *ufunc, bool patched) {
    (swap_loop<form, type_numbers>(ufunc, patched), ...);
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
