"""Solution quality of `td.design` against differential evolution, on random problems."""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.optimize import differential_evolution

import trigdesign as td
from benchmarks.measure import print_table_header, print_table_row
from benchmarks.scorer import CRITERION_FORMULAS, build_harmonic_rows, evaluate_reference_criterion

HOURS_PER_DAY = 24
# Windows are redrawn until their total length exceeds this, so that most problems are feasible.
MIN_WINDOW_HOURS = 10
# The value of a singular design, which is finite so that the optimizer can take its logarithm.
SINGULAR_VALUE = 1e29
# The minimum value of a design that violates the spacing, which ranks it after singular designs.
INFEASIBLE_VALUE = 1e30
# The G criterion is maximized on a coarse grid during the search, for speed.
SEARCH_GRID_SIZE = 240
# The final comparison uses a grid whose discretization error is negligible.
COMPARISON_GRID_SIZE = 9600


@dataclass
class RandomProblem:
    """A design problem on a 24-hour cycle. All times are in hours.

    Attributes
    ----------
    harmonics : ndarray of int
        The harmonics of the model.
    criterion : str
        A key of `CRITERION_FORMULAS`.
    size : int
        The number of new points.
    windows : ndarray of shape (window_count, 2)
        The allowed intervals, sorted and disjoint.
    existing : ndarray
        Times that are measured already.
    spacing : float
        The minimum distance between a new point and any other point.
    noise_step_time, variance_after_step : float
        The noise variance changes from 1 to `variance_after_step` at `noise_step_time`.
    candidates : ndarray or None
        The allowed times, or None for any time in the windows.
    prediction_times : ndarray
        The points of the At criterion.
    """

    harmonics: np.ndarray
    criterion: str
    size: int
    windows: np.ndarray
    existing: np.ndarray
    spacing: float
    noise_step_time: float
    variance_after_step: float
    candidates: np.ndarray | None
    prediction_times: np.ndarray

    @classmethod
    def from_seed(cls, seed):
        """Draw a problem. Consecutive seeds cycle through the criteria and the candidate sets."""
        rng = np.random.default_rng(seed)
        harmonics = np.sort(rng.choice([1, 2, 3, 4], rng.integers(1, 4), replace=False))
        parameter_count = 2 * len(harmonics) + 1
        existing_count = rng.integers(1, 4)
        if rng.random() >= 0.4:
            existing_count = 0
        existing = rng.uniform(0, HOURS_PER_DAY, existing_count)
        size = max(parameter_count - existing_count, 2) + rng.integers(6)
        window_hours = 0
        while window_hours <= MIN_WINDOW_HOURS:
            windows = np.sort(rng.uniform(0, HOURS_PER_DAY, 2 * rng.integers(1, 4))).reshape(-1, 2)
            window_hours = np.ptp(windows, axis=1).sum()
        spacing = rng.uniform(0.3, 0.85) * window_hours / (size + existing_count)
        if rng.random() >= 0.6:
            spacing = 0.0
        noise_step_time = rng.uniform(0, HOURS_PER_DAY)
        variance_after_step = rng.uniform(2, 10) if rng.random() < 0.3 else 1.0
        quarter_hours = np.arange(0, HOURS_PER_DAY, 0.25)
        candidate_sets = [None, None, None, quarter_hours, rng.uniform(0, HOURS_PER_DAY, 80)]
        return cls(
            harmonics=harmonics,
            criterion=list(CRITERION_FORMULAS)[seed % len(CRITERION_FORMULAS)],
            size=size,
            windows=windows,
            existing=existing,
            spacing=spacing,
            noise_step_time=noise_step_time,
            variance_after_step=variance_after_step,
            candidates=candidate_sets[seed % len(candidate_sets)],
            prediction_times=rng.uniform(0, HOURS_PER_DAY, parameter_count),
        )

    def compute_noise_variance(self, x):
        """Return the piecewise constant noise variance at the times `x`."""
        is_after_step = np.asarray(x) % HOURS_PER_DAY > self.noise_step_time
        return np.where(is_after_step, self.variance_after_step, 1.0)

    def evaluate_designs(self, designs, grid_size):
        """Return the criterion value of each row of `designs`, of shape (design_count, size).

        A design that violates the spacing gets a penalty that grows with the violation.
        """
        frequencies = self.harmonics / HOURS_PER_DAY
        x = np.hstack([designs, np.tile(self.existing, (len(designs), 1))])
        rows = (
            build_harmonic_rows(x, frequencies) / np.sqrt(self.compute_noise_variance(x))[..., None]
        )
        if self.criterion == "At":
            prediction_times = self.prediction_times
        else:
            prediction_times = np.arange(grid_size) * HOURS_PER_DAY / grid_size
        values = evaluate_reference_criterion(
            self.criterion, rows.mT @ rows, build_harmonic_rows(prediction_times, frequencies)
        )

        half_day = HOURS_PER_DAY / 2
        distances = abs((designs[..., None] - x[:, None] + half_day) % HOURS_PER_DAY - half_day)
        is_other_point = ~np.eye(*distances.shape[1:], dtype=bool)
        violations = (self.spacing * (1 - 1e-9) - distances).clip(0) * is_other_point
        penalties = INFEASIBLE_VALUE * (1 + violations.sum((1, 2)))
        return np.where(violations.any((1, 2)), penalties, values.clip(0, SINGULAR_VALUE))

    def map_to_allowed_times(self, quantiles):
        """Map numbers in [0, 1] monotonically onto the windows, or the candidates in them."""
        if self.candidates is None:
            offsets = np.r_[0, np.ptp(self.windows, axis=1).cumsum()]
            positions = quantiles * offsets[-1]
            window_indices = np.searchsorted(offsets[1:-1], positions)
            return self.windows[window_indices, 0] + positions - offsets[window_indices]
        candidates = np.sort(self.candidates)
        candidates = candidates[np.searchsorted(self.windows.ravel(), candidates) % 2 == 1]
        return candidates[(quantiles * len(candidates)).astype(int).clip(0, len(candidates) - 1)]

    def solve_by_differential_evolution(self, seed):
        """Return the times that SciPy's differential evolution finds."""

        def compute_log_values(population):
            designs = self.map_to_allowed_times(np.sort(population.T))
            return np.log(self.evaluate_designs(designs, SEARCH_GRID_SIZE))

        result = differential_evolution(
            compute_log_values,
            [(0, 1)] * self.size,
            rng=seed,
            vectorized=True,
            updating="deferred",
            polish=False,
            tol=0,
            atol=1e-4,
            maxiter=250,
            popsize=12,
            recombination=0.9,
        )
        return self.map_to_allowed_times(result.x)

    def solve_with_trigdesign(self):
        """Return the times that `td.design` finds."""
        plan = td.design(
            td.Frequencies(self.harmonics, HOURS_PER_DAY),
            self.size,
            existing=self.existing,
            candidates=self.candidates,
            within=self.windows,
            noise=self.compute_noise_variance if self.variance_after_step > 1 else 1.0,
            criterion=td.At(self.prediction_times) if self.criterion == "At" else self.criterion,
            spacing=self.spacing,
        )
        return plan.points


