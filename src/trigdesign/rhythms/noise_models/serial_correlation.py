"""The family of serially correlated noise models along one time axis.

The residuals are decomposed into orthogonal bands of three kinds:

1. the contrasts among replicates, which are the samples at one time;
2. the Haar wavelet contrasts of each fine level, until at most 64 cells of consecutive times
   remain;
3. the eigenvectors of a random walk's covariance among those cells, with the fit projected out.

The first two kinds are the fine bands. Every variance component is nearly diagonal in the bands, so
their likelihood approximates the restricted likelihood (REML), at a cost of O(m). See "Noise
models" in docs/mathematics.md.

μ is the number of parameters, and m the number of samples. `family` defines components, bands and
energies.
"""

import math
from functools import cached_property, lru_cache
from typing import override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.rhythms.noise_models.family import (
    MIN_BAND_DEGREES_OF_FREEDOM,
    NoiseModelFamily,
    NoiseModelGrid,
)
from trigdesign.rhythms.noise_models.markov_sums import (
    HaarVariances,
    compute_contrast_factors,
    compute_quadratic_forms,
    split_pairs,
)
from trigdesign.rhythms.noise_models.serial_prior import SerialVarianceComponents

# The cells are treated with dense matrices, whose cost is cubic in this count.
_MAX_CELL_COUNT = 64
# With more distinct times, the band variances are estimated from a subsample of this size.
_MAX_EXACT_TIME_COUNT = 2**14
# Past that size, a component is not evaluated if it has at most this fraction of every band's
# variance.
_NEGLIGIBLE_VARIANCE_FRACTION = 0.02
# A direction among the cells is projected out if the fit absorbs more than this fraction of it.
_MAX_LEVERAGE = 0.05
# This bounds the memory of the components that are evaluated together.
_MAX_BATCH_ENTRY_COUNT = 2**20


