"""Times random products with the present tuning and with other settings, to see which rules pay."""

import argparse
import itertools
import os
from collections import defaultdict
from functools import partial
from statistics import geometric_mean

from rich.console import Console
from rich.table import Table

import pysme
from pysme import _core
from pysme._bench import paired
from pysme._bench.draws import Draw
from pysme._cli.output import progress

#: Larger products are bound by arithmetic whatever the tuning, and would take most of the time.
_MOST_MACS = 2**29
_MOST_ELEMENTS = 2**24
_THIN_SIDE = 32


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


def _use(setting: str) -> None:
    os.environ["_PYSME_TUNING"] = setting
    _core.reconfigure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="+", help="each as for _PYSME_TUNING: thin_side=16")
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    chosen = list(
        itertools.islice(
            paired.quick_draws(options.seed, _MOST_MACS, _MOST_ELEMENTS), options.draws
        )
    )
    # This changes nothing, and so shows the noise.
    settings = [" ", *options.settings]
    found: dict[str, dict[Draw, float]] = defaultdict(dict)
    for draw in progress(chosen, "Timing"):
        call = partial(pysme.matmul, *draw.operands(), threads=options.threads)
        usual, *times = paired.seconds_under(
            [partial(_use, x) for x in ("", *settings)], call, options.threads > 1
        )
        for setting, seconds in zip(settings, times, strict=True):
            found[setting][draw] = usual / seconds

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
