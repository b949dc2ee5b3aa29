"""The tests of NumPy, SciPy and scikit-learn end patched as they do unpatched."""

import xml.etree.ElementTree

import pytest
from support import run_python

pytestmark = [pytest.mark.slow, pytest.mark.host]

NUMPY = [f"numpy._core.tests.test_{x}" for x in ("multiarray", "einsum", "numeric", "ufunc")]
NUMPY += ["numpy.lib.tests.test_function_base", "numpy.linalg.tests.test_linalg"]
FUNCTIONS = "matmul or dot or inner or matvec or vecmat or einsum or cov or corrcoef or linalg"
SUITES = {
    "numpy": (NUMPY, f"({FUNCTIONS}) and not big_matrix and not blas64 and not huge", 600),
    "scipy": (
        [f"scipy.linalg.tests.test_{x}" for x in ("decomp", "basic", "decomp_polar", "procrustes")],
        "(eigh or eigvalsh or svd or pinv or lstsq or orth or null_space or polar or procrustes)"
        " and not banded and not tridiagonal and not gh14001 and not nofegfault",
        200,
    ),
    "linear models": (["sklearn.linear_model"], "", 2000),
    "decomposition": (["sklearn.decomposition"], "", 500),
    "clustering": (["sklearn.cluster"], "", 400),
    "pairwise": (
        [f"sklearn.metrics.tests.test_pairwise{x}" for x in ("", "_distances_reduction")],
        "",
        300,
    ),
    "distances": (["scipy.spatial.tests.test_distance"], "dist", 200),
    "neighbours": (
        [f"sklearn.neighbors.tests.test_{x}" for x in ("neighbors", "graph", "lof")],
        "",
        400,
    ),
    "gaussian processes": (["sklearn.gaussian_process"], "", 300),
}


def outcomes(folder, name, before="", after="", only=()):
    """The names of the tests that passed, and of those that failed."""
    modules, selection, _ = SUITES[name]
    (folder / "pytest.ini").touch()
    options = [
        "-q",
        "-c",
        f"{folder}/pytest.ini",
        "-p",
        "no:cacheprovider",
        f"--junitxml={folder}/x",
    ]
    options += ["-k", " or ".join(only) or selection, "--pyargs", *modules]
    run_python(
        f"import pytest, pysme\n{before}\npytest.main({options})\n{after}", OMP_NUM_THREADS="1"
    )
    passed, failed = set(), set()
    for case in xml.etree.ElementTree.parse(folder / "x").iter("testcase"):
        tags = {x.tag for x in case}
        if "skipped" not in tags:
            (failed if tags & {"failure", "error"} else passed).add(
                (case.get("classname"), case.get("name"))
            )
    return passed, failed


# In reproducible mode the patch takes even the smallest operands, which most of these tests have.
@pytest.mark.parametrize(
    ("name", "takes_all"),
    [
        *((x, False) for x in SUITES if x != "distances"),
        *((x, True) for x in ("numpy", "scipy", "distances")),
    ],
)
def test_theirs_pass_while_patched(tmp_path, name, takes_all):
    before = f"pysme.patch_numpy(); pysme.set_reproducible({takes_all})"
    passed, failed = outcomes(tmp_path, name, before, "assert pysme._core.calls() > 100")
    assert len(passed) > SUITES[name][2]
    if failed:
        only = {test.split("[")[0] for _, test in failed}
        assert not failed - outcomes(tmp_path, name, only=only)[1]
