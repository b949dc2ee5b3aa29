// pysme._core. It trusts the Python package to pass arrays and dtypes where its stub says so.
#include "constants.h"
#include "dlpack.h"
#include "level3.h"
#include "linalg.h"
#include "linear.h"
#include "patch/callers.h"
#include "patch/dot.h"
#include "patch/linalg.h"
#include "patch/routines.h"
#include "patch/symbols.h"
#include "patch/torch.h"
#include "positional.h"
#include "prepared.h"
#include "search.h"

namespace {

template <auto function> py::object short_path(const char *name, const std::string &doc) {
    // Never freed: the module has no static destructors, which Apple's linker has failed on.
    static PyMethodDef method = {name, as_method(function), METH_FASTCALL | METH_KEYWORDS,
                                 strdup(doc.c_str())};
    // With this as its module, the function pickles by name.
    return checked(PyCFunction_NewEx(&method, nullptr, py::str("pysme").ptr()));
}

py::object make_matmul(py::handle general, py::handle packed, const std::string &doc) {
    general_matmul = general.inc_ref().ptr();
    out_keyword = PyUnicode_InternFromString("out");
    threads_keyword = PyUnicode_InternFromString("threads");
    reproducible_keyword = PyUnicode_InternFromString("reproducible");
    packed_class = reinterpret_cast<PyTypeObject *>(packed.inc_ref().ptr());
    panels_slot = PyUnicode_InternFromString("_panels");
    stand_in_slot = PyUnicode_InternFromString("_stand_in");
    return short_path<matmul>("matmul", doc);
}

py::object make_linear(py::handle general, const std::string &doc) {
    general_linear = general.inc_ref().ptr();
    bias_keyword = PyUnicode_InternFromString("bias");
    activation_keyword = PyUnicode_InternFromString("activation");
    residual_keyword = PyUnicode_InternFromString("residual");
    return short_path<linear>("linear", doc);
}

} // namespace

PYBIND11_MODULE(_core, m, py::mod_gil_not_used()) {
    if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0) throw py::error_already_set();

    define_constants(m);
    py::class_<Panels>(m, "Panels")
        .def(py::init<py::handle, bool>())
        .def(py::init<py::handle, uint8_t, uint8_t, int64_t, py::handle, py::handle, bool, bool>())
        .def(py::init<const Panels::Layout &, py::handle, bool>())
        .def("unpack", &Panels::unpack)
        .def("unpack_columns", &Panels::unpack_columns)
        .def("narrow_bytes", &Panels::narrow_bytes)
        .def("bytes", &Panels::bytes);

    m.def("make_matmul", make_matmul);
    define_positional<multiply>(m, "multiply");
    m.def("make_linear", make_linear);
    define_positional<multiply_layer>(m, "multiply_layer");
    define_positional<plan>(m, "plan");
    m.def("disguise_bfloat16", dlpack::disguise_bfloat16);
    m.def("lacks_memory", dlpack::lacks_memory);
    m.def("set_tensor_as_array",
          [](py::handle function) { level3::tensor_as_array = function.inc_ref().ptr(); });

    define_positional<level3::gemm>(m, "gemm");
    define_positional<level3::symm>(m, "symm");
    define_positional<level3::rank_update>(m, "rank_update");
    define_positional<level3::triangular>(m, "triangular");
    define_positional<linalg::solve>(m, "solve");
    define_positional<linalg::solve_if_plain>(m, "solve_if_plain");
    define_positional<linalg::reflect>(m, "reflect");
    m.def("slab_records", _pysme_slab_records);
    define_positional<linalg::decompose>(m, "decompose");
    define_positional<linalg::fit>(m, "fit");
    define_positional<linalg::is_finite>(m, "is_finite");
    define_positional<search::cdist>(m, "cdist");
    define_positional<search::nearest>(m, "nearest");

    m.def("set_loops", patch::set_loops);
    m.def("linalg_gufuncs", patch::linalg_gufuncs);
    m.def("set_linalg_loops", patch::set_linalg_loops);
    m.def("set_error_reporting", patch::set_error_reporting);
    m.def("set_platform", patch::set_platform);
    m.def("set_crossover", [](int kind, bool is_complex, double macs) {
        patch::crossovers[kind][is_complex] = macs;
    });
    m.def("beats_numpys_blas", patch::beats_numpys_blas);
    m.def("takes_decomposition", [](uint8_t type, int64_t items, int64_t rows, int64_t columns) {
        return patch::takes_decomposition(type, items, rows, columns, false,
                                          patch::platform.numpy_is_on_accelerate);
    });
    m.def("is_drawing_samples", patch::is_drawing_samples);
    m.attr("LEAST_BOOL_SIDE") = patch::LEAST_BOOL_SIDE;
    m.def("stand_in", patch::make_stand_in);
    m.def("dot_stand_ins", patch::dot_stand_ins);
    m.def("routine_names", patch::routine_names);
    m.def("routine_stand_in", patch::routine_stand_in);
    m.def("set_watching", patch::set_watching);
    m.def("torch_stand_ins", patch::torch::stand_ins);
    m.def("call_as_guest", patch::call_as_guest);
    m.def("swap_pointers", slots::swap);
    m.def("pointer_at", [](uintptr_t address) { return *reinterpret_cast<uintptr_t *>(address); });
    m.def("library_around", [](uintptr_t at) { return py::bytes(slots::path_around(at)); });
    m.def("new_libraries", symbols::new_libraries);
    m.def("imports", symbols::imports);
    m.def("find_symbol", symbols::find);
    m.def("keep_tallies_in", tally::keep_in);
    m.def("tally", [](const tally::Kind &kind, double seconds) {
        if (tally::is_on) tally::write(kind, tally::TAKEN, seconds);
    });

    m.def("version", pysme_version);
    m.def("environment_error",
          [] { return py::bytes(pysme_environment_error() ? pysme_environment_error() : ""); });
    m.def("get_num_threads", pysme_get_num_threads);
    m.def("set_num_threads", pysme_set_num_threads);
    m.def("get_reproducible", pysme_get_reproducible);
    m.def("set_reproducible", pysme_set_reproducible);
    m.def("set_main_thread", [](unsigned long ident) { main_thread = ident; });
    m.def("calls", [] { return calls_made.load(); });
    m.def("reconfigure", _pysme_reconfigure);
    m.def("adopt_tuning", _pysme_adopt_tuning);
    m.def("ration_memory", _pysme_ration_memory);
    m.def("peak", _pysme_peak);
    m.def("describe", [] {
        char text[8192];
        return py::str(text, size_t(_pysme_describe(text, sizeof text)));
    });
}