def compute_gap_percent(seed):
    """Return the percentage by which `td.design` is worse than the best of three baseline runs.

    The result is None if neither method finds a feasible design.
    """
    problem = RandomProblem.from_seed(seed)
    baseline_designs = np.array([problem.solve_by_differential_evolution(run) for run in range(3)])
    baseline_value = problem.evaluate_designs(baseline_designs, COMPARISON_GRID_SIZE).min()
    try:
        points = problem.solve_with_trigdesign()
    except td.InputError:
        return np.inf if baseline_value < SINGULAR_VALUE else None
    (value,) = problem.evaluate_designs(points[None], COMPARISON_GRID_SIZE)
    return 100 * (value / baseline_value - 1)


def main():
    """Solve the problems in parallel, and print the gaps by criterion."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=20_000)
    parser.add_argument("--count", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    gaps_by_criterion = defaultdict(list)
    with ProcessPoolExecutor() as executor:
        for seed, gap in zip(seeds, executor.map(compute_gap_percent, seeds), strict=True):
            if gap is None:
                continue
            gaps_by_criterion[RandomProblem.from_seed(seed).criterion].append(gap)
            if gap > 0.5:
                print(f"Seed {seed} falls short by {gap:.2f}%", flush=True)
    print_table_header("Criterion", "Problems", "Worst shortfall", "Over 1%", "Better by over 1%")
    for criterion in CRITERION_FORMULAS:
        gaps = np.array(gaps_by_criterion[criterion])
        worse_count = int((gaps > 1).sum())
        better_count = int((gaps < -1).sum())
        print_table_row(criterion, len(gaps), f"{gaps.max():z.3f}%", worse_count, better_count)


if __name__ == "__main__":
    main()
