// Distances and neighbours. Python has checked the arrays, and has made the results.
#pragma once

#include "packed.h"

namespace search {

// `points` stands in for a packed matrix's transpose, if there is one.
inline pysme_search described(py::handle queries, py::handle points, py::handle panels,
                              uint8_t metric) {
    const Matrix a = as_matrix(queries), b = as_matrix(points);
    const pysme_packed *packed = panels.is_none() ? nullptr : panels.cast<const Panels &>().get();
    return {a.rows, b.rows, a.columns, a.data, b.data, packed, metric};
}

template <class Function>
py::object call(const pysme_search &search, int64_t threads, Function function) {
    count_call();
    const double work = 8 * double(search.m) * double(search.n) * (double(search.width) + 8);
    if (!run(work, threads, function)) throw py::error_already_set();
    return py::none();
}

inline py::object cdist(py::handle a, py::handle b, py::handle panels, uint8_t metric,
                        py::handle out, int64_t threads) {
    const pysme_search search = described(a, b, panels, metric);
    const auto to = static_cast<double *>(PyArray_DATA(as_array(out)));
    return call(search, threads,
                [&](const pysme_options *options) { return pysme_cdist(&search, to, options); });
}

inline py::object nearest(py::handle queries, py::handle points, py::handle panels, uint8_t metric,
                          py::handle distances, py::handle indices, int64_t threads) {
    const pysme_search search = described(queries, points, panels, metric);
    const int64_t k = PyArray_DIM(as_array(distances), 1);
    const auto values = static_cast<double *>(PyArray_DATA(as_array(distances)));
    const auto places = static_cast<int64_t *>(PyArray_DATA(as_array(indices)));
    return call(search, threads, [&](const pysme_options *options) {
        return pysme_nearest(&search, k, values, places, options);
    });
}

} // namespace search
