"""scikit-learn's Gaussian process, with a length scale per input and a nugget."""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

from benchmarks.measure import measure_min_seconds

# Smooth functions need a larger amplitude and a smaller nugget than the default bounds allow.
AMPLITUDE_BOUNDS = (1e-3, 1e6)
LENGTH_SCALE_BOUNDS = (1e-2, 1e3)
NUGGET_BOUNDS = (1e-10, 1)
# Initial hyperparameters. From the first set alone, the RBF kernel can stop at a local optimum
# whose nugget absorbs the weak inputs, so it is also started from the second.
ROUGH_START = {"amplitude": 1, "length_scale": 1, "nugget": 1e-2}
SMOOTH_START = {"amplitude": 100, "length_scale": 10, "nugget": 1e-6}
KERNELS_AND_STARTS = (
    (RBF, ROUGH_START),
    (RBF, SMOOTH_START),
    (partial(Matern, nu=2.5), ROUGH_START),
)


def fit_model(correlation_kernel, start, x, y):
    """Maximize the marginal likelihood from the values in `start`, and return the regressor."""
    length_scales = np.full(x.shape[1], start["length_scale"], float)
    correlation = correlation_kernel(length_scales, LENGTH_SCALE_BOUNDS)
    nugget = WhiteKernel(start["nugget"], NUGGET_BOUNDS)
    kernel = ConstantKernel(start["amplitude"], AMPLITUDE_BOUNDS) * correlation + nugget
    # Exact values put the nugget at its lower bound, which scikit-learn warns about.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)


def compute_test_error(x, y, test_x, test_y):
    """Return the root mean square test error of the model with the highest marginal likelihood."""
    models = [fit_model(kernel, start, x, y) for kernel, start in KERNELS_AND_STARTS]
    model = max(models, key=lambda model: model.log_marginal_likelihood_value_)
    return float(np.sqrt(np.mean((model.predict(test_x) - test_y) ** 2)))


def measure_fit_seconds(x, y):
    """Return the minimum wall time of a fit for each of `KERNELS_AND_STARTS`."""
    jobs = [partial(fit_model, kernel, start, x, y) for kernel, start in KERNELS_AND_STARTS]
    return [measure_min_seconds(job)[0] for job in jobs]
