"""A Tucker decomposition of a 160 x 160 x 160 tensor, by alternating contractions."""

import numpy as np

rng = np.random.default_rng(0)
tensor = rng.random((160, 160, 160)).cumsum(0).cumsum(1).cumsum(2)
u, v, w = (np.linalg.qr(rng.standard_normal((160, 16)))[0] for _ in range(3))


def leading(unfolded: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(np.dot(unfolded, unfolded.T))[1][:, -16:]


for _ in range(40):
    by_w = np.tensordot(tensor, w, 1)
    u = leading(np.einsum("ijc,jb->ibc", by_w, v).reshape(160, -1))
    v = leading(np.einsum("ijc,ia->jac", by_w, u).reshape(160, -1))
    by_uv = np.einsum("ajk,jb->kab", np.tensordot(u, tensor, (0, 0)), v)
    w = leading(by_uv.reshape(160, -1))
print(np.linalg.norm(np.tensordot(w, by_uv, (0, 0))))
