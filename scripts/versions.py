"""Runs Python with other versions of itself, NumPy and SciPy, which it sets up under build/."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import ziglang
from environments import ROOT, install, run

TOOLS = ("setuptools>=77", "pybind11>=2.13", "pytest", "pytest-xdist", "hypothesis", "ipython")
OLDEST = ("numpy==2.0.*", "scipy==1.13.*", "scikit-learn==1.5.*", "ml_dtypes==0.5.0")
#: What comes from conda-forge, and what from PyPI.
VERSIONS = {
    "newest": ((), ("numpy", "scipy", "scikit-learn", "ml_dtypes")),
    "oldest": (("python=3.11",), (*OLDEST, "threadpoolctl==3.3.0")),
    "mkl": (("numpy", "scipy", "scipy-tests", "scikit-learn", "libblas=*=*mkl"), ("ml_dtypes",)),
}


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def set_up(name: str) -> Path | None:
    prefix, (from_conda, from_pypi) = ROOT / "build/versions" / name, VERSIONS[name]
    python, wanted = prefix / "bin/python", "python"
    pip = (python, "-m", "pip", "install", "-q", "--only-binary=:all:")
    while install(prefix, wanted, "pip", *from_conda):
        if subprocess.run([*pip, *TOOLS, *from_pypi], check=False).returncode == 0:
            break
        # A Python may be too new to have wheels yet.
        minor = int(output(python, "-c", "import sys; print(sys.version_info.minor)"))
        if name != "newest" or minor <= 11:
            sys.exit(f"The {name} packages could not be installed.")
        wanted = f"python<3.{minor}"
        shutil.rmtree(prefix)
    else:
        return None
    # With the very same Zig, the library comes from its cache.
    site = Path(output(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"))
    (site / "ziglang").unlink(missing_ok=True)
    (site / "ziglang").symlink_to(Path(ziglang.__file__).parent)
    run(*pip, "--no-build-isolation", "-e", ROOT)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", type=str.lower, choices=VERSIONS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for Python")
    options = parser.parse_args()
    if options.versions == "mkl" and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        print("The tests on MKL did NOT run: it is only for x86-64.")
    elif python := set_up(options.versions):
        said = "import sys, numpy, scipy; print(sys.version, numpy.__version__, scipy.__version__)"
        print(f"Python, NumPy and SciPy: {output(python, '-c', said)}", flush=True)
        os.execv(python, [python, *options.arguments])
    else:
        print(f"The {options.versions} tests did NOT run: they need micromamba, mamba or conda.")
        sys.exit(os.environ.get("CI") == "true")


if __name__ == "__main__":
    main()
