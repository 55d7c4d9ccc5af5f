"""Incremental projection learning (P2 Proposition 2) and two-stage point selection (P2 Figure 1).

The coefficients come from square-root recursive least squares. In a Haar space without a prior, J
is computed separately by the algorithms of `integrated_variance`, which stay accurate where that
recursion does not. See docs/mathematics.md, "Updates" and "Computing J".

J is the integrated variance of the fit, μ the number of parameters, and m the number of samples. Q
is the covariance matrix of the noise. In a Haar space, any μ distinct points determine the
function. P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, apply_in_chunks, require_finite_array
from trigdesign._utils.errors import InputError
from trigdesign._utils.sample_buffer import SampleBuffer
from trigdesign.integrated_variance.deferred import DeferredVariance
from trigdesign.integrated_variance.lagrange.underdetermined import MAX_RESOLVABLE_CONDITION
from trigdesign.linalg.cholesky import require_dense_matrix_memory
from trigdesign.linalg.prior import build_prior_rows
from trigdesign.linalg.qr import compute_rank_tolerance
from trigdesign.linalg.square_root_rls import SquareRootEstimator
from trigdesign.noise.conversion import NoiseLike, resolve_uncorrelated_noise
from trigdesign.noise.innovations import InnovationsFilter
from trigdesign.regression.model import Model
from trigdesign.regression.recursive_learners import RefactorizingLearner
from trigdesign.spaces.base import Space
from trigdesign.spaces.numerics.narrow_features import build_search_grid
from trigdesign.spaces.numerics.pattern_search import find_multistart_minimizer

# The number of initial independent samples that are stored, in case a later sample is correlated
# with them or J must be recomputed from them. The limit keeps the memory bounded.
_HISTORY_CAPACITY = 4096
# The rank tolerance is recomputed only when max |x| grows by this factor, so `add` rarely does it.
_MAGNITUDE_GROWTH_FACTOR = 1.1

# A method of the estimator that maps candidate rows and noise standard deviations to costs.
_CostMethod = Callable[[SquareRootEstimator, Array, Array], Array]


class IncrementalLearner:
    """A fit that is updated one sample at a time, and that proposes the next sample point.

    After every sample, the result equals that of `fit` (P2 Proposition 2). With independent noise,
    neither the time per sample nor the memory grows with the sample count.

    Parameters
    ----------
    space : Space
        The function space of the fit.
    correlated : bool, default False
        Whether to store all samples from the start, in O(m²) memory. This is required if the first
        nonzero `covariance` may come after more than 4096 samples.
    prior : array_like, optional
        The prior variance of the coefficients, as in `fit`.

    Attributes
    ----------
    sample_count : int
        The number m of samples added so far.

    Examples
    --------
    >>> learner = td.IncrementalLearner(td.Trigonometric(1, period=24))
    >>> learner.add(learner.propose(), 4.2, variance=0.01)
    """

    def __init__(
        self, space: Space, correlated: bool = False, *, prior: ArrayLike | None = None
    ) -> None:
        require_dense_matrix_memory(space)
        self.space = space
        self.sample_count = 0
        # The largest |x| for which the rank tolerance was computed.
        self._max_magnitude = 0.0
        self._learner = RefactorizingLearner(space.dimension, 1, "covariance")
        # The point, noise variance and value of each sample before the first correlated one.
        self._history = SampleBuffer(_HISTORY_CAPACITY, space.input_count, 1)
        prior_rows = build_prior_rows(space, prior)
        self._learner.add_prior_rows(prior_rows)
        self._deferred_variance = DeferredVariance(space, has_prior=len(prior_rows) > 0)
        # The first distinct x. In a Haar space, the rank must equal their number until it is μ.
        self._distinct_x: set[float] = set()
        if correlated:
            self._learner.innovations = self._build_innovations_filter()

    def add(
        self, x: ArrayLike, y: complex, variance: float = 1.0, covariance: ArrayLike | None = None
    ) -> None:
        """Update the fit with the value `y` at the point `x`.

        Parameters
        ----------
        x : float or array_like of shape (inputs,)
            The sample point.
        y : float or complex
            The observed value.
        variance : float, default 1.0
            The noise variance. Zero denotes an exact observation.
        covariance : array_like of shape (m,), optional
            Q[:m, m], the noise covariances with the m earlier samples. The default is zero.

        Examples
        --------
        >>> learner = td.IncrementalLearner(td.Trigonometric(1))
        >>> learner.add(0.0, 4.2)
        >>> learner.add(2.0, 3.1, covariance=[0.5])
        >>> learner.rank
        2
        """
        points = self.space.validate_points(x)
        values = require_finite_array(y, "y", allow_complex=True).ravel()
        if len(points) != 1 or len(values) != 1:
            raise InputError(
                f"add takes one point x and one value y, not {len(points)} and {len(values)}"
            )
        point = points[0]
        # A valid float skips the general validation, which would dominate the time of this method.
        if not (isinstance(variance, float) and 0 <= variance < np.inf):
            variance = float(self._evaluate_variances(variance, points)[0])
        covariances = self._resolve_covariances(covariance, 1)
        self._learner.add_sample(self.space.rows(points)[0], variance, values, covariances)

        is_independent = covariances is None or not covariances.any()
        if is_independent and self._history.sample_count == self.sample_count < _HISTORY_CAPACITY:
            self._history.append_sample(point, variance, values)
        self._deferred_variance.add_sample(point, variance, is_independent)
        if self._deferred_variance.is_applicable and len(self._distinct_x) < _HISTORY_CAPACITY:
            self._distinct_x.add(point.item())
        magnitude = max(map(abs, point.tolist()))
        if magnitude > _MAGNITUDE_GROWTH_FACTOR * self._max_magnitude:
            self._max_magnitude = magnitude
            self._learner.rank_tolerance = compute_rank_tolerance(self.space, points)
        self.sample_count += 1

    def variance_change(
        self, x: ArrayLike, variance: NoiseLike = 1.0, covariance: ArrayLike | None = None
    ) -> Array:
        """Return the change in J that each candidate would cause as the next sample.

        This is P2 Theorem 1, with the correction in docs/mathematics.md.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The candidate points.
        variance : float, array_like of shape (n,) or callable, default 1.0
            The noise variance of the candidates.
        covariance : array_like of shape (m,) or (m, n), optional
            Q[:m, m], the noise covariances with the m earlier samples: one vector for all
            candidates, or a column for each. A nonzero entry makes the learner store all later
            samples, as `correlated=True` does.

        Returns
        -------
        ndarray of shape (n,)
            The changes. A candidate that increases the rank increases J, and any other does not.

        Examples
        --------
        >>> learner = td.IncrementalLearner(td.Trigonometric(1))
        >>> learner.variance_change([0.0], variance=3.0).round(9)
        array([1.])
        """
        points = self.space.validate_points(x)
        return self._evaluate_candidates(
            SquareRootEstimator.compute_variance_change, variance, covariance, points
        )

    def propose(
        self,
        candidates: ArrayLike | None = None,
        variance: NoiseLike = 1.0,
        covariance: ArrayLike | None = None,
        within: ArrayLike | None = None,
    ) -> Array | float:
        """Return the next point of P2's two-stage scheme.

        It minimizes J after the next sample: among the points that increase the rank while that is
        below μ, and among all points afterward.

        Parameters
        ----------
        candidates : array_like of shape (n,) or (n, inputs), optional
            The points to choose from. By default the whole domain is searched.
        variance : float, array_like of shape (n,) or callable, default 1.0
            The noise variance of the next sample. An array requires `candidates`.
        covariance : array_like of shape (m,) or (m, n), optional
            The noise covariances with the earlier samples, as in `variance_change`.
        within : array_like of shape (windows, 2), optional
            The intervals to which the point is restricted, on one input.

        Returns
        -------
        float or ndarray of shape (inputs,)
            The point, which is a float on one input.

        Examples
        --------
        >>> learner = td.IncrementalLearner(td.Trigonometric(1, period=24))
        >>> learner.add(0.0, 4.2)
        >>> learner.propose([1.0, 8.0])
        8.0
        """
        space = self.space
        region = space.restrict_domain(within)
        cost_method = SquareRootEstimator.compute_two_stage_cost
        if candidates is None:
            noise = resolve_uncorrelated_noise(variance, space, None, region, "variance")
            if noise.is_per_sample:
                raise InputError(
                    "variance must be a number or a function, unless there are candidates"
                )
            compute_costs = partial(self._evaluate_candidates, cost_method, noise, covariance)
            grid = build_search_grid(space, region, noise.variance_function)
            best_point = find_multistart_minimizer(compute_costs, region, space.resolution, grid)
        else:
            points = space.validate_points(candidates, "candidates")
            if within is None:
                is_feasible = np.ones(len(points), bool)
            else:
                is_feasible = region.contains_points(points)
            if not is_feasible.any():
                raise InputError(
                    f"candidates holds no allowed point: it has {len(points)} points, "
                    f"and within is {within!r}"
                )
            costs = self._evaluate_candidates(cost_method, variance, covariance, points)
            best_point = points[is_feasible][costs[is_feasible].argmin()]
        return float(best_point[0]) if space.input_count == 1 else best_point

    @property
    def rank(self) -> int:
        """The numerical rank of the design matrix, including the rows of a prior."""
        return self._learner.estimator.rank

    @property
    def coefficients(self) -> Array:
        """The minimum-norm coefficients in the orthonormal basis, of shape (μ,)."""
        return self._learner.estimator.coefficients[:, 0].copy()

    @property
    def variance(self) -> float:
        """The integrated variance J of the samples so far.

        In a Haar space without a prior, it is inf if the design is too ill-conditioned for J to be
        computed in double precision.
        """
        is_history_complete = self._history.sample_count == self.sample_count
        history = self._history if is_history_complete else None
        variance = self._deferred_variance.compute_variance(history)
        if variance is not None:
            return variance
        if self._distinct_x and self._is_variance_unresolved():
            return np.inf
        return self._learner.estimator.variance

    def predict(self, x: ArrayLike) -> Array:
        """Return the fitted function at `x`.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,)
            The fitted values.

        Examples
        --------
        >>> learner = td.IncrementalLearner(td.Trigonometric(1))
        >>> learner.add(0.0, 4.0)
        >>> learner.predict([0.0]).round()
        array([4.])
        """
        return self._build_model().predict(x)

    def std(self, x: ArrayLike) -> Array:
        """Return the standard error of `predict(x)`.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,)
            The standard errors, with inf wherever the samples do not determine the function.

        Examples
        --------
        >>> learner = td.IncrementalLearner(td.Trigonometric(1))
        >>> learner.add(0.0, 4.2, variance=4.0)
        >>> learner.std([0.0, 1.0]).round()
        array([ 2., inf])
        """
        return self._build_model().std(x)

    def _is_variance_unresolved(self) -> bool:
        """Return whether the J of recursive least squares is unreliable.

        It is if the rank is below both μ and the number of distinct points, or if the condition
        estimate exceeds `MAX_RESOLVABLE_CONDITION`.
        """
        if self.rank < self.space.dimension:
            labels = self.space.label_distinct_points(np.array(list(self._distinct_x))[:, None])
            if len(np.unique(labels)) > self.rank:
                return True
        return self._learner.condition_estimate > MAX_RESOLVABLE_CONDITION

    def _build_model(self) -> Model:
        """Return the current fit as a model with known noise and no residual statistics."""
        estimator = self._learner.estimator
        return Model(
            space=self.space,
            coefficients=estimator.coefficients[:, 0],
            covariance_factor=estimator.covariance_factor,
            null_basis=estimator.null_basis,
            rss=np.nan,
            dof=0,
            null_space_tolerance=self._learner.rank_tolerance,
        )

    def _evaluate_candidates(
        self,
        cost_method: _CostMethod,
        variance: NoiseLike,
        covariance: ArrayLike | None,
        points: Points,
    ) -> Array:
        """Return `cost_method` for the innovation of each candidate in `points`."""
        variances = self._evaluate_variances(variance, points)
        covariances = self._resolve_covariances(covariance, len(points))

        def evaluate_chunk(indices: Array) -> Array:
            chunk_covariances = None if covariances is None else covariances[:, indices]
            rows, noise_deviations = self._learner.decorrelate_candidates(
                self.space.rows(points[indices]), variances[indices], chunk_covariances
            )
            return cost_method(self._learner.estimator, rows, noise_deviations)

        return apply_in_chunks(evaluate_chunk, np.arange(len(points)), self.space.dimension)

    def _evaluate_variances(self, variance: NoiseLike, points: Points) -> Array:
        """Validate the argument `variance`, and return its value at each of `points`."""
        noise = resolve_uncorrelated_noise(variance, self.space, len(points), name="variance")
        return noise.evaluate_variances(points)

    def _resolve_covariances(
        self, covariance: ArrayLike | None, candidate_count: int
    ) -> Array | None:
        """Return Q[:m, m] with a column per candidate, or None while all noise is independent.

        The first nonzero `covariance` switches the learner to correlated noise.
        """
        shape = (self.sample_count, candidate_count)
        is_independent = self._learner.innovations is None
        if covariance is None:
            return None if is_independent else np.zeros(shape)
        covariances = require_finite_array(covariance, "covariance", allow_complex=True)
        if covariances.shape not in {(self.sample_count,), shape}:
            raise InputError(
                f"covariance must have an entry for each of the {self.sample_count} earlier "
                f"samples, not shape {covariances.shape}"
            )
        if is_independent:
            if not covariances.any():
                return None
            self._learner.innovations = self._build_innovations_filter()
        if covariances.ndim == 1:
            covariances = covariances[:, None]
        return np.broadcast_to(covariances, shape)

    def _build_innovations_filter(self) -> InnovationsFilter:
        """Return a filter that is initialized with the independent samples so far.

        Raises `InputError` if there are more than `_HISTORY_CAPACITY` of them.
        """
        if self.sample_count > _HISTORY_CAPACITY:
            raise InputError(
                f"the first nonzero covariance came after {self.sample_count} independent samples, "
                f"but only {_HISTORY_CAPACITY} are stored; create the learner with correlated=True"
            )
        points, variances, values = self._history.get_samples()
        if not values.imag.any():
            values = values.real
        return InnovationsFilter(np.hstack([self.space.rows(points), values]), variances)
