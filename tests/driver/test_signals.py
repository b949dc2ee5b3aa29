"""Signals during a product, and Ctrl-C. Every timer here counts CPU time, and none is raced."""

import signal
import sys

import numpy as np
import pytest
from routes import ROUTES, operands
from support import EMULATED, ON_THE_UNIT, ROOT, run_python, small_blocks, tuning

import pysme
from pysme._cli import probe


@pytest.mark.brief
def test_signals_during_a_kernel_change_nothing():
    run_python("from pysme._cli import probe; probe.under_signals(100)")


@pytest.mark.brief
@pytest.mark.skipif(
    pysme.info()["backend"] != "sme2" or sys.platform != "linux", reason="needs SME2"
)
def test_no_thread_takes_a_signal_in_streaming_mode():
    prefix = ROOT / ("build/arm64" if EMULATED else "zig-out")
    run_python(
        f"""
        import ctypes, signal, sys, numpy as np
        sys.path[:0] = {sys.path!r}
        import pysme, routes, support
        from pysme import blas
        witness = ctypes.CDLL("{prefix}/lib/libsignal_witness.so")
        count = lambda name: ctypes.c_int.in_dll(witness, name).value
        rng = np.random.default_rng(0)
        a, b = rng.random((2, 210, 210), "f")
        calls = [
            lambda: pysme.matmul(a, b, threads=10), lambda: a[:9] @ pysme.pack(b.T),
            lambda: blas.strmm(1, a, b.T), lambda: blas.ssymm(1, a, b), lambda: a @ b,
            lambda: pysme.linalg.inv(a.reshape(9, 70, 70)[:3], threads=10),
            lambda: blas.ssyr2k(1, a, b[:, :]), lambda: pysme.matmul(a[0], b[:, ::2]),
        ]
        def small_calls():
            with support.small_blocks():
                pairs = (routes.operands(x, np.random.default_rng(0), "f") for x in routes.ROUTES)
                return np.concatenate([pysme.matmul(*pair).ravel() for pair in pairs])
        calls.append(small_calls)
        pysme.patch_numpy()
        quiet = [call().tobytes() for call in calls]
        assert pysme.explain(a, b, threads=10).backend == "sme2"

        assert witness.watch(signal.SIGALRM) == 0
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        while count("handled") < 200:
            assert [call().tobytes() for call in calls] == quiet
        assert count("handled_while_streaming") == 0
        witness.stream_until_interrupted()
        signal.setitimer(signal.ITIMER_REAL, 0)
    """,
        _PYSME_TUNING=tuning(**ON_THE_UNIT),
    )


@pytest.mark.brief
@pytest.mark.skipif(not EMULATED or pysme.info()["backend"] != "sme2", reason="needs emulated SME2")
def test_computing_again_could_not_replace_holding_signals_back():
    """A handler that runs in streaming mode can end the process before anything could notice it."""
    library = ROOT / "build/arm64/lib/libsignal_witness.so"
    code = f"""
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.CDLL("{library}").handle_as_macos_would()
    """
    assert run_python(code, check=False).returncode == -signal.SIGILL


@pytest.mark.brief
@pytest.mark.parametrize("blocked", [set(), {signal.SIGUSR1, signal.SIGALRM}])
def test_the_callers_mask_comes_back_as_it_was(backend, rng, blocked):
    before = signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        with small_blocks():
            for name in ROUTES:
                pysme.matmul(*operands(name, rng, np.float32))
            pysme.blas.strsm(2, np.eye(90), np.ones((90, 90)))
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == blocked
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def test_the_check_notices_a_changed_result(monkeypatch):
    results = iter(np.arange(10**6))
    monkeypatch.setattr(pysme, "matmul", lambda *_, **__: next(results))
    with pytest.raises(AssertionError, match="a signal changed"):
        probe.under_signals(10)


