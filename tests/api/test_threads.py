"""The pool under concurrent callers, fork, signals and exit, and the settings that limit it."""

import ctypes
import ctypes.util
import os
import platform
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support import EMULATED, configured, normal, run_python, small, small_blocks

import pysme

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
SMALL = small(4)
LARGE = np.empty((2000, 2000), np.float32)


def test_the_ceilings_and_the_work_limit_the_threads(backend):
    with configured(_PYSME_CPUS="8", PYSME_SME_UNITS="3", PYSME_NUM_THREADS=" 2 "):
        assert pysme.get_num_threads() == pysme.explain(LARGE, LARGE).threads == 2
        assert pysme.explain(LARGE, LARGE, threads=10).threads == (3 if backend == "sme2" else 8)
        assert pysme.explain(LARGE[:30, :30], LARGE[:30, :30], threads=10).threads == 1
        pysme.set_num_threads(1)
        assert pysme.info()["threads"] == pysme.explain(LARGE, LARGE).threads == 1
        with pytest.raises(ValueError, match="at least 1"):
            pysme.set_num_threads(0)


def test_threadpoolctl_sees_and_limits_it():
    with configured(_PYSME_CPUS="3", PYSME_SME_UNITS="3"):
        (found,) = (x for x in threadpoolctl.threadpool_info() if x["internal_api"] == "pysme")
        assert (found["num_threads"], found["version"]) == (3, pysme.__version__)
        with threadpoolctl.threadpool_limits(1):
            assert pysme.explain(LARGE, LARGE).threads == 1
        assert pysme.explain(LARGE, LARGE).threads == 3


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("PYSME_BACKEND", "sse9", "is not a backend; available: "),
        (
            "PYSME_BACKEND",
            "neon" if platform.machine() == "x86_64" else "avx2",
            "cannot run on this CPU",
        ),
        ("PYSME_NUM_THREADS", "0", "PYSME_NUM_THREADS must be a whole number"),
        ("_PYSME_TUNING", "thin_side=8,thick_side=9", "not 'thick_side=9'"),
        ("PYSME_REPRODUCIBLE", "2", "PYSME_REPRODUCIBLE must be 0 or 1"),
        ("PYSME_SME_UNITS", "many", "PYSME_SME_UNITS must be a whole number"),
    ],
)
def test_a_bad_variable_is_a_clear_error(name, value, message):
    done = run_python("import pysme", check=False, **{name: value})
    assert done.returncode == 1 and message in done.stderr


def test_a_backends_name_may_be_in_any_case():
    with configured(PYSME_BACKEND=" Portable "):
        assert pysme.info()["backend"] == "portable"


