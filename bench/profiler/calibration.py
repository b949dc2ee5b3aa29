"""Fits the model to one half of the published speeds, so that the other half can test it."""

import csv
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.profiler.model import Fitted
from bench.profiler.profiler import Profile
from bench.profiler.run import Run

#: Published for one thread of an M4 Pro at about 3000 x 3000 x 4000, in units of 2^30 a second.
LADDER = {"V02": 229, "V03": 398, "V04": 747, "V05": 1315, "V06": 1270}
#: Where the fit starts. It is pulled gently back there, in case the data says nothing of a cost.
FIRST_GUESS = Fitted(1, 4, 40, 0.5, 1, 0.3, 1.5, 1.5, 1, 0.4, 0.1, 1.5)
PULL = 0.03


@dataclass(frozen=True)
class Published:
    run: Run
    gflops: float
    #: Every second shape, in the order of its source, is kept from the fit.
    is_held_out: bool

    def error(self, profile: Profile, costs: Fitted) -> float:
        return profile.gflops(costs) / self.gflops - 1


def published() -> list[Published]:
    lines = Path(__file__).with_name("published.csv").read_text().splitlines()
    found = [
        Published(
            Run("openblas", dtype, (int(x["m"]), int(x["n"]), int(x["k"]))),
            float(x[dtype]),
            i % 2 == 1,
        )
        for i, x in enumerate(csv.DictReader(line for line in lines if not line.startswith("#")))
        for dtype in ("float32", "float64")
        if x[dtype]
    ]
    return found + [
        Published(Run(rung, "float32", (3000, 3000, 4000)), speed * 2**30 / 1e9, i % 2 == 1)
        for i, (rung, speed) in enumerate(LADDER.items())
    ]


def fit(profiles: dict[Published, Profile]) -> Fitted:
    from scipy.optimize import least_squares

    assert not any(x.is_held_out for x in profiles)
    start = np.log(astuple(FIRST_GUESS))

    def residuals(logarithms: NDArray[np.float64]) -> NDArray[np.float64]:
        costs = Fitted(*np.exp(logarithms))
        errors = np.log1p([x.error(profile, costs) for x, profile in profiles.items()])
        return np.concatenate([errors, PULL * (logarithms - start)])

    # A share cannot exceed 1.
    most = [0 if x.name.endswith("share") else np.inf for x in fields(Fitted)]
    best = least_squares(residuals, start, bounds=(-np.inf, most), loss="soft_l1", f_scale=0.15)
    return Fitted(*(float(f"{x:.3g}") for x in np.exp(best.x)))
