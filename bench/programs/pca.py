"""The leading components of 40,000 signals, by a randomised solver and by an exact one."""

import numpy as np
from sklearn.decomposition import PCA

rng = np.random.default_rng(0)
sources = rng.random((40_000, 40), np.float32) * np.linspace(3, 1, 40, dtype=np.float32)
signals = sources @ rng.standard_normal((40, 1_000), np.float32)
signals += rng.random(signals.shape, np.float32)

for solver in ("randomized", "covariance_eigh"):
    for components in (10, 30):
        pca = PCA(components, svd_solver=solver, random_state=0).fit(signals)
        restored = pca.inverse_transform(pca.transform(signals[:10_000]))
        print(pca.explained_variance_ratio_.sum(), np.std(restored - signals[:10_000]))
