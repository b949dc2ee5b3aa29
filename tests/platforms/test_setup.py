"""What `make` does about the Python that it finds."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.host


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def old_python(path):
    """It says that it is 3.9, as a Mac's own does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pretend = "import sys; sys.version_info = (3, 9, 6)"
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{pretend}\n$2"\n')
    path.chmod(0o755)
    return path


def make(clone, *words):
    variables = {
        name: x for name, x in os.environ.items() if not name.startswith(("MAKE", "PYTHON"))
    }
    return subprocess.run(
        ["make", ".venv/created", *words], cwd=clone, env=variables, capture_output=True, text=True
    )


def test_an_old_python_is_refused_before_anything_is_created(clone):
    done = make(clone, f"PYTHON={old_python(clone / 'old/python3')}")
    assert (
        done.returncode and "Python 3.11 or later" in done.stderr and "brew install" in done.stderr
    )
    assert not (clone / ".venv").exists()


def test_a_later_name_is_tried_when_the_first_is_too_old(clone):
    old_python(clone / "bin/python3")
    (clone / "bin/python3.14").symlink_to(os.path.realpath(sys.executable))
    variables = {**os.environ, "PATH": f"{clone}/bin:{os.environ['PATH']}"}
    assert (
        subprocess.check_output([clone / "scripts/find-python"], env=variables) == b"python3.14\n"
    )


def test_a_venv_that_an_old_python_left_is_replaced(clone):
    old_python(clone / ".venv/bin/python")
    (clone / ".venv/created").touch()
    assert "-m venv --clear .venv" in make(clone, "--dry-run").stdout
    (clone / ".venv/bin/python").unlink()
    (clone / ".venv/bin/python").symlink_to(os.path.realpath(sys.executable))
    assert "-m venv" not in make(clone, "--dry-run").stdout
