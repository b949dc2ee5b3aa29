"""NumPy's and SciPy's own tests, with pysme.linalg in place of their functions."""

import importlib.util

import pytest
from support import run_python

#: The module of each set of tests, the functions that it should call instead, and the least count.
THEIR_TESTS = {
    "numpy.linalg": (
        "cholesky solve inv det slogdet qr lstsq eigh eigvalsh svd svdvals pinv matrix_rank",
        ["test_linalg"],
        "TestSolve or TestInv or TestDet or TestLstsq or TestQR or TestCholesky or byteorder"
        " or multiloop or commontype or TestEigh or TestEigvalsh or TestSVD or TestPinv"
        " or MatrixRank or reduced_rank or pinv_rtol",
        200,
    ),
    "scipy.linalg": (
        "cho_factor cho_solve lu_factor lu_solve solve_triangular",
        ["test_decomp_cholesky", "test_decomp_lu", "test_basic", "test_batch"],
        "(cho_ or ChoFactor or TestLUFactor or TestLUSolve or lu_factor or lu_solve or triangular)"
        " and not banded and not TestInv and not assume_a"
        # These compare the rounding error of an element that is truly zero with that of OpenBLAS.
        " and not hrectangular"
        # These want the very bits of SciPy's `cholesky`, or the words of its own messages.
        " and not (ChoFactor and (test_random or invalid_shape or non_posdef))",
        100,
    ),
}


@pytest.mark.parametrize("module", THEIR_TESTS)
def test_their_own_tests_pass_on_ours(tmp_path, module):
    names, files, selection, least = THEIR_TESTS[module]
    (tmp_path / "pytest.ini").touch()
    options = ["-q", "-c", f"{tmp_path}/pytest.ini", "-p", "no:cacheprovider", "-k", selection]
    files = [f"{module}.tests.{x}" for x in files]
    if not all(map(importlib.util.find_spec, files)):
        pytest.skip("this release predates some of those tests")
    options += ["--pyargs", *files]
    done = run_python(f"""
        import pytest, pysme, {module}
        for name in {names.split()}:
            setattr({module}, name, getattr(pysme.linalg, name))
        assert pytest.main({options}) == 0
        assert pysme._core.calls() > {least}, pysme._core.calls()
    """)
    assert int(done.stdout.split(" passed")[0].split()[-1]) > least
