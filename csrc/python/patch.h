// Puts pysme into the loops of numpy.matmul itself, and takes it out again.
#pragma once

#include "call.h"
#include "pysme_private.h"

inline PyUFuncGenericFunction numpy_loops[NPY_NTYPES_LEGACY];

// NumPy may or may not hold the GIL here, and gives the loop no way to raise: without scratch
// memory, the original loop takes over, unless its other bits would break a promise. Afterwards
// NumPy reads the floating-point flags.
template <int type_number>
void patched_loop(char **data, const npy_intp *sizes, const npy_intp *strides, void *extra) {
    const uint8_t type = *kernel_type(type_number);
    // The sizes are the stack's, then m, k and n. The strides are the stack's, then each matrix's.
    const pysme_product product = {sizes[1],
                                   sizes[3],
                                   sizes[2],
                                   sizes[0],
                                   view(data[0], strides[3], strides[4], type, strides[0]),
                                   view(data[1], strides[5], strides[6], type, strides[1]),
                                   view(data[2], strides[7], strides[8], type, strides[2]),
                                   {1, 0},
                                   {0, 0},
                                   nullptr,
                                   false};
    count_call();
    const pysme_status status = _pysme_gemm_raising(&product);
    if (status == PYSME_OK) return;
    if (!pysme_get_reproducible()) return numpy_loops[type_number](data, sizes, strides, extra);
    const PyGILState_STATE state = retaking_gil([] { return PyGILState_Ensure(); });
    raise_status(status);
    PyGILState_Release(state);
}

template <int type_number> void swap_loop(PyUFuncObject *matmul, bool patched) {
    const int signature[] = {type_number, type_number, type_number};
    PyUFuncGenericFunction before = nullptr;
    const auto loop = patched ? patched_loop<type_number> : numpy_loops[type_number];
    if (PyUFunc_ReplaceLoopBySignature(matmul, loop, signature, &before) < 0)
        throw std::runtime_error("numpy.matmul lacks a loop that pysme expects");
    if (patched) numpy_loops[type_number] = before;
}

template <int... type_numbers> void swap_loops(PyUFuncObject *matmul, bool patched) {
    (swap_loop<type_numbers>(matmul, patched), ...);
}

// Calls must alternate, starting with true.
inline void set_patched(py::handle matmul, bool patched) {
    if (!PyObject_TypeCheck(matmul.ptr(), &PyUFunc_Type))
        throw py::type_error("numpy.matmul has been replaced");
    swap_loops<NPY_FLOAT, NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE, NPY_HALF, NPY_BYTE, NPY_UBYTE,
               NPY_SHORT, NPY_USHORT, NPY_INT, NPY_UINT, NPY_LONG, NPY_ULONG, NPY_LONGLONG,
               NPY_ULONGLONG>(reinterpret_cast<PyUFuncObject *>(matmul.ptr()), patched);
}
