// pysme.matmul itself. It takes plain arrays of one dtype, stacks and packed matrices included,
// and passes any other call to Python.
// It is written on Python's own calling convention, since a 4 x 4 product costs
// less than any argument parser.
#pragma once

#include "packed.h"
#include "product.h"
#include "tensors.h"

// Set once, at import: the Python function that takes every other call, the class of packed
// matrices, and some names.
inline PyObject *general_matmul, *out_keyword, *threads_keyword, *reproducible_keyword,
    *panels_slot, *stand_in_slot;
inline PyTypeObject *packed_class;

// What `linear` adds to a product. The bias is dense, and the residual has the result's dtype.
struct Layer {
    PyArrayObject *bias = nullptr, *residual = nullptr;
    uint8_t activation = PYSME_IDENTITY;

    bool residual_lies_like(PyArrayObject *result) const {
        if (!PyArray_SAMESHAPE(residual, result)) return false;
        for (int axis = 0; axis < PyArray_NDIM(result); axis++)
            if (PyArray_DIM(result, axis) > 1 &&
                PyArray_STRIDE(result, axis) != PyArray_STRIDE(residual, axis))
                return false;
        return true;
    }

    bool allows_writing_to(PyArrayObject *out) const {
        if (bias && may_overlap(out, bias)) return false;
        return !residual ||
               (residual_lies_like(out) &&
                (PyArray_DATA(out) == PyArray_DATA(residual) || !may_overlap(out, residual)));
    }

    // A residual that lies otherwise is first copied into the result, which must then be a new one.
    bool aim(pysme_layer *layer, PyArrayObject *result) const {
        *layer = {bias ? PyArray_DATA(bias) : nullptr, nullptr,
                  bias ? known_type(PyArray_DESCR(bias)) : uint8_t(0), activation};
        if (!residual) return true;
        const bool is_copied = !residual_lies_like(result);
        layer->residual = PyArray_DATA(is_copied ? result : residual);
        return !is_copied || retaking_gil([&] { return PyArray_CopyInto(result, residual); }) == 0;
    }
};

// A product whose arrays need no conversion, and whose `out` overlaps neither operand.
struct Matmul {
    PyArrayObject *a, *b, *out = nullptr;
    uint8_t a_type, b_type, result_type;
    PyArray_Descr *result_dtype;
    NPY_ORDER order = NPY_KEEPORDER;
    int64_t threads = 0;
    const pysme_packed *packed_b = nullptr;
    bool allow_f16_sums = false;
    uint8_t mode = _PYSME_AS_SET;
    const Layer *layer = nullptr;

    // A new reference to the result, or null with an exception set.
    PyObject *operator()() const {
        Product product;
        const Strided given = out ? Strided::of(out, result_type) : Strided{};
        if (!product.match(Strided::of(a, a_type), Strided::of(b, b_type), out ? &given : nullptr))
            return nullptr;
        PyObject *result = out ? Py_NewRef(out) : product.allocate(result_dtype, order);
        if (!result) return nullptr;
        product.aim(Strided::of(as_array(result), result_type), packed_b, allow_f16_sums);
        pysme_layer aimed;
        if ((layer && !layer->aim(&aimed, as_array(result))) ||
            !product.multiply(layer ? &aimed : nullptr, threads, mode))
            Py_CLEAR(result);
        return result;
    }
};

struct PlainCall : Matmul {
    bool has_f16_sums = false;

    bool take_out(PyObject *value) {
        if (value == Py_None) return true;
        out = as_array(value);
        return is_plain(value) && PyArray_TYPE(out) == result_dtype->type_num &&
               PyArray_ISWRITEABLE(out) && !may_overlap(out, a) && !may_overlap(out, b);
    }

    bool take_threads(PyObject *value) {
        if (value == Py_None) return true;
        int overflow = 0;
        return PyLong_CheckExact(value) &&
               (threads = PyLong_AsLongAndOverflow(value, &overflow)) >= 1;
    }

