"""Check and time every backend of this machine, and print a report to paste into a bug report."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
from typing import Any

import numpy as np

import pysme
from pysme._cli.info import facts

PROBE = [sys.executable, "-m", "pysme._cli.probe"]
PATIENCE_SECONDS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quick", action="store_true", help="small sizes only: seconds, not a minute"
    )


def _probe(flags: list[str], variables: dict[str, str]) -> list[dict[str, Any]]:
    """A crash or a hang becomes the outcome of the step that was running."""
    # What the child says on standard error could hold paths, so it stays out of the report.
    with subprocess.Popen(
        [*PROBE, *flags], env={**os.environ, **variables}, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            output, _ = child.communicate(timeout=PATIENCE_SECONDS)
            code = child.returncode
            ending = (
                f"killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
            )
        except subprocess.TimeoutExpired:
            child.kill()
            output, ending = child.communicate()[0], "timed out"
        finally:
            child.kill()
    steps = {x["check"]: x for x in map(json.loads, output.splitlines())}
    if child.returncode and all("ok" in x for x in steps.values()):
        steps["start and exit"] = {"check": "start and exit"}
    return [{"ok": False, "detail": ending, **x} for x in steps.values()]


def _markdown(report: dict[str, Any]) -> str:
    lines = [f"## pysme check: {'passed' if report['ok'] else 'FAILED'}", "", "| | |", "|---|---|"]
    lines += [f"| {name} | {value} |" for name, value in report["machine"].items()]
    for title, steps in report["backends"].items():
        lines += ["", f"### {title}", "", "| check | result | detail |", "|---|---|---|"]
        lines += [
            f"| {x['check']} | {'ok' if x['ok'] else '**FAILED**'} | {x['detail']} |" for x in steps
        ]
    return "\n".join(lines)


def run(options: argparse.Namespace) -> int:
    found, flags = pysme.info(), ["--quick"] * options.quick
    backends = {}
    for name in found["backends"]:
        print(f"Checking {name}", file=sys.stderr, flush=True)
        backends[name] = _probe(flags, {"PYSME_BACKEND": name})

    system = f"{platform.system()} {platform.mac_ver()[0] or platform.release().split('-')[0]}"
    machine = {
        **facts(),
        "system": system,
        "Python": platform.python_version(),
        "NumPy": np.__version__,
    }
    if "_PYSME_PROFILE" in os.environ:
        machine["emulated"] = "yes, so the timings below are not speeds"
    ok = all(step["ok"] for steps in backends.values() for step in steps)
    report = {"ok": ok, "machine": machine, "backends": backends}
    print(json.dumps(report, indent=2) if options.json else _markdown(report))
    return int(not ok)
