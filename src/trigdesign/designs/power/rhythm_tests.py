"""The statistical power of a design to detect a rhythm, at the rhythm's worst phase and period.

At a known period the test is the F test, whose power follows from the noncentral F distribution.
Over a range of periods it is the test of `find_period`, whose power is simulated. Both assume
independent Gaussian noise. See "Power" in docs/mathematics.md.

A *criterion value* is that of `WorstPhaseCriterion`: the largest eigenvalue of the covariance of
the tested coefficients. The worst-case noncentrality is inversely proportional to it.
"""

from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import brentq
lazy from scipy.special import fdtri, ncfdtr

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_finite_number
from trigdesign.criteria.power import WorstPhaseCriterion, require_tested_parameter_count
from trigdesign.designs.problem.builder import build_model_space
from trigdesign.designs.problem.evaluation import evaluate_criterion
from trigdesign.linalg.prior import build_prior_rows
from trigdesign.noise.base import PerSampleNoise
from trigdesign.spaces.base import Space
lazy from trigdesign.designs.power.period_search_simulation import (
    MAX_RESOLVED_POWER,
    PeriodSearchSimulation,
)

# SciPy's noncentral F distribution fails past this noncentrality, long after the power reaches 1.
_MAX_NONCENTRALITY = 1e9


@dataclass(frozen=True)
class RhythmTest:
    """The F test, at a known period, that all terms but the mean and the nuisance terms are zero.

    Attributes
    ----------
    space : Space
        The model, including any nuisance terms.
    amplitude : float
        The true amplitude, in the unit of the measured values.
    alpha : float
        The significance level.
    """

    space: Space
    amplitude: float
    alpha: float

    @classmethod
    def from_space(cls, space: Space, amplitude: object, alpha: object) -> RhythmTest:
        """Return the validated test: a `PeriodSearchTest` if `space` has a range of periods."""
        significance_level = require_finite_number(alpha, "alpha")
        if not 0 < significance_level < 1:
            raise InputError(f"alpha must lie between 0 and 1, not {alpha}")
        if space.transform is None and not space.domain.is_uniform:
            raise InputError(
                "power needs the amplitudes of sines and cosines, which do not depend on the "
                "inputs' distribution; omit distribution from the space"
            )
        test_type = PeriodSearchTest if space.period_grid_size else RhythmTest
        return test_type(
            space, require_finite_number(amplitude, "amplitude", 0), significance_level
        )

    @property
    def max_power(self) -> float:
        """The exclusive upper bound on a target power."""
        return 1.0

    def compute_power(self, points: Points, noise: PerSampleNoise) -> float:
        """Return the power of samples at `points`, at the worst phase and period."""
        criterion_value = evaluate_criterion(
            self.space, WorstPhaseCriterion(), points, noise, build_prior_rows(self.space, None)
        )
        return float(self.compute_f_test_power(criterion_value, len(points)))

    def compute_effective_value(
        self, criterion_value: float, points: Points, noise: PerSampleNoise
    ) -> float:
        """Return the criterion value at which the F test has the power of this test on a design.

        The arguments describe the design. For the F test the result is `criterion_value`. For
        a period search it is higher, and inf if the power does not exceed `alpha`.
        """
        return criterion_value

    def compute_f_test_power(self, criterion_value: Array | float, sample_count: int) -> Array:
        """Return the F test's power at the worst phase, elementwise in `criterion_value`.

        It is at least `alpha`. Raises InputError unless `sample_count` exceeds the parameter count.
        """
        term_count = require_tested_parameter_count(self.space)
        residual_dof = sample_count - self.space.dimension
        if residual_dof < 1:
            raise InputError(
                f"a test of {self.space.dimension} parameters needs more samples than that, to "
                f"estimate the noise; there are {sample_count}"
            )
        # The orthonormal basis has √2 cos, whereas a user-defined basis is taken as it is.
        squared_basis_amplitude = 2 if self.space.transform is None else 1
        with np.errstate(over="ignore"):
            noncentrality = self.amplitude / np.asarray(criterion_value) * self.amplitude
            noncentrality = noncentrality / squared_basis_amplitude
        noncentrality = np.minimum(noncentrality, _MAX_NONCENTRALITY)
        # The reciprocal of the lower quantile avoids computing 1 − alpha, which can round to 1.
        critical_value = 1 / fdtri(residual_dof, term_count, self.alpha)
        type_ii_error = ncfdtr(term_count, residual_dof, noncentrality, critical_value)
        return np.asarray(np.maximum(1 - np.nan_to_num(type_ii_error), self.alpha))

    def compute_max_criterion_value(self, power: float, sample_count: int) -> float:
        """Return the highest criterion value at which the F test attains `power`, or 0 if none.

        The result is clipped to amplitude² times `_MAX_NONCENTRALITY`.
        """

        def compute_power_excess(log_value: float) -> float:
            return float(self.compute_f_test_power(np.exp(log_value), sample_count)) - power

        if sample_count <= self.space.dimension or not self.amplitude:
            return 0.0
        min_log_value = 2 * np.log(self.amplitude) - np.log(_MAX_NONCENTRALITY)
        max_log_value = 2 * np.log(self.amplitude) + np.log(_MAX_NONCENTRALITY)
        if compute_power_excess(min_log_value) < 0:
            return 0.0
        if compute_power_excess(max_log_value) >= 0:
            return float(np.exp(max_log_value))
        return float(np.exp(brentq(compute_power_excess, min_log_value, max_log_value)))


