"""Show the backend, CPU features, caches and threads that pysme uses here."""

import argparse
import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import pysme
from pysme._cli.output import show
from pysme._machine import tuning_status
from pysme._patch import originals

ROSETTA = (
    "This x86-64 Python runs under Rosetta, which hides the chip's SME and NEON from pysme. "
    "Install an arm64 Python to use them."
)


def cpu_name() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return named[1] if named else platform.machine()


def _passed_over() -> list[str]:
    found = pysme.info()
    reasons = [f"{name}: the CPU lacks {', '.join(x)}" for name, x in found["unavailable"].items()]
    if "rosetta" in found["features"]:
        reasons = [ROSETTA]
    faster = found["backends"][: found["backends"].index(found["backend"])]
    reasons += [f"{name}: PYSME_BACKEND chose another" for name in faster]
    if found["backend"] == "sme2" and "sme_f64f64" not in found["features"]:
        reasons.append("sme2 for float64 and complex128: the CPU lacks sme_f64f64")
    return reasons


def _what_the_patch_takes() -> str:
    if not originals.numpy_is_on_accelerate():
        return "the products, solves and factorisations that are large enough to gain"
    gained = "stacks of small matrices, float16, integers and bools"
    if pysme.info()["backend"] == "sme2":
        return f"{gained}, and large products and factorisations. Accelerate keeps the small ones"
    return (
        f"{gained}. Single products and factorisations in float32, float64 and complex gain "
        "nothing: they stay with Accelerate, which alone can use this chip's matrix unit"
    )


def facts() -> dict[str, str]:
    """Nothing here identifies a person or a machine."""
    found = pysme.info()
    caches = {"L1": "l1", "L2": "l2", "last level": "last"}
    return {
        "version": found["version"],
        "CPU": cpu_name(),
        "backend": found["backend"],
        "available": ", ".join(found["backends"]),
        "passed over": "; ".join(_passed_over()) or "none is faster",
        "features": " ".join(found["features"]),
        "SME vector length": f"{found['svl_bits']} bits" if found["svl_bits"] else "no SME",
        "SME units": str(found["sme_units"]),
        "caches": ", ".join(
            f"{name} {found['caches'][key] >> 10} KB" for name, key in caches.items()
        ),
        "threads": f"{found['threads']} (usable CPUs: {found['cpus']})",
        "tuning": "by `pysme tune`" if found["tuning_file"] else "the defaults",
        "pysme run takes": _what_the_patch_takes(),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(options: argparse.Namespace) -> int:
    if options.json:
        print(
            json.dumps({**pysme.info(), "cpu": cpu_name(), "passed_over": _passed_over()}, indent=2)
        )
    else:
        found = pysme.info()
        folders = {"C libraries": found["library_dir"], "C headers": found["include_dir"]}
        show(["pysme", ""], (facts() | {"tuning": tuning_status} | folders).items(), words=2)
    return 0
