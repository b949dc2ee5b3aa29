// Owns a matrix that libpysme has packed.
#pragma once

#include "call.h"
#include "pysme_private.h"

class Panels {
  public:
    // `b` is an aligned matrix in native byte order, of a dtype that has a kernel.
    Panels(py::handle b, bool allow_f16_sums) {
        const Matrix matrix(as_array(b), known_type(PyArray_DESCR(as_array(b))));
        const auto pack = [&](const pysme_options *options) {
            return _pysme_pack_with(&matrix.data, matrix.rows, matrix.columns, allow_f16_sums,
                                    options, &packed);
        };
        if (!run(8 * double(matrix.rows) * double(matrix.columns), 0, pack))
            throw py::error_already_set();
    }
    Panels(const Panels &) = delete;
    Panels &operator=(const Panels &) = delete;
    ~Panels() { pysme_packed_free(packed); }

    // `to` has the shape and dtype of the original.
    void unpack(py::handle to) const {
        const Matrix matrix(as_array(to), known_type(PyArray_DESCR(as_array(to))));
        check(pysme_unpack(packed, &matrix.data));
    }

    int64_t bytes() const { return pysme_packed_bytes(packed); }
    const pysme_packed *get() const { return packed; }

  private:
    pysme_packed *packed = nullptr;
};
