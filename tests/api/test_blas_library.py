"""libpysme_blas, from C programs and from Netlib's own testers."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import LAPACK_ROUTINES, ROOT, run_python, small

from pysme._bench.cblas import Cblas

pytestmark = pytest.mark.host
PREFIX = ROOT / "zig-out"
NETLIB = next((path.parent for path in Path("/usr/lib").glob("*/blas/xblat3d")), None)
OURS = str(PREFIX / "lib/libpysme_blas.so")


@pytest.fixture(params=["with memory", "without memory"])
def preloaded(request, tmp_path):
    if request.param == "with memory" or NETLIB is None:
        return OURS
    source, library = ROOT / "tests/native/no_memory.c", tmp_path / "no_memory.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return f"{OURS}:{library}"


def run_tester(tmp_path, preloaded, program, input_file, letter, symbol):
    if NETLIB is None:
        assert os.environ.get("CI") != "true" or sys.platform != "linux"
        pytest.skip("needs Debian's libblas-test")
    settings = (NETLIB / input_file).read_text()
    settings = re.sub(r".*(NUMBER OF VALUES OF N)\n.*", r"9 \1\n0 1 2 3 7 31 33 63 65", settings)
    if "cblas" in symbol:
        # Those error exits test private globals of Netlib's own CBLAS.
        settings = re.sub(r"T( +LOGICAL FLAG, T TO TEST ERROR EXITS)", r"F\1", settings)
    variables = {
        "LD_PRELOAD": preloaded,
        "LD_LIBRARY_PATH": str(NETLIB),
        "LD_DEBUG": "bindings",
    }
    done = subprocess.run(
        [NETLIB / program],
        input=settings,
        cwd=tmp_path,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    report = done.stdout + "".join(path.read_text() for path in tmp_path.glob("*.out"))
    assert done.returncode == 0 and not re.search(r"FAIL|FATAL|SUSPECT|\*\*\*\*", report), report

    # The dynamic loader says which library each of the tester's calls was bound to.
    families = ["gemm", "symm", "trmm", "trsm", "syrk", "syr2k"] + ["hemm", "herk", "her2k"] * (
        letter in "cz"
    )
    for family in families:
        name = symbol.format(letter + family)
        bound = re.findall(rf"file \S*{program} .* to (\S+) .*`{name}'", done.stderr)
        assert bound == [OURS], name
    return report, len(families)


@pytest.mark.parametrize("letter", "sdcz")
def test_netlibs_fortran_tester(tmp_path, preloaded, letter):
    report, routines = run_tester(
        tmp_path, preloaded, f"xblat3{letter}", f"{letter}blat3.in", letter, "{}_"
    )
    assert report.count("PASSED THE TESTS OF ERROR-EXITS") == routines
    assert report.count("PASSED THE COMPUTATIONAL TESTS") == routines


@pytest.mark.parametrize("letter", ["s", *(pytest.param(x, marks=pytest.mark.slow) for x in "dcz")])
def test_netlibs_cblas_tester(tmp_path, preloaded, letter):
    report, routines = run_tester(
        tmp_path, preloaded, f"x{letter}cblat3", f"{letter}in3", letter, "cblas_{}"
    )
    for order in ("COLUMN-MAJOR", "ROW-MAJOR"):
        assert len(re.findall(rf"PASSED THE {order} +COMPUTATIONAL TESTS", report)) == routines


@pytest.mark.parametrize("letter", "sdcz")
@pytest.mark.parametrize("variables", [{}, small(3)], ids=["real-blocks", "small-blocks"])
def test_lapacks_linear_equation_tester(preloaded, letter, variables):
    if variables and preloaded != OURS:
        pytest.skip("plain loops have no blocks")
    folder = NETLIB and NETLIB.parent / "lapack"
    if folder is None or not (folder / "xlintstd").exists():
        assert os.environ.get("CI") != "true" or sys.platform != "linux"
        pytest.skip("needs Debian's liblapack-test")
    # Sizes for m, n and the right-hand sides, one block size of LAPACK's own, the rank, its usual
    # threshold, and then yes to testing the routines, the drivers and the error exits.
    sizes = "0 1 2 5 16 17 70"
    lines = ["", 7, sizes, 7, sizes, 2, "2 16", 1, 20, 1, 1, 50, 30.0, "T", "T", "T"]
    lines += [f"{letter.upper()}{path}" for path in ("GE 11", "PO 9", "QR 8")]
    libraries = {"LD_PRELOAD": preloaded, "LD_LIBRARY_PATH": f"{NETLIB}:{folder}"}
    done = subprocess.run(
        [folder / f"xlintst{letter}"],
        input="".join(f"{line}\n" for line in lines),
        env={**os.environ, **variables, **libraries, "LD_DEBUG": "bindings"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and not re.search(r"failed|\*\*\*", done.stdout), done.stdout
    assert done.stdout.count("passed the threshold") == 5
    assert done.stdout.count("passed the tests of the error exits") == 5
    for name in LAPACK_ROUTINES:
        assert re.findall(rf"file \S*xlintst. .* to (\S+) .*`{letter}{name}_'", done.stderr) == [
            OURS
        ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_result_is_written_although_the_system_has_no_memory_to_give():
    run_python(f"""
        import ctypes, resource, numpy as np
        library, rng = ctypes.CDLL({OURS!r}), np.random.default_rng(0)
        a, x = rng.random((300, 300)).T + 9 * np.eye(300), rng.random((40, 300)).T
        a, b = np.asfortranarray(a), np.asfortranarray(a @ x)
        pivots, sizes, info = np.zeros(300, "i"), np.int32([300, 40]), np.int32([-1])
        n, sides = sizes[:1].ctypes, sizes[1:].ctypes
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**20, resource.RLIM_INFINITY))
        library.dgesv_(n, sides, a.ctypes, n, pivots.ctypes, b.ctypes, n, info.ctypes)
        assert info == 0 and abs(b - x).max() < 1e-11
    """)


def test_lapacks_pivots_in_64_bits():
    library = ctypes.CDLL(str(next(PREFIX.glob("lib/libpysme_blas.*"))))
    a, b = np.asfortranarray(np.roll(2 * np.eye(20), 1, 0)), np.arange(20.0)
    pivots, sizes, info = np.full(20, -1), np.array([20, 1]), np.array([-1])
    n, one = sizes[:1].ctypes, sizes[1:].ctypes
    library["dgesv$NEWLAPACK$ILP64"](n, one, a.ctypes, n, pivots.ctypes, b.ctypes, n, info.ctypes)
    assert info == 0 and pivots.tolist() == [*range(2, 21), 20]
    assert (b == np.roll(np.arange(20.0), -1) / 2).all()


@pytest.mark.parametrize(
    ("suffix", "integer"), [("$NEWLAPACK", ctypes.c_int), ("$NEWLAPACK$ILP64", ctypes.c_int64)]
)
def test_the_names_that_current_macos_programs_call(suffix, integer):
    library = ctypes.CDLL(str(next(PREFIX.glob("lib/libpysme_blas.*"))))
    a, b, out = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4), np.empty((2, 4))
    Cblas("pysme", library, "cblas_{}" + suffix, integer).bind(a, b, out)()
    assert (out == a @ b).all()

    # Only a 64-bit integer holds this leading dimension, along which a single column takes no step.
    x, leading = np.array([6.0]), 1 if integer is ctypes.c_int else 2**32
    one, far, alpha = (ctypes.byref(y) for y in (integer(1), integer(leading), ctypes.c_double(1)))
    library["dtrsm" + suffix](
        b"L", b"U", b"N", b"N", one, one, alpha, np.array([2.0]).ctypes, far, x.ctypes, far
    )
    assert x == 3


def test_a_c_program_links_both_libraries(tmp_path):
    flags = [
        f"-I{PREFIX}/include",
        f"-L{PREFIX}/lib",
        f"-Wl,-rpath,{PREFIX}/lib",
        "-lpysme_blas",
        "-lpysme",
    ]
    source, program = ROOT / "tests/native/client.c", tmp_path / "client"
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Werror", source, *flags, "-o", program], check=True
    )
    done = subprocess.run([program], capture_output=True, text=True, check=True)
    assert done.stdout == "DSYRK 2\n7 10 15 22\n7 10 15 22\n14 20 30 44\n"
    assert done.stderr == "pysme: parameter 9 of cblas_dgemm has an illegal value\n"