# Each call below would run for long. A sink is a vast result whose elements share a little memory.
ENDLESS = """
    import os, signal, threading, time, numpy as np, pysme
    from pysme import blas
    def ones(*shape):
        return np.broadcast_to(1.0, shape)
    def sink(*shape):
        strides = (0,) * (len(shape) - 1) + (8,)
        return np.lib.stride_tricks.as_strided(np.zeros(shape[-1]), shape, strides)
    vast = 10**7
"""


@pytest.mark.skipif(EMULATED, reason="an emulated block takes seconds")
@pytest.mark.parametrize(
    "call",
    [
        "pysme.matmul(ones(4000, vast), ones(vast, 4000))",
        "pysme.matmul(ones(4000, vast), ones(vast, 4000), threads=1)",
        "pysme.matmul(ones(vast, 10**4, 9, 9)[:, :, ::-1], ones(9, 9), sink(vast, 10**4, 9, 9))",
        "pysme.matmul(ones(vast, 0), ones(0, vast), sink(vast, vast))",
        "pysme.matmul(np.ones((vast, 1)), np.ones((1, vast)), sink(vast, vast))",
        "pysme.matmul(ones(vast, vast), ones(vast))",
        "pysme.matmul(ones(2, 3, vast * vast), ones(2, vast * vast, 3))",
        "blas.dtrsm(1, ones(vast, vast), sink(vast, 200), overwrite_b=1)",
        "blas.dtrsm(2, ones(10**5, 10**5), sink(10**5, vast), overwrite_b=1)",
        "blas.dsyrk(1, ones(3000, vast))",
        "pysme.linalg.det(np.broadcast_to(np.eye(16), (vast, 16, 16)))",
        "pysme.linalg.det(np.broadcast_to(np.eye(30) + np.ones((9, 1, 1)), (vast, 9, 30, 30)))",
        "pysme.linalg.inv(ones(8000, 8000))",
        "pysme.linalg.qr(ones(5000, 5000))",
        "pysme.linalg.eigh(np.random.rand(3000, 3000))",
        "pysme.linalg.svd(np.random.rand(3000, 3000))",
        "pysme.linalg.svd(np.broadcast_to(np.random.rand(16, 16), (vast // 4, 16, 16)), 0, 0)",
        "pysme.pack(np.broadcast_to(np.float32(1), (2 * vast, 1)), storage='int8')",
    ],
)
def test_ctrl_c_interrupts_promptly(call):
    code = f"""{ENDLESS}
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 0.3)
    try:
        {call}
    except KeyboardInterrupt:
        assert time.process_time() - start < 0.3 + 0.5
    else:
        raise AssertionError("it ran to its end")
    assert (pysme.matmul(np.ones((500, 500)), np.ones((500, 500))) == 500).all()
    """
    run_python(code, PYSME_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")


@pytest.mark.brief
def test_another_thread_runs_meanwhile_and_can_interrupt():
    """The other thread gets the GIL only from the product, which ends only by its signal."""
    code = f"""{ENDLESS}
    import sys
    a, b, may_go = ones(300, vast), ones(vast, 300), threading.Lock()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(10**4)
    may_go.acquire()
    interrupt = lambda: may_go.acquire() and os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=interrupt).start()
    try:
        may_go.release()
        pysme.matmul(a, b)
    except KeyboardInterrupt:
        assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set()
    else:
        raise AssertionError("it ran to its end")
    """
    run_python(code, _PYSME_TUNING="most_depth=32")


@pytest.mark.skipif(pysme.info()["backend"] != "sme2", reason="only SME holds signals back")
def test_a_signal_can_end_a_program_that_has_no_cancel_callback():
    code = f"""{ENDLESS}
    a, b = ones(300, vast), ones(vast, 300)
    pysme.patch_numpy()
    signal.setitimer(signal.ITIMER_PROF, 0.3)
    a @ b
    """
    assert (
        run_python(code, check=False, _PYSME_TUNING="most_depth=32").returncode == -signal.SIGPROF
    )
