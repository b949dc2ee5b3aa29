"""`pysme tune`, and the file that it keeps."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from support import configured, is_taken, normal, run_python

import pysme
from pysme import _core, _tuned
from pysme._cli import tune
from pysme._tune import crossovers, numbers
from pysme._tuned import CROSSOVERS, NEVER, RANGES, Tuning

BACKEND = pysme.info()["backend"]


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    path = tmp_path / "settings" / "tuning.json"
    monkeypatch.setenv("PYSME_TUNING_FILE", str(path))
    monkeypatch.setenv("_PYSME_HAS_SAID", "")
    yield path
    Tuning().apply()


def command(*words):
    return subprocess.run([sys.executable, "-m", "pysme", *words], capture_output=True, text=True)


@pytest.mark.host
def test_a_saved_file_is_used_named_and_removed(file):
    Tuning(BACKEND, {"stream_depth": 7, "threads": 1}).save()
    code = "import pysme, json; print(pysme._core.describe()); print(json.dumps(pysme.info()))"
    done = run_python(code)
    described, info = map(json.loads, done.stdout.splitlines())
    assert described["tuning"]["stream_depth"] == 7 and not done.stderr
    assert (info["threads"], info["tuning_file"]) == (1, str(file))
    assert '"threads": 2' in run_python(code, PYSME_NUM_THREADS="2").stdout
    assert str(file) in command("info").stdout
    assert f"Removed {file}" in command("tune", "--reset").stdout and not os.listdir(file.parent)
    assert command("tune", "--reset").returncode == 0 and str(file) not in command("info").stdout


def test_the_file_lies_among_the_users_settings(monkeypatch, tmp_path):
    monkeypatch.delenv("PYSME_TUNING_FILE")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = "Library/Application Support" if sys.platform == "darwin" else ".config"
    assert _tuned.path() == tmp_path / folder / "pysme/tuning.json"


def edited(change):
    def edit(text):
        change(found := json.loads(text))
        return json.dumps(found)

    return edit


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (edited(lambda x: x["made for"].update(machine="an abacus")), "another machine"),
        (edited(lambda x: x["made for"].update(pysme="0.0.1")), "another pysme version"),
        (edited(lambda x: x["made for"].update(NumPy="1.0")), "another NumPy version"),
        *((lambda _, text=x: text, "damaged") for x in ("", "[]", "{}", "\0", "[" * 10**5)),
        (lambda text: text[:-20], "damaged"),
        *(
            (edited(lambda x, change=y: x["numbers"].update(change)), "damaged")
            for y in [{"worker_ns": 0}, {"slot_ps": -1}, {"threads": 1.5}, {"most_depth": 8}]
        ),
        (edited(lambda x: x.update(crossovers={"real QR": "large"})), "damaged"),
        (edited(lambda x: x.update(numbers=[])), "damaged"),
    ],
)
def test_a_file_that_does_not_suit_is_ignored_with_one_line(file, capsys, edit, reason):
    Tuning(BACKEND, {"stream_depth": 7}).save()
    file.write_text(edit(file.read_text()))
    for _ in range(2):
        used, status = _tuned.load()
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line and str(file) in line and "pysme tune" in line and reason in status
    assert used is None and numbers.present()["stream_depth"] != 7


def test_a_folder_in_its_place_is_ignored(file, capsys):
    file.mkdir(parents=True)
    assert _tuned.load()[0] is None and "cannot be read" in capsys.readouterr().err


def test_the_numbers_hold_for_their_own_backend_alone():
    Tuning(BACKEND, {"stream_depth": 7}).save()
    assert _tuned.load()[0] and numbers.present()["stream_depth"] == 7
    with configured(PYSME_BACKEND="portable"):
        assert numbers.present()["stream_depth"] != 7 and _tuned.load()[0] is None


@pytest.mark.brief
@pytest.mark.parametrize("end", [0, -1])
def test_no_value_that_a_file_may_hold_changes_a_reproducible_bit(rng, end):
    shapes = [(1, 300, 200), (3, 300, 200), (300, 3, 200), (90, 200, 70), (5, 5, 5000)]
    pairs = [(normal(rng, (m, k), "f"), normal(rng, (k, n), "f")) for m, n, k in shapes]

    def results():
        with configured(PYSME_REPRODUCIBLE="1"):
            return [pysme.matmul(*x).tobytes() for x in pairs], pysme.linalg.inv(square).tobytes()

    square = normal(rng, (100, 100), "d")
    expected = results()
    Tuning(BACKEND, {name: values[end] for name, values in RANGES.items()}).apply()
    assert not _core.environment_error() and results() == expected
    for a, b in pairs:
        np.testing.assert_allclose(pysme.matmul(a, b), a @ b, atol=1e-3)


@pytest.mark.parametrize("original", ["other", "accelerate"])
@pytest.mark.parametrize("dtype", "dD")
def test_the_patch_obeys_the_crossovers(monkeypatch, original, dtype):
    monkeypatch.setenv("_PYSME_ORIGINAL_BLAS", original)
    a = np.eye(80, dtype=dtype)
    calls = {
        "products": (
            80**3,
            [lambda: a @ a, lambda: scipy.linalg.get_blas_funcs("gemm", [a])(1, a, a)],
        ),
        "products with a vector": (80**2, [lambda: a @ a[0]]),
        "factorisations": (80**3, [lambda: np.linalg.inv(a), lambda: scipy.linalg.lu_factor(a)]),
        "QR": (80**3, [lambda: np.linalg.qr(a[:, :79])]),
    }
    with pysme.patch_numpy():
        for kind, (size, some) in calls.items():
            name = f"{'real' if dtype == 'd' else 'complex'} {kind}"
            for least, expected in ((size * 9 // 10, True), (size + 1, False)):
                Tuning(crossovers=dict.fromkeys(CROSSOVERS, NEVER) | {name: least}).apply()
                assert {is_taken(call) for call in some} == {expected}, (name, least)
        stack = np.ones((500, 4, 4), dtype)
        assert is_taken(lambda: stack @ stack)
        with configured(PYSME_REPRODUCIBLE="1"):
            assert is_taken(lambda: a @ a)


def clock(monkeypatch, seconds):
    """Stands in for the timer, so that no test depends on how long something takes."""

    def seconds_under(settings, call, is_threaded=False):
        return np.array([(apply(), seconds(call))[1] for apply in settings])

    monkeypatch.setattr("pysme._bench.paired.seconds_under", seconds_under)


def test_it_keeps_what_gains_and_only_that(monkeypatch):
    with configured(_PYSME_FAMILY="amd"):
        clock(
            monkeypatch, lambda _: 1e-4 * (1 if numbers.present()["b_lead_bytes"] == 512 else 1.2)
        )
        found, report = tune.measure(0.01)
    assert found.numbers["b_lead_bytes"] == 512 and not found.crossovers
    assert report["speed on fresh shapes"]["one thread"] == pytest.approx(1.2)
    clock(monkeypatch, lambda _: 1e-4)
    assert tune.measure(0.01)[0] == Tuning(BACKEND)


def test_a_crossover_is_where_pysme_begins_to_win(monkeypatch):
    def seconds(call):
        a, b = call.args
        wins = a.size * b.shape[1] >= 10**4
        return 1e-6 * ((1 if wins else 4) if is_taken(call) else 2)

    monkeypatch.setitem(crossovers._SIZES, "products", (2**6, 2**17))
    monkeypatch.setattr("pysme._bench.paired.within", lambda _, x: (next(x) for _ in range(40)))
    clock(monkeypatch, seconds)
    with pysme.patch_numpy():
        size, gain = crossovers.best("real products", 1)
    assert 10**4 <= size < 2.5 * 10**4 and gain > 1.1


@pytest.mark.host
def test_the_command_shows_its_progress_and_leaves_a_file_that_loads(file):
    done = command("tune", "--seconds", "0.5", "--json")
    assert done.returncode == 0 and "[6/6]" in done.stderr, done.stderr
    assert json.loads(done.stdout)["file"] == (str(file) if file.exists() else None)
    assert _tuned.load()[0] == (file if file.exists() else None)
    assert command("tune", "--seconds", "-1").returncode == 2
