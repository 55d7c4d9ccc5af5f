"""Learners: the estimators by which a scheme fits a function to its samples.

The linear learners (generalized, ordinary and weighted least squares, and ridge regression) fit
all prefixes of a design incrementally. The others are refitted at each checkpoint.

m is the number of samples, μ the number of parameters, and f̂ the fitted function.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import (
    Array,
    Points,
    compute_squared_frobenius_norm,
    require_finite_array,
)
from trigdesign._utils.errors import InputError, build_unknown_name_error, require_positive_number
from trigdesign._utils.signatures import PluginSignature
from trigdesign.linalg.qr import RANK_TOLERANCE
from trigdesign.noise.base import BasisRowProvider, PerSampleNoise
from trigdesign.regression.least_squares import fit
from trigdesign.regression.model import Model, evaluate_expansion
from trigdesign.regression.prefix_fits import iter_prefix_coefficients
from trigdesign.regression.variance_function import estimate_noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.simulation.data_sources import DataSource
lazy from trigdesign.surrogates.ensemble import count_ensemble_floats
lazy from trigdesign.surrogates.projection import project_function
lazy from trigdesign.surrogates.surrogate import Surrogate, check_sample_limit


@dataclass(frozen=True)
class TrainingData:
    """The m samples of a trial, with the space in which they are fitted."""

    space: Space
    points: Points
    #: The true noise. In a noise-free study it is the noise model at unit level.
    noise: PerSampleNoise
    is_noisy: bool
    #: The observations, of shape (m,), or None if the scenario has no target or pool.
    values: Array | None
    #: The least squares weights, of shape (m,), if the method returned any.
    weights: Array | None
    #: The pool or the region at whose points the fit will be used.
    error_region: Domain
    #: `space` before any orthonormalization on a pool.
    original_space: Space

    def take_prefix(self, sample_count: int) -> TrainingData:
        """Return the data of the first `sample_count` samples."""
        return replace(
            self,
            points=self.points[:sample_count],
            noise=self.noise.select_prefix(sample_count),
            values=None if self.values is None else self.values[:sample_count],
            weights=None if self.weights is None else self.weights[:sample_count],
        )

    def build_keyword_arguments(self, names: list[str]) -> dict[str, Any]:
        """Return a copy of each of `y`, `weights` and `noise` that is listed in `names`.

        `weights` defaults to ones. `noise` is the variances, of shape (m,), or for correlated noise
        the covariance, of shape (m, m). It is zero in a noise-free study.
        """
        noise = self.noise.variances if self.noise.is_independent else self.noise.covariance_matrix
        weights = np.ones(len(self.points)) if self.weights is None else self.weights
        noise_scale = 1.0 if self.is_noisy else 0.0
        available = {"y": self.values, "weights": weights, "noise": noise * noise_scale}
        return {name: np.array(available[name]) for name in names if name in available}


class StudyLearner(ABC):
    """An estimator that fits `TrainingData` and computes the test errors of its prefixes."""

    #: Whether it stays accurate where least squares is too ill-conditioned for double precision.
    is_regularized = False
    #: Whether the fit is linear in the values, so that it has a bias and is scored at every size.
    is_linear = False
    #: Whether it is least squares in the space, so that the lower bound on the error applies.
    is_unbiased = True
    #: Whether it estimates the target's projection, so that without noise that bound applies too.
    estimates_projection = False
    #: The number of passes over the samples, at O(μ²) per sample, for estimating job runtimes.
    sample_pass_count = 0
    #: Whether the fit is known to lie in the space, so that its error needs no further quadrature.
    fits_in_space = True

    @cached_property
    def fit_seconds(self) -> list[float]:
        """The CPU time of each fit. For a linear learner, one fit covers all prefixes."""
        return []

    @staticmethod
    def estimate_fit_seconds(sample_count: int) -> float:
        """Return the CPU seconds to fit and score one checkpoint, beyond `sample_pass_count`."""
        return 0.0

    @staticmethod
    def count_fit_floats(parameter_count: int, input_count: int, sample_count: int) -> float:
        """Return the doubles that a fit holds, beyond those of least squares."""
        return 0.0

    @staticmethod
    def validate_size(space: Space, sample_count: int) -> None:
        """Raise InputError if the learner cannot fit `sample_count` samples."""
        return

    @abstractmethod
    def fit_model(self, data: TrainingData) -> Any:
        """Return an object with `predict`, which is a `Model` for the least squares learners."""

    def get_weights(self, data: TrainingData) -> Array:
        """Return each sample's weight, which is 1 unless this learner uses the method's weights."""
        return np.ones(len(data.points))

    def compute_prefix_errors(
        self,
        data: TrainingData,
        data_source: DataSource,
        sample_counts: Array,
        is_checkpoint: Array,
    ) -> Array:
        """Return the squared bias and the squared error of the fit to each prefix of `data`.

        Parameters
        ----------
        data : TrainingData
            All the samples of the trial.
        data_source : DataSource
            The source that computes the test error.
        sample_counts : ndarray of shape (n,)
            The lengths of the prefixes, in ascending order.
        is_checkpoint : ndarray of bool, of shape (n,)
            The prefixes whose error is required.

        Returns
        -------
        ndarray of shape (n, 2)
            The bias in column 0 and the error in column 1, with NaN where not computed. By
            default only the error is computed, by refitting at each checkpoint.
        """
        errors = np.full((len(sample_counts), 2), np.nan)
        for index in np.flatnonzero(is_checkpoint):
            start_time = time.process_time()
            model = self.fit_model(data.take_prefix(sample_counts[index]))
            self.fit_seconds.append(time.process_time() - start_time)
            if isinstance(model, Model | _CoefficientModel) and model.space is data.space:
                errors[index, 1] = data_source.compute_coefficient_errors(model.coefficients)
            else:
                errors[index, 1] = data_source.compute_function_error(
                    build_predictor(model, data.space)
                )
        return errors


class ProjectionLearner(StudyLearner):
    """Generalized least squares under the true noise covariance (projection learning)."""

    is_linear = True
    _penalty = 0.0

    @override
    def fit_model(self, data: TrainingData) -> Model:
        assert data.values is not None
        return fit(data.space, data.points, data.values, data.noise, rescale=not data.is_noisy)

    @override
    def compute_prefix_errors(
        self,
        data: TrainingData,
        data_source: DataSource,
        sample_counts: Array,
        is_checkpoint: Array,
    ) -> Array:
        """Return the squared bias and error of every prefix, regardless of `is_checkpoint`.

        If the noise-free values are unknown, as in a pool, the bias column repeats the error.
        """
        assert data.values is not None
        noiseless_values = data_source.evaluate_noiseless(data.points)
        if noiseless_values is None:
            noiseless_values = data.values
        # The error of the fit to the noise-free values is the bias.
        responses = np.column_stack([noiseless_values, data.values])
        start_time = time.process_time()
        row_provider, standard_deviations, responses = self._whiten_system(data, responses)
        fits = iter_prefix_coefficients(
            row_provider, standard_deviations, responses, sample_counts, self._penalty
        )
        errors = [data_source.compute_coefficient_errors(coefficients) for coefficients in fits]
        self.fit_seconds.append(time.process_time() - start_time)
        return np.reshape(errors, (-1, 2))

    def _whiten_system(
        self, data: TrainingData, responses: Array
    ) -> tuple[BasisRowProvider, Array, Array]:
        """Return the rows, noise standard deviations and responses of an uncorrelated system."""
        row_provider = data.noise.transform_rows_to_innovations(
            lambda row_slice: data.space.rows(data.points[row_slice])
        )
        return (
            row_provider,
            data.noise.innovation_standard_deviations,
            data.noise.transform_to_innovations(responses),
        )


class OrdinaryLeastSquaresLearner(ProjectionLearner):
    """Least squares with the weights of `get_weights`, which ignores the noise covariance."""

    @override
    def fit_model(self, data: TrainingData) -> Model:
        """Return the fit to the samples of positive weight, with an estimated noise level."""
        assert data.values is not None
        weights = self.get_weights(data)
        is_used = weights > 0
        return fit(
            data.space,
            data.points[is_used],
            data.values[is_used],
            1 / weights[is_used],
            rescale=True,
        )

    @override
    def _whiten_system(
        self, data: TrainingData, responses: Array
    ) -> tuple[BasisRowProvider, Array, Array]:
        """Return the rows and responses times the root weights, with unit standard deviations."""
        root_weights = np.sqrt(self.get_weights(data))[:, None]

        def compute_weighted_rows(row_slice: slice) -> Array:
            return data.space.rows(data.points[row_slice]) * root_weights[row_slice]

        return compute_weighted_rows, np.ones(len(root_weights)), responses * root_weights

    def compute_variance(self, data: TrainingData) -> float:
        """Return tr(XQXᵀ), where X maps values to coefficients and Q is the noise covariance.

        This is the integrated variance of the fit, and 0 in a noise-free study. Singular values up
        to `RANK_TOLERANCE` times the largest are dropped.
        """
        root_weights = np.sqrt(self.get_weights(data))
        left_vectors, singular_values, _, inverse_singular_values = self._compute_filtered_svd(
            data.space.rows(data.points), root_weights
        )
        is_nonzero = singular_values > RANK_TOLERANCE * singular_values[0]
        variances = data.noise.propagate_variances(left_vectors.T[is_nonzero] * root_weights)
        noise_scale = 1.0 if data.is_noisy else 0.0
        return float(noise_scale * inverse_singular_values[is_nonzero] ** 2 @ variances)

    def _compute_filtered_svd(
        self, rows: Array, root_weights: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Return U, s and Vᵀ of the weighted rows, and the Tikhonov inverse s / (s² + penalty)."""
        left_vectors, singular_values, right_vectors = np.linalg.svd(
            rows * root_weights[:, None], full_matrices=False
        )
        denominators = singular_values**2 + self._penalty
        inverse_singular_values = np.divide(
            singular_values, denominators, np.zeros_like(singular_values), where=denominators > 0
        )
        return left_vectors, singular_values, right_vectors, inverse_singular_values


