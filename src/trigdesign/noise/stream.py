"""Sequential simulation of Gaussian noise, each sample conditioned on the previous ones."""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.noise.base import Noise
from trigdesign.noise.innovations import InnovationsFilter


class NoiseStream:
    """Draws the noise of a sequence of samples that arrive in batches.

    Sample i uses the i-th standard normal variate of `rng`, regardless of the batch sizes.

    Parameters
    ----------
    noise : Noise
        The noise model. If it `is_per_sample`, all samples must be drawn in one batch.
    rng : numpy.random.Generator
        The source of the variates.
    input_count : int
        The number of coordinates of a point.
    """

    def __init__(self, noise: Noise, rng: np.random.Generator, input_count: int) -> None:
        self._noise = noise
        self._rng = rng
        # The history is recorded only for correlated noise.
        self._points = np.zeros((0, input_count))
        self._noise_values = np.zeros(0)
        self._innovations = InnovationsFilter(np.zeros((0, 0)), np.zeros(0))

    def draw_noise(self, points: Points) -> Array:
        """Return the noise of the next samples, taken at `points`, with shape (len(points),)."""
        variates = self._rng.normal(size=len(points))
        if self._noise.is_independent:
            return np.asarray(np.sqrt(self._noise.evaluate_variances(points)) * variates)
        previous_count = len(self._noise_values)
        self._points = np.vstack([self._points, points])
        if not previous_count:
            # One factorization of the first batch is much faster than a filter step per sample.
            batch_noise = self._noise.bind_points(points)
            self._noise_values = batch_noise.transform_from_innovations(
                batch_noise.innovation_standard_deviations * variates
            )
            return self._noise_values
        # The first batch bypassed the filter, so the loop may start before `previous_count`.
        for index in range(len(self._innovations.sample_variances), len(self._points)):
            standard_deviation = self._advance_filter(index)
            if index >= previous_count:
                regression_weights = -self._innovations.decorrelation_matrix[index, :index]
                conditional_mean = regression_weights @ self._noise_values
                value = conditional_mean + standard_deviation * variates[index - previous_count]
                self._noise_values = np.r_[self._noise_values, value]
        return self._noise_values[previous_count:]

    def _advance_filter(self, index: int) -> float:
        """Append sample `index` to the filter, and return its conditional standard deviation."""
        point = self._points[[index]]
        covariances = self._noise.compute_cross_covariances(self._points[:index], point)
        assert covariances is not None
        variance = self._noise.evaluate_variances(point)[0]
        empty = np.zeros(0)
        _, standard_deviation, _ = self._innovations.append_sample(
            empty, empty, covariances[:, 0], variance
        )
        return standard_deviation
