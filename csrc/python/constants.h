// The codes of the C headers, for Python, which then needs no copy of their values.
#pragma once

#include "linalg.h"
#include "linear.h"

// A tuple in which each name stands at the place of its code.
inline py::tuple by_code(std::initializer_list<std::pair<int, const char *>> names) {
    py::tuple all(names.size());
    for (const auto &[code, name] : names) all[code] = name;
    return all;
}

inline void define_constants(py::module_ &m) {
    m.attr("TYPE_NAMES") = by_code({{PYSME_F32, "float32"},
                                    {PYSME_F64, "float64"},
                                    {PYSME_C64, "complex64"},
                                    {PYSME_C128, "complex128"},
                                    {PYSME_F16, "float16"},
                                    {PYSME_BF16, "bfloat16"},
                                    {PYSME_I8, "int8"},
                                    {PYSME_U8, "uint8"},
                                    {PYSME_I16, "int16"},
                                    {PYSME_I32, "int32"},
                                    {PYSME_I64, "int64"},
                                    {PYSME_BOOL, "bool"}});
    m.attr("STORAGES") = by_code({{PYSME_STORE_F16, "float16"},
                                  {PYSME_STORE_BF16, "bfloat16"},
                                  {PYSME_STORE_I8, "int8"},
                                  {PYSME_STORE_I4, "int4"}});
    m.attr("METRICS") = by_code({{PYSME_EUCLIDEAN, "euclidean"},
                                 {PYSME_SQEUCLIDEAN, "sqeuclidean"},
                                 {PYSME_COSINE, "cosine"},
                                 {PYSME_DOT, "dot"}});
    py::tuple activations(std::size(ACTIVATIONS) + 1);
    activations[int(PYSME_IDENTITY)] = py::none();
    for (const auto &[code, name] : ACTIVATIONS) activations[int(code)] = name;
    m.attr("ACTIVATIONS") = activations;

    constexpr std::pair<const char *, int> codes[] = {
        {"DEFAULT_MODE", _PYSME_DEFAULT},
        {"REPRODUCIBLE_MODE", _PYSME_REPRODUCIBLE},
        {"STRASSEN_MODE", _PYSME_STRASSEN},
        {"MODE_AS_SET", _PYSME_AS_SET},
        {"FACTOR", PYSME_GOAL_FACTOR},
        {"SOLVE", PYSME_GOAL_SOLVE},
        {"SOLVE_TRANSPOSED", PYSME_GOAL_SOLVE_TRANSPOSED},
        {"INVERT", PYSME_GOAL_INVERT},
        {"DETERMINANT", PYSME_GOAL_DETERMINANT},
        {"QR", PYSME_GOAL_QR},
        {"GENERAL", PYSME_GENERAL},
        {"HERMITIAN", PYSME_HERMITIAN},
        {"TRIANGULAR", PYSME_TRIANGULAR},
        {"UNIT_TRIANGULAR", PYSME_UNIT_TRIANGULAR},
        {"UPPER", linalg::UPPER},
        {"CONJUGATE", linalg::CONJUGATE},
        {"IS_FACTORED", linalg::IS_FACTORED},
        {"CLEARS", linalg::CLEARS},
        {"SIDE_IS_VECTOR", linalg::SIDE_IS_VECTOR},
        {"SEEKS_NOISE", linalg::SEEKS_NOISE},
        {"IS_FULL", linalg::IS_FULL},
        {"EIGENVALUES", _PYSME_FIND_EIGENVALUES},
        {"SINGULAR_VALUES", _PYSME_FIND_SINGULAR_VALUES},
    };
    for (const auto &[name, code] : codes) m.attr(name) = code;
}
