// The patch's one rule, which every door follows: it gives what the original would have given, up
// to rounding, or it calls the original with its operands untouched.
#pragma once

#include "../call.h"
#include "../positional.h"
#include "pysme_private.h"
#include "tally.h"

namespace patch {

// An original may itself call routines that have stand-ins. If those lack memory, the outer door
// raises for them, so that the caller gets one MemoryError and not two.
struct InOriginal {
    static inline thread_local int depth, failures;
    const int earlier_failures = failures;

    InOriginal() { depth++; }
    ~InOriginal() { depth--; }
};

// `ours` returns a _pysme_verdict. If that is not sure, the original runs, and its errors and
// warnings are its own. In reproducible mode its values may not stand, so `put_ours_back` replaces
// them. False means that there was no memory for ours, which the door must raise as MemoryError.
template <class Ours, class Original, class PutBack>
bool follow_rule(Ours ours, Original original, PutBack put_ours_back) {
    const uint8_t verdict = ours();
    if (verdict == _PYSME_SURE) return true;
    const bool had_memory = [&] {
        const InOriginal inside;
        return original(), InOriginal::failures == inside.earlier_failures;
    }();
    if (tally::is_watching) tally::reason_for_original = tally::TAKEN;
    return !pysme_get_reproducible() ||
           (verdict == _PYSME_DOUBTFUL && had_memory && put_ours_back());
}

inline void raise_no_memory() {
    with_gil([] { raise_status(PYSME_NO_MEMORY); });
}

// For a routine that cannot raise. Several may fail before their caller returns to Python.
inline void raise_no_memory_soon() {
    static std::atomic<bool> is_pending;
    if (InOriginal::depth > 0) return void(InOriginal::failures++);
    if (is_pythons_thread() && PyThread_get_thread_ident() != main_thread)
        return raise_soon([](void *) { return raise_status(PYSME_NO_MEMORY), -1; }, nullptr);
    if (!is_pending.exchange(true))
        raise_soon([](void *) { return is_pending = false, raise_status(PYSME_NO_MEMORY), -1; },
                   nullptr);
}

// The original's own array keeps its class, its layout and its place as `out`.
inline PyObject *poured_into(PyObject *theirs, PyObject *values) {
    if (!PyArray_Check(theirs)) return Py_DECREF(theirs), Py_NewRef(values);
    const auto copy = [&] { return PyArray_CopyObject(as_array(theirs), values); };
    if (retaking_gil(copy) != 0) Py_CLEAR(theirs);
    return theirs;
}

// The rule for a function that returns a new reference. `ours` leaves its values, if it has any, in
// its argument. It is also sure when it has set an exception that is to pass, as for Ctrl-C.
template <class Ours, class Original> PyObject *result_by_rule(Ours ours, Original original) {
    PyObject *values = nullptr, *result = nullptr;
    const auto attempt = [&] {
        const uint8_t verdict = ours(&values);
        if (verdict == _PYSME_SURE) std::swap(result, values);
        if (!pysme_get_reproducible()) Py_CLEAR(values);
        return verdict;
    };
    const auto pour = [&] {
        if (result && values) result = poured_into(result, values);
        return true;
    };
    if (!follow_rule(attempt, [&] { result = original(); }, pour) && result) {
        Py_CLEAR(result);
        raise_status(PYSME_NO_MEMORY);
    }
    Py_XDECREF(values);
    return result;
}

// Ours, when that is a Python function. It returns None if the call is not one that pysme has, and
// otherwise its values and whether it is sure of them.
inline uint8_t attempt_in_python(PyObject *function, PyObject *const *arguments, size_t count,
                                 PyObject *keywords, PyObject **values) {
    PyObject *answer = PyObject_Vectorcall(function, arguments, count, keywords);
    if (!answer && !PyErr_ExceptionMatches(PyExc_MemoryError)) return _PYSME_SURE;
    if (!answer) return PyErr_Clear(), _PYSME_UNDONE;
    const bool is_sure = answer != Py_None && PyTuple_GET_ITEM(answer, 1) == Py_True;
    if (answer != Py_None) *values = Py_NewRef(PyTuple_GET_ITEM(answer, 0));
    if (answer != Py_None && !is_sure && tally::is_watching)
        tally::reason_for_original = tally::DOUBTFUL;
    Py_DECREF(answer);
    return is_sure ? _PYSME_SURE : _PYSME_DOUBTFUL;
}

// A stand-in for any callable. Its own state is the original, ours, and the fewest elements that
// the arrays among the arguments must have. No Python frame of pysme's lies around the original, so
// its warnings name the same files, and a small call is hardly delayed.
inline PyObject *stand_in(PyObject *state, PyObject *const *arguments, Py_ssize_t count,
                          PyObject *keywords) {
    const auto original = [&] {
        return PyObject_Vectorcall(PyTuple_GET_ITEM(state, 0), arguments, count, keywords);
    };
    npy_intp lacking = pysme_get_reproducible() ? 0 : PyLong_AsSsize_t(PyTuple_GET_ITEM(state, 2));
    for (Py_ssize_t i = 0; i < count && lacking > 0; i++)
        if (PyArray_Check(arguments[i])) lacking -= PyArray_SIZE(as_array(arguments[i]));
    if (lacking > 0) return original();
    const auto ours = [&](PyObject **values) {
        return attempt_in_python(PyTuple_GET_ITEM(state, 1), arguments, count, keywords, values);
    };
    return result_by_rule(ours, original);
}

inline py::object make_stand_in(py::handle original, py::handle ours, npy_intp least_elements) {
    static PyMethodDef method = {"stand_in", as_method(stand_in), METH_FASTCALL | METH_KEYWORDS,
                                 nullptr};
    return checked(PyCFunction_New(&method, py::make_tuple(original, ours, least_elements).ptr()));
}

} // namespace patch