class WeightedLeastSquaresLearner(OrdinaryLeastSquaresLearner):
    """Least squares with the weights that the sampling method returned."""

    @override
    def get_weights(self, data: TrainingData) -> Array:
        """Return the method's weights, or raise InputError if it returned none."""
        if data.weights is None:
            raise InputError("the learner is weighted, but the method returned no weights")
        return data.weights


class RidgeLearner(OrdinaryLeastSquaresLearner):
    """Ridge regression: minimizes the residual sum of squares plus `penalty` times ‖f̂‖²."""

    is_regularized = True
    is_unbiased = False

    def __init__(self, penalty: float = 1.0) -> None:
        self._penalty = require_positive_number(penalty, "penalty")

    @override
    def fit_model(self, data: TrainingData) -> Model:
        rows = data.space.rows(data.points)
        left_vectors, singular_values, right_vectors, inverse_singular_values = (
            self._compute_filtered_svd(rows, np.ones(len(rows)))
        )
        covariance_factor = right_vectors.T * inverse_singular_values
        coefficients = covariance_factor @ (data.values @ left_vectors)
        residual_dof = len(rows) - inverse_singular_values @ singular_values
        return Model(
            data.space,
            coefficients,
            covariance_factor,
            null_basis=covariance_factor[:, :0],
            rss=compute_squared_frobenius_norm(data.values - rows @ coefficients),
            dof=round(residual_dof),
            is_noise_estimated=True,
            is_posterior=True,
        )