class PeriodSearchTest(RhythmTest):
    """The test that `find_period` runs on a range of periods. Its power is simulated."""

    @property
    @override
    def max_power(self) -> float:
        """The highest power that the simulation can distinguish from 1."""
        return MAX_RESOLVED_POWER

    @override
    def compute_power(self, points: Points, noise: PerSampleNoise) -> float:
        """Return the simulated power, clipped to that of the F test at a known period.

        It is 0 if there are too few samples or distinct times to estimate the period too.
        """
        known_period_power = super().compute_power(points, noise)
        # The period is one more parameter, and `find_period` needs a residual degree of freedom.
        parameter_count = self.space.dimension + 1
        min_time_count = 2 * self.space.degrees.max() + 2
        if len(points) <= parameter_count or len(np.unique(points)) < min_time_count:
            return 0.0
        simulation = PeriodSearchSimulation(self.space, points, noise, self.alpha)
        return min(simulation.compute_power(self.amplitude), known_period_power)

    @override
    def compute_effective_value(
        self, criterion_value: float, points: Points, noise: PerSampleNoise
    ) -> float:
        if criterion_value == np.inf or len(points) <= self.space.dimension:
            return np.inf
        achieved_power = min(self.compute_power(points, noise), self.max_power)
        if achieved_power > self.alpha:
            return self.compute_max_criterion_value(achieved_power, len(points))
        return np.inf


def power(
    space: Space,
    x: ArrayLike,
    amplitude: float,
    sd: ArrayLike = 1.0,
    alpha: float = 0.05,
    *,
    trend: int = 0,
    offsets: ArrayLike = (),
) -> float:
    """Return the probability that samples at `x` detect a rhythm at its worst phase and period.

    The noise is assumed independent. For a known period the test is the F test, which `fit_rhythm`
    runs with `independent_errors`. For a `PeriodRange` it is the default test of `find_period`, and
    the power is simulated to about 0.01.

    Parameters
    ----------
    space : Space
        The model that contains the rhythm.
    x : array_like of shape (sample_count,)
        The sample times.
    amplitude : float
        The true amplitude, in the unit of `sd`. With several harmonics, it is the square root of
        the sum of their squared amplitudes.
    sd : float or array_like of shape (sample_count,), default 1
        The standard deviation of the noise, for all samples or for each.
    alpha : float, default 0.05
        The significance level of the test.
    trend : int, default 0
        The degree of a polynomial trend that is fitted too, as in `design`.
    offsets : array_like, optional
        The times from which a new level is fitted, as in `design`.

    Returns
    -------
    float
        The power, from 0 to 1.

    Examples
    --------
    >>> td.power(td.Trigonometric(1, period=24), range(0, 24, 2), amplitude=1.5)
    0.7938...
    """
    points = space.validate_points(x)
    standard_deviations = require_finite_array(sd, "sd")
    if not len(points):
        raise InputError("x holds no points")
    requirement = "sd must be one positive deviation, or one for each point"
    if standard_deviations.shape not in {(), (len(points),)}:
        raise InputError(
            f"{requirement}; its shape is {standard_deviations.shape} for {len(points)} points"
        )
    if standard_deviations.min() <= 0:
        raise InputError(f"{requirement}; its minimum is {standard_deviations.min():g}")
    model_space = build_model_space(space, points[:, 0], points[:0], trend, offsets)
    test = RhythmTest.from_space(model_space, amplitude, alpha)
    noise = PerSampleNoise(np.full(len(points), standard_deviations**2))
    return test.compute_power(points, noise)
