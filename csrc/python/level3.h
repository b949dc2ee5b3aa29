// The routines of pysme.blas. Their checks are native because at n = 64 a whole call takes 3 us.
#pragma once

#include <string>

#include "matmul.h"

namespace level3 {

using Routine = pysme_status (*)(const pysme_product *, const pysme_options *);

// Set once, at import: makes an array of another library's tensor, given whether it is written to.
inline PyObject *tensor_as_array;

inline std::string shape_text(int64_t rows, int64_t columns) {
    return "(" + std::to_string(rows) + ", " + std::to_string(columns) + ")";
}

inline void expect_shape(const char *name, const Matrix &m, int64_t rows, int64_t columns) {
    if (m.rows != rows || m.columns != columns)
        throw py::value_error(std::string(name) + " has shape " + shape_text(m.rows, m.columns) +
                              ", but the other arguments need " + shape_text(rows, columns));
}

// Adds the argument's name to the exception that converting it raised.
[[noreturn]] inline void blame(const char *name, const char *expected) {
    py::error_already_set cause;
    if (!cause.matches(PyExc_TypeError) && !cause.matches(PyExc_ValueError) &&
        !cause.matches(PyExc_OverflowError))
        throw cause;
    const std::string message = std::string(name) + " must be " + expected;
    py::raise_from(cause, cause.matches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError,
                   message.c_str());
    throw py::error_already_set();
}

// SciPy takes a sequence of one number for that number.
inline py::object only_item(const char *name, py::handle value, const char *expected) {
    auto given = py::reinterpret_borrow<py::object>(value);
    if (!PyArray_Check(value.ptr()) && !PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr()))
        return given;
    PyObject *array = PyArray_FROM_O(value.ptr());
    PyObject *item = array ? PyObject_CallMethod(array, "item", nullptr) : nullptr;
    Py_XDECREF(array);
    if (!item) blame(name, expected);
    return checked(item);
}

// None stands for the default, here and for beta.
inline int flag(const char *name, py::handle value, int most = 1) {
    const char *expected = most == 1 ? "0 or 1" : "0, 1 or 2";
    if (value.is_none()) return 0;
    const double number = PyLong_CheckExact(value.ptr())
                              ? PyLong_AsDouble(value.ptr())
                              : PyFloat_AsDouble(only_item(name, value, expected).ptr());
    if (number == -1 && PyErr_Occurred()) blame(name, expected);
    if (!(number >= 0 && number <= most) || number != int(number))
        throw py::value_error(std::string(name) + " must be " + expected + ", not " +
                              std::string(py::repr(value)));
    return int(number);
}

inline void take_factor(double (&to)[2], const char *name, py::handle value, bool is_complex) {
    const Py_complex z = PyComplex_AsCComplex(only_item(name, value, "a number").ptr());
    if (z.real == -1 && PyErr_Occurred()) blame(name, "a number");
    // SciPy drops the imaginary part of a real factor.
    to[0] = z.real;
    to[1] = is_complex ? z.imag : 0;
}

inline void apply(int trans, Matrix &m) {
    if (trans > 0) m.transpose();
    m.data.conjugate = trans == 2;
}

// One call: its arrays, converted as SciPy converts them, and the product made of them.
class Call {
  public:
    pysme_product product{};
    const bool is_complex;

    Call(int type_number, py::handle alpha)
        : is_complex(PyTypeNum_ISCOMPLEX(type_number)), type_number(type_number) {
        product.batch = 1;
        take_factor(product.alpha, "alpha", alpha, is_complex);
    }

    Matrix input(const char *name, py::handle value) {
        inputs[input_count] = convert(name, value, 0, false);
        return matrix(inputs[input_count++]);
    }

    // The given array itself if it may and can be overwritten, else a Fortran-ordered copy.
    Matrix in_out(const char *name, py::handle value, bool overwrite) {
        const int copy = NPY_ARRAY_ENSURECOPY | NPY_ARRAY_F_CONTIGUOUS;
        result = convert(name, value, overwrite ? 0 : copy, overwrite);
        if (!PyArray_ISWRITEABLE(as_array(result))) result = convert(name, result, copy, false);
        return matrix(result);
    }

