// Owns a matrix that libpysme has packed.
#pragma once

#include "call.h"
#include "pysme_private.h"

// Every array is aligned, in native byte order, and of a dtype that has a kernel.
class Panels {
  public:
    using Layout = std::array<int64_t, sizeof(_pysme_layout) / sizeof(int64_t)>;
    const bool has_f16_sums = false;

    Panels(py::handle b, bool allow_f16_sums) : has_f16_sums(allow_f16_sums) {
        const Matrix matrix = as_matrix(b);
        pack(matrix, [&](const pysme_options *options) {
            return _pysme_pack_with(&matrix.data, matrix.rows, matrix.columns, allow_f16_sums,
                                    options, &packed);
        });
    }

    // As in pysme_weights and pysme_quantisation. The factors may be None.
    Panels(py::handle b, uint8_t storage, uint8_t type, int64_t group_size, py::handle scales,
           py::handle shifts, bool has_offsets, bool rounds_a) {
        const Matrix matrix = as_matrix(b);
        const auto optional = [](py::handle x) {
            return x.is_none() ? pysme_matrix{} : as_matrix(x).data;
        };
        const pysme_weights weights = {
            matrix.rows, matrix.columns, matrix.data,      storage,
            type,        group_size,     optional(scales), optional(shifts)};
        pack(matrix, [&](const pysme_options *options) {
            return pysme_pack_quantised(&weights, {has_offsets, rounds_a}, options, &packed);
        });
    }

    // Of what `narrow_bytes` once gave. Unless it copies them, it keeps the array of bytes alive.
    Panels(const Layout &fields, py::handle bytes, bool copies)
        : borrowed(py::reinterpret_borrow<py::object>(copies ? py::handle(Py_None) : bytes)) {
        _pysme_layout layout;
        memcpy(&layout, fields.data(), sizeof layout);
        PyArrayObject *array = as_array(bytes);
        check(_pysme_adopt_narrow(&layout, PyArray_DATA(array), PyArray_NBYTES(array), copies,
                                  &packed));
    }

    Panels(const Panels &) = delete;
    Panels &operator=(const Panels &) = delete;
    ~Panels() { pysme_packed_free(packed); }

    // `to` has the shape and dtype of the original.
    void unpack(py::handle to) const {
        const Matrix matrix = as_matrix(to);
        check(pysme_unpack(packed, &matrix.data));
    }

    // `columns` is a contiguous vector of int64.
    void unpack_columns(py::handle columns, py::handle to) const {
        const Matrix matrix = as_matrix(to);
        const auto some = static_cast<const int64_t *>(PyArray_DATA(as_array(columns)));
        check(pysme_unpack_columns(packed, some, matrix.columns, &matrix.data));
    }

    // The layout of narrow weights, and a read-only view of their bytes.
    static std::pair<Layout, py::object> narrow_bytes(py::handle self) {
        _pysme_layout layout;
        int64_t count;
        const void *data = _pysme_narrow_bytes(self.cast<const Panels &>().packed, &layout, &count);
        const npy_intp length = count;
        py::object view =
            checked(PyArray_New(&PyArray_Type, 1, &length, NPY_UBYTE, nullptr,
                                const_cast<void *>(data), 0, NPY_ARRAY_CARRAY_RO, nullptr));
        if (PyArray_SetBaseObject(as_array(view), self.inc_ref().ptr()) < 0)
            throw py::error_already_set();
        Layout fields;
        memcpy(fields.data(), &layout, sizeof layout);
        return {fields, view};
    }

    int64_t bytes() const { return pysme_packed_bytes(packed); }
    const pysme_packed *get() const { return packed; }

  private:
    pysme_packed *packed = nullptr;
    py::object borrowed;

    template <class Function> static void pack(const Matrix &matrix, Function function) {
        if (!run(8 * double(matrix.rows) * double(matrix.columns), 0, function))
            throw py::error_already_set();
    }
};
