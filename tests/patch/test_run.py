"""`pysme run`."""

import subprocess
import sys

import pytest


def test_run_patches_an_unmodified_script(tmp_path):
    (tmp_path / "sibling.py").write_text("import numpy as np\nproduct = np.eye(2) @ np.eye(2)")
    script = "import sys, sibling, pysme\n"
    script += "print(__name__, sys.argv[1:], pysme._core.calls())\nsys.exit(3)"
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-m", "pysme", "run", tmp_path / "script.py", "--help", "x"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--help', 'x'] 1\n")


INTROSPECTION = """
import atexit, os, pickle, sys
import sibling
class Own: pass
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own())))))
os.chdir("/")
print(sys.argv, sys.path[0], __file__, os.path.exists(__file__), __name__, __package__)
print(type(__loader__), __spec__ and __spec__.name, sys.modules["__main__"].Own is Own)
def fail(): raise KeyError(sibling.__file__)
fail()
"""


@pytest.mark.host
@pytest.mark.parametrize(
    "words",
    [
        "real/s.py",
        "link.py",
        "real/s.py -- -x --help",
        "./real/s.py --",
        "real",
        "broken.py",
        "-m real.alone -x --",
        "-mreal.alone",
        "-m nothing",
        "-c print(__import__('sys').argv,__import__('sys').path[0],__spec__) -x",
        "-c 1/0",
    ],
)
def test_run_is_python(tmp_path, words):
    (tmp_path / "real").mkdir()
    for name, text in {
        "s": INTROSPECTION,
        "__main__": INTROSPECTION,
        "sibling": "",
        "alone": INTROSPECTION.replace("import sibling", "import real.sibling as sibling"),
    }.items():
        (tmp_path / f"real/{name}.py").write_text(text)
    (tmp_path / "link.py").symlink_to("real/s.py")
    (tmp_path / "broken.py").write_text("1 +")

    def outcome(*before):
        command = [sys.executable, *before, *words.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return (
            done.returncode,
            done.stdout,
            [x for x in done.stderr.splitlines() if "runpy" not in x],
        )

    assert outcome("-m", "pysme", "run") == outcome()


@pytest.mark.host
def test_the_benchmark_of_whole_programs_notices_another_result(tmp_path):
    from bench import whole_programs

    assert not [x for x in whole_programs.PROGRAMS.values() if "pysme" in x.read_text()]
    (program := tmp_path / "program.py").write_text("main = lambda: [1]")
    assert min(whole_programs.measure(program, {}, 1)) > 0
    program.write_text("import sys; main = lambda: ['pysme' in sys.modules]")
    with pytest.raises(AssertionError, match="program"):
        whole_programs.measure(program, {}, 1)


@pytest.mark.host
def test_a_module_given_as_a_script_gets_a_hint():
    done = subprocess.run(
        [sys.executable, "-m", "pysme", "run", "pytest"], capture_output=True, text=True
    )
    assert done.returncode == 2 and "use -m pytest" in done.stderr


@pytest.mark.host
def test_openblas_is_told_to_spin_briefly_before_it_loads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    code = """
import ctypes, numpy as np
library = ctypes.CDLL(np._core._multiarray_umath.__file__)
print(getattr(library, "openblas_thread_timeout", str)())"""
    done = subprocess.run(
        [sys.executable, "-m", "pysme", "run", "-c", code], capture_output=True, text=True
    )
    if done.stdout == "\n":
        pytest.skip("NumPy has another BLAS here")
    assert done.stdout == "18\n"