    // Without a `c`, beta has nothing to scale. A triangle leaves zeros in the other half.
    Matrix output(py::handle beta, py::handle c, bool overwrite, int64_t rows, int64_t columns,
                  bool zeroed) {
        if (!beta.is_none()) take_factor(product.beta, "beta", beta, is_complex);
        if (!c.is_none()) {
            const Matrix given = in_out("c", c, overwrite);
            expect_shape("c", given, rows, columns);
            return given;
        }
        const npy_intp shape[] = {rows, columns};
        product.beta[0] = product.beta[1] = 0;
        result = checked(retaking_gil([&] {
            return zeroed ? PyArray_ZEROS(2, shape, type_number, true)
                          : PyArray_EMPTY(2, shape, type_number, true);
        }));
        return matrix(result);
    }

    py::object finish(Routine routine, const Matrix &a, const Matrix &b, const Matrix &c,
                      int64_t threads) {
        product.m = c.rows;
        product.n = c.columns;
        product.k = a.columns;
        product.a = a.data;
        product.b = b.data;
        product.c = c.data;
        // A result that overlaps an input is computed on the side.
        py::object aside;
        for (int i = 0; i < input_count && !aside; i++)
            if (may_overlap(as_array(inputs[i]), as_array(result)))
                aside = move_aside(c.is_transposed);
        count_call();
        const auto call = [&](const pysme_options *options) { return routine(&product, options); };
        if (!run(work_of(product), threads, call)) throw py::error_already_set();
        if (aside &&
            retaking_gil([&] { return PyArray_CopyInto(as_array(result), as_array(aside)); }) < 0)
            throw py::error_already_set();
        return result;
    }

  private:
    const int type_number;
    py::object inputs[2], result;
    int input_count = 0;

    // The routine's own type, since NumPy converts nothing to a dtype that equals its own.
    Matrix matrix(py::handle array) const {
        return {as_array(array), uint8_t(*kernel_type(type_number))};
    }

    py::object convert(const char *name, py::handle value, int requirements, bool writes) const {
        if (value.is_none())
            throw py::type_error(std::string(name) + " must be a matrix, not None");
        if (requirements == 0 && PyArray_CheckExact(value.ptr())) {
            PyArrayObject *given = as_array(value);
            if (PyArray_TYPE(given) == type_number && PyArray_NDIM(given) <= 2 &&
                PyArray_ISBEHAVED_RO(given))
                return py::reinterpret_borrow<py::object>(value);
        }
        auto source = py::reinterpret_borrow<py::object>(value);
        // Python takes a tensor, and refuses a packed matrix.
        if (!PyArray_Check(value.ptr()) &&
            (py::hasattr(value, "__dlpack__") || PyObject_TypeCheck(value.ptr(), packed_class)))
            source = py::handle(tensor_as_array)(value, writes);
        const int always = NPY_ARRAY_ALIGNED | NPY_ARRAY_FORCECAST | NPY_ARRAY_ENSUREARRAY;
        PyObject *array = retaking_gil([&] {
            return PyArray_FromAny(source.ptr(), PyArray_DescrFromType(type_number), 0, 2,
                                   always | requirements, nullptr);
        });
        if (!array) blame(name, "an array of numbers with at most two dimensions");
        return checked(array);
    }

    py::object move_aside(bool is_transposed) {
        py::object copy =
            checked(retaking_gil([&] { return PyArray_NewCopy(as_array(result), NPY_KEEPORDER); }));
        pysme_matrix moved = matrix(copy).data;
        if (is_transposed) moved = transposed(moved);
        product.c.data = moved.data;
        product.c.row_stride = moved.row_stride;
        product.c.column_stride = moved.column_stride;
        return copy;
    }
};