class CorrelationAxis:
    """The band decomposition along one axis, as far as it does not depend on the fitted model.

    Parameters
    ----------
    times : ndarray of shape (m,)
        The coordinate of each sample, in any order, with at least two distinct values.

    Attributes
    ----------
    distinct_times : ndarray
        The sorted distinct values of `times`.
    replicate_counts : ndarray
        The number of samples at each distinct time, as floats.
    sample_count : int
        The total number of samples.
    components : SerialVarianceComponents
        The variance components for these times.
    model_grid : NoiseModelGrid
        Their mixtures, with the prior.
    level_count : int
        The number of Haar levels between the distinct times and the cells.
    """

    def __init__(self, times: Array) -> None:
        is_unsorted = (np.diff(times) < 0).any()
        self._sort_order = np.argsort(times, kind="stable") if is_unsorted else None
        sorted_times = times if self._sort_order is None else times[self._sort_order]
        self._replicate_starts = np.flatnonzero(np.diff(sorted_times, prepend=-np.inf))
        self.distinct_times = sorted_times[self._replicate_starts]
        self.replicate_counts = np.diff(self._replicate_starts, append=len(times)).astype(float)
        self.sample_count = len(times)
        self.components = SerialVarianceComponents(self.distinct_times, len(times))
        self.model_grid: NoiseModelGrid = self.components.build_model_grid()
        self.level_count = _count_halvings(len(self.distinct_times), _MAX_CELL_COUNT)

    def sum_replicates(self, columns: Array) -> Array:
        """Return the sums of the (m, k) `columns` at each distinct time, with shape (k, times)."""
        sorted_columns = columns if self._sort_order is None else columns[self._sort_order]
        if len(self.distinct_times) < self.sample_count:
            return np.add.reduceat(sorted_columns, self._replicate_starts).T
        return sorted_columns.T

    def decompose_columns(self, columns: Array, first_level: int = 0) -> tuple[Array, Array]:
        """Return the Haar decomposition of each column.

        Parameters
        ----------
        columns : ndarray of shape (m, k)
            The vectors to decompose.
        first_level : int, default 0
            The Haar levels below this one are skipped, and get an energy of zero.

        Returns
        -------
        fine_energies : ndarray of shape (k, 1 + level_count)
            The sum of squares among the replicates, and then at each Haar level.
        cell_sums : ndarray of shape (k, cells)
            The sum in each cell, divided by the square root of the cell's sample count.
        """
        time_count = len(self.distinct_times)
        sums = self.sum_replicates(columns)
        energies = np.zeros((len(sums), 1 + self.level_count))
        if time_count < self.sample_count:
            total_energies = np.einsum("ij,ij->j", columns, columns)
            energies[:, 0] = (total_energies - sums**2 @ (1 / self.replicate_counts)).clip(0)
        if first_level:
            sums = np.add.reduceat(sums.T, np.arange(0, time_count, 2**first_level)).T
        factors_by_level, cell_sizes = self._contrast_factors_and_cell_sizes
        for level in range(first_level, self.level_count):
            left_factors, right_factors = factors_by_level[level]
            left_sums, right_sums = split_pairs(sums)
            contrasts = left_sums * left_factors - right_sums * right_factors
            energies[:, 1 + level] = np.einsum("ij,ij->i", contrasts, contrasts)
            sums = left_sums + right_sums
        return energies, sums / np.sqrt(cell_sizes)

    @property
    def fine_band_sizes(self) -> Array:
        """The number of contrasts among the replicates, and then at each Haar level."""
        time_count = len(self.distinct_times)
        pair_counts = [math.ceil(time_count / 2**level) // 2 for level in range(self.level_count)]
        return np.array([self.sample_count - time_count, *pair_counts])

    @cached_property
    def component_variances(self) -> tuple[Array, Array]:
        """Each component's variance in the fine bands, and its covariance among the cells.

        The shapes are (components, 1 + level_count) and (components, cells, cells). With more than
        `_MAX_EXACT_TIME_COUNT` distinct times, both are approximations from a subsample.
        """
        time_count = len(self.distinct_times)
        component_indices = np.arange(self.components.component_count)
        # A long axis is divided into blocks of consecutive times. A short one has blocks of size 1.
        block_level_count = _count_halvings(time_count, _MAX_EXACT_TIME_COUNT)
        block_size = 2**block_level_count

        # The levels within a block are estimated from an equispaced subsample of the blocks.
        block_count = time_count // block_size
        sampled_block_count = min(block_count, _MAX_EXACT_TIME_COUNT // block_size)
        sampled_blocks = np.linspace(0, block_count - 1, sampled_block_count).astype(int)
        time_indices = np.add.outer(sampled_blocks * block_size, np.arange(block_size)).ravel()
        leaf_sizes = self.replicate_counts[time_indices]
        within_blocks = HaarVariances.from_leaves(
            self.compute_transition_correlations(
                component_indices, self.distinct_times[time_indices]
            ),
            leaf_sizes=leaf_sizes,
            leaf_variances=leaf_sizes**2,
            level_count=block_level_count,
        )
        mean_correlations = np.mean(
            within_blocks.node_variances / within_blocks.node_sizes**2, -1, keepdims=True
        )

        # At the higher levels, each block is a leaf at its first time, with that mean correlation
        # among its samples.
        leaf_sizes = np.add.reduceat(self.replicate_counts, np.arange(0, time_count, block_size))
        between_blocks = HaarVariances.from_leaves(
            self.compute_transition_correlations(
                component_indices, self.distinct_times[::block_size], stride=block_size
            ),
            leaf_sizes=leaf_sizes,
            leaf_variances=mean_correlations * leaf_sizes**2,
            level_count=self.level_count - block_level_count,
        )

        replicate_variances = np.zeros((len(component_indices), 1))
        fine_variances = np.hstack(
            [
                replicate_variances,
                within_blocks.contrast_variances,
                between_blocks.contrast_variances,
            ]
        )
        cell_covariances = between_blocks.compute_node_covariances()
        cell_sizes = between_blocks.node_sizes
        self.components.rescale_random_walk(component_indices, fine_variances, 0.0)
        self.components.rescale_random_walk(
            component_indices, cell_covariances, np.sqrt(np.outer(cell_sizes, cell_sizes))
        )
        # Component 0 is white noise, which is the identity in any orthonormal basis.
        fine_variances[0] = 1.0
        cell_covariances[0] = np.eye(len(cell_sizes))
        return fine_variances, cell_covariances

    def compute_transition_correlations(
        self, component_indices: Array, times: Array, stride: int = 1
    ) -> Array:
        """Return each component's correlation between each of `times` and its predecessor.

        `times` holds every `stride`-th distinct time. The result has shape (components, times).
        """
        gaps = np.diff(times, prepend=times[0])
        return self.components.compute_transition_correlations(component_indices, gaps, stride)

    @cached_property
    def _contrast_factors_and_cell_sizes(self) -> tuple[list[tuple[Array, Array]], Array]:
        """The `compute_contrast_factors` of each Haar level, and the sample count of each cell."""
        factors_by_level = []
        node_sizes = self.replicate_counts
        for _ in range(self.level_count):
            factors_by_level.append(compute_contrast_factors(node_sizes))
            node_sizes = np.add(*split_pairs(node_sizes))
        return factors_by_level, node_sizes


def get_correlation_axis(times: Array) -> CorrelationAxis:
    """Return the axis of `times`, from a cache if there are at most `_MAX_EXACT_TIME_COUNT`.

    The cache serves series that are fitted one at a time at the same times.
    """
    if len(times) > _MAX_EXACT_TIME_COUNT:
        return CorrelationAxis(times)
    return _get_cached_axis(times.tobytes())


@lru_cache(maxsize=4)
def _get_cached_axis(time_bytes: bytes) -> CorrelationAxis:
    return CorrelationAxis(np.frombuffer(time_bytes))


class SerialCorrelationFamily(NoiseModelFamily):
    """The noise models along one axis, with the bands of one fit's residuals.

    Parameters
    ----------
    axis : CorrelationAxis
        The axis along which the noise is correlated.
    basis : ndarray of shape (m, μ)
        An orthonormal basis of the columns of the whitened design matrix.
    """

    def __init__(self, axis: CorrelationAxis, basis: Array) -> None:
        self._axis = axis
        self._basis = basis
        self.model_grid = axis.model_grid
        time_count = len(axis.distinct_times)
        if time_count > _MAX_EXACT_TIME_COUNT:
            self.negligible_fraction = _NEGLIGIBLE_VARIANCE_FRACTION

        # The fit takes a negligible fraction of the degrees of freedom of the finest levels.
        first_level = _count_halvings(time_count, _MAX_EXACT_TIME_COUNT * basis.shape[1])
        fine_leverages, cell_basis = axis.decompose_columns(basis, first_level)
        fine_dof = axis.fine_band_sizes - fine_leverages.sum(0)
        self._is_fine_band_used = fine_dof > MIN_BAND_DEGREES_OF_FREEDOM

        # Each eigenvector of the random walk that is nearly orthogonal to the fit is one band.
        fine_variances, cell_covariances = axis.component_variances
        left_vectors, singular_values, _ = np.linalg.svd(cell_basis.T)
        complement = left_vectors[:, np.count_nonzero(singular_values**2 > _MAX_LEVERAGE) :]
        walk_covariance = cell_covariances[axis.components.random_walk_index]
        eigenvectors = np.linalg.eigh(complement.T @ walk_covariance @ complement)[1]
        self._cell_contrasts = complement @ eigenvectors
        cell_variances = np.sum(cell_covariances @ self._cell_contrasts * self._cell_contrasts, 1)

        self.band_degrees_of_freedom = np.r_[
            fine_dof[self._is_fine_band_used], np.ones(complement.shape[1])
        ]
        self.band_variances = np.hstack(
            [fine_variances[:, self._is_fine_band_used], cell_variances]
        )

    @override
    def compute_band_energies(self, residuals: Array) -> Array:
        """Return the (series, bands) energies: the fine bands, and then the cell contrasts."""
        fine_energies, cell_sums = self._axis.decompose_columns(residuals)
        cell_energies = (cell_sums @ self._cell_contrasts) ** 2
        return np.hstack([fine_energies[:, self._is_fine_band_used], cell_energies])

    @override
    def compute_covariances(self, component_indices: Array) -> Array:
        axis = self._axis
        basis_sums = np.ascontiguousarray(axis.sum_replicates(self._basis))
        entry_count = len(component_indices) * basis_sums.size
        batch_count = min(len(component_indices), 1 + entry_count // _MAX_BATCH_ENTRY_COUNT)
        batch_covariances = []
        for batch in np.array_split(component_indices, batch_count):
            correlations = axis.compute_transition_correlations(batch, axis.distinct_times)
            batch_covariances.append(compute_quadratic_forms(correlations, basis_sums))
        covariances = np.concatenate(batch_covariances)
        column_totals = basis_sums.sum(1)
        axis.components.rescale_random_walk(
            component_indices, covariances, np.outer(column_totals, column_totals)
        )
        return covariances


def _count_halvings(count: int, limit: int) -> int:
    """Return how often `count` must be halved, rounding up, to be at most `limit`."""
    return max(0, math.ceil(math.log2(count / limit)))