class ReweightedLearner(StudyLearner):
    """Feasible weighted least squares, with the variance function from `estimate_noise`."""

    sample_pass_count = 20

    @override
    def fit_model(self, data: TrainingData) -> Model:
        """Return the weighted fit, or the unweighted one if m ≤ μ or an estimated variance is 0."""
        assert data.values is not None
        space = data.space
        points = data.points
        variances = np.zeros(1)  # Without a positive estimate, the fit is unweighted.
        if len(points) > space.dimension:
            variances = estimate_noise(space, points, data.values)(points)
        return fit(space, points, data.values, variances if variances.all() else 1.0, rescale=True)


class SurrogateLearner(StudyLearner):
    """The whole prediction of `fit_surrogate`, which estimates the noise."""

    is_regularized = True
    is_unbiased = False
    fits_in_space = False

    @staticmethod
    @override
    def estimate_fit_seconds(sample_count: int) -> float:
        return 0.1 + 0.03 * sample_count

    @staticmethod
    @override
    def count_fit_floats(parameter_count: int, input_count: int, sample_count: int) -> float:
        return count_ensemble_floats(parameter_count, input_count, sample_count)

    @staticmethod
    @override
    def validate_size(space: Space, sample_count: int) -> None:
        check_sample_limit(space, sample_count)

    @override
    def fit_model(self, data: TrainingData) -> Any:
        assert data.values is not None
        return Surrogate(data.original_space, data.error_region, data.points, data.values, None)


