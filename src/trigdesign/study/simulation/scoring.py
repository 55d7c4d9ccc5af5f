"""Computation of a design's test error, bias, fit variance and metrics.

A trial that stores only J, the integrated variance of the fit, does not import this module. A fit
is unresolved if J is too large for its error to be computed in double precision.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.noise.conversion import resolve_per_sample_noise
from trigdesign.schemes._method import Samples
from trigdesign.spaces.base import Space
from trigdesign.study.plugins.rng_seeding import UserGeneratorSeeder
from trigdesign.study.simulation.checkpoints import list_checkpoint_sizes
from trigdesign.study.simulation.data_sources import (
    MAX_RELATIVE_VARIANCE,
    DataSource,
    PoolDataSource,
    SyntheticSourceFactory,
)
from trigdesign.study.simulation.error_integration import SQUARED_ERROR_TOLERANCE
from trigdesign.study.simulation.learners import (
    OrdinaryLeastSquaresLearner,
    TrainingData,
    create_learner,
)
from trigdesign.study.simulation.metrics import (
    TrialCheckpoint,
    compute_truncated_variance,
    create_metric,
)
from trigdesign.study.simulation.quantities import get_metric_name
from trigdesign.study.simulation.scenario import Scheme, SimulationProblem


class TrialScorer:
    """The learner, metrics and data sources with which one scheme's designs are scored."""

    def __init__(
        self, problem: SimulationProblem, scheme: Scheme, seeder: UserGeneratorSeeder
    ) -> None:
        self._problem = problem
        scenario = problem.scenario
        self._learner = create_learner(problem.user_code, **scheme.learner)
        self._metrics = {
            get_metric_name(reference): create_metric(problem.user_code, reference)
            for reference in scenario.metrics
        }
        self._checkpoint_sizes = list_checkpoint_sizes(scenario, problem.space.dimension)
        self._source_factory: Callable[[int], DataSource] | None = None
        if scenario.pool:
            self._source_factory = partial(PoolDataSource, problem)
        elif scenario.target:
            self._source_factory = SyntheticSourceFactory(problem, seeder).create_data_source

    @property
    def fit_seconds(self) -> list[float]:
        """The CPU time of each of the learner's fits so far."""
        return self._learner.fit_seconds

    def create_data_source(self, seed: int) -> DataSource | None:
        """Return the data source for `seed`, or None if the scenario has no target or pool."""
        return self._source_factory(seed) if self._source_factory else None

    def compute_scores(
        self,
        space: Space,
        data_source: DataSource | None,
        samples: Samples,
        sizes: Array,
        variances: Array,
    ) -> dict[str, Array]:
        """Return the scores of the prefixes of a design.

        Parameters
        ----------
        space : Space
            The space of the fit.
        data_source : DataSource or None
            The source that computes test errors. Without one, only metrics are computed.
        samples : Samples
            The design. If its method stopped early, larger sizes repeat the final scores.
        sizes : ndarray of shape (n,)
            The sample counts to score.
        variances : ndarray of shape (n,)
            J at each of `sizes`.

        Returns
        -------
        dict of str to ndarray of shape (n,)
            Each quantity by name. It is NaN between checkpoints, except for the bias and the
            error of a linear learner. It is inf where it needs a fit that is unresolved.
        """
        data = self._build_training_data(space, samples, data_source)
        sample_counts, first_indices, inverse_indices = np.unique(
            np.minimum(sizes, len(samples.x)), return_index=True, return_inverse=True
        )
        is_checkpoint = np.isin(sample_counts, np.minimum(self._checkpoint_sizes, len(samples.x)))
        scores: dict[str, Array] = {}
        if data_source:
            scores = self._compute_errors(
                data, data_source, sample_counts, is_checkpoint, variances[first_indices]
            )
        if self._metrics:
            scores |= {name: np.full(len(sample_counts), np.nan) for name in self._metrics}
            for index in np.flatnonzero(is_checkpoint):
                prefix = data.take_prefix(sample_counts[index])
                checkpoint = TrialCheckpoint(prefix, self._learner, data_source)
                for name, metric in self._metrics.items():
                    error = scores["error"][index] if metric.needs_fit else np.nan
                    # An unresolved fit has infinite metrics, and an exact fit has a max_error of 0.
                    equals_error = error == np.inf or (error == 0 and name == "max_error")
                    scores[name][index] = error if equals_error else metric.evaluator(checkpoint)
        # Every seed stores scores at the same sizes, wherever its method stopped.
        dense_names = ("bias", "error") if self._learner.is_linear else ()
        is_stored = np.isin(sizes, self._checkpoint_sizes)
        return {
            name: np.where(is_stored | (name in dense_names), values[inverse_indices], np.nan)
            for name, values in scores.items()
        }

    def compute_truncated_variance(self, space: Space, samples: Samples) -> Array:
        """Return the truncated-SVD J of the first `space.dimension` samples, for each cutoff."""
        data = self._build_training_data(space, samples, None).take_prefix(space.dimension)
        return compute_truncated_variance(data, self._problem.scenario.truncate)

    def _compute_errors(
        self,
        data: TrainingData,
        data_source: DataSource,
        sample_counts: Array,
        is_checkpoint: Array,
        variances: Array,
    ) -> dict[str, Array]:
        """Return `error` and, where defined, `bias` and `fit_variance`; inf means unresolved.

        A bias or an error at the level of roundoff is set to 0. A pool has only `error`.
        """
        learner = self._learner
        relative_variances = variances / (data.noise.variances.max() or 1)
        is_resolved = data_source.is_error_resolved(relative_variances) | learner.is_regularized
        errors = np.full((len(sample_counts), 2), np.inf)
        errors[is_resolved] = learner.compute_prefix_errors(
            data, data_source, sample_counts[is_resolved], is_checkpoint[is_resolved]
        )
        # An unregularized fit amplifies roundoff in the values as it amplifies noise.
        amplification = np.where(
            (relative_variances > MAX_RELATIVE_VARIANCE) | learner.is_regularized,
            1,
            relative_variances,
        ).clip(1)
        errors[errors < np.outer(amplification, _estimate_rounding_floors(data, data_source))] = 0
        if self._problem.pool_data:
            return {"error": errors[:, 1]}
        bias = errors[:, 0] if learner.is_linear else np.full(len(sample_counts), np.nan)
        scores = {"error": errors[:, 1], "bias": bias}
        if isinstance(learner, OrdinaryLeastSquaresLearner):
            scores["fit_variance"] = np.where(is_resolved, np.nan, np.inf)
            for index in np.flatnonzero(is_checkpoint & is_resolved):
                prefix = data.take_prefix(sample_counts[index])
                scores["fit_variance"][index] = learner.compute_variance(prefix)
        return scores

    def _build_training_data(
        self, space: Space, samples: Samples, data_source: DataSource | None
    ) -> TrainingData:
        problem = self._problem
        error_region = space.error_region or space.domain
        if data_source and problem.pool_data:
            error_region = data_source.region
        return TrainingData(
            space,
            samples.x,
            resolve_per_sample_noise(problem.noise, space, samples.x),
            problem.is_noisy,
            samples.y,
            samples.weights,
            error_region,
            problem.original_space,
        )


def _estimate_rounding_floors(data: TrainingData, data_source: DataSource) -> Array:
    """Return the thresholds below which the bias and the error, respectively, are set to zero.

    Without them, tables would rank schemes by roundoff.
    """
    noiseless_values = data_source.evaluate_noiseless(data.points)
    responses = np.array(
        [data.values if noiseless_values is None else noiseless_values, data.values]
    )
    mean_squares = np.mean(responses**2, axis=1)
    return np.asarray(SQUARED_ERROR_TOLERANCE * data.space.dimension * mean_squares)
