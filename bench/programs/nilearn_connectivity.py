"""After Nilearn's example of classifying by functional connectivity: a group's tangent space."""

import numpy as np
from nilearn.connectome import ConnectivityMeasure

rng = np.random.default_rng(0)
networks = rng.standard_normal((12, 100))
subjects = [
    rng.standard_normal((170, 12)) @ networks + rng.normal(0, 3, (170, 100)) for _ in range(40)
]


def main() -> list[float]:
    kinds = ("correlation", "partial correlation", "tangent")
    return [ConnectivityMeasure(kind=x).fit_transform(subjects).std() for x in kinds]
