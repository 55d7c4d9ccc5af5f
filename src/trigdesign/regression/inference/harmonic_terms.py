"""Amplitudes and peak times of fitted harmonics, with standard errors and confidence intervals.

The standard errors come from the delta method. The intervals are the ranges of amplitude and phase
over the ellipse of t standard errors around the (cos, sin) coefficients; for the phase that is
Fieller's interval. See "Coverage under serial correlation" in docs/mathematics.md.

Here t is the two-sided critical value of Student's distribution at `CONFIDENCE_LEVEL`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, ScalarOrPerSeries, apply_in_chunks
from trigdesign.regression.inference.distributions import compute_t_critical_value
from trigdesign.spaces.numerics.harmonics import TAU

#: The confidence level of a term's intervals.
CONFIDENCE_LEVEL = 0.95
# This many points on an ellipse give its extreme distances from the origin to 1e-3 of its radius.
_BOUNDARY_POINT_COUNT = 128
_UNIT_CIRCLE = np.exp(TAU * 1j * np.arange(_BOUNDARY_POINT_COUNT) / _BOUNDARY_POINT_COUNT)


class Term(NamedTuple):
    """One fitted harmonic, in Cartesian and in polar form.

    The term is cos·cos(2πx/period) + sin·sin(2πx/period) = amplitude·cos(2π(x − peak)/period).
    With several series, every attribute but `period` is an array with one entry for each. A value
    that the samples do not determine is NaN, and its standard error is inf.

    Attributes
    ----------
    period : float
        The period of this harmonic, in the unit of x.
    cos, sin : float or ndarray
        The coefficients of the cosine and the sine, in the unit of y.
    amplitude : float or ndarray
        Half of the peak-to-trough range, in the unit of y.
    peak : float or ndarray
        The time of the maximum (the acrophase), from 0 to `period`.
    cos_se, sin_se, amplitude_se, peak_se : float or ndarray
        The standard errors.
    amplitude_low, amplitude_high : float or ndarray
        The 95% confidence interval of the amplitude, which is valid for a weak term too. It starts
        at 0 unless the term is significant.
    peak_low, peak_high : float or ndarray
        The 95% confidence interval of the peak, not reduced modulo `period`. It spans a whole
        period unless the term is significant.

    Examples
    --------
    >>> x = np.arange(0, 48, 1.5)
    >>> y = 5 + np.cos(2 * np.pi * (x - 9) / 24) + np.sin(x**2) / 10
    >>> round(td.fit_rhythm(x, y, 24).terms[0].peak)
    9
    """

    period: float
    cos: ScalarOrPerSeries
    cos_se: ScalarOrPerSeries
    sin: ScalarOrPerSeries
    sin_se: ScalarOrPerSeries
    amplitude: ScalarOrPerSeries
    amplitude_se: ScalarOrPerSeries
    peak: ScalarOrPerSeries
    peak_se: ScalarOrPerSeries
    amplitude_low: ScalarOrPerSeries
    amplitude_high: ScalarOrPerSeries
    peak_low: ScalarOrPerSeries
    peak_high: ScalarOrPerSeries


def build_harmonic_term(
    period: float,
    coefficients: Array,
    covariance: Array,
    degrees_of_freedom: float,
    compute_p_values: Callable[[Array], Array],
) -> Term:
    """Return the `Term` of a cosine and sine pair, with an array entry for each series.

    Parameters
    ----------
    period : float
        The period of the pair.
    coefficients : ndarray of shape (series, 2)
        The coefficients of the cosine and the sine.
    covariance : ndarray of shape (series, 2, 2)
        Their covariance, which is not finite if either is undetermined.
    degrees_of_freedom : float
        The degrees of freedom of the covariance estimate, or inf if it is known.
    compute_p_values : callable
        The map from the pair's Wald statistics to their p-values.
    """
    cos, sin = coefficients.T
    amplitude = np.hypot(cos, sin)
    phase = np.arctan2(sin, cos)
    is_determined = np.isfinite(covariance).all((1, 2))

    # To first order, a radial error changes the amplitude and a tangential error the phase.
    # Rotating the axes by the phase rotates the covariance's traceless part by twice that angle.
    entries = np.where(is_determined, covariance.transpose(1, 2, 0), 0)
    cos_variance = entries[0, 0]
    sin_variance = entries[1, 1]
    mean_variance = (cos_variance + sin_variance) / 2
    traceless_part = ((cos_variance - sin_variance) / 2 + 1j * entries[1, 0]) * np.exp(-2j * phase)
    radial_variance = (mean_variance + traceless_part.real).clip(0)
    tangential_variance = (mean_variance - traceless_part.real).clip(0)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        radial_se = np.sqrt(radial_variance)
        tangential_se = np.sqrt(tangential_variance)
        ellipse = _ErrorEllipse(amplitude, radial_se, tangential_se, traceless_part.imag)
        critical_value = compute_t_critical_value(CONFIDENCE_LEVEL, degrees_of_freedom)
        p_values = compute_p_values(ellipse.wald_statistic)
        is_significant = (p_values < 1 - CONFIDENCE_LEVEL) & is_determined
        min_amplitude, max_amplitude = ellipse.compute_amplitude_interval(critical_value)
        min_phase_offset, max_phase_offset = ellipse.compute_phase_interval(critical_value)
        phase_se = np.where(is_determined & (amplitude > 0), tangential_se / amplitude, np.inf)

    # The first modulo rounds a tiny negative phase up to 1, and the second maps that to 0.
    peak = phase / TAU % 1 % 1 * period
    time_per_radian = period / TAU
    cos_se, sin_se = np.sqrt(covariance.diagonal(0, 1, 2)).T
    # A term that is not significant may have an amplitude of zero, and therefore any phase.
    return Term(
        period=period,
        cos=cos,
        cos_se=cos_se,
        sin=sin,
        sin_se=sin_se,
        amplitude=amplitude,
        amplitude_se=np.where(is_determined, radial_se, np.inf),
        peak=peak,
        peak_se=phase_se * time_per_radian,
        amplitude_low=np.where(is_significant, min_amplitude, 0),
        amplitude_high=np.where(is_determined, max_amplitude, np.inf),
        peak_low=peak + time_per_radian * np.where(is_significant, min_phase_offset, -np.pi),
        peak_high=peak + time_per_radian * np.where(is_significant, max_phase_offset, np.pi),
    )


class _ErrorEllipse:
    """The error ellipse of a coefficient pair, rotated so that its center is (amplitude, 0).

    Every argument has shape (series,). `covariance` is that of the radial and tangential errors.
    """

    def __init__(
        self, amplitude: Array, radial_se: Array, tangential_se: Array, covariance: Array
    ) -> None:
        self._amplitude = amplitude
        self._radial_se = radial_se
        self._tangential_se = tangential_se
        self._correlation = np.nan_to_num(covariance / radial_se / tangential_se).clip(-1, 1)
        # The ratio of either standard error, conditional on the other error, to its marginal value.
        self._conditional_se_ratio = np.sqrt(1 - self._correlation**2)

    @property
    def wald_statistic(self) -> Array:
        """The squared Mahalanobis distance of the center from the origin."""
        return np.asarray((self._amplitude / (self._radial_se * self._conditional_se_ratio)) ** 2)

    def compute_amplitude_interval(self, critical_value: float) -> Array:
        """Return the minimum and the maximum distance of the boundary from the origin.

        The boundary lies `critical_value` standard errors from the center. The result has shape
        (2, series).
        """
        # Dividing by an upper bound on the distance keeps the squares within range.
        scale = (
            self._amplitude
            + critical_value * (self._radial_se + self._tangential_se)
            + UNDERFLOW_FLOOR
        )
        center = self._amplitude / scale
        # At the angle θ, the boundary is (center + radial·cos θ, Re(tangential·exp(iθ))).
        radial = critical_value * (self._radial_se / scale)
        phase_factor = self._correlation - 1j * self._conditional_se_ratio
        tangential = critical_value * (self._tangential_se / scale) * phase_factor

        # Its squared norm is center² plus a trigonometric polynomial of degree 2 in θ.
        constant_term = (radial**2 + np.abs(tangential) ** 2) / 2
        second_harmonic = (radial**2 + tangential**2) / 2
        coefficients = np.column_stack(
            [2 * center * radial, second_harmonic.real, second_harmonic.imag]
        )
        basis = np.array([_UNIT_CIRCLE.real, (_UNIT_CIRCLE**2).real, -(_UNIT_CIRCLE**2).imag])

        def compute_extrema(chunk: Array) -> Array:
            values = basis.T @ chunk.T
            return np.column_stack([values.min(0), values.max(0)])

        extrema = apply_in_chunks(compute_extrema, coefficients, _BOUNDARY_POINT_COUNT).T
        squared_distances = center**2 + (extrema + constant_term)
        return np.asarray(scale * np.sqrt(squared_distances.clip(0)))

    def compute_phase_interval(self, critical_value: float) -> Array:
        """Return the angles of the two tangents from the origin, which is Fieller's interval.

        The angles are in radians from the estimated phase, with shape (2, series). They are NaN if
        the ellipse of `critical_value` standard errors contains the origin.
        """
        radial = critical_value * self._radial_se / self._amplitude
        tangential = critical_value * self._tangential_se / self._amplitude
        root_discriminant = np.sqrt(1 - (radial * self._conditional_se_ratio) ** 2)
        tangent_x = root_discriminant + np.outer([-1, 1], radial * self._correlation)
        tangent_y = np.outer([-1, 1], tangential)
        return np.asarray(np.arctan2(tangent_y, tangent_x))
