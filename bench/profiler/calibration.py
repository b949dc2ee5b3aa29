"""Fits the model to published speeds, and tests it on whole kernels that a fit has not seen."""

import csv
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.profiler.model import Fitted
from bench.profiler.profiler import Profile
from bench.profiler.run import Run

#: The ladder's rungs, as published for one thread of an M4 Pro, in units of 2^30 a second. The
#: first shape is inferred from the article's times.
LADDER_RUNS = [
    ("float32", (3000, 3000, 4000)),
    *(("float64", x) for x in [(3000, 3000, 4000), (4096, 4096, 4096), (4096, 4095, 4096)]),
]
LADDER = {
    "V02": (229, 33.6, 33.7, 38.2),
    "V03": (398, 100.7, 40.5, 94.0),
    "V04": (747, 185.9, 65.6, 165.6),
    "V05": (1315, 334.5, 123.4, 291.4),
    "V06": (1270, 380.3, 264.2, 324.9),
}
#: Where the fit starts. It is pulled gently back there, in case the data says nothing of a cost.
FIRST_GUESS = Fitted(1, 4, 40, 0.5, 1, 0.3, 1, 1.5, 1.5, 1, 0.4, 0.1, 1.5)
PULL = 0.03


@dataclass(frozen=True)
class Published:
    run: Run
    gflops: float

    @property
    def kernel(self) -> str:
        """Runs of one kernel and type are alike, so they are held out together."""
        return f"{'OpenBLAS' if self.run.target == 'openblas' else 'the ladder'}, {self.run.dtype}"

    def error(self, profile: Profile, costs: Fitted) -> float:
        return profile.gflops(costs) / self.gflops - 1


def published() -> list[Published]:
    lines = Path(__file__).with_name("published.csv").read_text().splitlines()
    found = [
        Published(Run("openblas", dtype, (int(x["m"]), int(x["n"]), int(x["k"]))), float(x[dtype]))
        for x in csv.DictReader(line for line in lines if not line.startswith("#"))
        for dtype in ("float32", "float64")
        if x[dtype]
    ]
    return found + [
        Published(Run(rung, dtype, shape), speed * 2**30 / 1e9)
        for rung, speeds in LADDER.items()
        for (dtype, shape), speed in zip(LADDER_RUNS, speeds, strict=True)
    ]


def fit(profiles: dict[Published, Profile]) -> Fitted:
    from scipy.optimize import least_squares

    start = np.log(astuple(FIRST_GUESS))

    def residuals(logarithms: NDArray[np.float64]) -> NDArray[np.float64]:
        costs = Fitted(*np.exp(logarithms))
        errors = np.log1p([x.error(profile, costs) for x, profile in profiles.items()])
        return np.concatenate([errors, PULL * (logarithms - start)])

    # A share cannot exceed 1.
    most = [0 if x.name.endswith("share") else np.inf for x in fields(Fitted)]
    best = least_squares(residuals, start, bounds=(-np.inf, most), loss="soft_l1", f_scale=0.15)
    return Fitted(*(float(f"{x:.3g}") for x in np.exp(best.x)))


def held_out_errors(profiles: dict[Published, Profile]) -> dict[str, list[float]]:
    """For each kernel, its errors under a fit to all the others."""
    errors = {}
    for kernel in dict.fromkeys(x.kernel for x in profiles):
        costs = fit({x: found for x, found in profiles.items() if x.kernel != kernel})
        errors[kernel] = [
            x.error(found, costs) for x, found in profiles.items() if x.kernel == kernel
        ]
    return errors
