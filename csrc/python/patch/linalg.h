// Puts pysme into the loops of the gufuncs behind numpy.linalg, and takes it out again. NumPy still
// checks the operands, chooses double precision, lays out the results and raises its own errors.
#pragma once

#include <cfenv>
#include <cmath>

#include "loops.h"

namespace patch {

// Which matrix of a system an operand is, and how many axes of its own it has.
struct Role {
    pysme_matrix _pysme_system::*matrix;
    int place, axes;
};
constexpr Role AS_A = {&_pysme_system::a, 0, 2}, AS_FACTORS = {&_pysme_system::factors, 1, 2},
               AS_RECORDS = {&_pysme_system::records, 2, 1}, AS_B = {&_pysme_system::b, 3, 2},
               AS_VECTOR_B = {&_pysme_system::b, 3, 1}, AS_X = {&_pysme_system::x, 4, 2},
               AS_VECTOR_X = {&_pysme_system::x, 4, 1}, AS_VALUE = {&_pysme_system::x, 4, 0},
               AS_LOGARITHM = {&_pysme_system::reals, 5, 0};

struct Gufunc {
    const char *name, *signature, *function;
    uint8_t goal;
    Role operands[3];
    // The places among the loop's sizes of A's columns and of X's, where 0 means one column.
    int columns = 1, sides = 0;

    int size_count() const { return 1 + !!strchr(signature, 'n') + !!strpbrk(signature, "kp"); }
};

// NumPy 2.0 has a gufunc of R for each of the two ways round.
constexpr Gufunc GUFUNCS[] = {
    {"solve", "(m,m),(m,n)->(m,n)", "linalg.solve", PYSME_GOAL_SOLVE, {AS_A, AS_B, AS_X}, 1, 2},
    {"solve1",
     "(m,m),(m)->(m)",
     "linalg.solve",
     PYSME_GOAL_SOLVE,
     {AS_A, AS_VECTOR_B, AS_VECTOR_X}},
    {"inv", "(m,m)->(m,m)", "linalg.inv", PYSME_GOAL_INVERT, {AS_A, AS_X}, 1, 1},
    {"cholesky_lo", "(m,m)->(m,m)", "linalg.cholesky", PYSME_GOAL_FACTOR, {AS_A, AS_FACTORS}},
    {"cholesky_up", "(m,m)->(m,m)", "linalg.cholesky", PYSME_GOAL_FACTOR, {AS_A, AS_FACTORS}},
    {"det", "(m,m)->()", "linalg.det", PYSME_GOAL_DETERMINANT, {AS_A, AS_VALUE}},
    {"slogdet",
     "(m,m)->(),()",
     "linalg.slogdet",
     PYSME_GOAL_DETERMINANT,
     {AS_A, AS_VALUE, AS_LOGARITHM}},
    {"qr_r_raw", "(m,n)->(p)", "linalg.qr", PYSME_GOAL_QR, {AS_A, AS_RECORDS}, 2},
    {"qr_r_raw_m", "(m,n)->(m)", "linalg.qr", PYSME_GOAL_QR, {AS_A, AS_RECORDS}, 2},
    {"qr_r_raw_n", "(m,n)->(n)", "linalg.qr", PYSME_GOAL_QR, {AS_A, AS_RECORDS}, 2},
    {"qr_reduced", "(m,n),(k)->(m,k)", "linalg.qr", PYSME_GOAL_QR, {AS_A, AS_RECORDS, AS_X}, 3, 3},
    {"qr_complete", "(m,n),(n)->(m,m)", "linalg.qr", PYSME_GOAL_QR, {AS_A, AS_RECORDS, AS_X}, 2, 1},
};
inline PyUFuncGenericFunction numpy_linalg_loops[std::size(GUFUNCS)][2];

// One call of a gufunc's loop, as a stack of systems.
class LinalgCall {
  public:
    LinalgCall(size_t index, bool is_complex, char **given, const npy_intp *sizes,
               const npy_intp *strides, void *extra)
        : gufunc(GUFUNCS[index]), numpy_loop(numpy_linalg_loops[index][is_complex]), sizes(sizes),
          strides(strides), extra(extra), axis{sizes[0], {}} {
        const npy_intp *next = strides + operand_count(), bytes = sizeof(double) << is_complex;
        for (int i = 0; i < operand_count(); i++) {
            data[i] = given[i];
            const Role &role = gufunc.operands[i];
            const npy_intp row_stride = role.axes > 0 ? *next++ : bytes;
            system.*role.matrix = view(data[i], row_stride, role.axes > 1 ? *next++ : bytes,
                                       is_complex ? PYSME_C128 : PYSME_F64);
            axis.strides[role.place] = strides[i];
        }
        system.goal = gufunc.goal;
        system.reals.type = PYSME_F64;
        system.rows = system.b_rows = sizes[1];
        system.columns = sizes[gufunc.columns];
        system.record_count = std::min(system.rows, system.columns);
        if (system.x.data && !is_determinant())
            system.sides = gufunc.sides ? sizes[gufunc.sides] : 1;
        if (system.goal == PYSME_GOAL_FACTOR) {
            system.a.structure = PYSME_HERMITIAN;
            system.a.upper = !strcmp(gufunc.name, "cholesky_up");
            system.clears = true;
        }
        system.is_factored = system.goal == PYSME_GOAL_QR && system.x.data;
        if (system.goal == PYSME_GOAL_QR && !system.is_factored) system.factors = system.a;
    }

