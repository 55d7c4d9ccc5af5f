"""The design problem that searches and bounds share: whitened rows in a well-conditioned basis.

C is the covariance of the μ coefficients. The pool is the candidates, or a grid of the region.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, iter_chunk_slices
from trigdesign._utils.errors import InputError, require_memory
from trigdesign.criteria.base import Criterion
from trigdesign.criteria.worst_case import bind_criterion
from trigdesign.designs.problem.batched_linalg import (
    compute_information,
    invert_information,
    scale_rows,
)
from trigdesign.designs.problem.evaluation import compute_period_profile, evaluate_criterion
from trigdesign.designs.problem.preconditioning import choose_working_basis
from trigdesign.designs.problem.spacing import SpacingConstraint
from trigdesign.designs.problem.working_design import WorkingDesign
from trigdesign.noise.base import Noise, PerSampleNoise
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.working_basis import WorkingBasis
from trigdesign.spaces.domains.domain import Domain

#: A change must decrease the value by this fraction, so that rounding cannot cause a cycle.
MIN_RELATIVE_DECREASE = 1e-9
# For a range of periods, the rows of the pool are held only up to this many entries.
_MAX_POOL_ENTRIES = 4_000_000
_MIN_POOL_SIZE = 50
# The operations that evaluating and weighting one entry of a row takes.
_FLOPS_PER_ROW_ENTRY = 40


@dataclass(eq=False)
class DesignProblem(ABC):
    """Minimize a criterion of C, where C⁻¹ is `fixed_information` plus that of the new points.

    A subclass defines where new points may lie. Everything costly is computed on first use, since
    many problems need no search. Rows have shape (points, μ), or (points, periods, μ) for a range
    of periods, and are divided by the noise's standard deviation in units of `variance_scale`.
    """

    space: Space
    #: The criterion as the user gave it. `criterion` is the same, bound to the working basis.
    requested_criterion: Criterion
    #: Rows whose outer products sum to the prior precision, in the space's own basis. Without a
    #: prior there are no rows.
    prior_precision_root: Array
    existing_points: Points
    #: The user's `within`, from which `region` was built.
    windows: ArrayLike | None
    region: Domain
    spacing: SpacingConstraint
    noise: Noise
    #: The number of samples at each point of a design.
    replicates: int
    #: Whether each point of the pool can be used only once.
    is_without_replacement = False
    #: Whether the points of the pool are the only ones allowed.
    has_candidate_set = False

    @property
    @abstractmethod
    def pool_points_and_variances(self) -> tuple[Points, Array]:
        """The candidates or a grid of the region, and the noise variance at each."""

    @property
    @abstractmethod
    def feasible_intervals(self) -> Domain | None:
        """The boxes within which points can move continuously, or None if they cannot."""

    @abstractmethod
    def compute_noise_variances(self, points: Points) -> Array:
        """Return the noise variance at any points of the feasible intervals."""

    @abstractmethod
    def build_design_noise(self, points: Points, candidate_indices: Array) -> PerSampleNoise:
        """Return the noise of the existing points, followed by that of a design's points."""

    @abstractmethod
    def find_candidate_indices(self, points: Points) -> Array:
        """Return the pool index of each of a user's points, or −1 without a candidate set."""

    @abstractmethod
    def build_nearest_design(self, points: Points) -> WorkingDesign:
        """Return the allowed design that is nearest to points of the feasible intervals."""

    @abstractmethod
    def compute_packing(
        self, max_count: int
    ) -> tuple[Array, Callable[[Array], WorkingDesign]] | None:
        """Return up to `max_count` locations that satisfy the spacing, or None if unknown.

        The second value is a function that builds a design from a subset of those locations.
        """

    @property
    def bounding_points(self) -> Points:
        """Points whose bounding box contains every allowed point."""
        return np.vstack([self.region.lower, self.region.upper])

    def find_closed_form_optimum(self, size: int) -> tuple[Points, float] | None:
        """Return the optimal points and their value in user units, or None if not known."""
        return None

    def list_enumeration_candidates(self) -> Array | None:
        """Return the pool indices that an optimal design may need, sorted by position.

        None means that there are infinitely many allowed points.
        """
        return None

    def build_rounded_optimum(self, size: int) -> WorkingDesign | None:
        """Return the optimum on the whole domain, rounded to the nearest candidates.

        None means that there is no candidate set on one input, or no closed-form optimum.
        """
        return None

    def find_neighbor_candidates(self, design: WorkingDesign) -> WorkingDesign:
        """Return the candidates next to the design's points, or none without a candidate set."""
        return design.select_points(slice(0))

    def to_user_coordinates(self, points: Points) -> Points:
        """Return `points` shifted by whole periods into the user's windows, where needed."""
        return points

    @cached_property
    def existing_variances(self) -> Array:
        """The noise variance of each existing point. Raises InputError if one is zero."""
        indices = np.arange(len(self.existing_points))
        variances = self.noise.evaluate_variances(self.existing_points, indices)
        return require_positive_variances(variances)

    @cached_property
    def variance_scale(self) -> float:
        """The smallest noise variance in the pool, divided by `replicates`.

        Searches hold the noise and the criterion in this unit, to avoid overflow.
        """
        _, variances = self.pool_points_and_variances
        return float(variances.min() / self.replicates)

    @cached_property
    def working_basis(self) -> WorkingBasis:
        """A basis that is well conditioned on the existing points and the pool."""
        points = np.vstack([self.existing_points, self.pool_points_and_variances[0]])
        prior_rows = self.prior_precision_root * np.sqrt(self.variance_scale)
        return choose_working_basis(self.space, points, prior_rows)

    @cached_property
    def criterion(self) -> Criterion:
        """The requested criterion, as a function of C in the working basis."""
        return bind_criterion(self.requested_criterion, self.working_basis)

    @cached_property
    def ideal_value(self) -> float:
        """A lower bound on m times the value of any m samples of unit noise variance.

        It is 0 with a prior, or if the criterion has no analytic bound.
        """
        if len(self.prior_precision_root):
            return 0.0
        points = np.vstack([self.existing_points, self.bounding_points])
        return self.requested_criterion.compute_analytic_bound(self.space, points)

    @cached_property
    def pool(self) -> WorkingDesign:
        """All the points of the pool, with their rows."""
        points, variances = self.pool_points_and_variances
        require_memory(len(points) * self.space.row_size, "this design problem")
        rows = np.empty((len(points), *self.existing_rows.shape[1:]))
        for chunk in iter_chunk_slices(len(points), self.space.row_size):
            rows[chunk] = self._evaluate_rows(points[chunk], variances[chunk] / self.replicates)
        return WorkingDesign(points, rows, np.arange(len(points)))

    @property
    def max_pool_size(self) -> float:
        """The most points whose rows may be held at once: inf without a range of periods."""
        if not self.space.period_grid_size:
            return np.inf
        return max(_MAX_POOL_ENTRIES // self.space.row_size, _MIN_POOL_SIZE)

    @cached_property
    def existing_rows(self) -> Array:
        """The whitened rows of the existing points."""
        return self._evaluate_rows(self.existing_points, self.existing_variances)

    @cached_property
    def scaled_prior_rows(self) -> Array:
        """The prior as pseudo-observation rows in the working basis."""
        rows = self.working_basis.convert_orthonormal_rows(self.prior_precision_root)
        return np.asarray(rows * np.sqrt(self.variance_scale))

    @cached_property
    def fixed_information(self) -> Array:
        """The information matrix of the existing points and the prior."""
        return np.asarray(
            compute_information(self.existing_rows) + compute_information(self.scaled_prior_rows)
        )

    def estimate_evaluation_flops(self, size: int) -> float:
        """Return the approximate flops to compute the rows and the value of `size` points."""
        return self.criterion.flop_estimate + _FLOPS_PER_ROW_ENTRY * size * self.space.row_size

    def evaluate_whitened_rows(self, points: Points) -> Array:
        """Return the rows of new samples at any points of the feasible intervals."""
        return self._evaluate_rows(points, self.compute_noise_variances(points) / self.replicates)

    def compute_covariance(self, rows: Array) -> Array:
        """Return C after adding `rows` to the fixed information, with a small ridge."""
        return invert_information(self.fixed_information + compute_information(rows))

    def evaluate_search_objective(self, design: WorkingDesign) -> float:
        """Return the criterion in units of `variance_scale`, for independent noise."""
        return float(self.criterion.compute_value(self.compute_covariance(design.rows)))

    def evaluate_criterion(
        self,
        points: Points,
        candidate_indices: Array,
        criterion: Criterion | None = None,
        counts: Array | None = None,
    ) -> float:
        """Return the accurate value of `criterion`, by default the requested one, in user units.

        The existing points and the prior are included, and a rank deficient design gives inf.
        `counts` gives each point a fractional number of visits.
        """
        all_points, noise = self.stack_with_existing(points, candidate_indices, counts)
        criterion = criterion or self.requested_criterion
        return evaluate_criterion(
            self.space, criterion, all_points, noise, self.prior_precision_root
        )

    def stack_with_existing(
        self, points: Points, candidate_indices: Array, counts: Array | None = None
    ) -> tuple[Points, PerSampleNoise]:
        """Return the existing points followed by a design's, and the noise of the mean at each."""
        noise = self.build_design_noise(points, candidate_indices)
        if self.replicates > 1 or counts is not None:
            new_counts = np.full(len(points), self.replicates) * (1 if counts is None else counts)
            sample_counts = np.r_[np.ones(len(self.existing_points)), new_counts]
            noise = PerSampleNoise(noise.variances / sample_counts)
        return self.space.validate_points(np.vstack([self.existing_points, points])), noise

    def refine_grid(self, design: WorkingDesign, counts: Array | None = None) -> DesignProblem:
        """Return a copy whose grids, of periods or of predictions, hold this design's maxima."""
        refined = copy.copy(self)
        if self.space.period_grid_size:
            points, noise = self.stack_with_existing(
                self.to_user_coordinates(design.points), design.candidate_indices, counts
            )
            refined.space, _ = compute_period_profile(
                self.space, self.requested_criterion, points, noise, self.prior_precision_root
            )
            for name, member in vars(DesignProblem).items():  # They depend on the space.
                if isinstance(member, cached_property):
                    vars(refined).pop(name, None)
        rows = refined.recompute_rows(design).rows
        if counts is not None:
            rows = scale_rows(rows, np.sqrt(counts))
        refined.criterion = refined.criterion.refine_grid(refined.compute_covariance(rows))
        return refined

    def regularize_criterion(self) -> DesignProblem:
        """Return the problem with a criterion that keeps a search away from singular designs.

        It is `self` if the criterion needs no regularization.
        """
        regularized_criterion = self.requested_criterion.build_regularized()
        if regularized_criterion is self.requested_criterion:
            return self
        regularized = copy.copy(self)
        regularized.requested_criterion = regularized_criterion
        regularized.criterion = bind_criterion(regularized_criterion, self.working_basis)
        return regularized

    def recompute_rows(self, design: WorkingDesign) -> WorkingDesign:
        """Return the design with its rows evaluated on this problem's grid of periods."""
        points = self.to_user_coordinates(design.points)
        noise = self.build_design_noise(points, design.candidate_indices)
        variances = noise.variances[len(self.existing_points) :] / self.replicates
        return design._replace(rows=self._evaluate_rows(design.points, variances))

    def _evaluate_rows(self, points: Points, noise_variances: Array) -> Array:
        """Return the rows in the working basis, each times √(`variance_scale` / noise variance)."""
        rows = self.working_basis.evaluate_rows(points)
        factors = np.sqrt(self.variance_scale / noise_variances)
        if rows.ndim > 2 and (factors == 1).all():  # Avoids copying a large array.
            return rows
        return scale_rows(rows, factors)


def require_positive_variances(variances: Array) -> Array:
    """Return the noise variances, or raise InputError if one is zero."""
    if not variances.all():
        raise InputError("noise must be positive to plan a design; use a small variance for zero")
    return variances


def cache_per_problem[T](function: Callable[[DesignProblem], T]) -> Callable[[DesignProblem], T]:
    """Memoize a function of a problem, without keeping the problem alive."""
    results = WeakKeyDictionary[DesignProblem, T]()

    def get_result(problem: DesignProblem) -> T:
        if problem not in results:
            results[problem] = function(problem)
        return results[problem]

    return get_result
