"""Sets up QEMU and an arm64 Python under build/arm64, builds pysme for it, and runs it."""

import argparse
import fcntl
import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from environments import ROOT, install, run

HOME = ROOT / "build" / "arm64"
SITE = HOME / "site"
LAUNCHER = "python-emulated"
UNAVAILABLE = 69
GUEST_PACKAGES = (
    *("numpy>=2", "scipy", "ml_dtypes", "threadpoolctl", "rich", "pytest", "pytest-xdist"),
    *("platformdirs", "safetensors", "hypothesis", "scipy-openblas32==0.3.34.481.6"),
)
HOST_IS_ARM = platform.machine() == "aarch64"
sysctl = runpy.run_path(str(ROOT / "bench/profiler/chips.py"))["sysctl"]


def _sme(chip: str, vector_bytes: int, hidden: str = "") -> dict[str, str]:
    cpu = f"max,pauth-impdef=on,sme_fa64=off,sme-default-vector-length={vector_bytes}"
    return {"QEMU_CPU": cpu, "_PYSME_HIDE": hidden, "_PYSME_SYSCTL": sysctl(chip)}


# QEMU's CPU has more features than Apple's.
_BEYOND_AN_M4 = "fast_bfdot,sme2p1,sme_f16f16,sme_b16b16"
PROFILES = {
    **{chip: _sme(chip, 64, _BEYOND_AN_M4) for chip in ("m4", "m4pro", "m4max")},
    "m5max": _sme("m5max", 64, "fast_bfdot"),
    "svl128": _sme("m4", 16),
    "svl2048": _sme("m4", 256),
    "neon": {"QEMU_CPU": "neoverse-n1", "_PYSME_HIDE": ""},
}


def give_up(reason: str) -> NoReturn:
    print(f"SME2 cannot be emulated here: {reason}.", file=sys.stderr)
    sys.exit(UNAVAILABLE)


def conda_environment(name: str, *packages: str, subdir: str = "linux-64") -> Path:
    if not install(HOME / name, *packages, CONDA_SUBDIR=subdir, CONDA_OVERRIDE_GLIBC="2.28"):
        give_up(f"installing {packages[0]} needs micromamba, mamba or conda")
    return HOME / name


def find_qemu() -> Path:
    if found := shutil.which("qemu-aarch64"):
        banner = subprocess.run([found, "--version"], capture_output=True, text=True, check=True)
        if tuple(map(int, re.findall(r"\d+", banner.stdout.split("version")[1])[:2])) >= (10, 1):
            return Path(found)
    if HOST_IS_ARM:
        give_up(
            "there is no qemu-aarch64 of 10.1 or later on PATH, and conda-forge has none for arm64"
        )
    return conda_environment("qemu", "qemu-execve-aarch64=10.2.2") / "bin/qemu-execve-aarch64"


def is_stale(target: Path, sources: Iterable[Path]) -> bool:
    return not target.exists() or any(p.stat().st_mtime > target.stat().st_mtime for p in sources)


def build_libraries() -> None:
    stamp = HOME / "built"
    folders = ("csrc", "zsrc", "bench/ladder", "tests/native")
    sources = [ROOT / "build.zig", *(p for f in folders for p in (ROOT / f).rglob("*"))]
    # `make quick` builds only some of the kernels, and only the library.
    flags = os.environ.get("_PYSME_ZIG_FLAGS", "")
    if is_stale(stamp, sources) or stamp.read_text() != flags:
        print("Building pysme for arm64", file=sys.stderr)
        steps = flags.split() or ["ladder", "rungs", "test-programs", "objects"]
        where = ("-Dtarget=aarch64-linux-gnu.2.28", "--prefix", str(HOME))
        run(sys.executable, "-m", "ziglang", "build", "install", *steps, *where, ZIG_DEBUG_CMD="1")
        stamp.write_text(flags)


def install_guest_packages() -> None:
    stamp = SITE / "installed"
    if stamp.exists() and stamp.read_text() == str(GUEST_PACKAGES):
        return
    print("Installing arm64 packages", file=sys.stderr)
    shutil.rmtree(SITE, ignore_errors=True)
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "2014")]
    options = ("--python-version=3.11", "--only-binary=:all:", f"--target={SITE}", *platforms)
    run(sys.executable, "-m", "pip", "install", *options, *GUEST_PACKAGES)
    stamp.write_text(str(GUEST_PACKAGES))


def build_module(compiler: Path, python: Path) -> None:
    import pybind11

    module = SITE / "pysme" / "_core.cpython-311-aarch64-linux-gnu.so"
    if is_stale(module, ROOT.glob("csrc/[ip]*/**/*")):
        module.parent.mkdir(exist_ok=True)
        headers = ("csrc/include", pybind11.get_include(), python / "include/python3.11")
        includes = [f"-I{path}" for path in (*headers, SITE / "numpy/_core/include")]
        flags = ("-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Werror")
        links = (f"-L{HOME}/lib", "-lpysme", "-Wl,-rpath,$ORIGIN/../../lib")
        run(compiler, *flags, *includes, "csrc/python/module.cpp", *links, "-o", module)


def prepare() -> tuple[Path, dict[str, str]]:
    """Returns a program that acts as an emulated Python, and the environment that it needs."""
    if sys.platform != "linux":
        give_up("QEMU's user mode runs only on Linux")
    qemu = find_qemu()
    build_libraries()
    if HOST_IS_ARM:
        python, environment = Path(sys.executable), {}
    else:
        tools = conda_environment("tools", "gxx_impl_linux-aarch64", "sysroot_linux-aarch64=2.28")
        prefix = conda_environment("python", "python=3.11", "libstdcxx", subdir="linux-aarch64")
        install_guest_packages()
        build_module(tools / "bin/aarch64-conda-linux-gnu-g++", prefix)
        python = prefix / "bin/python3.11"
        environment = {
            "QEMU_LD_PREFIX": str(tools / "aarch64-conda-linux-gnu/sysroot"),
            "PYTHONPATH": os.pathsep.join(
                [str(ROOT), str(SITE), os.environ.get("PYTHONPATH", "")]
            ).strip(os.pathsep),
        }

    # The guest takes this script for sys.executable, so its subprocesses are emulated too.
    launcher = python.with_name(LAUNCHER)
    script = f'#!/bin/sh\nexec {shlex.quote(str(qemu))} -0 "$0" {shlex.quote(str(python))} "$@"\n'
    if not launcher.exists() or launcher.read_text() != script:
        launcher.write_text(script)
        launcher.chmod(0o755)
    return launcher, {**environment, "_PYSME_QEMU": str(qemu)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/emulate", description=__doc__)
    parser.add_argument("profile", type=str.lower, choices=PROFILES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for Python")
    options = parser.parse_args()

    HOME.mkdir(parents=True, exist_ok=True)
    with open(HOME / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        launcher, needed = prepare()

    profile = PROFILES[options.profile]
    environment = {**profile, **os.environ, **needed, "QEMU_CPU": profile["QEMU_CPU"]}
    environment["_PYSME_HIDE"] = f"{profile['_PYSME_HIDE']},{os.environ.get('_PYSME_HIDE', '')}"
    environment["_PYSME_PROFILE"] = options.profile
    # It would name one of the host's cores.
    environment.pop("OPENBLAS_CORETYPE", None)
    os.execve(launcher, [launcher, *options.arguments], environment)


if __name__ == "__main__":
    main()