inline py::object gemm(int type_number, py::handle alpha, py::handle a_given, py::handle b_given,
                       py::handle beta, py::handle c, py::handle trans_a, py::handle trans_b,
                       py::handle overwrite_c, int64_t threads) {
    Call call(type_number, alpha);
    Matrix a = call.input("a", a_given), b = call.input("b", b_given);
    apply(flag("trans_a", trans_a, 2), a);
    const int b_trans = flag("trans_b", trans_b, 2);
    expect_shape("b", b, b_trans ? b.rows : a.columns, b_trans ? a.columns : b.columns);
    apply(b_trans, b);
    const Matrix result =
        call.output(beta, c, flag("overwrite_c", overwrite_c), a.rows, b.columns, false);
    return call.finish(pysme_gemm, a, b, result, threads);
}

inline py::object symm(int type_number, bool hermitian, py::handle alpha, py::handle a_given,
                       py::handle b_given, py::handle beta, py::handle c, py::handle side,
                       py::handle lower, py::handle overwrite_c, int64_t threads) {
    Call call(type_number, alpha);
    Matrix a = call.input("a", a_given), b = call.input("b", b_given);
    const bool right = flag("side", side);
    const int64_t order = right ? b.columns : b.rows;
    expect_shape("a", a, order, order);
    a.data.structure = hermitian ? PYSME_HERMITIAN : PYSME_SYMMETRIC;
    a.data.upper = !flag("lower", lower);
    const Matrix result =
        call.output(beta, c, flag("overwrite_c", overwrite_c), b.rows, b.columns, false);
    return call.finish(pysme_gemm, right ? b : a, right ? a : b, result, threads);
}

// syrk and herk, or with `rank_2k` syr2k and her2k.
inline py::object rank_update(int type_number, bool hermitian, bool rank_2k, py::handle alpha,
                              py::handle a_given, py::handle b_given, py::handle beta, py::handle c,
                              py::handle trans_given, py::handle lower, py::handle overwrite_c,
                              int64_t threads) {
    Call call(type_number, alpha);
    Matrix a = call.input("a", a_given), b = rank_2k ? call.input("b", b_given) : a;
    expect_shape("b", b, a.rows, a.columns);
    const int trans = flag("trans", trans_given, 2), transposing = hermitian ? 2 : 1;
    if (call.is_complex && trans != 0 && trans != transposing)
        throw py::value_error(hermitian ? "trans must be 0 or 2 for a Hermitian update"
                                        : "trans must be 0 or 1 for a complex symmetric update");
    apply(transposing, trans ? a : b);
    Matrix result = call.output(beta, c, flag("overwrite_c", overwrite_c), a.rows, a.rows, true);
    result.data.structure = hermitian ? PYSME_HERMITIAN : PYSME_SYMMETRIC;
    result.data.upper = !flag("lower", lower);
    if (hermitian) call.product.beta[1] = 0;
    if (hermitian && !rank_2k) call.product.alpha[1] = 0;
    return call.finish(rank_2k ? pysme_rank2k : pysme_gemm, a, b, result, threads);
}

inline py::object triangular(int type_number, bool solve, py::handle alpha, py::handle a_given,
                             py::handle b_given, py::handle side, py::handle lower,
                             py::handle trans_a, py::handle diag, py::handle overwrite_b,
                             int64_t threads) {
    Call call(type_number, alpha);
    Matrix a = call.input("a", a_given),
           b = call.in_out("b", b_given, flag("overwrite_b", overwrite_b));
    const bool right = flag("side", side);
    if (right) b.transpose();
    // SciPy's trmm takes the triangle from the corner of a larger array.
    if (!solve && std::min(a.rows, a.columns) >= b.rows) a.rows = a.columns = b.rows;
    expect_shape("a", a, b.rows, b.rows);
    a.data.structure = flag("diag", diag) ? PYSME_UNIT_TRIANGULAR : PYSME_TRIANGULAR;
    a.data.upper = !flag("lower", lower);
    apply(flag("trans_a", trans_a, 2), a);
    if (right) a.transpose();
    return call.finish(solve ? pysme_trsm : pysme_trmm, a, b, b, threads);
}

} // namespace level3
