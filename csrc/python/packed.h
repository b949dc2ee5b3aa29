// Owns a matrix that libpysme has packed.
#pragma once

#include "call.h"
#include "pysme_private.h"

// Every array is aligned, in native byte order, and of a dtype that has a kernel.
class Panels {
  public:
    const bool has_f16_sums = false;

    Panels(py::handle b, bool allow_f16_sums) : has_f16_sums(allow_f16_sums) {
        const Matrix matrix = as_matrix(b);
        pack(matrix, [&](const pysme_options *options) {
            return _pysme_pack_with(&matrix.data, matrix.rows, matrix.columns, allow_f16_sums,
                                    options, &packed);
        });
    }

    // As in pysme_weights. The last two may be None.
    Panels(py::handle b, uint8_t storage, uint8_t type, int64_t group_size, py::handle scales,
           py::handle zero_points) {
        const Matrix matrix = as_matrix(b);
        const auto optional = [](py::handle x) {
            return x.is_none() ? pysme_matrix{} : as_matrix(x).data;
        };
        const pysme_weights weights = {
            matrix.rows, matrix.columns, matrix.data,      storage,
            type,        group_size,     optional(scales), optional(zero_points)};
        pack(matrix, [&](const pysme_options *options) {
            return pysme_pack_narrow(&weights, options, &packed);
        });
    }

    Panels(const Panels &) = delete;
    Panels &operator=(const Panels &) = delete;
    ~Panels() { pysme_packed_free(packed); }

    // `to` has the shape and dtype of the original.
    void unpack(py::handle to) const {
        const Matrix matrix = as_matrix(to);
        check(pysme_unpack(packed, &matrix.data));
    }

    // Into C-ordered arrays of int16, float64 and float64.
    void unpack_codes(py::handle codes, py::handle scales, py::handle zero_points) const {
        _pysme_unpack_codes(packed, static_cast<int16_t *>(PyArray_DATA(as_array(codes))),
                            static_cast<double *>(PyArray_DATA(as_array(scales))),
                            static_cast<double *>(PyArray_DATA(as_array(zero_points))));
    }

    int64_t bytes() const { return pysme_packed_bytes(packed); }
    const pysme_packed *get() const { return packed; }

  private:
    pysme_packed *packed = nullptr;

    template <class Function> static void pack(const Matrix &matrix, Function function) {
        if (!run(8 * double(matrix.rows) * double(matrix.columns), 0, function))
            throw py::error_already_set();
    }
};
