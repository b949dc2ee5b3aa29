"""The one door for every library that calls a BLAS, whenever it is loaded."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from support import ROOT, assert_equal, configured, is_taken, normal, run_python, whole_numbers

import pysme
from pysme import _core
from pysme._patch import originals, routines

pytestmark = pytest.mark.host
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs GCC's OpenMP and /proc")


def build(folder, size="int32_t", *options):
    """The library that uses a BLAS of its own, which is loaded only with it."""
    name, native = folder / f"libsmallblas{abs(hash(folder))}.so", ROOT / "tests/native"
    command = ["cc", "-O1", "-shared", "-fPIC", f"-DSIZE={size}", *options]
    subprocess.run([*command, native / "small_blas.c", "-o", name], check=True)
    subprocess.run([*command, native / "blas_user.c", name, "-o", folder / "user.so"], check=True)
    return str(folder / "user.so")


def load(path):
    """Binds a library to its own BLAS, even once MKL has offered another to the process."""
    return ctypes.CDLL(path, getattr(os, "RTLD_DEEPBIND", 0))


def squares(library, a):
    c = np.empty_like(a)
    library.square_each(len(a), a.shape[-1], a.ctypes, c.ctypes)
    return c


def gemm_calls(library):
    return ctypes.c_int64.in_dll(library, "gemm_calls").value


@pytest.mark.parametrize("size", ["int32_t", "int64_t"])
def test_sizes_of_either_width_behind_the_same_name(tmp_path, rng, size):
    a, b = whole_numbers(rng, (1, 300, 300), "d"), whole_numbers(rng, (300,), "d")
    expected, c = (a @ a, b @ a[0]), np.empty(300)
    with pysme.patch_numpy():
        library = load(build(tmp_path, size))
        assert_equal(squares(library, a), expected[0])
        library.by_column(300, 300, a.ctypes, b.ctypes, c.ctypes)
        assert_equal(c, expected[1])
        assert gemm_calls(library) == 0
    assert_equal(squares(library, a), expected[0])
    assert gemm_calls(library) == 1


@on_linux
def test_a_library_is_reached_after_another_blas_has_offered_the_same_names(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir(), second.mkdir()
    run_python(f"""
        import ctypes, numpy as np, pysme
        library = ctypes.CDLL({build(first)!r})
        ctypes.CDLL({build(second, "int64_t")!r}, ctypes.RTLD_GLOBAL)
        a = np.random.default_rng(0).integers(-9, 9, (300, 300)).astype(float)
        c = np.empty_like(a)
        with pysme.patch_numpy():
            library.square_each(1, 300, a.ctypes, c.ctypes)
        assert (c == np.einsum("ij,jk", a, a)).all()
        assert ctypes.c_int64.in_dll(library, "gemm_calls").value == 0
    """)


def test_a_library_of_unknown_width_keeps_its_calls(tmp_path, rng):
    library = load(build(tmp_path, "int64_t", "-DWITHOUT_DDOT"))
    with pysme.report(show=False) as found:
        squares(library, normal(rng, (1, 100, 100), "d"))
    assert gemm_calls(library) == 1
    assert [x.reason for x in found.left] == ["the library's conventions are unknown"]


def test_results_that_come_back_as_from_f2c_are_left_alone(tmp_path):
    library = load(build(tmp_path))
    library.sum_of_dots.restype = ctypes.c_double
    with (
        configured(PYSME_REPRODUCIBLE="1"),
        pysme.patch_numpy(),
        pytest.warns(pysme.ReproducibilityWarning) as said,
    ):
        assert library.sum_of_dots() == 30
    assert sorted(str(x.message).split(",")[0] for x in said) == ["sdot", "zdotu"]


@on_linux
def test_a_library_with_openmp_lends_its_threads_and_may_call_from_them(tmp_path):
    run_python(
        f"""
        import ctypes, os, signal, numpy as np, pysme
        signal.alarm(120)
        library = ctypes.CDLL({build(tmp_path, "int32_t", "-fopenmp")!r})
        a = np.random.default_rng(0).integers(-9, 9, (12, 400, 400)).astype(float)
        expected, threads = a @ a, lambda: set(os.listdir("/proc/self/task"))
        def check(count):
            c = np.empty_like(a[:count])
            library.square_each(count, 400, a.ctypes, c.ctypes)
            assert (c == expected[:count]).all()
        pysme.patch_numpy()
        library.omp_set_num_threads(1)
        before = threads()
        check(1)
        assert threads() == before
        library.omp_set_num_threads(4)
        for count in (1, 12, 1, 12):
            check(count)
        assert len(threads() - before) == 3
        assert ctypes.c_int64.in_dll(library, "gemm_calls").value == 0
        if (child := os.fork()) == 0:
            signal.alarm(60)
            check(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        """,
        _PYSME_CPUS="4",
        PYSME_NUM_THREADS="4",
        OPENBLAS_NUM_THREADS="1",
        MKL_NUM_THREADS="1",
    )


@pytest.mark.parametrize(
    ("symbol", "routine"),
    [
        *((x, "dgemm") for x in ("dgemm_", "dgemm_64_", "dgemm_64", "scipy_dgemm_", "cblas_dgemm")),
        *(
            (x, "dgemm")
            for x in ("scipy_cblas_dgemm64_", "dgemm$NEWLAPACK$ILP64", "cblas_dgemm_64")
        ),
        ("cblas_zdotc_sub$NEWLAPACK", "zdotc"),
        ("dnrm2_", "dnrm2"),
        ("scipy_dznrm2_64_", "dznrm2"),
        *((x, None) for x in ("dgemm", "dopri5_", "dlamch_", "disnan_", "dcopy_", "dgemm_wrapper")),
    ],
)
def test_the_usual_spellings(symbol, routine):
    found = routines.parse(symbol)
    assert (found and found["routine"]) == routine


@pytest.fixture(scope="module")
def cblas(tmp_path_factory):
    """Gives each CBLAS routine of SciPy's own library, as one that imports it would call it."""
    address = originals.find(os.fsencode(scipy.linalg._fblas.__file__), "scipy_cblas_dgemm")
    if not address:
        pytest.skip("needs the OpenBLAS of SciPy's wheel")
    names = [
        name + "_sub" * ("dot" in name and name[0] in "cz") for name, _ in _core.routine_names()
    ]
    provider, source = (
        os.fsdecode(_core.library_around(address)),
        tmp_path_factory.mktemp("c") / "x.c",
    )
    source.write_text(
        "".join(
            f"void scipy_cblas_{x}(void); void *{x}(void) {{ return scipy_cblas_{x}; }}\n"
            for x in names
            if hasattr(ctypes.CDLL(provider), f"scipy_cblas_{x}")
        )
    )
    built = source.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-fPIC", source, provider, "-o", built], check=True)
    library = ctypes.CDLL(str(built))

    def routine(name, result=None):
        getter = getattr(library, name)
        getter.restype = ctypes.c_void_p
        return ctypes.CFUNCTYPE(result)(getter())

    return routine


#: Each with its arguments, where O is the order of storage, and a, b, c, x and y are arrays.
CBLAS_CALLS = {
    "gemm": "O 112 111 40 50 60 alpha a 70 b 70 beta c 70",
    "symm": "O 142 121 50 60 alpha a 70 b 70 beta c 70",
    "syrk": "O 122 112 50 60 alpha a 70 beta c 70",
    "trsm": "O 141 122 112 132 50 60 alpha a 70 b 70",
    "axpy": "30 alpha x 2 y -1",
    "gemv": "O 113 30 20 alpha a 70 x -2 beta y 1",
    "symv hemv": "O 121 30 alpha a 70 x 1 beta y 2",
    "trmv": "O 122 112 131 30 a 70 x 2",
    "trsv": "O 121 113 132 30 a 70 x -1",
    "ger gerc": "O 30 20 alpha x 1 y 2 a 70",
    "syr her": "O 122 30 real x 2 a 70",
    "syr2 her2": "O 121 30 alpha x 1 y -2 a 70",
    "dot dotc_sub": "30 x 2 y -1 c",
}


@pytest.mark.parametrize("letter", "sdcz")
@pytest.mark.parametrize("order", [101, 102])
@pytest.mark.parametrize("names", CBLAS_CALLS)
def test_cblas_is_decoded_rightly(cblas, rng, letter, order, names):
    dtype, is_complex = np.dtype("fdFD"["sdcz".index(letter)]), letter in "cz"
    real = ctypes.c_float if letter in "sc" else ctypes.c_double
    given = {x: normal(rng, (70, 70), dtype) / 16 for x in "abcxy"}

    def results():
        arrays = {name: x.copy() for name, x in given.items()}
        values = {name: x.ctypes for name, x in arrays.items()} | {"O": order, "real": real(0.3)}
        for name, x in (("alpha", 0.5 - 1j), ("beta", 2 + 1j)):
            values[name] = np.array(x, dtype).ctypes if is_complex else real(x.real)
        routine = cblas(letter + names.split()[-is_complex], real)
        found = routine(*(values[x] if x in values else int(x) for x in CBLAS_CALLS[names].split()))
        return np.append([*arrays.values()], [found if "dot" in names and not is_complex else 0])

    expected, found = results(), []
    with configured(PYSME_REPRODUCIBLE="1"), pysme.patch_numpy():
        assert is_taken(lambda: found.append(results()))
    np.testing.assert_allclose(found[0], expected, rtol=0, atol=30 * np.finfo(dtype).eps)


def test_the_wheel_has_the_c_libraries_and_their_headers():
    found = pysme.info()
    assert {x.stem for x in Path(found["library_dir"]).glob("libpysme*")} == {
        "libpysme",
        "libpysme_blas",
    }
    assert {x.name for x in Path(found["include_dir"]).iterdir()} == {"pysme.h", "pysme_blas.h"}