    void run() const {
        if (!is_usual() || !takes_system(system, axis.size)) return original();
        // R overwrites its matrix, and only a lone one is backed up.
        if (system.goal == PYSME_GOAL_QR && axis.size > 1) return for_each_item(&LinalgCall::run);
        _pysme_failure failure;
        const auto ours = [&] {
            return tally::taking(gufunc.function, system.a.type, axis.size, system.rows,
                                 system.columns, 0, [&] { return attempt(&failure); });
        };
        if (!follow_rule(ours, [&] { original(); }, [&] { return put_back(); })) raise_no_memory();
    }

  private:
    const Gufunc &gufunc;
    PyUFuncGenericFunction numpy_loop;
    std::array<char *, 3> data = {};
    const npy_intp *sizes, *strides;
    void *extra;
    _pysme_system system = {};
    _pysme_system_axis axis;

    int operand_count() const { return gufunc.operands[2].matrix ? 3 : 2; }
    bool is_determinant() const { return gufunc.goal == PYSME_GOAL_DETERMINANT; }
    // NumPy's loop moves the pointers that it is given.
    void original() const { numpy_loop(std::array(data).data(), sizes, strides, extra); }

    // The functions of numpy.linalg make no other calls, but their gufuncs would take them.
    bool is_usual() const {
        const npy_intp bytes = sizeof(double) << is_complex(system.a.type);
        const bool is_adjacent =
            system.rows == 1 ||
            (system.goal == PYSME_GOAL_INVERT ? system.x.column_stride == bytes
                                              : system.record_count == 1 || !system.records.data ||
                                                    system.records.row_stride == bytes);
        return is_adjacent && axis.size > 0 && system.record_count > 0 &&
               std::count(data.begin(), data.end(), data[operand_count() - 1]) == 1;
    }

    void for_each_item(void (LinalgCall::*work)() const) const {
        for (npy_intp item = 0; item < axis.size; item++) {
            npy_intp lone[4] = {1};
            std::copy_n(sizes + 1, gufunc.size_count(), lone + 1);
            LinalgCall one = *this;
            for (int i = 0; i < operand_count(); i++)
                (one.system.*gufunc.operands[i].matrix).data = one.data[i] =
                    data[i] + item * strides[i];
            if (system.factors.data == system.a.data) one.system.factors.data = one.data[0];
            one.sizes = lone, one.axis.size = 1;
            (one.*work)();
        }
    }

