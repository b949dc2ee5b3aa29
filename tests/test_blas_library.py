"""libpysme_blas, from C programs and from Netlib's own testers."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from pysme._bench.cblas import Cblas

pytestmark = pytest.mark.host
PREFIX = ROOT / "zig-out"
NETLIB = next((path.parent for path in Path("/usr/lib").glob("*/blas/xblat3d")), None)


def run_tester(tmp_path, program, input_file, letter, symbol):
    if NETLIB is None:
        assert os.environ.get("CI") != "true" or sys.platform != "linux"
        pytest.skip("needs Debian's libblas-test")
    settings = (NETLIB / input_file).read_text()
    settings = re.sub(r".*(NUMBER OF VALUES OF N)\n.*", r"9 \1\n0 1 2 3 7 31 33 63 65", settings)
    if "cblas" in symbol:
        # Those error exits test private globals of Netlib's own CBLAS.
        settings = re.sub(r"T( +LOGICAL FLAG, T TO TEST ERROR EXITS)", r"F\1", settings)
    variables = {
        "LD_PRELOAD": str(PREFIX / "lib/libpysme_blas.so"),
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
        assert bound == [variables["LD_PRELOAD"]], name
    return report, len(families)


@pytest.mark.parametrize("letter", "sdcz")
def test_netlibs_fortran_tester(tmp_path, letter):
    report, routines = run_tester(tmp_path, f"xblat3{letter}", f"{letter}blat3.in", letter, "{}_")
    assert report.count("PASSED THE TESTS OF ERROR-EXITS") == routines
    assert report.count("PASSED THE COMPUTATIONAL TESTS") == routines


@pytest.mark.parametrize("letter", "sdcz")
def test_netlibs_cblas_tester(tmp_path, letter):
    report, routines = run_tester(tmp_path, f"x{letter}cblat3", f"{letter}in3", letter, "cblas_{}")
    for order in ("COLUMN-MAJOR", "ROW-MAJOR"):
        assert len(re.findall(rf"PASSED THE {order} +COMPUTATIONAL TESTS", report)) == routines


@pytest.mark.parametrize(
    ("suffix", "integer"), [("$NEWLAPACK", ctypes.c_int), ("$NEWLAPACK$ILP64", ctypes.c_int64)]
)
def test_the_names_that_current_macos_programs_call(suffix, integer):
    library = ctypes.CDLL(str(next(PREFIX.glob("lib/libpysme_blas.*"))))
    a, b, out = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4), np.empty((2, 4))
    Cblas("pysme", library, "cblas_{}gemm" + suffix, integer).bind(a, b, out)()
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
