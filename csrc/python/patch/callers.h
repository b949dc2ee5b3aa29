// Who is behind a call that has reached a door, and how to get word back to them.
#pragma once

#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <string>
#include <unordered_map>

#include "../call.h"

namespace patch {

// For a door that may or may not hold the GIL.
template <class Function> void with_gil(Function function) {
    const PyGILState_STATE state = retaking_gil([] { return PyGILState_Ensure(); });
    function();
    PyGILState_Release(state);
}

// A worker of OpenMP must not wait for the GIL, which the thread that waits for it may hold.
inline bool is_pythons_thread() { return PyGILState_GetThisThreadState(); }

// Set by Python: a tuple of what the names of the files of libraries begin with.
inline PyObject *library_folders;

// The innermost line of the program's own, or else the innermost of all. It runs no Python code,
// which could take a signal. Empty on a thread that is not Python's.
inline std::pair<std::string, int> calling_place() {
    std::pair<std::string, int> place;
    if (!is_pythons_thread()) return place;
    with_gil([&] {
        const py::error_scope pending;
        PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
        for (bool is_library = true; frame && is_library;) {
            PyCodeObject *code = PyFrame_GetCode(frame);
            is_library = false;
            for (const py::handle folder : py::reinterpret_borrow<py::tuple>(library_folders))
                is_library |=
                    PyUnicode_Tailmatch(code->co_filename, folder.ptr(), 0, 9999, -1) == 1;
            const char *name = PyUnicode_AsUTF8(code->co_filename);
            if (name && (!is_library || place.first.empty()))
                place = {name, PyFrame_GetLineNumber(frame)};
            Py_DECREF(code);
            Py_SETREF(frame, PyFrame_GetBack(frame));
        }
        Py_XDECREF(frame);
    });
    return place;
}

inline std::string calling_line() {
    const auto [file, line] = calling_place();
    return file.empty() ? file : file + ":" + std::to_string(line);
}

// For a routine that cannot raise. On the main thread, `action` runs as the routine's caller
// returns to Python, and may set an exception. Another of Python's threads gets only its class.
inline void raise_soon(int (*action)(void *), void *argument) {
    if (!is_pythons_thread() || PyThread_get_thread_ident() == main_thread)
        return void(Py_AddPendingCall(action, argument));
    with_gil([&] {
        const py::error_scope pending;
        if (action(argument) == 0) return;
        const auto kind = py::reinterpret_borrow<py::object>(PyErr_Occurred());
        PyErr_Clear();
        PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), kind.ptr());
    });
}

// NumPy's random generators are compiled, and so leave no frame in Python.
inline bool is_drawing_samples() {
    // A generator lies about ten calls up.
    void *addresses[32];
    const int count = backtrace(addresses, int(std::size(addresses)));
    // Naming the library of an address takes as long as a small decomposition.
    thread_local std::unordered_map<void *, bool> is_generator;
    for (int i = 0; i < count; i++) {
        const auto [known, is_new] = is_generator.try_emplace(addresses[i]);
        Dl_info found;
        if (is_new && dladdr(addresses[i], &found) && found.dli_fname)
            known->second = strstr(found.dli_fname, "numpy/random/");
        if (known->second) return true;
    }
    return false;
}

} // namespace patch
