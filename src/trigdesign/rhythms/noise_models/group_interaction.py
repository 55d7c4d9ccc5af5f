"""The family of noise models with a random group-by-rhythm interaction.

Each group's harmonic coefficients deviate independently from the common ones. The residuals form
two bands: the subspace that a separate rhythm for each group would fit, and its complement. The
family is used when `offsets` defines several groups. See "Noise models" in docs/mathematics.md.

μ is the number of parameters, m the number of samples, and q the number of tested coefficients.
`family` defines components, bands and energies.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, compute_squared_frobenius_norm
from trigdesign.rhythms.noise_models.family import (
    MIN_BAND_DEGREES_OF_FREEDOM,
    NoiseModelFamily,
    NoiseModelGrid,
)

# The total prior probability of an interaction. White noise gets the remainder.
_INTERACTION_PRIOR = 0.15
# The grid of the interaction's variance in its band, relative to that of the white noise.
_VARIANCE_RATIOS = 2.0 ** np.arange(-1, 27)
# Each doubling of that ratio multiplies the prior by this factor.
_PRIOR_DECAY = 0.7
# A direction with a lower singular value is not identifiable within a group. The maximum is 1.
_RANK_TOLERANCE = 1e-6


class GroupInteractionFamily(NoiseModelFamily):
    """Mixtures of white noise (component 0) and the interaction (component 1).

    Parameters
    ----------
    group_indices : ndarray of shape (m,)
        The group of each sample.
    basis : ndarray of shape (m, μ)
        An orthonormal basis of the columns of the whitened design matrix.
    tested_directions : ndarray of shape (μ, q)
        Orthonormal directions in that basis, along which the groups may differ.
    """

    def __init__(self, group_indices: Array, basis: Array, tested_directions: Array) -> None:
        sample_count, dimension = basis.shape
        tested_columns = basis @ tested_directions
        # For each group, its sample indices and an orthonormal basis of the tested columns there.
        self._group_bases: list[tuple[Array, Array]] = []
        # These are QᵀKQ and QᵀPQ, where Q is `basis`, K is the interaction's covariance, and P is
        # the projector onto the group bases.
        covariance = np.zeros((dimension, dimension))
        projected_gram = np.zeros((dimension, dimension))
        sort_order = np.argsort(group_indices, kind="stable")
        group_starts = np.flatnonzero(np.diff(group_indices[sort_order])) + 1
        for sample_indices in np.split(sort_order, group_starts):
            left_vectors, singular_values, _ = np.linalg.svd(
                tested_columns[sample_indices], full_matrices=False
            )
            group_basis = left_vectors[:, singular_values > _RANK_TOLERANCE]
            self._group_bases.append((sample_indices, group_basis))
            loadings = basis[sample_indices].T @ tested_columns[sample_indices]
            covariance += loadings @ loadings.T
            projections = group_basis.T @ basis[sample_indices]
            projected_gram += projections.T @ projections

        total_rank = sum(group_basis.shape[1] for _, group_basis in self._group_bases)
        interaction_dof = total_rank - projected_gram.trace()
        complement_dof = sample_count - dimension - interaction_dof
        self.band_degrees_of_freedom = np.array([interaction_dof, complement_dof]).clip(
            MIN_BAND_DEGREES_OF_FREEDOM
        )

        # The interaction's expected energy in its band, after the fit is projected out.
        total_variance = compute_squared_frobenius_norm(tested_columns)
        expected_energy = total_variance - 2 * covariance.trace()
        expected_energy += np.sum(projected_gram * covariance)
        # K is normalized to a mean diagonal of 1.
        normalization = sample_count / total_variance
        self._covariance = covariance * normalization
        band_variance = max(normalization * expected_energy / self.band_degrees_of_freedom[0], 1.0)
        self.band_variances = np.array([[1.0, 1.0], [band_variance, 0.0]])

        priors = _PRIOR_DECAY ** np.arange(len(_VARIANCE_RATIOS))
        priors *= _INTERACTION_PRIOR / priors.sum()
        interaction_weights = np.r_[0, _VARIANCE_RATIOS / band_variance]
        white_weights = np.ones_like(interaction_weights)
        self.model_grid = NoiseModelGrid(
            component_weights=np.column_stack([white_weights, interaction_weights]),
            prior_probabilities=np.r_[1 - priors.sum(), priors],
        )

    @override
    def compute_band_energies(self, residuals: Array) -> Array:
        """Return the energies in the interaction's band and in its complement, as two columns."""
        interaction_energies = sum(
            np.sum((group_basis.T @ residuals[sample_indices]) ** 2, 0)
            for sample_indices, group_basis in self._group_bases
        )
        complement_energies = (np.sum(residuals**2, 0) - interaction_energies).clip(0)
        return np.column_stack([interaction_energies, complement_energies])

    @override
    def compute_covariances(self, component_indices: Array) -> Array:
        """Return the interaction's covariance in the fit's basis, once for each listed index."""
        return np.tile(self._covariance, (len(component_indices), 1, 1))
