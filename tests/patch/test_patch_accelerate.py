"""What the patch leaves to Apple's Accelerate, decided here with a stand-in for that platform."""

import numpy as np
import pytest
import scipy.linalg
from support import configured, is_taken

import pysme
from pysme._cli import info
from pysme._patch import originals


@pytest.fixture(autouse=True)
def accelerate(monkeypatch):
    monkeypatch.setenv("_PYSME_ORIGINAL_BLAS", "accelerate")


def pretend_unit(monkeypatch, has_unit):
    machine = {"backend": "sme2" if has_unit else "neon", "features": ["sme_f64f64"]}
    monkeypatch.setattr(originals, "info", lambda: machine)


def taken(order, dtype, items=()):
    a = np.broadcast_to(np.eye(order, dtype=dtype), (*items, order, order)).copy()
    calls = {"matmul": lambda: a @ a}
    if not items:
        calls |= {"dot": lambda: a.dot(a), "mixed dot": lambda: a.dot(a.astype(bool))}
    if np.dtype(dtype).char in "fdFD":
        calls["cholesky"] = lambda: np.linalg.cholesky(a)
    if np.dtype(dtype).char in "fdFD" and not items:
        calls["gemm"] = lambda: scipy.linalg.get_blas_funcs("gemm", [a])(1, a, a)
        calls["getrf"] = lambda: scipy.linalg.lu_factor(a)
    with pysme.patch_numpy():
        return {name for name, call in calls.items() if is_taken(call)}


@pytest.mark.host
@pytest.mark.parametrize("dtype", "fdFD")
def test_lone_work_is_taken_only_if_it_is_large_and_there_is_a_unit(monkeypatch, dtype):
    pretend_unit(monkeypatch, False)
    assert not taken(8, dtype) | taken(48, dtype) | taken(600, dtype) | taken(200, dtype, [2])
    pretend_unit(monkeypatch, True)
    assert not taken(8, dtype) | taken(48, dtype)
    assert taken(200, dtype) == {"matmul", "dot", "mixed dot", "gemm"}
    assert taken(600, dtype) == {"matmul", "dot", "mixed dot", "gemm", "cholesky", "getrf"}


@pytest.mark.parametrize("has_unit", [False, True])
def test_stacks_and_other_types_stay_ours(monkeypatch, has_unit):
    pretend_unit(monkeypatch, has_unit)
    assert taken(9, "d", [100]) == {"matmul", "cholesky"}
    for dtype in "ebil?":
        assert taken(70, dtype) == {"matmul", "dot", "mixed dot"}


def test_reproducible_mode_takes_everything(monkeypatch):
    pretend_unit(monkeypatch, False)
    with configured(PYSME_REPRODUCIBLE="1"):
        assert len(taken(8, "f")) == 6


def test_info_says_what_is_gained():
    said = info.facts()["pysme run takes"]
    assert "stacks" in said and ("gain nothing" in said) == (pysme.info()["backend"] != "sme2")


def test_only_apples_blas_is_taken_for_it(monkeypatch):
    monkeypatch.delenv("_PYSME_ORIGINAL_BLAS")
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    assert originals.numpy_is_on_accelerate() == (blas == "accelerate")
