import subprocess
import sys

import numpy as np
import pytest
from routes import ROUTES, operands
from support import assert_equal, run_python, small_blocks, whole_numbers

import pysme
from pysme import _core


def reaches_pysme(dtype=np.float32):
    calls = _core.calls()
    np.ones((3, 3), dtype) @ np.ones((3, 3), dtype)
    return _core.calls() > calls


@pytest.mark.parametrize("dtype", list("efdFDbBhHiIlLqQ"))
def test_each_dtype_with_a_kernel_is_routed(rng, dtype):
    a, b = whole_numbers(rng, (2, 30, 41), dtype), whole_numbers(rng, (41, 35), dtype)
    expected = a @ b
    with pysme.patch_numpy():
        assert reaches_pysme(dtype) and not reaches_pysme(bool)
        assert_equal(a @ b, expected)
    assert not reaches_pysme(dtype)


def test_patches_nest_and_unwind():
    pysme.unpatch_numpy()
    pysme.patch_numpy()
    with pytest.raises(KeyError), pysme.patch_numpy():
        raise KeyError
    assert reaches_pysme()
    pysme.unpatch_numpy()
    assert not reaches_pysme()


def complaints(a, b):
    found = set()
    with np.errstate(all="call", call=lambda kind, _: found.add(kind)), pysme.patch_numpy():
        a @ b
    return found


@pytest.mark.brief
@pytest.mark.parametrize("dtype", "efdF")
@pytest.mark.parametrize("name", [x for x in ROUTES if x not in ("no product", "packed")])
def test_floating_point_errors_are_reported_and_none_is_made_up(backend, rng, dtype, name):
    def with_last(x, y):
        """Ones but for the last terms of the last element, which seldom fall to the caller."""
        a, b = operands(name, rng, dtype, lambda _, shape, dtype: np.ones(shape, dtype))
        a[(-1,) * a.ndim], b[(-1,) * b.ndim] = x, y
        return a, b

    limits = np.finfo(dtype)
    with small_blocks():
        assert complaints(*with_last(limits.max / 2, 1000 if name != "gram" else limits.max)) >= {
            "overflow"
        }
        assert complaints(*with_last(np.nan, 1 if name != "gram" else np.nan)) == set()
        if name != "gram":
            assert complaints(*with_last(np.inf, 0)) == {"invalid value"}
        if dtype != "F":
            assert complaints(*with_last(np.inf, np.inf)) == set()


@pytest.mark.parametrize("side", [2, 100])
def test_errstate_raises_as_it_does_unpatched(backend, side):
    huge, tiny = (np.full((side, side), x, np.float32) for x in (1e30, 1e-30))
    with pysme.patch_numpy(), np.errstate(over="raise"), pytest.raises(FloatingPointError):
        huge @ huge
    assert complaints(tiny, tiny) == (
        {"underflow"} if pysme.explain(tiny, tiny).backend != "sme2" else set()
    )
    with np.errstate(all="raise"):
        assert np.isinf(pysme.matmul(huge, huge)).all()


def test_a_fork_while_another_thread_is_patching():
    run_python("""
        import os, signal, threading, warnings, pysme
        from pysme import _core
        warnings.simplefilter("ignore")
        inside, forking, set_patched = threading.Event(), threading.Event(), _core.set_patched
        def slowly(*arguments):
            inside.set()
            forking.wait()
            set_patched(*arguments)
        _core.set_patched = slowly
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


@pytest.mark.slow
def test_numpys_own_tests_pass_while_patched(tmp_path):
    (tmp_path / "pytest.ini").touch()
    done = run_python(f"""
        import pytest, pysme
        pysme.patch_numpy()
        options = ["-q", "-c", "{tmp_path}/pytest.ini", "-p", "no:cacheprovider", "-k", "matmul"]
        assert pytest.main([*options, "--pyargs", "numpy._core.tests.test_multiarray"]) == 0
        assert pysme._core.calls() > 1000, pysme._core.calls()
    """)
    assert int(done.stdout.split(" passed")[0].split()[-1]) > 100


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
    ["real/s.py", "link.py", "real/s.py -- -x --help", "./real/s.py --", "real", "broken.py"],
)
def test_run_is_python(tmp_path, words):
    (tmp_path / "real").mkdir()
    for name, text in {"s": INTROSPECTION, "__main__": INTROSPECTION, "sibling": ""}.items():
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
