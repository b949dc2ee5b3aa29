"""After simdkalman's introduction: a level and a trend are fitted to many series at once."""

import numpy as np
import simdkalman

series = np.random.default_rng(0).standard_normal((2_000, 200)).cumsum(1)


def main() -> list[float]:
    model = simdkalman.KalmanFilter([[1, 1], [0, 1]], np.diag([0.1, 0.01]), [[1, 0]], 1.0)
    found = model.em(series, n_iter=2).compute(series, 15)
    return [found.smoothed.observations.mean.std(), found.predicted.observations.cov.mean()]
