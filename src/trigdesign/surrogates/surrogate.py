"""`fit_surrogate` and its result: a fit that also predicts what lies outside the space."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import (
    InputError,
    check_confidence_level,
    require_memory,
)
from trigdesign.noise.conversion import NoiseLike, resolve_per_sample_noise
from trigdesign.regression.inference.distributions import compute_t_critical_value
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.surrogates.ensemble import count_ensemble_floats, fit_ensemble
from trigdesign.surrogates.noise_levels import NO_NOISE, KnownNoise, NoiseLevel
from trigdesign.surrogates.priors import build_surrogate_prior
from trigdesign.surrogates.projection import project_function
from trigdesign.surrogates.variance_decomposition import VarianceDecomposition, decompose_variance

#: The most samples that a surrogate takes. Its time grows as their cube.
MAX_SAMPLE_COUNT = 5000
# Values that differ by less than this fraction of their magnitude are equal up to rounding.
_EQUALITY_TOLERANCE = 1e-13
# Exact values at one point may differ by this fraction of the values' standard deviation.
_REPLICATE_TOLERANCE = 1e-6


class Surrogate:
    """A model of a function and its uncertainty, as returned by `fit_surrogate`.

    Means, variances and the projection are under the distribution of the space's inputs, or over
    the rows `among`. Each is computed on first use.

    Attributes
    ----------
    space : Space
        The space on which `coefficients` project the surrogate.

    Examples
    --------
    >>> space = td.Polynomials(2, inputs=2)
    >>> x = td.sample("robust", space, 20)
    >>> surrogate = td.fit_surrogate(space, x, x[:, 0] + 2 * x[:, 1])
    >>> surrogate.sobol_first_order.round(3).tolist()
    [0.2, 0.8]
    """

    def __init__(
        self, space: Space, region: Domain, points: Points, values: Array, noise: NoiseLike | None
    ) -> None:
        self.space = space
        self._region = region
        self._offset = float(values.mean())
        # Dividing by the range first keeps the squares of extreme values finite.
        self._value_scale = float(np.ptp(values))
        if self._value_scale > _EQUALITY_TOLERANCE * abs(self._offset):
            self._value_scale *= float(np.std(values / self._value_scale))
            standardized = (values - self._offset) / self._value_scale
        else:
            self._value_scale, standardized = 1.0, np.zeros(len(values))
        noise_level = None
        if noise is not None:
            noise_level = _resolve_known_noise(
                noise, space, points, standardized, self._value_scale
            )
        if not isinstance(noise_level, KnownNoise):
            # An exact repeat adds nothing, and would hide its sample's leave-one-out error.
            samples = np.column_stack([space.label_distinct_points(points), values])
            distinct_indices = np.sort(np.unique(samples, axis=0, return_index=True)[1])
            points, standardized = points[distinct_indices], standardized[distinct_indices]
        self._sample_count = len(points)
        prior = build_surrogate_prior(region, space, points)
        self._ensemble = fit_ensemble(
            prior.kernels, points, standardized, noise_level or prior.noise
        )

    def predict(self, x: ArrayLike) -> Array:
        """Return the surrogate's values.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,)
            The posterior means.

        Examples
        --------
        >>> td.fit_surrogate(td.Legendre(1), [-1, 0, 0.5, 1], [1, 3, 4, 5]).predict([-0.5]).round(3)
        array([2.])
        """
        return self._predict_values(self.space.validate_points(x))

    def std(self, x: ArrayLike) -> Array:
        """Return the standard error of `predict` as an estimate of the noise-free function.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,)
            The posterior standard deviations, calibrated by the leave-one-out residuals. They are
            inf for a fit to one sample.

        Examples
        --------
        >>> td.fit_surrogate(td.Legendre(1), [-1, 0, 0.5, 1], [1, 3, 2, 5]).std([-0.5]).shape
        (1,)
        """
        points = self.space.validate_points(x)
        if self._sample_count < 2:
            return np.full(len(points), np.inf)
        return np.asarray(self._value_scale * np.sqrt(self._ensemble.predict_variances(points)))

    def interval(self, x: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Return the pointwise interval for the noise-free function, from Student's t distribution.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.
        level : float, default 0.95
            The probability of covering the function, strictly between 0 and 1.

        Returns
        -------
        lower, upper : ndarray of shape (n,)
            The limits.

        Examples
        --------
        >>> surrogate = td.fit_surrogate(td.Legendre(1), [-1, 0, 0.5, 1], [1, 3, 2, 5])
        >>> lower, upper = surrogate.interval([-0.5], level=0.9)
        """
        check_confidence_level(level)
        half_width = self.std(x) * compute_t_critical_value(level, max(self._sample_count - 1, 1))
        values = self.predict(x)
        return values - half_width, values + half_width

    @cached_property
    def coefficients(self) -> Array:
        """The coefficients in `space.basis` of the surrogate's projection, with shape (μ,)."""
        input_degrees = self.space.input_degrees
        if input_degrees is None or isinstance(self._region, PoolDomain):
            return project_function(self._region, self.space, self._predict_values)
        is_constant = ~input_degrees.any(1)
        return np.asarray(
            self._offset * is_constant + self._value_scale * self._standardized_coefficients
        )

    @property
    def loo_error(self) -> float:
        """The mean squared leave-one-out residual, which includes the noise."""
        if self._sample_count < 2:
            return np.inf
        return float(np.mean((self._value_scale * self._ensemble.loo_residuals) ** 2))

    @property
    def output_mean(self) -> float:
        """The mean of the surrogate."""
        if isinstance(self._region, PoolDomain):
            return float(self._predict_values(self._region.points).mean())
        return float(self._offset + self._value_scale * self._decomposition.mean)

    @property
    def output_variance(self) -> float:
        """The variance of the surrogate."""
        if isinstance(self._region, PoolDomain):
            return float(self._predict_values(self._region.points).var())
        return float(self._value_scale**2 * max(self._decomposition.variance, 0))

    @property
    def sobol_first_order(self) -> Array:
        """For each input, the fraction of the variance that it causes alone."""
        return self._normalize_variances(self._decomposition.first_order)

    @property
    def sobol_total(self) -> Array:
        """For each input, the fraction of the variance that it causes alone or in interactions."""
        return np.maximum(
            self._normalize_variances(self._decomposition.total), self.sobol_first_order
        )

    @cached_property
    def _decomposition(self) -> VarianceDecomposition:
        """The decomposition of the standardized prediction."""
        if isinstance(self._region, PoolDomain):
            raise InputError("Sobol indices need independent inputs, which the rows among lack")
        coefficients = None if self.space.input_degrees is None else self._standardized_coefficients
        return decompose_variance(
            self._ensemble.predict_means, self.space, self._region, coefficients, self._sample_count
        )

    @cached_property
    def _standardized_coefficients(self) -> Array:
        """The coefficients of the projection of the standardized prediction."""
        return project_function(self._region, self.space, self._ensemble.predict_means)

    def _normalize_variances(self, variances: Array) -> Array:
        """Return the fractions of the whole variance, which are 0 for a constant."""
        return np.asarray((variances / (self._decomposition.variance or 1)).clip(0, 1))

    def _predict_values(self, points: Points) -> Array:
        return np.asarray(self._offset + self._value_scale * self._ensemble.predict_means(points))


