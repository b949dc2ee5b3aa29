// pysme.linear itself. Like matmul, it takes plain calls and passes any other to Python.
#pragma once

#include "matmul.h"

// Set once, at import.
inline PyObject *general_linear, *bias_keyword, *activation_keyword, *residual_keyword;

constexpr std::pair<pysme_activation, const char *> ACTIVATIONS[] = {{PYSME_RELU, "relu"},
                                                                     {PYSME_GELU, "gelu"},
                                                                     {PYSME_GELU_TANH, "gelu_tanh"},
                                                                     {PYSME_SILU, "silu"}};

struct PlainLinear : PlainCall {
    Layer own;

    bool take_bias(PyObject *value) {
        if (value == Py_None) return true;
        own.bias = as_array(value);
        return is_plain(value) && PyArray_NDIM(own.bias) == 1 &&
               PyArray_DIM(own.bias, 0) == PyArray_DIM(b, 1) && PyArray_ISONESEGMENT(own.bias) &&
               is_real_float(kernel_type(PyArray_DESCR(own.bias)));
    }

    bool take_activation(PyObject *value) {
        for (const auto &[code, name] : ACTIVATIONS)
            if (PyUnicode_CheckExact(value) && PyUnicode_CompareWithASCIIString(value, name) == 0)
                return own.activation = code, true;
        return value == Py_None;
    }

    bool take_residual(PyObject *value) {
        if (value == Py_None) return true;
        own.residual = as_array(value);
        const int last = PyArray_NDIM(a) - 1;
        return is_plain(value) && PyArray_TYPE(own.residual) == result_dtype->type_num &&
               PyArray_NDIM(own.residual) == last + 1 &&
               PyArray_DIM(own.residual, last) == PyArray_DIM(b, 1) &&
               PyArray_CompareLists(PyArray_DIMS(own.residual), PyArray_DIMS(a), last);
    }

    bool parse(PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
        if (count < 2 || count > 3 || !take_operands(arguments) || PyArray_NDIM(b) != 2 ||
            !is_real_float(pysme_type(result_type)) || (count == 3 && !take_bias(arguments[2])))
            return false;
        if (PyArray_NDIM(a) == 0 || PyArray_DIM(a, PyArray_NDIM(a) - 1) != PyArray_DIM(b, 0))
            return false;
        for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
            PyObject *name = PyTuple_GET_ITEM(keywords, i), *value = arguments[count + i];
            const bool taken = name == bias_keyword         ? count == 2 && take_bias(value)
                               : name == activation_keyword ? take_activation(value)
                               : name == residual_keyword   ? take_residual(value)
                                                            : take_keyword(name, value);
            if (!taken) return false;
        }
        layer = &own;
        return !has_f16_sums && (!out || own.allows_writing_to(out));
    }
};

inline PyObject *linear(PyObject *, PyObject *const *arguments, Py_ssize_t count,
                        PyObject *keywords) {
    PlainLinear call;
    if (call.parse(arguments, count, keywords)) return call();
    return with_tensors<PlainLinear>(general_linear, arguments, count, keywords);
}
