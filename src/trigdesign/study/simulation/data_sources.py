"""Data sources, which supply a trial's observations and compute the test error of its fits.

A study with a `target` observes a known function with simulated noise, and integrates errors by
quadrature (docs/mathematics.md, "Test error"). A study with a `pool` observes the labels of the
rows of a data set, and computes errors on a holdout set.

J is the integrated variance of the fit, and μ the number of parameters.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points, compute_qr_r_factor, compute_squared_norms
from trigdesign.noise.conversion import resolve_noise
from trigdesign.noise.stream import NoiseStream
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_points
from trigdesign.study.plugins.rng_seeding import UserGeneratorSeeder
from trigdesign.study.simulation.error_integration import (
    QuadratureRuleSequence,
    TargetErrorIntegrator,
)
from trigdesign.study.simulation.scenario import SimulationProblem
lazy from trigdesign.study.simulation.targets import create_target

PointFunction = Callable[[Points], Array]

#: If J exceeds this multiple of the noise variance, the coefficients have too few accurate digits.
MAX_RELATIVE_VARIANCE = 1e14
# The seed under which a target that is the same for all seeds is projected.
_SHARED_TARGET_SEED = 0


class DataSource(ABC):
    """The observations and the test error for one seed of a scenario."""

    #: The space in whose orthonormal basis coefficients are expressed.
    space: Space
    #: The domain from which a method may choose points.
    region: Domain
    #: A lower bound on the mean squared error of every function in the space.
    approximation_error = 0.0
    #: The largest estimated relative error of any integral that has been computed for this seed.
    integration_error = 0.0

    @abstractmethod
    def create_observation_function(self) -> PointFunction:
        """Return a stateful function that maps successive batches of points to observed values.

        Every function returned for this seed replays the same sequence of noise.
        """

    def evaluate_noiseless(self, points: Points) -> Array | None:
        """Return the noise-free values at `points`, or None if they are unknown."""
        return None

    def is_error_resolved(self, relative_variance: Array) -> Array:
        """Return a mask of the fits whose error can be computed in double precision.

        `relative_variance` holds J divided by the largest noise variance, one entry per fit. By
        default the mask is all True.
        """
        return np.ones(len(relative_variance), bool)

    @abstractmethod
    def compute_coefficient_errors(self, coefficients: Array) -> Array:
        """Return the mean squared error of each fit, given `coefficients` of shape (fits, μ)."""

    @abstractmethod
    def compute_function_error(self, predictor: PointFunction) -> float:
        """Return the mean squared error of `predictor`, which need not lie in the space."""

    @abstractmethod
    def compute_max_error(self, predictor: PointFunction) -> float:
        """Return the maximum absolute error of `predictor`."""


class SyntheticSourceFactory:
    """A factory of data sources for a scenario's target, which shares quadrature between seeds.

    A target that is the same for all seeds is projected onto the space only once.
    """

    def __init__(self, problem: SimulationProblem, seeder: UserGeneratorSeeder) -> None:
        self._problem = problem
        self._seeder = seeder
        self._target = create_target(problem)
        self._quadrature_rules = QuadratureRuleSequence(
            problem.space, problem.scenario.integration_points
        )
        #: The integrator of the latest target, by the seed that the target was drawn from.
        self._integrator_by_seed: dict[int, TargetErrorIntegrator] = {}
        if not problem.scenario.has_seeded_target:  # Its errors concern the job, not one seed.
            self._get_integrator(_SHARED_TARGET_SEED)

    def create_data_source(self, seed: int) -> DataSource:
        """Return the data source of the trial with `seed`."""
        target_seed = seed if self._problem.scenario.has_seeded_target else _SHARED_TARGET_SEED
        return SyntheticDataSource(self._problem, seed, self._get_integrator(target_seed))

    def _get_integrator(self, seed: int) -> TargetErrorIntegrator:
        """Return the integrator of the target of `seed`. Only the latest one is cached."""
        if seed not in self._integrator_by_seed:
            self._integrator_by_seed.clear()
            if ":" in str(self._problem.scenario.target):
                # A target that uses other generators must have the same projection in every job.
                self._seeder.discover_generators()
                self._seeder.apply_seed(seed)
            self._integrator_by_seed[seed] = self._target.create_integrator(
                self._quadrature_rules, lambda: _create_generators(seed)[0]
            )
        return self._integrator_by_seed[seed]


class SyntheticDataSource(DataSource):
    """A known target function, that of `integrator`, observed with noise drawn from `seed`."""

    def __init__(
        self, problem: SimulationProblem, seed: int, integrator: TargetErrorIntegrator
    ) -> None:
        self.space = problem.space
        self.region = problem.region
        self._problem = problem
        self._seed = seed
        self._integrator = integrator
        self._target_function = integrator.target_function
        self.approximation_error = integrator.approximation_error
        self.integration_error = integrator.approximation_error_uncertainty

    @override
    def create_observation_function(self) -> PointFunction:
        noise = resolve_noise(self._problem.noise, self.space)
        _, noise_rng = _create_generators(self._seed)
        stream = NoiseStream(noise, noise_rng, self.space.input_count)
        noise_scale = 1.0 if self._problem.is_noisy else 0.0

        def observe_points(points: Points) -> Array:
            return self._target_function(points) + noise_scale * stream.draw_noise(points)

        return observe_points

    @override
    def evaluate_noiseless(self, points: Points) -> Array:
        return self._target_function(points)

    @override
    def is_error_resolved(self, relative_variance: Array) -> Array:
        """Return where `relative_variance` is at most `MAX_RELATIVE_VARIANCE`."""
        return relative_variance <= MAX_RELATIVE_VARIANCE

    @override
    def compute_coefficient_errors(self, coefficients: Array) -> Array:
        return self._record_uncertainty(*self._integrator.compute_coefficient_errors(coefficients))

    @override
    def compute_function_error(self, predictor: PointFunction) -> float:
        return self._record_uncertainty(*self._integrator.compute_function_error(predictor))

    @override
    def compute_max_error(self, predictor: PointFunction) -> float:
        return self._record_uncertainty(*self._integrator.compute_max_error(predictor))

    def _record_uncertainty[T](self, value: T, uncertainty: float) -> T:
        """Return `value`, after raising `integration_error` to at least `uncertainty`."""
        self.integration_error = max(self.integration_error, uncertainty)
        return value


class PoolDataSource(DataSource):
    """A labeled data set, split for `seed` into candidate rows and holdout rows.

    The basis is orthonormalized on the candidate rows. Errors are computed on the holdout rows.
    """

    region: PoolDomain

    def __init__(self, problem: SimulationProblem, seed: int) -> None:
        data = problem.pool_data
        assert data is not None
        test_indices, candidate_indices = data.split_rows(seed)
        self.space = orthonormalize_on_points(problem.original_space, data.x[candidate_indices])
        self.region = PoolDomain(self.space.domain, data.x[candidate_indices])
        self._labels = data.y[candidate_indices]
        self._test_points = data.x[test_indices]
        self._test_values = data.y[test_indices]

    @override
    def create_observation_function(self) -> PointFunction:
        """Return a stateful function that looks up the label of each point's candidate row."""
        visit_counts = Counter[tuple[float, ...]]()
        return lambda points: self._labels[self.region.find_row_indices(points, visit_counts)]

    @cached_property
    def _test_r_factor(self) -> Array:
        """The QR factor R for which ‖R[c, −1]‖² is the holdout error of the coefficients c.

        It makes the cost of each error independent of the number of holdout rows.
        """
        augmented_matrix = np.column_stack([self.space.rows(self._test_points), self._test_values])
        return compute_qr_r_factor(augmented_matrix / np.sqrt(len(augmented_matrix)))

    @override
    def compute_coefficient_errors(self, coefficients: Array) -> Array:
        return compute_squared_norms(
            coefficients @ self._test_r_factor[:, :-1].T - self._test_r_factor[:, -1]
        )

    @override
    def compute_function_error(self, predictor: PointFunction) -> float:
        return float(np.mean((predictor(self._test_points) - self._test_values) ** 2))

    @override
    def compute_max_error(self, predictor: PointFunction) -> float:
        return float(np.abs(predictor(self._test_points) - self._test_values).max())


def _create_generators(seed: int) -> list[np.random.Generator]:
    """Return two independent generators: that of the target and that of the noise."""
    return np.random.default_rng([seed, 1]).spawn(2)
