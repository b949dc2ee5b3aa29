// matmul as a generalised ufunc, so that NumPy itself does the broadcasting, casting and overlap.
#pragma once

#include "call.h"

// What pysme.matmul takes beyond a ufunc's arguments. It reaches the loop through the thread.
struct LoopSettings {
    int64_t threads = 0;
    bool allow_f16_sums = false;
    const pysme_packed *packed_b = nullptr;
    pysme_plan *plan = nullptr; // if set, the loop fills it in and stops instead of computing
};

inline thread_local LoopSettings loop_settings;

// The arguments of a loop with the signature (n?,k),(k,m?)->(n?,m?).
inline pysme_product loop_product(char *const *data, const npy_intp *sizes, const npy_intp *strides,
                                  uint8_t a_type, uint8_t b_type, uint8_t c_type) {
    return {sizes[1],
            sizes[3],
            sizes[2],
            sizes[0],
            view(data[0], strides[3], strides[4], a_type, strides[0]),
            view(data[1], strides[5], strides[6], b_type, strides[1]),
            view(data[2], strides[7], strides[8], c_type, strides[2]),
            {1, 0},
            {0, 0},
            nullptr,
            false};
}

inline int matmul_loop(PyArrayMethod_Context *context, char *const *data, const npy_intp *sizes,
                       const npy_intp *strides, NpyAuxData *) {
    const LoopSettings settings = loop_settings;
    const auto types = context->descriptors;
    pysme_product product = loop_product(data, sizes, strides, known_type(types[0]),
                                         known_type(types[1]), known_type(types[2]));
    product.packed_b = settings.packed_b;
    product.allow_f16_sums = settings.allow_f16_sums;
    if (settings.plan) {
        const pysme_options options = {settings.threads, nullptr, nullptr};
        const pysme_status status = pysme_explain(&product, &options, settings.plan);
        // An error is the one way to keep NumPy from writing its buffer back to `out`.
        if (status == PYSME_OK)
            PyErr_SetNone(PyExc_StopIteration);
        else
            raise_status(status);
        return -1;
    }
    // A stack of stacks can be long although each call here is too short to poll for Ctrl-C.
    return run(pysme_gemm, product, settings.threads) ? PyErr_CheckSignals() : -1;
}

inline py::object make_ufunc() {
    py::object ufunc = checked(
        PyUFunc_FromFuncAndDataAndSignature(nullptr, nullptr, nullptr, 0, 2, 1, PyUFunc_None,
                                            "matmul", nullptr, 0, "(n?,k),(k,m?)->(n?,m?)"));
    // By default NumPy takes an output that is exactly an input to be safe, as it is elementwise.
    reinterpret_cast<PyUFuncObject *>(ufunc.ptr())->op_flags[2] =
        NPY_ITER_WRITEONLY | NPY_ITER_UPDATEIFCOPY | NPY_ITER_ALIGNED | NPY_ITER_ALLOCATE |
        NPY_ITER_NO_BROADCAST | NPY_ITER_NO_SUBTYPE;
    return ufunc;
}

inline void add_loop(py::handle ufunc, py::handle a, py::handle b, py::handle c) {
    PyArray_DTypeMeta *dtypes[] = {NPY_DTYPE(a.ptr()), NPY_DTYPE(b.ptr()), NPY_DTYPE(c.ptr())};
    PyType_Slot slots[] = {{NPY_METH_strided_loop, reinterpret_cast<void *>(matmul_loop)},
                           {0, nullptr}};
    const auto flags =
        NPY_ARRAYMETHOD_FLAGS(NPY_METH_REQUIRES_PYAPI | NPY_METH_NO_FLOATINGPOINT_ERRORS);
    PyArrayMethod_Spec spec = {"pysme_matmul", 2, 1, NPY_NO_CASTING, flags, dtypes, slots};
    if (PyUFunc_AddLoopFromSpec(ufunc.ptr(), &spec) < 0) throw py::error_already_set();
}

inline py::object call_ufunc(py::handle ufunc, const py::tuple &operands, const py::dict &keywords,
                             LoopSettings settings) {
    // Restored, because a signal handler or a subclass's hook may multiply in the middle of a call.
    std::swap(loop_settings, settings);
    PyObject *result =
        retaking_gil([&] { return PyObject_Call(ufunc.ptr(), operands.ptr(), keywords.ptr()); });
    std::swap(loop_settings, settings);
    return checked(result);
}
