"""The interface between a family of noise models and the Bayesian average over them.

A *component* is a covariance matrix K of the m samples, with a mean diagonal of 1. Component 0 is
the identity. A *model* is a weighted sum of components. A *band* is a subspace of the residuals in
which every component is nearly a multiple of the identity, and its *energy* is the residual sum of
squares in that subspace.

μ is the number of parameters of the fit.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array

#: A band's mean square divides by its degrees of freedom, so a band with fewer is omitted, or its
#: degrees of freedom are raised to this value.
MIN_BAND_DEGREES_OF_FREEDOM = 1e-3


class NoiseModelGrid(NamedTuple):
    """A discrete prior over noise models. Model 0 is white noise.

    Attributes
    ----------
    component_weights : ndarray of shape (models, components)
        The weight of each variance component in each model.
    prior_probabilities : ndarray of shape (models,)
        The prior probability of each model.
    """

    component_weights: Array
    prior_probabilities: Array

    def scale_prior_odds(self, factor: float) -> NoiseModelGrid:
        """Return the grid with each model's odds against white noise multiplied by `factor`."""
        weights = np.r_[self.prior_probabilities[0], factor * self.prior_probabilities[1:]]
        return self._replace(prior_probabilities=weights / weights.sum())


class NoiseModelFamily(ABC):
    """The noise models for one fit, with its residual space split into nearly independent bands.

    Attributes
    ----------
    model_grid : NoiseModelGrid
        The models and their prior.
    band_degrees_of_freedom : ndarray of shape (bands,)
        The residual degrees of freedom in each band.
    band_variances : ndarray of shape (components, bands)
        The expected mean square of each component in each band.
    negligible_fraction : float
        A component with at most this fraction of every band's variance need not be evaluated.
    """

    model_grid: NoiseModelGrid
    band_degrees_of_freedom: Array
    band_variances: Array
    negligible_fraction = 0.0

    @abstractmethod
    def compute_band_energies(self, residuals: Array) -> Array:
        """Return the band energies of the (m, series) `residuals`, with shape (series, bands)."""

    @abstractmethod
    def compute_covariances(self, component_indices: Array) -> Array:
        """Return QᵀKQ for each listed component K, with shape (components, μ, μ).

        Q is the fit's orthonormal basis. `component_indices` must not include white noise.
        """
