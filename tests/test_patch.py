"""The patch as a whole, and its floating-point errors."""

import multiprocessing
import os
import sys
import types

import numpy as np
import pytest
from routes import ROUTES, operands
from support import is_taken, run_python, small_blocks

import pysme
from pysme._patch import doors, products


def reaches_pysme():
    return is_taken(lambda: np.ones((3, 3), "f") @ np.ones((3, 3), "f"))


def test_patches_nest_and_unwind():
    pysme.unpatch_numpy()
    pysme.patch_numpy()
    with pytest.raises(KeyError), pysme.patch_numpy():
        raise KeyError
    assert reaches_pysme()
    pysme.unpatch_numpy()
    assert not reaches_pysme()


def complaints(a, b):
    found = set()
    with np.errstate(all="call", call=lambda kind, _: found.add(kind)), pysme.patch_numpy():
        a @ b
    return found


@pytest.mark.brief
@pytest.mark.parametrize("dtype", "efdF")
@pytest.mark.parametrize("name", [x for x in ROUTES if x not in ("no product", "packed")])
def test_floating_point_errors_are_reported_and_none_is_made_up(backend, rng, dtype, name):
    def with_last(x, y):
        """Ones but for the last terms of the last element, which seldom fall to the caller."""
        a, b = operands(name, rng, dtype, lambda _, shape, dtype: np.ones(shape, dtype))
        a[(-1,) * a.ndim], b[(-1,) * b.ndim] = x, y
        return a, b

    limits = np.finfo(dtype)
    with small_blocks():
        assert complaints(*with_last(limits.max / 2, 1000 if name != "gram" else limits.max)) >= {
            "overflow"
        }
        assert complaints(*with_last(np.nan, 1 if name != "gram" else np.nan)) == set()
        if name != "gram":
            assert complaints(*with_last(np.inf, 0)) == {"invalid value"}
        if dtype != "F":
            assert complaints(*with_last(np.inf, np.inf)) == set()


@pytest.mark.parametrize("side", [2, 100])
def test_errstate_raises_as_it_does_unpatched(backend, side):
    huge, tiny = (np.full((side, side), x, np.float32) for x in (1e30, 1e-30))
    with pysme.patch_numpy(), np.errstate(over="raise"), pytest.raises(FloatingPointError):
        huge @ huge
    assert complaints(tiny, tiny) == (
        {"underflow"} if pysme.explain(tiny, tiny).backend != "sme2" else set()
    )
    with np.errstate(all="raise"):
        assert np.isinf(pysme.matmul(huge, huge)).all()


def test_a_fork_while_another_thread_is_patching():
    run_python("""
        import os, signal, threading, warnings, pysme
        from pysme import _core
        warnings.simplefilter("ignore")
        inside, forking, set_loops = threading.Event(), threading.Event(), _core.set_loops
        def slowly(*arguments):
            inside.set()
            forking.wait()
            set_loops(*arguments)
        _core.set_loops = slowly
        # Handlers run last first, so the other thread is still inside when the fork begins.
        os.register_at_fork(before=forking.set)
        threading.Thread(target=pysme.patch_numpy).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            with pysme.patch_numpy():
                os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


def test_unpatching_restores_everything():
    def state():
        names = np.linalg._linalg._umath_linalg, np._core.einsumfunc.c_einsum
        settings = multiprocessing.current_process()._config
        return names, list(sys.meta_path), dict(os.environ), list(settings)

    before, a = state(), np.ones((100, 100))
    with pysme.patch_numpy():
        assert state() != before and is_taken(lambda: a.dot(a))
    assert state() == before and not is_taken(lambda: (a.dot(a), np.dot(a, a), np.inner(a, a)))


def test_a_door_that_is_not_as_expected_stays_shut(monkeypatch):
    monkeypatch.setattr(doors, "left_alone", notes := {})
    monkeypatch.setattr(products, "left_alone", notes)
    monkeypatch.setattr(
        products, "_NATIVE", types.SimpleNamespace(dot=len, vecdot=np.add, matmul=np.matmul)
    )
    a = np.ones((100, 100))
    with pysme.patch_numpy():
        assert is_taken(lambda: a @ a) and not is_taken(lambda: (np.dot(a, a), np.vecdot(a, a)))
    assert {"numpy.dot", "numpy.inner", "numpy.vecdot"} <= set(
        notes
    ) and "numpy.matmul" not in notes
    with doors.redirecting("nothing", 0, {}):
        assert "nothing" in notes


@pytest.mark.host
def test_openblas_is_told_to_spin_briefly():
    done = run_python("""
        import ctypes, numpy as np, pysme
        library = ctypes.CDLL(np._core._multiarray_umath.__file__)
        if read := getattr(library, "openblas_thread_timeout", None):
            before, a = read(), np.eye(300)
            with pysme.patch_numpy():
                assert read() == 18 != before and np.linalg.eigh(a)[0].sum() == 300
            assert read() == before and np.linalg.eigh(a)[0].sum() == 300
            print("checked")
    """)
    if not done.stdout:
        pytest.skip("NumPy has another BLAS here")


@pytest.mark.host
def test_ipython_loads_it_as_an_extension(tmp_path):
    run_python(
        """
        import numpy as np, pysme
        from IPython import InteractiveShell
        shell, a = InteractiveShell(), np.eye(3)
        for magic, calls in (("load_ext", 1), ("unload_ext", 1)):
            shell.run_line_magic(magic, "pysme")
            assert a.dot(a)[0, 0] == 1 and pysme._core.calls() == calls
    """,
        IPYTHONDIR=str(tmp_path),
    )