    bool take_reproducible(PyObject *value) {
        if (value == Py_None) return true;
        mode = value == Py_True ? _PYSME_REPRODUCIBLE : _PYSME_DEFAULT;
        return PyBool_Check(value);
    }

    bool take_b(PyObject *value) {
        b = as_array(value);
        if (is_plain(value)) return true;
        if (!PyObject_TypeCheck(value, packed_class)) return false;
        // A packed matrix is immutable, so it keeps both alive for the whole call.
        const auto panels = py::reinterpret_steal<py::object>(PyObject_GetAttr(value, panels_slot));
        const auto stand_in = py::reinterpret_steal<py::object>(
            panels ? PyObject_GetAttr(value, stand_in_slot) : nullptr);
        if (!stand_in) return PyErr_Clear(), false;
        b = as_array(stand_in);
        const Panels &packed = panels.cast<const Panels &>();
        packed_b = packed.get();
        has_f16_sums = packed.has_f16_sums;
        return true;
    }

    // float32 with a 16-bit float, which the library widens.
    bool take_mixed_types() {
        const auto left = kernel_type(PyArray_DESCR(a)), right = kernel_type(PyArray_DESCR(b));
        const bool suits = left == PYSME_F32 ? is_half(right) : right == PYSME_F32 && is_half(left);
        if (!suits || packed_b || PyArray_NDIM(b) > 2) return false;
        a_type = *left, b_type = *right, result_type = PYSME_F32;
        result_dtype = PyArray_DESCR(left == PYSME_F32 ? a : b);
        return true;
    }

    bool take_types() {
        if (PyArray_TYPE(a) != PyArray_TYPE(b)) return take_mixed_types();
        const auto type = kernel_type(PyArray_DESCR(a));
        if (!type) return false;
        a_type = b_type = *type;
        result_type = *type == PYSME_BF16 ? PYSME_F32 : *type;
        // NumPy's own dtypes live for ever, so the reference need not be kept.
        result_dtype = PyArray_DescrFromType(*type == PYSME_BF16 ? NPY_FLOAT : PyArray_TYPE(a));
        Py_DECREF(result_dtype);
        return true;
    }

    bool take_operands(PyObject *const *arguments) {
        a = as_array(arguments[0]);
        return is_plain(arguments[0]) && take_b(arguments[1]) && take_types();
    }

    bool take_keyword(PyObject *name, PyObject *value) {
        if (name == out_keyword) return take_out(value);
        if (name == threads_keyword) return take_threads(value);
        return name == reproducible_keyword && take_reproducible(value);
    }

    bool parse(PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
        if (count < 2 || count > 3 || !take_operands(arguments)) return false;
        if (count == 3 && !take_out(arguments[2])) return false;
        for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
            PyObject *name = PyTuple_GET_ITEM(keywords, i);
            if ((count == 3 && name == out_keyword) || !take_keyword(name, arguments[count + i]))
                return false;
        }
        return true;
    }
};

inline PyObject *finished(const Matmul &call) {
    PyObject *result = call();
    return result && !call.out ? PyArray_Return(as_array(result)) : result;
}

// Makes a call that is plain but for its tensors, and passes any other to Python.
template <class Call>
[[gnu::noinline]] PyObject *with_tensors(PyObject *general, PyObject *const *arguments,
                                         Py_ssize_t count, PyObject *keywords) {
    Call call;
    dlpack::Arguments viewed;
    if (viewed.take(arguments, count, keywords) && call.parse(viewed.list, count, keywords))
        return finished(call);
    return PyObject_Vectorcall(general, arguments, count, keywords);
}

inline PyObject *matmul(PyObject *, PyObject *const *arguments, Py_ssize_t count,
                        PyObject *keywords) {
    PlainCall call;
    if (call.parse(arguments, count, keywords)) return finished(call);
    return with_tensors<PlainCall>(general_matmul, arguments, count, keywords);
}
