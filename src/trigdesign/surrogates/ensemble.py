"""Gaussian processes of several kernel families, combined by stacking (Breiman, 1996).

The weights are nonnegative, sum to 1, and minimize the leave-one-out (LOO) error of the combined
prediction. The same residuals calibrate its variance (docs/mathematics.md, "Surrogates").
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.optimize import nnls

from trigdesign._utils.arrays import Array, Points, apply_in_chunks
from trigdesign.surrogates.gaussian_process import (
    MAX_TUNING_SAMPLE_COUNT,
    GaussianProcess,
    fit_gaussian_process,
)
from trigdesign.surrogates.kernels.base import KernelFamily
from trigdesign.surrogates.noise_levels import NoiseLevel

# The calibration counts this many further residuals of the expected size. The real ones can all be
# zero by symmetry, where each sample has a mirror image.
_PRIOR_RATIO_COUNT = 5
# A member with a smaller weight than this is not worth evaluating.
_MIN_WEIGHT = 1e-3


@dataclass(frozen=True)
class Ensemble:
    """A weighted mean of Gaussian processes, each of which was fitted to the same samples."""

    members: list[GaussianProcess]
    weights: Array
    min_calibration: float

    @cached_property
    def loo_residuals(self) -> Array:
        """Each value minus the combined prediction from the other samples."""
        return np.asarray(self.weights @ [member.loo_residuals for member in self.members])

    def predict_means(self, points: Points) -> Array:
        """Return the combined prediction at `points`."""
        return apply_in_chunks(
            lambda chunk: self._active_weights @ self._predict_member_means(chunk),
            points,
            len(self.loo_residuals),
        )

    def predict_variances(self, points: Points) -> Array:
        """Return the calibrated variance of the mixture, with its members' disagreement."""

        def predict_chunk(chunk: Points) -> Array:
            means = self._predict_member_means(chunk)
            variances = np.array(
                [member.predict_variances(chunk) for member in self._active_members]
            )
            disagreements = (means - self._active_weights @ means) ** 2
            return np.asarray(
                self._active_weights @ (self._calibration * variances + disagreements)
            )

        return apply_in_chunks(predict_chunk, points, len(self.loo_residuals))

    @cached_property
    def _calibration(self) -> float:
        """The mean ratio of a squared LOO residual to the variance that was expected of it."""
        expected = self.weights @ [member.loo_variances for member in self.members]
        ratios = np.r_[self.loo_residuals**2 / expected, np.ones(_PRIOR_RATIO_COUNT)]
        return max(float(ratios.mean()), self.min_calibration)

    @property
    def _active_members(self) -> list[GaussianProcess]:
        return [self.members[index] for index in np.flatnonzero(self.weights)]

    @property
    def _active_weights(self) -> Array:
        return np.asarray(self.weights[self.weights > 0])

    def _predict_member_means(self, points: Points) -> Array:
        return np.array([member.predict_means(points) for member in self._active_members])


def fit_ensemble(
    kernels: list[KernelFamily], points: Points, values: Array, noise: NoiseLevel
) -> Ensemble:
    """Return the ensemble of one process for each of `kernels`, given standardized `values`."""
    members = [fit_gaussian_process(kernel, points, values, noise) for kernel in kernels]
    return Ensemble(members, _compute_stacking_weights(members), noise.min_calibration)


def count_ensemble_floats(parameter_count: int, input_count: int, sample_count: int) -> int:
    """Return about the most floats that fitting an ensemble and projecting it hold at once."""
    tuning_count = min(sample_count, MAX_TUNING_SAMPLE_COUNT)
    matrix_floats = 8 * sample_count**2 + 2 * input_count * tuning_count**2
    return matrix_floats + 4 * parameter_count * (sample_count + parameter_count)


def _compute_stacking_weights(members: list[GaussianProcess]) -> Array:
    """Return the weights that minimize the sum of squared, standardized LOO residuals."""
    # Standardizing keeps isolated samples, such as those in a tail, from deciding the weights.
    variances = np.mean([each.loo_variances / each.loo_variances.mean() for each in members], 0)
    residuals = np.array([member.loo_residuals for member in members]) / np.sqrt(variances)
    norms = np.linalg.norm(residuals, axis=1)
    if not norms.all():
        return np.asarray(np.eye(len(members))[norms.argmin()])
    # The minimizer of ‖Rw‖² + (Σw − 1)² over w ≥ 0 is a multiple of that on the simplex.
    system = np.column_stack([residuals / norms.min(), np.ones(len(members))]).T
    weights = nnls(system, np.r_[np.zeros(len(variances)), 1])[0]
    weights[(weights < _MIN_WEIGHT * weights.sum()) & (weights < weights.max())] = 0
    return np.asarray(weights / weights.sum())
