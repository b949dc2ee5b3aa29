"""After scikit-learn's example of face recognition: eigenfaces, and a classifier on them."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

rng = np.random.default_rng(0)
people = rng.integers(7, size=1288)
features = rng.standard_normal((1288, 200)) + rng.standard_normal((7, 200))[people]
faces = (features / np.arange(1, 201) @ rng.standard_normal((200, 1850))).astype(np.float32)


def main() -> list[float]:
    eigenfaces = PCA(150, svd_solver="randomized", whiten=True, random_state=0)
    model = make_pipeline(StandardScaler(), eigenfaces, LogisticRegression())
    return list(cross_val_score(model, faces, people, cv=5))