class ProjectedSurrogateLearner(SurrogateLearner):
    """The surrogate's projection on the space.

    It is generalized least squares, with the rest of the target as noise whose covariance is
    estimated, and with an estimated prior on the coefficients.
    """

    fits_in_space = True
    estimates_projection = True

    @staticmethod
    @override
    def estimate_fit_seconds(sample_count: int) -> float:
        return 0.05 + 0.005 * sample_count

    @override
    def fit_model(self, data: TrainingData) -> _CoefficientModel:
        surrogate = super().fit_model(data)
        coefficients = project_function(data.error_region, data.space, surrogate.predict)
        return _CoefficientModel(data.space, coefficients)


class UserDefinedLearner(StudyLearner):
    """A user's `function(space, x, y, **options)`, which may also take `noise` and `weights`.

    It returns μ coefficients, a function of the points, or a model that has `predict`.
    """

    is_regularized = True
    is_unbiased = False
    fits_in_space = False

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        signature = PluginSignature.from_function(
            function, "learner", ("space", "x", "y"), ("noise", "weights")
        )
        signature.check_options(options)
        self._function = function
        self._requested_names = signature.requested_names
        self._options = options

    @override
    def fit_model(self, data: TrainingData) -> Any:
        space = data.space
        keyword_arguments = data.build_keyword_arguments(["y", *self._requested_names])
        x = space.export_points(data.points).copy()
        y = keyword_arguments.pop("y")
        result = self._function(space, x, y, **keyword_arguments, **self._options)
        if hasattr(result, "predict"):
            return result
        if callable(result):
            return _FunctionModel(result)
        if result is None or np.shape(result) != (space.dimension,):
            raise InputError(
                f"a learner must return {space.dimension} coefficients, a function of the points, "
                f"or a model that has `predict`, not {type(result).__name__} "
                f"of shape {np.shape(result)}"
            )
        return _CoefficientModel(space, require_finite_array(result, "the learner's result"))


@dataclass(frozen=True)
class _FunctionModel:
    """A model whose predictions are those of a function that a user's learner returned."""

    predict: Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class _CoefficientModel:
    """A model that has only its coefficients."""

    space: Space
    coefficients: Array

    def predict(self, x: ArrayLike) -> Array:
        """Return the basis expansion evaluated at the points `x`."""
        return evaluate_expansion(self.space, self.space.validate_points(x), self.coefficients)


LEARNER_CLASSES: dict[str, type[StudyLearner]] = {
    "projection": ProjectionLearner,
    "ols": OrdinaryLeastSquaresLearner,
    "reweighted": ReweightedLearner,
    "weighted": WeightedLeastSquaresLearner,
    "ridge": RidgeLearner,
    "gls": ProjectedSurrogateLearner,
    "surrogate": SurrogateLearner,
}


def create_learner(user_code: UserCodeLoader, name: str, **options: Any) -> StudyLearner:
    """Return the built-in learner `name`, or a user's `module:function`, with its `options`."""
    if ":" in name:
        return UserDefinedLearner(user_code.load_function(name), options)
    if name not in LEARNER_CLASSES:
        raise build_unknown_name_error("learner", name, LEARNER_CLASSES)
    PluginSignature.from_function(LEARNER_CLASSES[name], "learner").check_options(options)
    return LEARNER_CLASSES[name](**options)


def get_learner_class(name: str) -> type[StudyLearner]:
    """Return the class of the learner called `name`, which may be a user's `module:function`."""
    return LEARNER_CLASSES.get(name, UserDefinedLearner)


def build_predictor(model: Any, space: Space) -> Callable[[Points], Array]:
    """Return `model.predict` as a function of internal points, with its output validated."""

    def predict_values(points: Points) -> Array:
        values = require_finite_array(
            model.predict(space.export_points(points).copy()), "the learner's prediction"
        )
        if values.size != len(points):
            raise InputError(
                "the learner's model must predict one value for each point, "
                f"but returned {values.size} values for {len(points)} points"
            )
        return values.ravel()

    return predict_values
