"""Every door gives what the original would, or calls it with its operands untouched."""

import contextlib
import itertools
import sys
import tracemalloc

import differential
import numpy as np
import pytest
import scipy
import threadpoolctl
from differential import EXPRESSIONS, Case
from patch_support import assert_as_unpatched
from support import ROOT, configured, is_taken, normal, run_python, small

import pysme
from pysme import _core

#: NumPy complains as it frees its own copy of an `out` that overlaps, if the product has raised.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@contextlib.contextmanager
def threads_in_both(count):
    with (
        configured(**small(count)) if count > 1 else configured(),
        threadpoolctl.threadpool_limits(count),
    ):
        yield


@pytest.mark.parametrize("family", ["NUMPY_PRODUCTS", "NUMPY_LINALG", "SCIPY"])
@pytest.mark.parametrize("threads", [1, 8])
def test_patched_and_unpatched_agree(rng, cases, family, threads):
    drawn = [differential.draw(rng, getattr(differential, family)) for _ in range(cases // threads)]
    with threads_in_both(threads):
        assert not {x: found for x in drawn if (found := differential.difference(x))}


@pytest.mark.parametrize("mode", "01")
def test_the_ordinary_cases_are_taken(mode):
    left = []
    with configured(PYSME_REPRODUCIBLE=mode):
        for expression in EXPRESSIONS:
            case = Case(expression, "d", "none", 96, "default", 0)
            arrays = differential.operands(case)
            with pysme.report(show=False) as found:
                differential.outcome(case, arrays)
            assert differential.difference(case) is None, expression
            left += [expression] * (not found.taken)
    if "1.15.0" <= np.lib.NumpyVersion(scipy.__version__) < "1.17.0":
        # These solve a symmetric matrix as an indefinite one, which pysme cannot.
        left.remove("sl.solve(p, b, **un)")
    # Reproducible mode takes all, whatever that costs.
    assert len(left) <= (0 if mode == "1" else 12), left


@pytest.mark.parametrize("dtype", "FD")
@pytest.mark.parametrize(
    "expression",
    [
        *("own('getri')(u, np.arange(400))", "own('getrs')(u, np.arange(400), a)"),
        *("own('potrs')(u, a)", "own('trtrs')(u, a)"),
        *("own('trsm')(1, u, a)", "own('trsm')(1, u, a, side=1)"),
    ],
)
def test_a_complex_infinity_among_given_pivots_is_left_to_the_original(expression, dtype):
    """OpenBLAS divides by one to give zero, and MKL to give NaN."""
    case = Case(expression, dtype, "none", 400, "default", 0)
    arrays = differential.operands(case)
    for pivot in (1, np.inf):
        arrays["u"][65, 65] = pivot
        expected = differential.outcome(case, arrays)
        with pysme.report(show=False) as found:
            got = differential.outcome(case, arrays)
        assert not expected.exception and differential.compare(case, got, expected) is None
        assert bool(found.taken) == (pivot == 1)


def test_a_singular_matrix_is_refused_wherever_numpy_refuses_it(rng):
    stack = np.tile(np.eye(2), (300, 1, 1))
    for entries in itertools.product(range(1, 10), repeat=4):
        if entries[0] * entries[3] == entries[1] * entries[2]:
            stack[rng.integers(300)] = last = np.reshape(entries, (2, 2))
            assert_as_unpatched("np.linalg.solve(stack, [1, 2])", {"stack": stack})
            stack[(stack == last).all((1, 2))] = np.eye(2)
    for _ in range(40):
        features = normal(rng, (300, 100), "d")
        features[:, rng.integers(50, 100)] = features[:, rng.integers(50)]
        assert_as_unpatched("np.linalg.inv(gram)", {"gram": features.T @ features})


@pytest.mark.parametrize("mode", "01")
@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("refusals", [1, 10**9])
def test_each_request_for_memory_may_fail(rng, mode, threads, refusals):
    """Reproducible mode raises MemoryError, since the original's bits would break its promise."""
    refused = 0
    with threads_in_both(threads), configured(PYSME_REPRODUCIBLE=mode):
        for expression in EXPRESSIONS:
            case = Case(expression, str(rng.choice(list("fdD"))), "none", 67, "default", 0)
            expected = differential.outcome(case, differential.operands(case))
            # A long series of products fails alike at each.
            for grants in range(12):
                arrays = differential.operands(case)
                with pysme.patch_numpy():
                    _core.ration_memory(grants, refusals)
                    got = differential.outcome(case, arrays)
                    was_refused = _core.ration_memory(0, 0) < refusals
                if mode == "1" and was_refused:
                    assert got.exception.startswith("MemoryError"), (case, grants)
                else:
                    assert differential.compare(case, got, expected) is None, (case, grants)
                refused += was_refused
                if not was_refused:
                    break
    assert refused > len(EXPRESSIONS)


@pytest.mark.host
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
@pytest.mark.parametrize("expression", ["sl.inv(a)", "sl.solve(p, b)", "sl.expm(a)", "la.inv(a)"])
def test_patched_and_unpatched_agree_in_any_room(expression):
    if expression == "la.inv(a)" and np.__version__.startswith("2.0."):
        pytest.skip("short of memory, this NumPy itself returns an unwritten result")
    run_python(
        f"""
        import resource, sys
        sys.path.append({str(ROOT / "tests")!r})
        import differential, pysme
        case = differential.Case({expression!r}, "d", "none", 500, "default", 0)
        arrays = differential.operands(case)
        expected = differential.outcome(case, arrays)
        finished, limits = 0, resource.getrlimit(resource.RLIMIT_AS)
        with pysme.patch_numpy():
            for halves in range(2, 30):
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                room = halves * arrays["a"].nbytes // 2
                resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
                got = differential.outcome(case, arrays)
                resource.setrlimit(resource.RLIMIT_AS, limits)
                if "memory" not in got.exception.lower():
                    finished += 1
                    assert not (found := differential.compare(case, got, expected)), (halves, found)
        assert finished > 8
        """,
        OMP_NUM_THREADS="1",
        MALLOC_MMAP_THRESHOLD_="65536",
    )


@pytest.mark.parametrize(
    ("expression", "shapes"),
    [
        ("np.dot(a, b)", [(300,), (100, 300, 300)]),
        ("np.inner(a, b)", [(2, 300), (300, 100, 600)]),
        ("np.einsum('ijkl,fkl->ijf', windows(a, (15, 15)), b)", [(300, 300), (8, 15, 15)]),
    ],
)
def test_no_whole_operand_is_copied(rng, expression, shapes):
    a, b = (normal(rng, shape, "d") for shape in shapes)
    names = {
        "np": np,
        "a": a,
        "b": b[..., : a.shape[-1]],
        "windows": np.lib.stride_tricks.sliding_window_view,
    }
    assert_as_unpatched(expression, names, tolerance=1e-11)
    with pysme.patch_numpy():
        tracemalloc.start()
        result = eval(expression, names)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < result.nbytes + 20e6


def test_a_solve_is_sized_by_its_work(rng):
    import scipy.linalg

    a, b = normal(rng, (300, 300), "d"), normal(rng, 300, "d")
    with pysme.patch_numpy():
        assert is_taken(lambda: scipy.linalg.lapack.dgesv(a, b))


@pytest.mark.host
def test_reproducible_values_never_come_from_the_original():
    """OpenBLAS rounds otherwise with other kernels. With another BLAS the results are the same."""
    program = f"""
        import hashlib, sys
        sys.path.append({str(ROOT / "tests")!r})
        import differential, numpy as np, pysme
        pysme.patch_numpy()
        # pysme has no expm, and that of some SciPys calls level 2 of their BLAS.
        for expression in (x for x in differential.EXPRESSIONS if "expm" not in x):
            for dtype, flaw in [("d", "none"), ("F", "none"), ("d", "nan"), ("d", "zero")]:
                case = differential.Case(expression, dtype, flaw, 67, "default", 1)
                arrays = differential.outcome(case, differential.operands(case)).arrays or []
                # For an unchecked NaN, SciPy 1.18 itself returns memory that nothing has written.
                arrays *= not (expression.startswith("sl.lstsq") and flaw == "nan")
                data = b"".join(np.nan_to_num(x).tobytes() for x in arrays)
                print(expression, dtype, flaw, hashlib.sha256(data).hexdigest(), file=sys.stderr)
    """
    cores = (
        ["Haswell", "Nehalem"] if "avx2" in pysme.info()["backends"] else ["ARMV8", "NEOVERSEN1"]
    )
    # LAPACK prints its own complaints about a NaN to the standard output.
    first, second = (
        run_python(program, PYSME_REPRODUCIBLE="1", OPENBLAS_CORETYPE=core).stderr.splitlines()
        for core in cores
    )
    assert len(first) == 4 * sum("expm" not in x for x in EXPRESSIONS)
    assert not set(first) - set(second)
