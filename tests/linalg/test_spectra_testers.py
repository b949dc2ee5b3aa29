"""LAPACK's own testers of eigenvalues, singular values and least squares, on pysme's drivers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, small

import pysme

pytestmark = pytest.mark.host

FOLDER = next((x.parent for x in Path("/usr/lib").glob("*/lapack/xeigtstd")), None)
ORDERS = "0 1 2 3 5 16 17 45"
#: After the sizes: one block size of LAPACK's own, its usual threshold, and only the drivers.
_USUAL = [1, 20, 2, 1]
_DRIVERS = ["F", "T", "F", 1]
#: The program, its input with {} for the letter of a type, and the drivers that it must reach.
TESTERS = {
    "sep": ("xeigtst", ["SEP", 8, ORDERS, *_USUAL, 50.0, *_DRIVERS, "SEP 21"], "ev evd evr evx"),
    "sg": (
        "xeigtst",
        ["{}SG", 4, "1 3 16 27", *_USUAL, 20.0, "T", *_DRIVERS[1:], "{}SG 21"],
        "gv gvd gvx",
    ),
    "svd": (
        "xeigtst",
        [
            "SVD",
            9,
            "1 1 3 10 16 16 30 40 40",
            "1 3 2 16 10 16 40 18 40",
            *_USUAL,
            2,
            50.0,
            *_DRIVERS,
            "SVD 16",
        ],
        "sdd svd",
    ),
    "ls": (
        "xlintst",
        [
            "",
            4,
            "1 5 17 50",
            4,
            "1 5 17 50",
            2,
            "1 15",
            1,
            20,
            1,
            1,
            50,
            30.0,
            *_DRIVERS[:3],
            "{}LS 6",
        ],
        "lsd",
    ),
}


@pytest.mark.parametrize("variables", [{}, small(3)], ids=["real-blocks", "small-blocks"])
@pytest.mark.parametrize(
    "letter", ["s", "z", *(pytest.param(x, marks=pytest.mark.slow) for x in "dc")]
)
@pytest.mark.parametrize("tester", TESTERS)
def test_lapacks_tester_passes(tmp_path, tester, letter, variables):
    if FOLDER is None:
        assert os.environ.get("CI") != "true" or sys.platform != "linux"
        pytest.skip("needs Debian's liblapack-test")
    program, lines, drivers = TESTERS[tester]
    library, stand_ins = Path(pysme.__file__).with_name("libpysme.so"), tmp_path / "drivers.so"
    sources = [f"-I{ROOT}/csrc/include", ROOT / "tests/native/lapack_drivers.c"]
    subprocess.run(["cc", "-shared", "-fPIC", *sources, "-o", stand_ins], check=True)
    libraries = {
        "LD_PRELOAD": f"{library}:{stand_ins}",
        "LD_LIBRARY_PATH": f"{FOLDER.parent / 'blas'}:{FOLDER}",
    }
    done = subprocess.run(
        [FOLDER / f"{program}{letter}"],
        input="".join(f"{line}\n" for line in lines).replace("{}", letter.upper()),
        # In this mode none of the values is left to the original.
        env={**os.environ, **variables, **libraries, "PYSME_REPRODUCIBLE": str(int(not variables))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and not re.search(r"failed|\*\*\*", done.stdout), done.stdout[
        -3000:
    ]
    assert "passed the threshold" in done.stdout
    for name in drivers.split():
        assert int(re.findall(rf"{letter}..{name} (\d+)", done.stderr)[0]) > 20
