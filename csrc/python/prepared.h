// A product that Python has prepared: its arrays have the kernel's types and do not overlap.
#pragma once

#include <vector>

#include "matmul.h"

inline Matmul prepared(py::handle a, py::handle b, py::handle out, py::handle dtype, int order,
                       int64_t threads, bool allow_f16_sums, uint8_t mode, py::handle panels) {
    const auto result_dtype = reinterpret_cast<PyArray_Descr *>(dtype.ptr());
    return {as_array(a),
            as_array(b),
            out.is_none() ? nullptr : as_array(out),
            known_type(PyArray_DESCR(as_array(a))),
            known_type(PyArray_DESCR(as_array(b))),
            known_type(result_dtype),
            result_dtype,
            order == 'C'   ? NPY_CORDER
            : order == 'F' ? NPY_FORTRANORDER
                           : NPY_KEEPORDER,
            threads,
            panels.is_none() ? nullptr : panels.cast<const Panels &>().get(),
            allow_f16_sums,
            mode};
}

inline py::object multiply(py::handle a, py::handle b, py::handle out, py::handle dtype, int order,
                           int64_t threads, bool allow_f16_sums, uint8_t mode, py::handle panels) {
    return checked(prepared(a, b, out, dtype, order, threads, allow_f16_sums, mode, panels)());
}

// Without `out`, the result is new. With it, returns None if the layer's arrays are in its way.
inline py::object multiply_layer(py::handle a, py::handle b, py::handle out, py::handle dtype,
                                 int order, int64_t threads, bool allow_f16_sums, uint8_t mode,
                                 py::handle panels, py::handle bias, uint8_t activation,
                                 py::handle residual) {
    Matmul call = prepared(a, b, out, dtype, order, threads, allow_f16_sums, mode, panels);
    const Layer layer = {bias.is_none() ? nullptr : as_array(bias),
                         residual.is_none() ? nullptr : as_array(residual), activation};
    if (call.out && !layer.allows_writing_to(call.out)) return py::none();
    call.layer = &layer;
    return checked(call());
}

// Touches no memory. `strides` holds those of a, b and out, which for an array that would first be
// converted are the ones of its copy. Returns None if the result is empty.
inline py::object plan(py::handle a, py::handle b, py::handle out, py::handle dtype, int order,
                       int64_t threads, bool allow_f16_sums, uint8_t mode, py::handle panels,
                       py::handle strides) {
    const Matmul call = prepared(a, b, out, dtype, order, threads, allow_f16_sums, mode, panels);
    Strided arrays[] = {Strided::of(call.a, call.a_type), Strided::of(call.b, call.b_type),
                        call.out ? Strided::of(call.out, call.result_type) : Strided{}};
    std::vector<npy_intp> given[3];
    for (int i = 0; i < (call.out ? 3 : 2); i++) {
        for (const py::handle stride : strides[py::int_(i)])
            given[i].push_back(stride.cast<npy_intp>());
        arrays[i].strides = given[i].data();
    }

    Product product;
    if (!product.match(arrays[0], arrays[1], call.out ? &arrays[2] : nullptr))
        throw py::error_already_set();
    if (product.is_empty()) return py::none();
    if (!call.out) {
        given[2].resize(product.dimensions);
        product.lay_out(PyDataType_ELSIZE(call.result_dtype), call.order, given[2].data());
        // Any aligned address will do.
        arrays[2] = {given, product.dimensions, product.shape, given[2].data(), call.result_type};
    }
    product.aim(arrays[2], call.packed_b, allow_f16_sums);
    _pysme_explanation found;
    check(product.explain(threads, mode, &found));
    const pysme_plan &p = found.plan;
    const auto operand = [&](int i) {
        return py::make_tuple(found.sources[i], found.is_staged[i], found.accesses[i]);
    };
    return py::make_tuple(p.backend, p.kernel, p.route, p.threads, py::make_tuple(p.mc, p.nc, p.kc),
                          py::make_tuple(p.mr, p.nr), p.scratch_bytes, p.sum_type, found.entry,
                          py::make_tuple(operand(0), operand(1)), found.sink,
                          found.uses_both_engines, found.estimated_ns);
}
