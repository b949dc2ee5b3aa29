// What stands in for the BLAS and LAPACK routines that any library calls. Each stand-in passes its
// arguments to libpysme's routine of the same name, or else to the original.
#pragma once

#include "conventions.h"
#include "host.h"
#include "rule.h"
#include "tally.h"
#include "worth.h"

namespace patch {

inline const _pysme_routine &our_routine(size_t index) {
    static const auto all = [] {
        std::array<_pysme_routine, _PYSME_FORTRAN_ROUTINES> found;
        for (size_t i = 0; i < found.size(); i++) _pysme_fortran_routine(i, &found[i]);
        return found;
    }();
    return all.at(index);
}

// One routine of another library, as one kind of caller reaches it.
struct Target {
    enum Sizes : uint8_t { UNASKED, NARROW, WIDE, UNKNOWN };

    std::string name;
    uintptr_t original, ddot;
    const _pysme_routine *own; // null if pysme lacks it
    Host host;
    uint8_t type;
    bool is_cblas, is_on_accelerate;
    bool has_outer_door; // which has seen the call, and has left it
    std::atomic<Sizes> known_sizes;
    std::atomic<bool> has_warned;

    // Asked no sooner than the first call, which may be when a library settles its settings.
    Sizes sizes() {
        if (known_sizes != UNASKED) return known_sizes;
        const bool is_plain =
            is_cblas || !own->returns || returns_plainly(original, type, own->result_type);
        return known_sizes = !ddot || !is_plain               ? UNKNOWN
                             : has_wide_sizes(ddot, is_cblas) ? WIDE
                                                              : NARROW;
    }
};

#define MOST_TARGETS 4096
inline Target *targets[MOST_TARGETS];
inline std::atomic<size_t> target_count;
// Set by Python: warns of a routine, given its name and the calling file and line.
inline PyObject *warn_of_routine;

inline void warn_once(Target &target) {
    if (target.has_warned.exchange(true)) return;
    const auto warn = [](void *given) {
        const auto [file, line] = calling_place();
        const char *name = static_cast<Target *>(given)->name.c_str();
        PyObject *result = PyObject_CallFunction(warn_of_routine, "ssi", name, file.c_str(), line);
        Py_XDECREF(result);
        return result ? 0 : -1;
    };
    raise_soon(warn, &target);
}

class RoutineCall {
  public:
    RoutineCall(Target &target, _pysme_arguments arguments) : target(target), given(arguments) {}

    Returned run() {
        const Target::Sizes sizes = target.own ? target.sizes() : Target::UNKNOWN;
        if (sizes == Target::UNKNOWN) {
            if (pysme_get_reproducible() && !reason_from_above()) warn_once(target);
            return leave(target.own ? tally::UNKNOWN_CONVENTION : tally::LACKED);
        }
        const _pysme_routine &own = *target.own;
        given.is_wide = sizes == Target::WIDE;
        if (size(own.length) == -1) return original();
        const uint8_t *places = own.sizes[given.is_cblas];
        rows = size(places[0]), columns = size(places[1]), depth = size(places[2]);
        if (const tally::Reason reason = reason_to_leave()) return leave(reason);

        Returned result = {};
        uint8_t verdict;
        const auto ours = [&] {
            _pysme_arguments copy = given;
            verdict = tally::taking(own.family, own.type, 1, rows, columns, depth, [&] {
                return target.host.run([&] { return own.function(&copy); });
            });
            if (verdict == _PYSME_SURE) result = in_registers(own.result_type, copy.reals);
            return verdict;
        };
        // In reproducible mode ours doubt nothing but errors, which have no values.
        if (!follow_rule(
                ours, [&] { result = leave(tally::Reason(verdict)); }, [] { return true; }))
            raise_no_memory_soon();
        return result;
    }

  private:
    Target &target;
    _pysme_arguments given;
    int64_t rows = 0, columns = 0, depth = 0;

    // Place 0 stands for an argument that the routine lacks.
    int64_t size(uint8_t place) const {
        if (place == 0) return 0;
        const uintptr_t *word = given.words + place - 1;
        const void *at = given.is_cblas ? word : reinterpret_cast<const void *>(*word);
        return given.is_wide ? *static_cast<const int64_t *>(at)
                             : *static_cast<const int32_t *>(at);
    }

    static tally::Reason reason_from_above() {
        return tally::is_watching ? tally::reason_for_original : tally::TAKEN;
    }

    bool is_on_the_right() const {
        constexpr int CBLAS_RIGHT = 142;
        return given.is_cblas ? int(given.words[1]) == CBLAS_RIGHT
                              : toupper(*reinterpret_cast<const char *>(given.words[0])) == 'R';
    }

    bool gains() const {
        const uint8_t kind = target.own->depth, type = target.type;
        if (kind == _PYSME_DEPTH_DECOMPOSED)
            return takes_decomposition(type, 1, rows, columns, true, target.is_on_accelerate);
        const int64_t k = kind == _PYSME_DEPTH_GIVEN     ? depth
                          : kind == _PYSME_DEPTH_SHORTER ? std::min(rows, columns)
                          : kind == _PYSME_DEPTH_BY_SIDE && is_on_the_right() ? columns
                                                                              : rows;
        return takes_routine(type, rows, columns + (kind == _PYSME_DEPTH_FACTORED ? rows : 0), k,
                             kind != _PYSME_DEPTH_GIVEN, kind >= _PYSME_DEPTH_SHORTER,
                             target.is_on_accelerate);
    }

