"""After TensorLy's example of compressing an image: its CP and Tucker decompositions."""

import numpy as np
import tensorly as tl
from tensorly.decomposition import parafac, tucker

image = np.random.default_rng(0).standard_normal((384, 512, 3)).cumsum(0).cumsum(1)


def main() -> list[float]:
    cp = parafac(image, 25, n_iter_max=40, init="random", tol=1e-6, random_state=0)
    core = tucker(image, [100, 100, 2], n_iter_max=10, init="random", tol=1e-5, random_state=0)
    return [tl.norm(x - image) for x in (tl.cp_to_tensor(cp), tl.tucker_to_tensor(core))]
