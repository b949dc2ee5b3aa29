"""Ridge regression on 1,000 features, with its penalty chosen by cross-validation."""

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

rng = np.random.default_rng(0)
x = rng.random((10_000, 1_000))
y = x @ rng.standard_normal((1_000, 8)) + rng.standard_normal((10_000, 8))

search = GridSearchCV(Ridge(), {"alpha": [0.1, 1, 10, 100]}, cv=4).fit(x, y)
print(*search.cv_results_["mean_test_score"])
