"""The report says what was taken and what was left, from which line, and why."""

import json
import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from support import configured, is_taken, run_python

import pysme
from pysme import _core
from pysme._patch import libraries


def line_after(marker):
    with open(__file__) as file:
        return f"{__file__}:{[x.strip() for x in file].index(marker) + 2}"


def test_each_reason_with_its_line(rng):
    a, singular = rng.random((150, 150)), np.ones((150, 150))
    with pysme.report(show=False) as found:
        # taken
        a @ a, scipy.linalg.blas.dgemm(1, a, a)
        # left
        np.linalg.eigvals(a), np.linalg.det(singular), np.linalg.inv(a[:3, :3]), np.vdot(a, a)
    assert {(x.routine, x.shape, x.line) for x in found.taken} == {
        (name, "150 x 150 x 150", line_after("# taken")) for name in ("matmul", "gemm")
    }
    assert {(x.routine, x.reason) for x in found.left} == {
        ("dgeev", "pysme lacks it"),
        ("getrf", "it was singular, not finite or unusual"),
        ("gesv", "no gain at this size or in this form"),
        ("dot", "it runs at the speed of memory"),
    }
    assert {x.line for x in found.left} == {line_after("# left")}
    assert (found.backend, found.mode) == (pysme.info()["backend"], "default")
    assert 0 < sum(x.share for x in found.taken + found.left) <= 1
    assert json.loads(found.json())["left"][0]["routine"] == found.left[0].routine


def test_reports_nest_and_end_with_an_exception(capsys):
    a = np.ones((99, 99))
    with pytest.raises(KeyError), configured(PYSME_REPRODUCIBLE="1"), pysme.report() as outer:
        a @ a
        with pysme.report(show=False) as inner:
            a @ a
        raise KeyError
    assert [sum(x.calls for x in y.taken) for y in (outer, inner)] == [2, 1]
    assert capsys.readouterr().err == f"{outer}\n" and "reproducible mode" in str(outer)
    assert not is_taken(lambda: a @ a)


def test_negligible_rows_are_folded_and_an_idle_program_is_told_why():
    rows = [
        pysme._report.Row(f"r{i}", "", "", "", "", 1, x, x)
        for i, x in enumerate([0.5, 0.001, 0.002])
    ]
    text = str(pysme.Report(taken=rows))
    assert "r0" in text and "r1" not in text and "2 more" in text
    with pysme.report(show=False) as found:
        pass
    assert "100% of the run was no dense linear algebra" in str(found)


def test_without_a_report_routines_that_are_always_left_have_no_stand_in():
    path = scipy.linalg._flapack.__file__.encode()
    (start,) = (x for x, own in _core.new_libraries({}).items() if own == path)
    original = pysme._patch.originals.find(
        path, next(x for x in _core.imports(start) if "dgeev" in x)
    )

    def is_in_place():
        return _core.swap_pointers(start, {original: original}, []) > 0

    with pysme.patch_numpy():
        assert is_in_place()
        with pysme.report(show=False):
            assert not is_in_place()
        assert is_in_place() and not libraries._is_watching


@pytest.mark.host
@pytest.mark.parametrize("method", [*multiprocessing.get_all_start_methods(), "joblib"])
def test_worker_processes_are_included_even_if_they_are_killed(method):
    run_python(f"""
        import multiprocessing, joblib, numpy as np, pysme
        stack = [np.eye(99)] * 6
        with pysme.report(show=False) as found:
            if {method!r} == "joblib":
                joblib.Parallel(2)(joblib.delayed(np.linalg.inv)(x) for x in stack)
            else:
                with multiprocessing.get_context({method!r}).Pool(2) as pool:
                    pool.map(np.linalg.inv, stack)
        assert sum(x.calls for x in found.taken if x.routine == "linalg.inv") == 6, found
    """)


@pytest.mark.host
def test_the_command_gives_a_table_and_json_however_the_program_ends(tmp_path):
    code = """
import os, numpy as np, scipy.linalg
from pysme._patch.doors import left_alone
a, left_alone["a door"] = np.eye(100, dtype="f"), "it is odd"
a.dot(a[:, :50]), a.dot(a[:, :50]), np.stack([a] * 3) @ np.stack([a] * 3), np.linalg.inv(a)
np.einsum("ij,kj", a, a), scipy.linalg.blas.zgemm(1, a, a), print("own output"), os.chdir("/")
raise SystemExit(4)"""
    command = [
        sys.executable,
        "-m",
        "pysme",
        "run",
        "--report",
        "--report-json",
        "found",
        "-c",
        code,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (4, "own output\n")
    rows = json.loads((tmp_path / "found").read_text())["taken"]
    assert sorted(" ".join(map(str, [*x.values()][:6])) for x in rows) == [
        "dot float32 100 x 50 x 100 <string>:5  2",
        "einsum float32 100 x 100 x 100 <string>:6  1",
        "gemm complex128 100 x 100 x 100 <string>:6  1",
        "linalg.inv float64 100 x 100 <string>:5  1",
        "matmul float32 3 of 100 x 100 x 100 <string>:5  1",
    ]
    assert "all taken" in done.stderr
    assert "pysme left a door alone, because it is odd." in done.stderr
    command[6] = "missing/found"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "cannot write to missing" in done.stderr