    tally::Reason reason_to_leave() const {
        if (const tally::Reason reason = reason_from_above()) return reason;
        if (pysme_get_reproducible()) return tally::TAKEN;
        if (target.own->depth == _PYSME_DEPTH_VECTORS) return tally::BOUND_BY_MEMORY;
        if (!target.has_outer_door && gains()) return tally::TAKEN;
        return target.is_on_accelerate ? tally::ON_ACCELERATE : tally::NO_GAIN;
    }

    Returned original() const {
        return call_at(target.original, given.words, given.reals, EachWord());
    }

    Returned leave(tally::Reason reason) const {
        Returned result;
        const char *name = target.own ? target.own->family : target.name.c_str();
        tally::timing(name, target.type, 1, rows, columns, depth,
                      [&] { return result = original(), reason; });
        return result;
    }
};

// A stub puts its own number into the first register that no routine uses, and jumps here.
template <size_t... places>
Returned from_stub(Word<places>... given, double first, double second, double number) {
    const uintptr_t words[] = {given...};
    uint64_t index;
    memcpy(&index, &number, sizeof index);
    Target &target = *targets[index];
    return RoutineCall(target, {words, {first, second}, target.is_cblas, false}).run();
}

template <size_t... places> constexpr auto stubs_end_in(std::index_sequence<places...>) {
    return from_stub<places...>;
}

} // namespace patch

#pragma GCC visibility push(hidden)
[[gnu::used]] auto
    stub_destination asm("pysme_stub_destination") = patch::stubs_end_in(patch::EachWord());
extern const char stubs[] asm("pysme_stubs");
#pragma GCC visibility pop

#define AS_TEXT(x) #x
#define VALUE_AS_TEXT(x) AS_TEXT(x)
#if defined(__x86_64__)
#define STUB_START "endbr64\n mov $pysme_stub_number, %r11d\n"
#define STUB_JUMP "jmp 1f\n"
#define STUBS_END "movq %r11, %xmm2\n jmp *pysme_stub_destination(%rip)\n"
#else
// The hint marks the target of an indirect call.
#define STUB_START "hint #34\n mov x9, #pysme_stub_number\n"
#define STUB_JUMP "b 1f\n"
#ifdef __APPLE__
#define LOAD_DESTINATION                                                                           \
    "adrp x16, pysme_stub_destination@PAGE\n ldr x16, [x16, pysme_stub_destination@PAGEOFF]\n"
#else
#define LOAD_DESTINATION                                                                           \
    "adrp x16, pysme_stub_destination\n ldr x16, [x16, :lo12:pysme_stub_destination]\n"
#endif
#define STUBS_END "fmov d2, x9\n" LOAD_DESTINATION "br x16\n"
#endif
asm(".text\n .p2align 4\n pysme_stubs:\n .set pysme_stub_number, 0\n"
    ".rept " VALUE_AS_TEXT(
        MOST_TARGETS) "\n" STUB_START STUB_JUMP ".p2align 4\n"
                      ".set pysme_stub_number, pysme_stub_number + 1\n .endr\n 1:\n" STUBS_END);

namespace patch {

// Returns the address of a new stand-in, or 0 if there is no room. `own` is a place among
// `routine_names`, or -1.
inline uintptr_t routine_stand_in(const std::string &name, uint8_t type, uintptr_t original,
                                  uintptr_t ddot, int own, const std::array<uintptr_t, 3> &host,
                                  bool is_cblas, bool is_on_accelerate, bool has_outer_door) {
    constexpr size_t STUB_BYTES = 16;
    const size_t index = target_count++;
    if (index >= MOST_TARGETS) return 0;
    const _pysme_routine *ours = own < 0 ? nullptr : &our_routine(size_t(own));
    targets[index] = new Target{name,
                                original,
                                ddot,
                                ours,
                                Host::at(host),
                                ours ? ours->type : type,
                                is_cblas,
                                is_on_accelerate,
                                has_outer_door,
                                {},
                                {}};
    return uintptr_t(stubs) + index * STUB_BYTES;
}

// Each name, and whether the default mode can take it.
inline py::list routine_names() {
    py::list all;
    for (size_t i = 0; i < _PYSME_FORTRAN_ROUTINES; i++)
        all.append(
            py::make_tuple(our_routine(i).name, our_routine(i).depth != _PYSME_DEPTH_VECTORS));
    return all;
}

// Whether routines that the default mode cannot take have stand-ins too. Each may then warn again.
inline void set_watching(bool wanted, py::handle warn, py::handle folders) {
    warn_of_routine = warn.inc_ref().ptr();
    library_folders = folders.inc_ref().ptr();
    for (Target *target : targets)
        if (target) target->has_warned = false;
    tally::is_watching = wanted;
}

} // namespace patch
