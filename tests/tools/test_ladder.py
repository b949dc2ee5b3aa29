"""The native benchmark: every rung is right on any shape, and its command line works."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import EMULATED, ROOT, native_program

import pysme
from pysme._bench import cblas


def ladder(*arguments):
    return subprocess.run(
        [*native_program("ladder"), "--seconds=0", *arguments], capture_output=True, text=True
    )


def rows(*arguments):
    done = ladder("--json", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.brief
@pytest.mark.parametrize("shape", [(1, 1, 1), (35, 147, 19), (9, 17, 3200), (2, 2100, 9)], ids=str)
def test_every_rung_is_right(shape):
    found = rows(*(f"--{name}={size}" for name, size in zip("mnk", shape, strict=True)), "--nt=3")
    assert all(row["ok"] for row in found)
    features = pysme.info()["features"]
    expected = {
        (rung, t, 1) for rung in ("V00", "V01", "pysme", "pysme-pack") for t in ("f32", "f64")
    }
    expected |= {("V01", "f32", 3), ("pysme", "f16", 3)}
    if "sme2" in features:
        expected |= {(f"V0{i}", t, 1) for i in range(2, 7) for t in ("f32", "f64")} | {
            ("V06", "f32", 3)
        }
    if "fp16" in features:
        expected |= {(f"N0{i}", "f32" if i < 4 else "f16", 1) for i in range(1, 6)}
    assert expected <= {(row["rung"], row["type"], row["threads"]) for row in found}


@pytest.mark.host
def test_a_named_blas_and_a_drawn_sweep(tmp_path):
    blas = f"--blas={cblas.platform_blas().library._name}"
    done = ladder("--json", "--sweep=8,20", "--rungs=v01,blas", "--types=F32", blas)
    found = [(x["rung"], x["n"], x["ok"]) for x in map(json.loads, done.stdout.splitlines())]
    assert found == [(rung, n, True) for n in (8, 20) for rung in ("V01", "BLAS")]
    command = [sys.executable, ROOT / "bench/plot_sweep.py", tmp_path / "sweep.png"]
    subprocess.run(command, input=done.stdout, text=True, check=True)
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(EMULATED, reason="the same on every CPU")
@pytest.mark.parametrize(
    "argument", ["--m=0", "--k=x", "--rungs=V99", "--blas=nowhere.so", "--what"]
)
def test_a_bad_argument_is_named(argument):
    done = ladder(argument)
    assert done.returncode == 2 and argument.split("=")[-1] in done.stderr


@pytest.mark.skipif(not EMULATED or not shutil.which("qemu-aarch64"), reason="needs two QEMUs")
def test_a_cpu_with_sme_but_no_sme2_gets_neon():
    older = shutil.which("qemu-aarch64")
    if older == os.environ["_PYSME_QEMU"]:
        pytest.skip("the QEMU on PATH has SME2")
    variables = {**os.environ, "QEMU_CPU": "max"}
    words = [older, ROOT / "build/arm64/bin/ladder", "--m=64", "--n=64", "--k=64", "--seconds=0"]
    done = subprocess.run(words, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and "pysme" in done.stdout and "V02" not in done.stdout
