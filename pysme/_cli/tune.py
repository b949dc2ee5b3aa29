"""Measure this machine for about a minute, and keep the settings that make pysme faster on it."""

import argparse
import json
import math
import os
import sys
from typing import Any

import pysme
from pysme import _tuned
from pysme._bench import paired
from pysme._cli.output import show
from pysme._tune import crossovers, numbers
from pysme._tuned import CROSSOVERS, NEVER, Tuning

#: Each with its share of the time.
_SEARCHES = [
    ("the profile of each family of CPU", numbers.best_profile, 0.10),
    ("packing and prefetching", numbers.best_habits, 0.30),
    ("the rates of the cost model", numbers.best_rates, 0.12),
    ("how many threads pay", numbers.best_threads, 0.10),
]
_CHECK_SHARE, _CROSSOVERS_SHARE = 0.10, 0.28
#: The numbers must gain this much on one thread or on all, and lose less on the other.
_LEAST_GAIN = 1.01


def _seconds(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError(text)
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reset", action="store_true", help="remove the file, and measure nothing")
    parser.add_argument("--seconds", type=_seconds, default=60, help="about how long to measure")


def _say(step: int, subject: str) -> None:
    print(f"[{step}/{len(_SEARCHES) + 2}] Timing {subject}", file=sys.stderr, flush=True)


def _tune_numbers(seconds: float) -> tuple[numbers.Numbers, dict[str, float]]:
    """Those that are to be kept, and what all that were found gain."""
    defaults, found = numbers.present(), numbers.Numbers()
    for step, (subject, search, share) in enumerate(_SEARCHES, 1):
        _say(step, subject)
        found = search(found, share * seconds)
    found = {name: value for name, value in found.items() if value != defaults[name]}
    _say(len(_SEARCHES) + 1, "what was found, on fresh shapes")
    speeds = {
        name: numbers.on_fresh_shapes(found, threads, _CHECK_SHARE * seconds / 2)
        for name, threads in (("one thread", 1), ("all threads", None))
        if found
    }
    gains = any(paired.is_gain(x, _LEAST_GAIN) for x in speeds.values())
    loses = any(paired.is_gain(1 / x, _LEAST_GAIN) for x in speeds.values())
    return found if gains and not loses else {}, {x: paired.mean(y) for x, y in speeds.items()}


def measure(seconds: float) -> tuple[Tuning, dict[str, Any]]:
    backend = pysme.info()["backend"]
    Tuning().apply()
    defaults = numbers.present()
    kept, speeds = _tune_numbers(seconds)
    Tuning(backend, kept).apply()
    _say(len(_SEARCHES) + 2, "pysme beside NumPy's own library")
    with pysme.patch_numpy():
        share = _CROSSOVERS_SHARE * seconds / len(CROSSOVERS)
        found = {name: x for name in CROSSOVERS if (x := crossovers.best(name, share))}
    tuning = Tuning(backend, kept, {name: size for name, (size, _) in found.items()})
    return tuning, {
        "numbers": {name: {"default": defaults[name], "tuned": x} for name, x in kept.items()},
        "speed on fresh shapes": speeds,
        "crossovers": {name: {"from": size, "speed": gain} for name, (size, gain) in found.items()},
    }


def _print(report: dict[str, Any]) -> None:
    if report["numbers"]:
        rows = (
            [name, *(f"{x:,}" for x in both.values())] for name, both in report["numbers"].items()
        )
        show(["number", "default", "tuned"], rows)
    speeds = ", and ".join(
        f"{x:.3f} on {name}" for name, x in report["speed on fresh shapes"].items()
    )
    if not speeds:
        print("No other tuning number was faster, so the defaults stay.")
    else:
        outcome = "are kept" if report["numbers"] else "are no clear gain, so the defaults stay"
        print(f"On fresh shapes, the best numbers have a speed of {speeds}. They {outcome}.")
    if not report["crossovers"]:
        print("No other limits for the patch were faster, so the defaults stay.")
        return
    show(
        ["the patch takes", "from multiply-adds", "speed on fresh shapes"],
        (
            [name, "never" if x["from"] == NEVER else f"{x['from']:,}", f"{x['speed']:.3f}"]
            for name, x in report["crossovers"].items()
        ),
    )


def _remove() -> str:
    existed = _tuned.path().exists()
    _tuned.path().unlink(missing_ok=True)
    return f"Removed {_tuned.path()}." if existed else f"There is no file at {_tuned.path()}."


def run(options: argparse.Namespace) -> int:
    # In reproducible mode the patch takes everything, and a limit on threads would hide their gain.
    for variable in ("PYSME_REPRODUCIBLE", "PYSME_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.pop(variable, None)
    tuning, report = (Tuning(), {}) if options.reset else measure(options.seconds)
    if is_kept := bool(tuning.numbers or tuning.crossovers):
        tuning.save()
    outcome = f"Saved {_tuned.path()}." if is_kept else _remove()
    if options.json:
        print(json.dumps({**report, "file": str(_tuned.path()) if is_kept else None}, indent=2))
        return 0
    if report:
        _print(report)
    print(outcome)
    return 0
