"""Metrics: the optional scalar scores that a trial records in addition to J and the error.

J is the integrated variance of the fit, m the number of samples and μ the number of parameters. A
is the design matrix, of shape (m, μ), and Q the covariance of the noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError, build_unknown_name_error
from trigdesign._utils.signatures import PluginSignature
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.simulation.data_sources import DataSource
from trigdesign.study.simulation.learners import StudyLearner, TrainingData, build_predictor

# A singular value below this fraction of the largest has fewer than three accurate digits.
_SINGULAR_VALUE_TOLERANCE = 1e-13
# The parameters that a user's metric may declare after `space` and `x`.
_OPTIONAL_PARAMETERS = ("y", "model", "weights", "noise")


@dataclass(frozen=True)
class TrialCheckpoint:
    """A prefix of a trial's samples, with the lazily computed results that metrics share."""

    data: TrainingData
    learner: StudyLearner
    data_source: DataSource | None

    @cached_property
    def model(self) -> Any:
        """The learner's fit to the prefix."""
        return self.learner.fit_model(self.data)

    @cached_property
    def design_matrix(self) -> Array:
        """The basis evaluated at the points of the prefix, of shape (m, μ)."""
        return self.data.space.rows(self.data.points)


class TrialMetric(NamedTuple):
    """A function of a checkpoint, and whether it requires observed values or a fitted model."""

    evaluator: Callable[[TrialCheckpoint], float]
    needs_values: bool = False
    needs_fit: bool = False


def _compute_singular_values(rows: Array) -> Array | None:
    """Return the singular values of `rows`, or None if it is numerically rank deficient.

    That is the case if it has fewer rows than columns, or if its smallest singular value is at most
    `_SINGULAR_VALUE_TOLERANCE` times its largest.
    """
    singular_values = np.linalg.svd(rows, compute_uv=False)
    has_full_rank = (
        len(singular_values) == rows.shape[1]
        and singular_values[-1] > _SINGULAR_VALUE_TOLERANCE * singular_values[0]
    )
    return singular_values if has_full_rank else None


def _compute_condition_number(checkpoint: TrialCheckpoint) -> float:
    """Return the 2-norm condition number of the design matrix under the learner's weights.

    It is inf if the weighted matrix is numerically rank deficient.
    """
    root_weights = np.sqrt(checkpoint.learner.get_weights(checkpoint.data))
    singular_values = _compute_singular_values(checkpoint.design_matrix * root_weights[:, None])
    return np.inf if singular_values is None else float(singular_values[0] / singular_values[-1])


def _compute_log_determinant(checkpoint: TrialCheckpoint) -> float:
    """Return the D-criterion ln det(AᵀQ⁻¹A), or −inf if A is numerically rank deficient.

    A pool row counts only once. In a noise-free study, Q is the noise model at unit level. Raises
    InputError if a sample with a nonzero row has zero noise variance, given the earlier samples.
    """
    noise = checkpoint.data.noise
    row_provider = noise.transform_rows_to_innovations(checkpoint.design_matrix.__getitem__)
    rows = row_provider(slice(None))
    standard_deviations = noise.innovation_standard_deviations
    selection = standard_deviations > 0
    region = checkpoint.data_source.region if checkpoint.data_source else None
    if isinstance(region, PoolDomain):
        # A pool row that is selected again adds no information.
        selection = region.find_first_occurrences(checkpoint.data.points)
    elif rows[~selection].any():
        raise InputError("log_det needs noise in every sample: an exact one makes it infinite")
    whitened_rows = rows[selection] / standard_deviations[selection, None]
    singular_values = _compute_singular_values(whitened_rows)
    return -np.inf if singular_values is None else float(2 * np.log(singular_values).sum())


def _compute_max_error(checkpoint: TrialCheckpoint) -> float:
    """Return the maximum absolute error of the fit, against the target or the holdout labels."""
    assert checkpoint.data_source is not None
    predictor = build_predictor(checkpoint.model, checkpoint.data.space)
    return checkpoint.data_source.compute_max_error(predictor)


BUILTIN_METRICS = {
    "condition": TrialMetric(_compute_condition_number),
    "log_det": TrialMetric(_compute_log_determinant),
    "max_error": TrialMetric(_compute_max_error, needs_values=True, needs_fit=True),
}


def create_metric(user_code: UserCodeLoader, reference: str) -> TrialMetric:
    """Return the metric for `reference`, a built-in name or a user's `module:function`.

    A user's metric raises InputError when it is evaluated, unless it returns one number other than
    NaN.
    """
    if ":" not in reference:
        if reference not in BUILTIN_METRICS:
            raise build_unknown_name_error("metric", reference, BUILTIN_METRICS)
        return BUILTIN_METRICS[reference]
    function = user_code.load_function(reference)
    signature = PluginSignature.from_function(
        function, "metric", ("space", "x"), _OPTIONAL_PARAMETERS
    )
    # A metric has no options in the config, so any other required parameter is an error.
    for name in signature.required_option_names:
        raise build_unknown_name_error(f"argument of {reference}:", name, _OPTIONAL_PARAMETERS)
    requested_names = signature.requested_names
    needs_fit = "model" in requested_names

    def evaluate_metric(checkpoint: TrialCheckpoint) -> float:
        data = checkpoint.data
        keyword_arguments = data.build_keyword_arguments(requested_names)
        if needs_fit:
            keyword_arguments["model"] = checkpoint.model
        x = data.space.export_points(data.points).copy()
        value = np.asarray(function(data.space, x, **keyword_arguments))
        if value.size != 1 or value.dtype.kind not in "fiub" or np.isnan(value).any():
            raise InputError(f"{reference} must return one number, which may be inf, not {value}")
        return float(value.item())

    return TrialMetric(
        evaluate_metric, needs_values=needs_fit or "y" in requested_names, needs_fit=needs_fit
    )


def compute_truncated_variance(data: TrainingData, cutoffs: list[float]) -> Array:
    """Return J of the truncated-SVD estimator, one entry for each of `cutoffs`.

    J is the sum of uᵀQu / s² over the singular values s of A and their left singular vectors u.
    Terms with s² below the cutoff are omitted, so a cutoff is an absolute threshold on the
    eigenvalues of AᵀA. J is 0 in a noise-free study.
    """
    left_vectors, singular_values, _ = np.linalg.svd(
        data.space.rows(data.points), full_matrices=False
    )
    noise_scale = 1.0 if data.is_noisy else 0.0
    noise_variances = data.noise.propagate_variances(left_vectors.T) * noise_scale
    masks = [singular_values**2 >= cutoff for cutoff in cutoffs]
    return np.array([(noise_variances[mask] / singular_values[mask] ** 2).sum() for mask in masks])
