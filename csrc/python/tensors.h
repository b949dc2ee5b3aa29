// Tensors on the short paths. DLPack's table of C functions describes one in a fraction of the time
// that its capsules take. Any tensor that is at all unusual is left to Python.
#pragma once

#include "dlpack.h"

namespace dlpack {

struct Exchange {
    uint32_t major, minor;
    void *older, *allocate, *export_managed, *import_managed;
    int (*describe)(void *tensor, Tensor *);
};

// Null if it is not one that a layer takes.
inline PyArray_Descr *dtype_of(const Tensor &tensor) {
    constexpr uint8_t FLOAT = 2;
    if (tensor.type_code == FLOAT && tensor.bits >= 16 && tensor.bits <= 64)
        return PyArray_DescrFromType(tensor.bits == 16   ? NPY_HALF
                                     : tensor.bits == 32 ? NPY_FLOAT
                                                         : NPY_DOUBLE);
    if (tensor.type_code != BFLOAT || tensor.bits != 16) return nullptr;
    static std::atomic<PyArray_Descr *> bfloat16;
    if (!bfloat16)
        bfloat16 =
            PyArray_DescrFromTypeObject(py::module_::import("ml_dtypes").attr("bfloat16").ptr());
    return Py_XINCREF(bfloat16.load()), bfloat16;
}

// It does not keep the tensor alive. Null, perhaps with an exception thrown, for anything else.
inline py::object viewed(py::handle given) {
    static PyObject *const table_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__"),
                           *const gradient = PyUnicode_InternFromString("requires_grad"),
                           *const negated = PyUnicode_InternFromString("is_neg");
    PyObject *capsule =
        PyArray_Check(given.ptr()) ? nullptr : _PyType_Lookup(Py_TYPE(given.ptr()), table_name);
    if (!capsule || !PyCapsule_IsValid(capsule, "dlpack_exchange_api")) return {};
    const auto table =
        static_cast<const Exchange *>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
    if (table->major != 1 || !table->describe ||
        !checked(PyObject_GetAttr(given.ptr(), gradient)).is(py::handle(Py_False)) ||
        !checked(PyObject_CallMethodNoArgs(given.ptr(), negated)).is(py::handle(Py_False)))
        return {};
    Tensor tensor;
    if (table->describe(given.ptr(), &tensor) != 0) throw py::error_already_set();
    constexpr int32_t CPU = 1;
    if (tensor.device_type != CPU || !tensor.data || tensor.lanes != 1 ||
        tensor.dimensions > NPY_MAXDIMS || !tensor.strides)
        return {};
    npy_intp sizes[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    for (int i = 0; i < tensor.dimensions; i++)
        sizes[i] = tensor.sizes[i], strides[i] = tensor.strides[i] * (tensor.bits / 8);
    PyArray_Descr *dtype = dtype_of(tensor);
    if (!dtype) return {};
    return checked(PyArray_NewFromDescr(&PyArray_Type, dtype, tensor.dimensions, sizes, strides,
                                        static_cast<char *>(tensor.data) + tensor.byte_offset, 0,
                                        nullptr));
}

// The arguments of a call, with a read-only array in the place of each plain tensor.
struct Arguments {
    static constexpr Py_ssize_t MOST = 8;
    PyObject *list[MOST];
    py::object arrays[MOST];

    // Whether there were any.
    [[gnu::noinline]] bool take(PyObject *const *given, Py_ssize_t count, PyObject *keywords) {
        count += keywords ? PyTuple_GET_SIZE(keywords) : 0;
        bool has_any = false;
        try {
            for (Py_ssize_t i = 0; i < count && count <= MOST; i++) {
                has_any |= bool(arrays[i] = viewed(given[i]));
                list[i] = arrays[i] ? arrays[i].ptr() : given[i];
            }
        } catch (const py::error_already_set &) {
            return false;
        }
        return has_any;
    }
};

} // namespace dlpack
