"""After NumPy's tutorial on linear algebra: a colour image is compressed by its SVD."""

import numpy as np

image = np.random.default_rng(0).random((768, 1024, 3)).cumsum(0).cumsum(1)
image /= image.max()


def main() -> list[float]:
    channels = image.transpose(2, 0, 1)
    u, s, vt = np.linalg.svd(channels)
    approximations = (u[..., :k] * s[:, None, :k] @ vt[:, :k] for k in (10, 50, 200))
    return [float(np.linalg.norm(x - channels)) for x in approximations]
