"""Energy, with a stand-in for powermetrics and a folder for powercap. No real counter is read."""

import json
import os
import sys
import time
from pathlib import Path

import pytest
from support import ROOT, run_python

from pysme import energy
from pysme._cli.main import main
from pysme.energy import _powermetrics, _rapl

pytestmark = pytest.mark.host
STAND_IN = ROOT / "tests/stand_in_powermetrics.py"


@pytest.fixture
def sampler_is_gone(monkeypatch, tmp_path):
    monkeypatch.setattr(_powermetrics, "PROGRAM", STAND_IN)
    monkeypatch.setattr(_powermetrics, "LONGEST_UPDATE_SECONDS", 1)
    monkeypatch.setattr(_powermetrics, "SUDO", [sys.executable])
    monkeypatch.setenv("STAND_IN_PID", str(tmp_path / "pid"))

    def is_gone():
        state = os.popen(f"ps -o stat= -p {(tmp_path / 'pid').read_text()}")
        with state:
            return state.read().strip()[:1] in ("", "Z")

    return is_gone


@pytest.mark.parametrize("manner", ["", "stray key", "slow"])
def test_powermetrics(monkeypatch, sampler_is_gone, manner):
    monkeypatch.setenv("STAND_IN", manner)
    with energy.measure() as used:
        assert not sampler_is_gone()
        time.sleep(0.12)
    assert used.watts == pytest.approx(4) and used.joules == pytest.approx(4 * used.seconds)
    assert sampler_is_gone()


@pytest.mark.parametrize(
    ("manner", "message"),
    [("denied", "(?s)password is required.*sudo -v"), ("zero", "read zero"), ("dies", "no sample")],
)
def test_powermetrics_failing_is_never_an_estimate(monkeypatch, sampler_is_gone, manner, message):
    monkeypatch.setenv("STAND_IN", manner)
    with pytest.raises(energy.UnavailableError, match=message), energy.measure():
        time.sleep(0.5)
    assert sampler_is_gone()


def test_the_sampler_ends_with_an_interrupted_block(sampler_is_gone):
    with pytest.raises(KeyboardInterrupt), energy.measure():
        raise KeyboardInterrupt
    assert sampler_is_gone()


def test_the_sampler_ends_with_a_killed_process_that_has_forked(sampler_is_gone):
    code = f"""
        import os, pathlib, sys, time, warnings, pysme
        from pysme.energy import _powermetrics
        warnings.simplefilter("ignore")
        _powermetrics.PROGRAM, _powermetrics.SUDO = pathlib.Path("{STAND_IN}"), [sys.executable]
        with pysme.energy.measure():
            if os.fork() == 0:
                os.closerange(0, 3)
                time.sleep(15)
            os.kill(os.getpid(), 9)
    """
    assert run_python(code, check=False).returncode == -9
    assert any(time.sleep(0.1) or sampler_is_gone() for _ in range(100))


def test_bench_reports_energy_for_each_backend(monkeypatch, capsys, sampler_is_gone):
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        monkeypatch.delenv(name, raising=False)
    options = ["--shape", "64", "--dtype", "f", "--threads", "1", "--seconds", "0.01", "--energy"]
    monkeypatch.setattr(sys, "argv", ["pysme", "bench", *options])
    assert main() == 0 and "GFLOPS per watt" in capsys.readouterr().out
    sys.argv.append("--json")
    assert main() == 0
    found = json.loads(capsys.readouterr().out)["energy"]
    assert found["idle_watts"] == pytest.approx(4) and found["rows"][-1]["backend"] == "portable"


@pytest.fixture
def powercap(monkeypatch, tmp_path):
    monkeypatch.setattr(_powermetrics, "PROGRAM", tmp_path / "none")
    monkeypatch.setattr(_rapl, "POWERCAP", tmp_path)

    def set_counter(zone, name, microjoules):
        folder = tmp_path / f"intel-rapl:{zone}"
        folder.mkdir(exist_ok=True)
        (folder / "name").write_text(name)
        (folder / "max_energy_range_uj").write_text("10000000\n")
        (folder / "new").write_text(f"{microjoules}\n")
        (folder / "new").replace(folder / "energy_uj")

    return set_counter


def test_rapl_adds_packages_and_follows_wrap_around(monkeypatch, powercap):
    monkeypatch.setattr(_rapl, "POLL_SECONDS", 0.01)
    for zone, name in (("0", "package-0"), ("1", "package-1"), ("0:0", "core")):
        powercap(zone, name, 9_000_000)
    with energy.measure() as used:
        powercap("0:0", "core", 0)
        powercap("1", "package-1", 9_500_000)
        for reading in (6_000_000, 3_000_000):
            powercap("0", "package-0", reading)
            time.sleep(0.3)
    assert used.joules == 14.5


def test_rapl_failing_says_what_to_do(monkeypatch, powercap):
    def expect(message):
        with pytest.raises(energy.UnavailableError, match=message), energy.measure():
            pass

    expect("modprobe")
    powercap("0", "package-0", 5)
    expect("read zero")
    read_text = Path.read_text

    def as_a_user(path):
        if path.name == "energy_uj":
            raise PermissionError
        return read_text(path)

    monkeypatch.setattr(Path, "read_text", as_a_user)
    expect("chmod")
