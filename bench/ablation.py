"""Times random products with the present tuning and with other settings, to see which rules pay."""

import argparse
import itertools
import math
import timeit
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median

from rich.console import Console
from rich.table import Table

import pysme
from pysme._bench.draws import Draw, draws
from pysme._cli.output import progress
from pysme._cli.settings import configured

#: Larger products are bound by arithmetic whatever the tuning, and would take most of the time.
_MOST_MACS = 2**29
_MOST_ELEMENTS = 2**24
_TRIAL_SECONDS = 0.0004
#: A setting that seems to change a draw's time by more than this is timed again, so many times.
_NOISE, _ROUNDS = 0.04, 5
_THIN_SIDE = 32


def _is_quick(draw: Draw) -> bool:
    elements = draw.m * draw.n + (draw.m + draw.n) * draw.k
    macs = draw.m * draw.n * draw.k
    return draw.items * macs <= _MOST_MACS and draw.items * elements <= _MOST_ELEMENTS


def _kind(draw: Draw) -> str:
    kinds = {
        "stack": draw.items > 1,
        "gram": draw.orders[1] == "a.T",
        "vector": min(draw.m, draw.n) == 1,
        "shallow": draw.k <= 8,
        "few rows": draw.m <= _THIN_SIDE,
        "few columns": draw.n <= _THIN_SIDE,
    }
    return next((name for name, holds in kinds.items() if holds), "full")


def _speeds(call: Callable[[], object], settings: list[str]) -> dict[str, float]:
    """Of each setting, over that of the present tuning."""
    calls = math.ceil(_TRIAL_SECONDS / min(timeit.repeat(call, number=1, repeat=2)))

    def seconds(setting: str) -> float:
        with configured(_PYSME_TUNING=setting):
            return timeit.timeit(call, number=calls)

    usual = median(seconds("") for _ in range(3))
    speeds = {x: usual / seconds(x) for x in settings}
    for x in settings:
        if abs(speeds[x] - 1) > _NOISE:
            speeds[x] = median(seconds("") / seconds(x) for _ in range(_ROUNDS))
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="+", help="each as for _PYSME_TUNING: thin_side=16")
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    chosen = list(itertools.islice(filter(_is_quick, draws(options.seed)), options.draws))
    # This changes nothing, and so shows the noise.
    settings = [" ", *options.settings]
    found: dict[str, dict[Draw, float]] = defaultdict(dict)
    for draw in progress(chosen, "Timing"):
        call = partial(pysme.matmul, *draw.operands(), threads=options.threads)
        for setting, speed in _speeds(call, settings).items():
            found[setting][draw] = speed

    table = Table("setting", "mean speed", "worst kind", "worst draws", box=None)
    for setting, speeds in found.items():
        kinds = {
            kind: geometric_mean(speeds[x] for x in speeds if _kind(x) == kind)
            for kind in set(map(_kind, speeds))
        }
        kind, worst = min(kinds, key=kinds.__getitem__), sorted(speeds, key=speeds.__getitem__)[:3]
        table.add_row(
            setting.strip() or "no change",
            f"{geometric_mean(speeds.values()):.3f}",
            f"{kinds[kind]:.3f} {kind}",
            "; ".join(f"{speeds[x]:.2f} {x.dtype.char} {x.label}" for x in worst),
        )
    Console(width=240).print(table)


if __name__ == "__main__":
    main()