def fit_surrogate(
    space: Space,
    x: ArrayLike,
    y: ArrayLike,
    noise: NoiseLike | None = None,
    *,
    among: ArrayLike | None = None,
) -> Surrogate:
    """Fit a function that lies only approximately in `space`, with what lies outside it.

    The fit is a weighted mean of Gaussian processes whose covariances are learned from the values.
    It takes any number of samples up to 5,000, also fewer than the space has parameters.

    Parameters
    ----------
    space : Space
        The approximate model, and the distribution of the inputs.
    x : array_like of shape (m,) or (m, inputs)
        The sample points. The method `robust` is designed for this fit.
    y : array_like of shape (m,)
        The real values.
    noise : float, array_like, callable or Correlated, optional
        The noise variance or covariance, as in `fit`. 0 means exact values, which are interpolated.
        By default the noise is independent and equal, and its variance is estimated.
    among : array_like of shape (rows,) or (rows, inputs), optional
        The rows of a pool at which the fit will be used. They replace the space's distribution.

    Returns
    -------
    Surrogate
        The fit.

    Examples
    --------
    >>> space = td.Polynomials(3, inputs=2)
    >>> x = td.sample("robust", space, 30)
    >>> surrogate = td.fit_surrogate(space, x, np.exp(x[:, 0]) * np.cos(x[:, 1]))
    >>> surrogate.predict([0, 0]).round(2)
    array([1.])
    """
    points = space.validate_points(x)
    values = require_finite_array(y, "y")
    if values.shape != (len(points),) or not len(points):
        raise InputError(
            f"y must hold one value for each of at least one point, but x has {len(points):,} "
            f"points and y has shape {values.shape}"
        )
    check_sample_limit(space, len(points))
    region = space.error_region or space.domain
    if among is None:
        among = space.finite_points
    if among is not None:
        region = PoolDomain(space.domain, space.validate_points(among, "among"))
        if not len(region.points):
            raise InputError("among holds no points")
    return Surrogate(space, region, points, values, noise)


def check_sample_limit(space: Space, sample_count: int) -> None:
    """Raise `InputError` if a surrogate of `sample_count` samples exceeds a limit."""
    if sample_count > MAX_SAMPLE_COUNT:
        raise InputError(
            f"a surrogate takes at most {MAX_SAMPLE_COUNT:,} samples, not {sample_count:,}, since "
            "its time grows as their cube; use least squares in a larger space"
        )
    float_count = count_ensemble_floats(space.dimension, space.input_count, sample_count)
    require_memory(float_count, "this surrogate")


def _resolve_known_noise(
    noise: NoiseLike, space: Space, points: Points, standardized: Array, value_scale: float
) -> NoiseLevel:
    """Return the noise model for the `standardized` values, which are y over `value_scale`."""
    covariance = resolve_per_sample_noise(noise, space, points).covariance_matrix
    if covariance.any():
        return KnownNoise.from_covariance(covariance / value_scale / value_scale)
    _, first_indices, labels = np.unique(
        space.label_distinct_points(points), return_index=True, return_inverse=True
    )
    differences = np.abs(standardized - standardized[first_indices[labels]])
    if differences.max() > _REPLICATE_TOLERANCE:
        index = differences.argmax()
        raise InputError(
            f"noise is 0, but y differs between the indices {first_indices[labels[index]]} and "
            f"{index}, where x is equal"
        )
    return NO_NOISE
