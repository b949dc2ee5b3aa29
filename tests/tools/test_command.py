"""The `pysme` command."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import run_python

import pysme
from pysme import _core
from pysme._bench import draws, suite, timing
from pysme._cli import check, info, probe
from pysme._loops import dtype_named


def command(*arguments, **variables):
    words = [sys.executable, "-m", "pysme", *map(str, arguments)]
    return subprocess.run(words, env={**os.environ, **variables}, capture_output=True, text=True)


def test_info_says_why_a_faster_backend_was_passed_over():
    found = json.loads(command("info", "--json").stdout)
    assert pysme.info().items() <= found.items()
    assert "PYSME_BACKEND chose another" in command("info", PYSME_BACKEND="portable").stdout
    assert "the CPU lacks" in command("info", _PYSME_HIDE="avx512,sme2").stdout


@pytest.mark.slow
def test_check_reports_on_every_backend_and_names_nobody():
    done = command("check", "--quick")
    assert done.returncode == 0 and done.stdout.startswith("## pysme check: passed"), done.stdout
    for backend in pysme.info()["backends"]:
        assert f"### {backend}\n" in done.stdout
    assert "same bits under signals | ok" in done.stdout
    assert "  same bits under signals\n" in done.stderr
    words = done.stdout.split()
    assert (
        not {getpass.getuser(), socket.gethostname()} & set(words)
        and str(Path.home()) not in done.stdout
    )


def test_check_times_a_stack_although_the_system_blas_has_none():
    case = next(
        x for x in suite.GROUPS["stack"][0](np.dtype("f")) if x.label in probe.TIMED["stack"]
    )
    assert "NumPy" in probe.speed(case, 0.001)


def test_rosetta_gets_a_hint(monkeypatch):
    translated = json.loads(_core.describe())
    translated |= {"features": ["avx2", "rosetta"], "backend": "portable"}
    monkeypatch.setattr(_core, "describe", lambda: json.dumps(translated))
    monkeypatch.setattr(info, "cpu_name", lambda: "Apple M4")
    assert pysme.info()["unavailable"]["sme2"] == ["an arm64 Python"]
    assert "Install an arm64 Python" in info.facts()["passed over"]


def test_bench_names_accelerate(monkeypatch):
    config = {"Build Dependencies": {"blas": {"name": "accelerate"}}}
    monkeypatch.setattr(timing.np, "show_config", lambda _: config)
    assert "Accelerate" in [x["library"] for x in timing.peers()]


@pytest.mark.host
def test_an_illegal_instruction_becomes_a_finding(monkeypatch):
    crash = 'import os; print(\'{"check": "float32"}\', flush=True); os.kill(os.getpid(), 4)'
    monkeypatch.setattr(check, "PROBE", [sys.executable, "-c", crash])
    assert check._probe([], {}) == [{"check": "float32", "ok": False, "detail": "killed by SIGILL"}]


@pytest.mark.host
def test_bench_prints_and_draws(tmp_path):
    options = ["--threads", 1, "--seconds", 0.001]
    done = command(
        "bench", "--sweep", 8, 40, "--dtype", "FLOAT16", *options, "--plot", tmp_path / "x.png"
    )
    assert "40 x 40 x 40" in done.stdout and (tmp_path / "x.png").stat().st_size > 5000, done.stderr
    found = json.loads(command("bench", "--group", "small", "stack", *options, "--json").stdout)
    assert len(found["results"]) == 2 * (10 + 9) and len(found["groups"]) == 4


@pytest.mark.host
def test_bench_draws_the_same_products_from_a_seed():
    def labels(seed):
        options = ["--random", 3, "--seed", seed, "--threads", 1, "--seconds", 0.001, "--json"]
        found = json.loads(command("bench", *options).stdout)
        assert [(x["group"], x["dtype"]) for x in found["groups"]] == [("random", "any")]
        return [x["label"] for x in found["results"]]

    assert labels(1) == labels(1) != labels(2)


@pytest.mark.host
@pytest.mark.skipif("avx2" not in pysme.info()["backends"], reason="names an x86-64 kernel")
def test_bench_holds_openblas_to_a_kernel_only_when_asked():
    def kernels(*options, **variables):
        done = command("bench", "--shape", 8, "--seconds", 0.001, "--json", *options, **variables)
        return {x["kernel"] for x in json.loads(done.stdout)["libraries"]}

    assert "Nehalem" in kernels("--openblas-kernel", "nehalem")
    assert "Nehalem" not in kernels(OPENBLAS_CORETYPE="Nehalem")


@pytest.mark.host
@pytest.mark.parametrize("dtype", ["float32", "complex128", "float16", "int8"])
def test_bench_refuses_a_wrong_result(dtype):
    case = suite.product("test", dtype_named(dtype), (30, 40, 50))
    contest = case.prepare()
    contest.statements["pysme"] = (
        "(matmul(a, b, out), out.__setitem__((3, 4), out[3, 4] + 9), out)[2]"
    )
    with pytest.raises(timing.WrongResultError):
        timing.measure(case, contest, 1, 0.001)


@pytest.mark.host
def test_bench_lets_only_a_peer_sum_a_complex_gram_product_by_parts():
    case = draws.case(draws.Draw(1, 1, 352080, np.dtype(complex), ("C", "a.T", "C")))
    by_parts = "(a.real**2).cumsum(1) - (a.imag**2).cumsum(1) + 2j * (a.real * a.imag).cumsum(1)"
    contest = case.prepare()
    contest.statements["NumPy"] = f"({by_parts})[:, -1:]"
    timing.measure(case, contest, 1, 0.001)
    contest.statements["pysme"] = contest.statements["NumPy"]
    with pytest.raises(timing.WrongResultError, match="pysme is wrong"):
        timing.measure(case, contest, 1, 0.001)


@pytest.mark.host
@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "bench --shape 3x4",
        "bench --dtype longdouble",
        "bench --dtype nonsense",
        "bench --threads 0",
        "bench --random 0",
        "bench --random 5 --seed -1",
        "bench --plot x.txt",
        "bench --dtype ,",
        "bench --shape 99999999999999999999",
        "bench --sweep 99999999999999999999",
        "bench --openblas-kernel nonsense",
        "run nowhere.py",
        "run",
        "run /",
    ],
)
def test_bad_usage_is_refused_without_a_traceback(arguments):
    done = command(*arguments.split())
    assert done.returncode == 2 and "error:" in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.host
@pytest.mark.parametrize(
    "program", [[sys.executable, "-m", "pysme"], [Path(sys.executable).with_name("pysme")]]
)
def test_a_bad_variable_is_bad_usage(program):
    variables = {**os.environ, "PYSME_BACKEND": "foo"}
    done = subprocess.run([*program, "info"], env=variables, capture_output=True, text=True)
    assert (
        done.returncode == 2 and "is not a backend" in done.stderr and done.stderr.count("\n") == 1
    )


@pytest.mark.host
def test_ctrl_c_is_clean():
    starter = "import signal, sys; from pysme._cli.main import main; "
    starter += "signal.signal(2, signal.default_int_handler); print(flush=True); sys.exit(main())"
    words = [sys.executable, "-c", starter, "bench", "--seconds", "100"]
    variables = {name: x for name, x in os.environ.items() if not name.startswith("OPENBLAS")}
    with subprocess.Popen(
        words, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as running:
        running.stdout.readline()
        time.sleep(1)
        running.send_signal(signal.SIGINT)
        assert running.communicate()[1] == b"Interrupted.\n" and running.returncode == 130


@pytest.mark.host
def test_the_tour_needs_only_what_pysme_itself_requires():
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["scipy", "ml_dtypes", "matplotlib", "torch"]))
        from pysme._cli.main import main
        sys.argv[1:] = "bench --group tour --threads 10 --seconds 0.001".split()
        sys.exit(main())
    """
    assert "solve 1000 x 1000" in run_python(code).stdout
