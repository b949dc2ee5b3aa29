"""Programs and Pythons from conda-forge, installed under build/."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command: str | Path, **environment: str) -> None:
    done = subprocess.run(
        command,
        cwd=ROOT,
        env={**os.environ, **environment},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nfailed: {shlex.join(map(str, command))}")


def install(prefix: Path, *packages: str, **variables: str) -> bool:
    """False if there is nothing to install them with."""
    if not (prefix / "ready").exists():
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if conda is None:
            return False
        print(f"Installing {' '.join(packages)} from conda-forge", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        arguments = ("create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge")
        run(conda, *arguments, *packages, **variables)
        (prefix / "ready").touch()
    return True
