"""The patch as a whole, and its floating-point errors."""

import multiprocessing
import os
import sys
import types

import numpy as np
import pytest
import threadpoolctl
from patch_support import assert_as_unpatched
from routes import ROUTES, operands
from support import configured, is_taken, run_python, small_blocks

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
    """Those of the patched product, and of the unpatched one."""
    found = [set(), set()]
    with np.errstate(all="call", call=lambda kind, _: found[1].add(kind)):
        a @ b
    with np.errstate(all="call", call=lambda kind, _: found[0].add(kind)), pysme.patch_numpy():
        a @ b
    return found


@pytest.mark.brief
@pytest.mark.parametrize("dtype", "efdF")
@pytest.mark.parametrize("name", [x for x in ROUTES if x not in ("no product", "packed")])
def test_floating_point_errors_are_the_unpatched_ones(backend, rng, dtype, name):
    def with_last(x, y, first=1):
        """Ones but for the last terms of the last element, which seldom fall to the caller."""
        a, b = operands(name, rng, dtype, lambda _, shape, dtype: np.ones(shape, dtype))
        a[(-1,) * a.ndim], b[(-1,) * b.ndim] = x, y
        a[(0,) * a.ndim] = first if a.size > a.shape[-1] else 1
        return a, b

    huge = np.finfo(dtype).max / 2
    # Other threads of NumPy's BLAS would lose their flags.
    theirs = threadpoolctl.ThreadpoolController().select(internal_api=["openblas", "mkl"])
    with small_blocks(), theirs.limit(limits=1):
        for a, b in (with_last(huge, huge), with_last(huge, huge, np.nan)):
            got, expected = complaints(a, b)
            # float16 never reaches a BLAS, some of which report nothing.
            assert got == expected and ("overflow" in got or dtype != "e")
        if name != "gram":
            got, expected = complaints(*with_last(np.inf, 0))
            assert got == expected
        assert complaints(*with_last(np.nan, np.nan))[0] == set()


@pytest.mark.brief
@pytest.mark.parametrize("side", [2, 40])
@pytest.mark.parametrize("dtype", "efD")
@pytest.mark.parametrize("mode", "01")
def test_errstate_raises_as_it_does_unpatched(backend, side, dtype, mode):
    limits = np.finfo(dtype)
    names = {"huge": limits.max / 2, "tiny": limits.tiny * 1.7}
    names = {name: np.full((side, side), x, dtype) for name, x in names.items()}
    with configured(PYSME_REPRODUCIBLE=mode), np.errstate(all="raise"):
        for expression in ("huge @ huge", "tiny @ tiny", "tiny.dot(tiny)"):
            assert_as_unpatched(expression, names, taken=None)
        assert_as_unpatched("np.linalg.det(1e-10 * np.eye(80))", {}, taken=None)
        assert np.isinf(pysme.matmul(names["huge"], names["huge"])).all()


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
        products, "NUMPY_CORE", types.SimpleNamespace(dot=len, vecdot=np.add, matmul=np.matmul)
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
def test_the_threads_of_other_libraries_are_left_alone():
    run_python("""
        import os, signal, numpy as np, scipy.linalg, threadpoolctl, pysme
        signal.alarm(120)
        def threads():
            return set(os.listdir("/proc/self/task")) if os.path.exists("/proc") else set()
        def work():
            scipy.linalg.inv(a), scipy.linalg.lapack.dgesvx(a, a), np.linalg.det(a / 9)
        threadpoolctl.threadpool_limits(8)
        a = np.random.default_rng(0).random((200, 200))
        work()
        before = threads()
        with pysme.patch_numpy():
            work()
        work()
        assert before <= threads()
    """)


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