    uint8_t attempt(_pysme_failure *failure) const {
        _pysme_system_axis own = axis;
        const uint8_t verdict = _pysme_solve_wary(&system, &own, axis.size > 1, failure);
        // A QR has no errors to report, and a reproducible one has no operand left for the
        // original.
        if (system.goal == PYSME_GOAL_QR && verdict == _PYSME_DOUBTFUL && pysme_get_reproducible())
            return _PYSME_SURE;
        return verdict == _PYSME_SURE && is_determinant() && may_warn() ? uint8_t(_PYSME_DOUBTFUL)
                                                                        : verdict;
    }

    // NumPy takes a determinant as an exponential, which reports leaving the range of float64. It
    // also reports any underflow in its LU.
    bool may_warn() const {
        if (reports_underflow()) return true;
        for (npy_intp item = 0; !system.reals.data && item < axis.size; item++) {
            const double *value = reinterpret_cast<const double *>(data[1] + item * strides[1]);
            const double size =
                std::abs(value[0]) + (is_complex(system.a.type) ? std::abs(value[1]) : 0);
            if (!(size > 0x1p-1000 && size < 0x1p1000)) return true;
        }
        return false;
    }

    bool put_back() const {
        _pysme_failure failure;
        if (attempt(&failure) == _PYSME_UNDONE) return false;
        if (failure.column != 0 && !is_determinant())
            for_each_item(&LinalgCall::refuse_if_singular);
        return true;
    }

    // As NumPy does, with NaNs for the result and the flag that it turns into LinAlgError.
    void refuse_if_singular() const {
        _pysme_failure failure;
        if (attempt(&failure) == _PYSME_UNDONE) return raise_no_memory();
        if (failure.column == 0) return;
        const pysme_matrix &result = system.x.data ? system.x : system.factors;
        for (int64_t i = 0; i < system.rows; i++)
            for (int64_t j = 0; j < (system.x.data ? system.sides : system.columns); j++) {
                char *element = static_cast<char *>(result.data) + i * result.row_stride +
                                j * result.column_stride;
                std::fill_n(reinterpret_cast<double *>(element), 1 + is_complex(result.type), NAN);
            }
        std::feraiseexcept(FE_INVALID);
    }
};

template <size_t index, bool is_complex>
void linalg_loop(char **data, const npy_intp *sizes, const npy_intp *strides, void *extra) {
    LinalgCall(index, is_complex, data, sizes, strides, extra).run();
}

template <size_t index, bool is_complex> void swap_linalg_loop(PyUFuncObject *ufunc, bool patched) {
    const int type = is_complex ? NPY_CDOUBLE : NPY_DOUBLE;
    const bool has_logarithm = GUFUNCS[index].goal == PYSME_GOAL_DETERMINANT;
    swap_loop(ufunc, std::array<int, 3>{type, type, has_logarithm ? NPY_DOUBLE : type}.data(),
              linalg_loop<index, is_complex>, &numpy_linalg_loops[index][is_complex], patched);
}

template <size_t... indices>
void swap_linalg_loops(PyUFuncObject *ufunc, size_t wanted, bool patched,
                       std::index_sequence<indices...>) {
    ((indices == wanted ? swap_linalg_loop<indices, false>(ufunc, patched),
      swap_linalg_loop<indices, true>(ufunc, patched) : void()),
     ...);
}

// Each gufunc's name and signature, in the order of their numbers.
inline py::list linalg_gufuncs() {
    py::list all;
    for (const Gufunc &gufunc : GUFUNCS) all.append(py::make_tuple(gufunc.name, gufunc.signature));
    return all;
}

// Calls for a gufunc must alternate, starting with true.
inline void set_linalg_loops(py::handle ufunc, size_t number, bool patched) {
    swap_linalg_loops(reinterpret_cast<PyUFuncObject *>(ufunc.ptr()), number, patched,
                      std::make_index_sequence<std::size(GUFUNCS)>());
}

} // namespace patch
