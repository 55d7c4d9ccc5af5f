"""The population-mean cosinor of several subjects (Nelson, Tong, Lee and Halberg, 1979).

Each subject is fitted separately by least squares. The population coefficients are the mean of
those fits, and their covariance comes from the variation between subjects. The subjects are assumed
independent, and no model of the noise within a subject is needed. `fit_rhythm` uses this method
when `subjects` is set.

μ is the number of parameters, and m the number of samples.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, compute_squared_norms
from trigdesign._utils.errors import InputError
from trigdesign.regression.inference.distributions import compute_wald_p_value
from trigdesign.regression.inference.significance import compute_squared_mahalanobis
from trigdesign.regression.model import Model
from trigdesign.rhythms.dataset import RhythmDataset
from trigdesign.spaces.base import Space


class PopulationFit(NamedTuple):
    """The mean of the per-subject fits, with its covariance and its test.

    Attributes
    ----------
    model : Model
        The mean coefficients. Its `rss` is that of all samples about the mean curve.
    covariance_factors : ndarray of shape (series, μ, subjects)
        Factors F such that FFᵀ is the covariance of the mean coefficients.
    p_values : ndarray of shape (series,)
        The p-values of Hotelling's T² test.
    subject_count : int
        The number of distinct subjects.
    """

    model: Model
    covariance_factors: Array
    p_values: Array
    subject_count: int


def fit_population(
    dataset: RhythmDataset, space: Space, subject_labels: ArrayLike, is_tested: Array
) -> PopulationFit:
    """Return the mean of the per-subject fits in `space`.

    Raises `InputError` unless there are at least 2 subjects, and more than tested coefficients.

    Parameters
    ----------
    dataset : RhythmDataset
        The samples of all subjects.
    space : Space
        The model, which must be identifiable from the samples of every single subject.
    subject_labels : array_like of shape (m,)
        The subject of each sample.
    is_tested : ndarray of shape (μ,)
        The mask of the coefficients whose population mean is zero under the null hypothesis.
    """
    labels, subject_indices = np.unique(np.asarray(subject_labels, str), return_inverse=True)
    term_count = int(is_tested.sum())
    subject_count = len(labels)
    if subject_count <= max(term_count, 1):
        raise InputError(
            f"a population-mean rhythm of {term_count} terms needs more subjects than that, and at "
            f"least 2; there are {subject_count}"
        )

    sort_order = np.argsort(subject_indices, kind="stable")
    samples_by_subject = np.split(sort_order, np.bincount(subject_indices).cumsum()[:-1])
    subject_fits = [
        _fit_subject(dataset, space, sample_indices, str(label))
        for sample_indices, label in zip(samples_by_subject, labels, strict=True)
    ]
    # The axes are series, coefficient and subject.
    coefficients = np.stack([fit.reshape(space.dimension, -1).T for fit in subject_fits], -1)
    means = coefficients.mean(-1)
    centered_coefficients = coefficients - means[..., None]
    covariance_factors = centered_coefficients / np.sqrt(subject_count * (subject_count - 1))

    pooled_model = dataset.fit_model(space)
    mean_coefficients = means.T.reshape(pooled_model.coefficients.shape)
    fitted_values = dataset.build_whitened_design_matrix(space) @ mean_coefficients
    rss = compute_squared_norms((dataset.whitened_values - fitted_values).T)
    model = replace(
        pooled_model, coefficients=mean_coefficients, rss=rss if rss.ndim else float(rss)
    )
    p_values = _compute_hotelling_p_values(means[:, is_tested], covariance_factors[:, is_tested])
    return PopulationFit(model, covariance_factors, p_values, subject_count)


def _fit_subject(dataset: RhythmDataset, space: Space, sample_indices: Array, label: str) -> Array:
    """Return the coefficients of one subject. An `InputError` includes its `label`."""
    try:
        return dataset.select_samples(sample_indices).fit_identifiable_model(space).coefficients
    except InputError as error:
        raise InputError(f"subject {label!r} cannot be fitted by itself: {error}") from None


def _compute_hotelling_p_values(means: Array, covariance_factors: Array) -> Array:
    """Return each series' p-value of Hotelling's T² test that `means` is zero.

    `means` has shape (series, terms), and `covariance_factors` (series, terms, subjects). The
    p-value is NaN for a singular covariance, or if there are no terms.
    """
    term_count, subject_count = covariance_factors.shape[1:]
    p_values = np.full(len(means), np.nan)
    if term_count:
        has_full_rank = np.linalg.matrix_rank(covariance_factors) == term_count
        covariances = covariance_factors @ covariance_factors.mT
        t_squared = compute_squared_mahalanobis(means[has_full_rank], covariances[has_full_rank])
        dof = subject_count - term_count
        p_values[has_full_rank] = compute_wald_p_value(
            t_squared * dof / (subject_count - 1), term_count, dof
        )
    return p_values
