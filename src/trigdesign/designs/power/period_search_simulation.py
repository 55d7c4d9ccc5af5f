"""The power of the test that `find_period` runs, by seeded Monte Carlo simulation.

That test allows for the search and for correlated noise, so its power has no closed form. A first
stage with few runs screens several phases at the period where the F test is weakest in each
subrange. A second stage measures the worst of those cases. The search is simulated only near the
true period, which understates the power slightly if the schedule has aliases. See "Power" in
docs/mathematics.md.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_squared_norms
from trigdesign.criteria.power import WorstPhaseCriterion
from trigdesign.designs.problem.evaluation import compute_period_profile
from trigdesign.linalg.prior import build_prior_rows
from trigdesign.noise.base import PerSampleNoise
from trigdesign.regression.inference.significance import (
    compute_search_bandwidth,
    compute_search_p_value,
)
from trigdesign.rhythms.noise_models.post_selection import compute_search_odds_factor
from trigdesign.rhythms.noise_models.wald_test import NoiseAnalysis, OrthonormalFit
from trigdesign.spaces.base import Space

# The runs for each case in the first stage, which only has to rank the cases.
_SCREENING_RUN_COUNT = 200
# The runs for each case in the second stage, which give a standard error below 0.01.
_FINAL_RUN_COUNT = 4000
#: That run count cannot distinguish a higher power from 1.
MAX_RESOLVED_POWER = 0.999
# The frequency range is split into this many equal subranges, so that the cases cover all of it.
_SUBRANGE_COUNT = 6
# The screening is noisy, so this many of the worst cases enter the second stage.
_FINAL_CASE_COUNT = 3
# The screened phases of the first harmonic. Half a cycle suffices, since the sign is irrelevant.
_SCREENING_PHASES = np.arange(4) * np.pi / 4
# The searched offsets from the true frequency, in units of 1/(order × standard deviation of times).
_FREQUENCY_OFFSETS = 0.055 * np.arange(-2, 3)
# To bound the cost, a larger design is subsampled at random, keeping the same noncentrality.
_MAX_SIMULATED_SAMPLE_COUNT = 400
# Past this noncentrality every run detects the rhythm, and rounding error would exceed the noise.
_MAX_NONCENTRALITY = 1e12
# A fixed seed makes the power a deterministic function of the design.
_SEED = 0


class _SimulationCase(NamedTuple):
    """A true rhythm at one frequency and one or several phases."""

    frequency: float
    #: Its whitened values, with shape (simulated samples, phases).
    signals: Array


class PeriodSearchSimulation:
    """A simulation of the period search on one design, under independent Gaussian noise.

    Parameters
    ----------
    space : Space
        A model with a period grid. Any trend and offsets are its nuisance terms.
    points : ndarray of shape (sample_count, 1)
        The sample times.
    noise : PerSampleNoise
        The variance of each sample.
    alpha : float
        The significance level.
    """

    def __init__(self, space: Space, points: Points, noise: PerSampleNoise, alpha: float) -> None:
        sort_order = np.argsort(points[:, 0], kind="stable")
        self._space = space
        self._points = points[sort_order]
        self._noise = noise.select_samples(sort_order)
        self._alpha = alpha
        self._order = int(space.degrees.max())
        self._rng = np.random.default_rng(_SEED)
        self._subsample = np.sort(self._rng.permutation(len(points))[:_MAX_SIMULATED_SAMPLE_COUNT])

        times = self._points[:, 0]
        periods = space.period_grid
        self._frequency_range = (1 / periods.max(), 1 / periods.min())
        weights = 1 / self._noise.variances
        bandwidth = compute_search_bandwidth(times, weights, (periods.min(), periods.max()))
        self._p_value_function = partial(compute_search_p_value, self._order, bandwidth)
        self._odds_factor = compute_search_odds_factor(times, bandwidth)

        simulated_times = times[self._subsample]
        group_indices = np.searchsorted(space.discontinuities, simulated_times, "right")
        has_groups = np.ptp(group_indices) > 0
        self._noise_analysis = NoiseAnalysis(simulated_times, group_indices if has_groups else None)

    def compute_power(self, amplitude: float) -> float:
        """Return the power at the worst period and phase, for a rhythm of this `amplitude`.

        It is `alpha` if the design is singular at some period. Each call advances the generator.
        """
        refined_space, criterion_values = compute_period_profile(
            self._space,
            WorstPhaseCriterion(),
            self._points,
            self._noise,
            build_prior_rows(self._space, None),
        )
        if not np.isfinite(criterion_values).all():
            # At some period, one phase of the rhythm is not identifiable.
            return self._alpha
        frequencies = _select_worst_frequencies(1 / refined_space.period_grid, criterion_values)
        cases = [self._build_case(frequency, amplitude) for frequency in frequencies]
        # All cases use common random numbers.
        noise_draws = self._rng.normal(size=(len(self._subsample), _FINAL_RUN_COUNT))
        screening_draws = noise_draws[:, :_SCREENING_RUN_COUNT]
        screening_powers = np.array([self._simulate_case(case, screening_draws) for case in cases])

        final_powers = []
        for index in np.argsort(screening_powers.min(1), kind="stable")[:_FINAL_CASE_COUNT]:
            case = cases[index]
            worst_phase_index = screening_powers[index].argmin()
            worst_case = case._replace(signals=case.signals[:, [worst_phase_index]])
            final_powers.append(self._simulate_case(worst_case, noise_draws))
        return float(np.min(final_powers))

    def _build_case(self, frequency: float, amplitude: float) -> _SimulationCase:
        """Return the signals at the F test's worst phase and at the `_SCREENING_PHASES`."""
        design_matrix = self._build_whitened_design_matrix(frequency, slice(None))
        is_tested = self._space.degrees > 0
        harmonics = _project_out(design_matrix[:, is_tested], design_matrix[:, ~is_tested])
        directions = np.zeros((harmonics.shape[1], 1 + len(_SCREENING_PHASES)))
        # The worst phase is the eigenvector of the information matrix with the lowest eigenvalue.
        directions[:, 0] = np.linalg.eigh(harmonics.T @ harmonics)[1][:, 0]
        directions[0, 1:] = np.cos(_SCREENING_PHASES)
        directions[1, 1:] = np.sin(_SCREENING_PHASES)
        # The orthonormal basis has √2 cos, so an amplitude of 1 has a coefficient of 1/√2.
        unit_signals = harmonics @ directions / np.sqrt(2)
        # A signal's squared norm is its noncentrality, which the subsample must preserve.
        target_norms = np.minimum(
            amplitude * np.linalg.norm(unit_signals, axis=0), np.sqrt(_MAX_NONCENTRALITY)
        )
        nuisance_columns = design_matrix[self._subsample][:, ~is_tested]
        signals = _project_out(unit_signals[self._subsample], nuisance_columns)
        return _SimulationCase(frequency, signals * target_norms / np.linalg.norm(signals, axis=0))

    def _simulate_case(self, case: _SimulationCase, noise_draws: Array) -> Array:
        """Return the rejection rate at each phase of `case`, over the columns of `noise_draws`.

        `noise_draws` has shape (simulated samples, runs), and unit variance.
        """
        sample_count, run_count = noise_draws.shape
        values = (case.signals[:, :, None] + noise_draws[:, None]).reshape(sample_count, -1)
        offsets = _FREQUENCY_OFFSETS / (self._order * self._points[:, 0].std())
        frequencies = np.unique(np.clip(case.frequency + offsets, *self._frequency_range))
        # With the tested terms last, the last columns of the QR basis span them.
        column_order = np.argsort(self._space.degrees > 0, kind="stable")
        contrasts = np.eye(len(column_order))[-2 * self._order :]
        bases = []
        for frequency in frequencies:
            design_matrix = self._build_whitened_design_matrix(frequency, self._subsample)
            bases.append(np.linalg.qr(design_matrix[:, column_order])[0])

        # Each run is tested at the frequency with the largest explained sum of squares.
        best_indices = np.argmax([compute_squared_norms(values.T @ basis) for basis in bases], 0)
        is_rejected = np.zeros(len(best_indices), bool)
        for index in np.unique(best_indices):
            is_selected = best_indices == index
            fit = OrthonormalFit.from_values(bases[index], contrasts, values[:, is_selected])
            result = self._noise_analysis.estimate_errors(
                fit, self._p_value_function, self._odds_factor
            )
            is_rejected[is_selected] = result.p_values < self._alpha
        return np.asarray(is_rejected.reshape(-1, run_count).mean(1))

    def _build_whitened_design_matrix(self, frequency: float, samples: Array | slice) -> Array:
        """Return the whitened rows of `samples` at `frequency`, of shape (samples, parameters)."""
        rows = self._space.select_frequency(frequency).rows(self._points[samples])[:, -1]
        return np.asarray(rows / self._noise.innovation_standard_deviations[samples, None])


def _select_worst_frequencies(frequencies: Array, criterion_values: Array) -> Array:
    """Return the lowest frequency, and that of the highest criterion value in each subrange."""
    sort_order = np.argsort(frequencies)
    inner_edges = np.linspace(frequencies.min(), frequencies.max(), _SUBRANGE_COUNT + 1)[1:-1]
    subranges = np.split(sort_order, np.searchsorted(frequencies[sort_order], inner_edges))
    worst_indices = [
        indices[criterion_values[indices].argmax()] for indices in subranges if len(indices)
    ]
    return np.unique(frequencies[[sort_order[0], *worst_indices]])


def _project_out(columns: Array, regressors: Array) -> Array:
    """Return the residuals of the least squares regression of `columns` on `regressors`."""
    return np.asarray(columns - regressors @ np.linalg.lstsq(regressors, columns)[0])
