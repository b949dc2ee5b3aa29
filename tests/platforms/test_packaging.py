"""pysme as users get it: from a wheel, from the sdist, and from a git URL, outside the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from support import ROOT

import pysme

pytestmark = pytest.mark.host


def run(*command, cwd=None):
    variables = {**os.environ, "PYTHONPATH": ""}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def expect_it_works(folder, requirement):
    python = folder / "environment/bin/python"
    shutil.rmtree(folder / "environment", ignore_errors=True)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "environment")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement)
    code = """if True:
        import importlib.util, numpy as np, pysme
        a = np.ones((200, 200), "f")
        assert (pysme.matmul(a, a) == 200).all() and not importlib.util.find_spec("ziglang")
        print(pysme.explain(a, a).backend, pysme.__file__)
    """
    backend, path = run(python, "-c", code, cwd=folder).split(maxsplit=1)
    assert backend == pysme.info()["backends"][0] and "environment" in path
    assert backend in run(python.with_name("pysme"), "info", cwd=folder)


@pytest.mark.slow
def test_every_way_to_install(tmp_path):
    source = tmp_path / "source"
    tracked = run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    for name in filter(lambda name: (ROOT / name).exists(), tracked):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *words, cwd=source)

    # pip installs an sdist by building this wheel from it, so one build tests both.
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, source)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", *tmp_path.glob("*.tar.gz"), cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    if sys.platform == "linux":
        assert 'platform tag: "manylinux' in " ".join(
            run(sys.executable, "-m", "auditwheel", "show", wheel).split()
        )
    with zipfile.ZipFile(wheel) as archive:
        assert {"pysme/py.typed", "pysme/_core.pyi"} <= set(archive.namelist())
        contents = b"".join(map(archive.read, archive.namelist()))
    for path in (
        ROOT,
        tmp_path.parent,
        sys.base_prefix + "/lib",
        "zig-cache",
        "/tmp/",
        "site-packages",
    ):
        assert str(path).encode() not in contents

    for requirement in (wheel, f"git+{source.as_uri()}"):
        expect_it_works(tmp_path, requirement)


def test_the_version_and_the_zig_pin_agree_everywhere():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["project"]["version"] == pysme.__version__
    (pin,) = (x for x in project["build-system"]["requires"] if x.startswith("ziglang=="))
    assert pin in project["dependency-groups"]["dev"]
    assert pin in (ROOT / "Makefile").read_text()
