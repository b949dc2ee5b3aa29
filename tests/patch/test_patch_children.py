"""Worker processes are patched, and keep to their share of the threads."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.host

PROGRAM = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
import numpy as np

def work():
    np.eye(50).dot(np.eye(50))
    pysme = sys.modules.get("pysme")
    return pysme and (pysme._core.calls(), pysme.get_num_threads(), pysme.get_reproducible())

def pool(method):
    with multiprocessing.get_context(method).Pool(2) as workers:
        return workers.apply(work)

def executor(method):
    with ProcessPoolExecutor(3, multiprocessing.get_context(method)) as workers:
        return workers.submit(work).result()

def loky():
    from joblib import Parallel, delayed
    return Parallel(2)([delayed(work)()])[0]

def nested():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:
        return workers.submit(executor, "spawn").result()

def lone_fork():
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=lambda: queue.put(work())).start()
    return queue.get()

def fork_in_a_worker():
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as workers:
        return workers.submit(lone_fork).result()

def dask():
    from dask.distributed import Client
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        return client.submit(work).result()

if __name__ == "__main__":
    print(eval(sys.argv[1]))
"""


def said(tmp_path, expression, *before):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, *before, tmp_path / "program.py", expression]
    # joblib then finds two CPUs or fewer, whatever the machine.
    variables = {**os.environ, "_PYSME_CPUS": "6", "LOKY_MAX_CPU_COUNT": "2"}
    return subprocess.check_output(command, env=variables, text=True, timeout=300).strip()


@pytest.mark.parametrize(
    ("expression", "threads"),
    [
        *((f"pool('{x}')", 3) for x in ("fork", "spawn", "forkserver")),
        *((f"executor('{x}')", 2) for x in ("fork", "spawn", "forkserver")),
        *(("nested()", 1), ("fork_in_a_worker()", 3), ("loky()", 1), ("dask()", 1)),
    ],
)
def test_a_worker_is_patched(tmp_path, expression, threads):
    if expression == "dask()":
        pytest.importorskip("dask")
    assert said(tmp_path, expression, "-m", "pysme", "run") == f"(1, {threads}, False)"


def test_a_worker_inherits_the_mode_and_is_left_alone_after_unpatching(tmp_path):
    steps = "(p := __import__('pysme')).patch_numpy(), p.set_reproducible(True), pool('spawn'),"
    steps += "p.unpatch_numpy(), pool('spawn')"
    assert said(tmp_path, f"({steps})[2:]") == "((1, 3, True), None, None)"


def test_joblib_does_not_keep_workers_across_a_patch(tmp_path):
    steps = "loky(), (p := __import__('pysme')).patch_numpy(), loky(), p.unpatch_numpy(), loky()"
    assert said(tmp_path, f"({steps})[::2]") == "(None, (1, 1, False), None)"
