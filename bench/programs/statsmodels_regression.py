"""After statsmodels' tutorials on linear models: least squares, and a Poisson regression."""

import numpy as np
import statsmodels.api as sm

rng = np.random.default_rng(0)
x = sm.add_constant(rng.standard_normal((50_000, 40)))
signal = x @ rng.standard_normal(41) / 10
y, counts = signal + rng.standard_normal(len(x)), rng.poisson(np.exp(signal))


def main() -> list[float]:
    linear = sm.OLS(y, x).fit(cov_type="HC3")
    poisson = sm.GLM(counts, x, family=sm.families.Poisson()).fit()
    return [linear.rsquared, linear.bse.sum(), poisson.deviance]