@linux_only
def test_affinity_limits_the_default():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import pysme
        assert pysme.get_num_threads() == pysme.info()["cpus"] == 1
    """
    run_python(code, _PYSME_CPUS="", _PYSME_SYSCTL="")


@linux_only
@pytest.mark.skipif(EMULATED or pysme.info()["cpus"] < 2, reason="needs two real CPUs")
def test_affinity_that_is_narrowed_later_limits_a_call():
    code = """
        import os, numpy as np, pysme
        a, allowed = np.ones((600, 600)), os.sched_getaffinity(0)
        tasks = lambda: set(os.listdir("/proc/self/task"))
        before = tasks()
        os.sched_setaffinity(0, [min(allowed)])
        assert (pysme.matmul(a, a, threads=2) == 600).all() and tasks() == before
        assert (pysme.blas.dtrmm(1, a, a)[0] == 600).all() and tasks() == before
        assert pysme.explain(a, a).threads == 1
        os.sched_setaffinity(0, allowed)
        assert pysme.explain(a, a, threads=2).threads == 2
    """
    run_python(code, PYSME_SME_UNITS="2")


@linux_only
@pytest.mark.skipif(EMULATED or pysme.info()["cpus"] < 2, reason="needs two real CPUs")
def test_workers_follow_the_caller_onto_its_cpus():
    code = """
        import os, numpy as np, pysme
        a, before = np.ones((600, 600)), set(os.listdir("/proc/self/task"))
        pysme.matmul(a, a)
        (worker,) = set(os.listdir("/proc/self/task")) - before
        os.sched_setaffinity(0, only := {min(os.sched_getaffinity(0))})
        while os.sched_getaffinity(int(worker)) != only:
            pysme.matmul(a, a)
    """
    run_python(code, _PYSME_CPUS="2", PYSME_SME_UNITS="2")


@pytest.mark.parametrize(
    ("openmp", "own", "expected"),
    [("1", "", 1), (" 3,2", "", 3), ("1", "4", 4), ("all", "", 8), ("0", "", 8)],
)
def test_a_worker_pools_limit_is_kept(openmp, own, expected):
    with configured(
        _PYSME_CPUS="8", PYSME_SME_UNITS="8", OMP_NUM_THREADS=openmp, PYSME_NUM_THREADS=own
    ):
        assert pysme.get_num_threads() == pysme.explain(LARGE, LARGE).threads == expected


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_importing_leaves_the_gil_off():
    run_python("import sys, pysme; assert not sys._is_gil_enabled()")


def test_twelve_callers_each_get_the_bits_of_a_serial_run(backend, rng):
    operands = [normal(rng, (2, 60 + i, 60 + i), np.float64) for i in range(12)]
    with small_blocks(), ThreadPoolExecutor(12) as pool:
        serial = [{pysme.matmul(*x, threads=1).tobytes()} for x in operands]
        repeats = range(5 if EMULATED else 100)
        assert (
            list(pool.map(lambda x: {pysme.matmul(*x).tobytes() for _ in repeats}, operands))
            == serial
        )


@pytest.mark.brief
def test_workers_adopt_the_callers_rounding_mode(backend, rng):
    libm = ctypes.CDLL(ctypes.util.find_library("m") if sys.platform == "darwin" else "libm.so.6")
    upward = 0x800 if platform.machine() == "x86_64" else 0x400000
    a, b = normal(rng, (2, 150, 150), np.float32)
    with small_blocks():
        nearest = pysme.matmul(a, b).tobytes()
        assert libm.fesetround(upward) == 0
        try:
            libm.feclearexcept(0x3F)
            results = {pysme.matmul(a, b, threads=threads).tobytes() for threads in (1, 5, 5, 5)}
            assert (libm.fetestexcept(0x3F), libm.fegetround()) == (0, upward)
        finally:
            libm.fesetround(0)
        assert len(results) == 1 and nearest not in results
        assert pysme.matmul(a, b).tobytes() == nearest


@linux_only
def test_a_forked_child_has_a_working_pool_of_its_own():
    # QEMU itself aborts when the child of a threaded process starts a thread.
    threads = 1 if EMULATED else 4
    code = f"""
        import os, signal, threading, warnings, numpy as np, pysme
        warnings.simplefilter("ignore")
        a, stop = np.ones((100, 100)), threading.Event()
        pysme.matmul(a, a)
        def keep_busy():
            while not stop.is_set():
                assert (pysme.matmul(a, a) == 100).all()
        busy = threading.Thread(target=keep_busy)
        for attempt in range({4 if EMULATED else 60}):
            if attempt == 2:
                busy.start()
            if (child := os.fork()) == 0:
                signal.alarm(60)
                before = len(os.listdir("/proc/self/task"))
                right = (pysme.matmul(a, a, threads={threads}) == 100).all()
                started = len(os.listdir("/proc/self/task")) - before
                os._exit(0 if right and started == {threads - 1} else 1)
            if os.waitpid(child, 0)[1]:
                os._exit(1)
        stop.set()
    """
    run_python(code, **SMALL)


def test_exit_while_a_daemon_thread_multiplies():
    code = """
        import threading, time, numpy as np, pysme
        a = np.ones((90, 90))
        def forever(call):
            while True:
                call()
        for call in (
            lambda: pysme.matmul(a, a), lambda: pysme.matmul([a], a),
            lambda: pysme.blas.dtrmm(1, a, a), lambda: pysme.blas.zsyrk(1, a),
            lambda: pysme.matmul(a, a, dtype="f"), lambda: pysme.pack(a),
        ):
            threading.Thread(target=forever, args=(call,), daemon=True).start()
        time.sleep(0.1)
    """
    for _ in range(1 if EMULATED else 5):
        assert run_python(code, **SMALL).stderr == ""


@pytest.mark.skipif(EMULATED or os.cpu_count() < 2, reason="needs real threads")
def test_idle_workers_sleep():
    run_python(
        """
        import time, numpy as np, pysme
        a, idle = np.ones((300, 300)), 0
        for _ in range(50):
            pysme.matmul(a, a)
            start = time.process_time()
            time.sleep(0.02)
            idle += time.process_time() - start
        assert idle < 0.1, idle
    """,
        OPENBLAS_NUM_THREADS="1",
        PYSME_NUM_THREADS="2",
    )
