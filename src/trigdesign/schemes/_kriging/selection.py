"""Selection of candidates that minimize the posterior variance of a function's coefficients.

Observing candidate i lowers that variance by its gain ‖cᵢ‖²/vᵢ. Here cᵢ is the posterior covariance
of its value with the coefficients, and vᵢ that value's posterior variance. Points are added
greedily, by a blocked, pivoted Cholesky factorization, and then improved by Fedorov exchanges
(docs/mathematics.md, "The robust design"). There are n candidates, m points and μ parameters.
"""

import numpy as np

from trigdesign._utils.arrays import UNDERFLOW_FLOOR, Array, compute_squared_norms, get_blas_routine
from trigdesign.schemes._kriging.residual_kernels import ResidualKernel

# The prior variance of a coefficient, relative to the omitted terms. It is nearly flat.
_COEFFICIENT_VARIANCE = 1e3
# A block chooses among this many of the best candidates, whose covariances fit in the cache.
_SHORTLIST_SIZE = 192
# It ends when the best gain in it is below this fraction of the best one that it left out.
_MIN_RELATIVE_GAIN = 0.9
# Until the rank is full, all gains are nearly the prior's and that test never ends a block. It then
# takes at most the shortlist, or the missing rank, divided by this.
_RANK_BLOCK_DIVISOR = 8
# This fraction of a value's variance is added as noise, which bounds the condition numbers.
_MIN_RELATIVE_NOISE = 1e-9
# A posterior variance is at least this fraction of the prior one, below which it is rounding error.
_MIN_VARIANCE = 1e-13
# An exchange must raise a point's gain by this fraction of it, or of 1/m if that is smaller. The
# variance is about 1, and the gain of a point that the rank depends on is nearly the prior's.
_MIN_RELATIVE_IMPROVEMENT = 0.01


class CandidatePrior:
    """The joint prior of the candidates' values and the coefficients.

    Each value is scaled to a variance of 1. That changes no gain, and keeps the matrices well
    conditioned where the basis is large, as it is in the tails of a distribution.

    Parameters
    ----------
    rows : ndarray of shape (n, μ)
        The orthonormal basis at the candidates.
    kernel : ResidualKernel
        The prior of the rest of the function.
    noise_variances : ndarray of shape (n,)
        The noise at the candidates, relative to the omitted terms.
    """

    def __init__(self, rows: Array, kernel: ResidualKernel, noise_variances: Array) -> None:
        variances = _COEFFICIENT_VARIANCE * compute_squared_norms(rows)
        variances += kernel.variances + noise_variances
        self.candidate_count = len(rows)
        self._scales = 1 / np.sqrt((1 + _MIN_RELATIVE_NOISE) * variances + UNDERFLOW_FLOOR)
        self._rows = rows
        self._kernel = kernel
        self._noise_variances = noise_variances + _MIN_RELATIVE_NOISE * variances

    def compute_coefficient_covariances(self) -> Array:
        """Return the covariance of each value with the coefficients, with shape (n, μ)."""
        covariances = _COEFFICIENT_VARIANCE * self._rows + self._kernel.projections
        return np.ascontiguousarray(covariances * self._scales[:, None])

    def compute_covariances(self, indices: Array, is_square: bool = False) -> Array:
        """Return the covariances of the values at `indices` with all, or with each other."""
        columns = indices if is_square else slice(None)
        covariances = self._kernel.compute_covariances(indices, columns)
        covariances += (_COEFFICIENT_VARIANCE * self._rows[indices]) @ self._rows[columns].T
        positions = np.arange(len(indices))
        diagonal = positions, positions if is_square else indices
        covariances[diagonal] += self._noise_variances[indices]
        covariances *= self._scales[indices, None] * self._scales[columns]
        return covariances


def select_greedily(prior: CandidatePrior, fixed_count: int, size: int) -> Array:
    """Return the first `fixed_count` indices, and `size` more, each with nearly the best gain."""
    total_count = fixed_count + size
    cross_covariances = prior.compute_coefficient_covariances()
    variances = np.ones(prior.candidate_count)
    factor = np.empty((total_count, len(variances)))
    selected = np.zeros(0, int)
    while (count := len(selected)) < total_count:
        if count < fixed_count:
            block = np.arange(fixed_count)
        else:
            gains = compute_squared_norms(cross_covariances) / variances.clip(_MIN_VARIANCE)
            gains[selected] = -1
            ranking = np.argsort(-gains, kind="stable")[: len(gains) - count]
            shortlist, others = np.split(ranking, [_SHORTLIST_SIZE])
            covariances = prior.compute_covariances(shortlist, is_square=True)
            shortlist_factor = factor[:count, shortlist]
            covariances -= shortlist_factor.T @ shortlist_factor
            min_gain = _MIN_RELATIVE_GAIN * gains[others[:1]].sum()
            max_count = total_count - count
            if (missing_rank := cross_covariances.shape[1] - count) > 0:
                rank_limit = min(missing_rank, _SHORTLIST_SIZE) // _RANK_BLOCK_DIVISOR
                max_count = min(max_count, max(rank_limit, 1))
            block = shortlist[
                _select_block(covariances, cross_covariances[shortlist], min_gain, max_count)
            ]
        covariances = prior.compute_covariances(block) - factor[:count, block].T @ factor[:count]
        whitener = _compute_inverse_square_root(covariances[:, block])
        new_rows = np.matmul(whitener, covariances, out=factor[count : count + len(block)])
        _subtract_product(cross_covariances, new_rows.T, whitener @ cross_covariances[block])
        variances -= compute_squared_norms(new_rows.T)
        selected = np.append(selected, block)
    return selected


def exchange_points(prior: CandidatePrior, selected: Array, fixed_count: int) -> Array:
    """Return `selected` after one sweep that replaces each free point by the best candidate."""
    selected = selected.copy()
    covariances = prior.compute_covariances(selected)
    whitener = _compute_inverse_square_root(covariances[:, selected])
    precision = whitener.T @ whitener
    whitened = whitener @ covariances
    # Row s holds the weight of point s in the prediction at each candidate.
    weights = whitener.T @ whitened
    variances = 1 - compute_squared_norms(whitened.T)
    prior_cross_covariances = prior.compute_coefficient_covariances()
    selected_cross_covariances = prior_cross_covariances[selected]
    cross_covariances = prior_cross_covariances - whitened.T @ (
        whitener @ selected_cross_covariances
    )
    squared_norms = compute_squared_norms(cross_covariances)
    for position in range(fixed_count, len(selected)):
        # Without this point, each candidate's moments grow by its weight times that point's.
        removed_variance = 1 / precision[position, position]
        removed_weights = precision[position] * removed_variance
        removed_cross_covariance = removed_weights @ selected_cross_covariances
        removed_norm = removed_cross_covariance @ removed_cross_covariance
        removed_influences = weights[position].copy()
        reduced_variances = (variances + removed_influences**2 * removed_variance).clip(
            _MIN_VARIANCE
        )
        products = cross_covariances @ removed_cross_covariance
        gains = squared_norms + removed_influences * (
            2 * products + removed_influences * removed_norm
        )
        gains /= reduced_variances
        gains[selected] = -1
        best = gains.argmax()
        removed_gain = removed_norm / removed_variance
        min_improvement = _MIN_RELATIVE_IMPROVEMENT * min(removed_gain, 1 / len(selected))
        if gains[best] <= removed_gain + min_improvement:
            continue
        # The removal and the addition are one rank-two update.
        new_weights = weights[:, best] - removed_influences[best] * removed_weights
        new_weights[position] = 0
        new_row = prior.compute_covariances(best[None])[0]
        gain_factors = (new_row - new_weights @ covariances) / reduced_variances[best]
        new_cross_covariance = (
            cross_covariances[best] + removed_influences[best] * removed_cross_covariance
        )
        new_weights[position] = -1
        directions = np.array([removed_weights, new_weights])
        candidate_factors = np.array([removed_influences, gain_factors])
        _subtract_product(weights, directions.T, candidate_factors)
        _subtract_product(
            cross_covariances,
            candidate_factors.T,
            np.array([-removed_cross_covariance, new_cross_covariance]),
        )
        _subtract_product(
            precision, directions.T / [removed_variance, -reduced_variances[best]], directions
        )
        variances = reduced_variances - gain_factors**2 * reduced_variances[best]
        squared_norms = compute_squared_norms(cross_covariances)
        selected[position], covariances[position] = best, new_row
        selected_cross_covariances[position] = prior_cross_covariances[best]
    return selected


def _select_block(
    covariances: Array, cross_covariances: Array, min_gain: float, max_count: int
) -> list[int]:
    """Return up to `max_count` greedy positions in a shortlist; after the first, with `min_gain`.

    `covariances` is overwritten. The cross covariances enter only through their Gram matrix.
    """
    gram = cross_covariances @ cross_covariances.T
    positions: list[int] = []
    # A squared norm that has fallen this far is mostly rounding error, so the block ends.
    min_norms = np.sqrt(_MIN_VARIANCE) * gram.diagonal()
    while len(positions) < min(len(gram), max_count):
        variances = covariances.diagonal().clip(_MIN_VARIANCE)
        gains = gram.diagonal() / variances
        gains[positions] = -np.inf
        best = int(gains.argmax())
        if positions and (gains[best] < min_gain or gram[best, best] < min_norms[best]):
            break
        positions.append(best)
        slopes = covariances[best] / variances[best]
        offsets = gram[best] - gram[best, best] / 2 * slopes
        _subtract_product(gram, np.array([slopes, offsets]).T, np.array([offsets, slopes]))
        _subtract_product(covariances, slopes[:, None], slopes[None] * variances[best])
    return positions


def _compute_inverse_square_root(covariance: Array) -> Array:
    """Return W with WᵀW equal to the inverse of `covariance`, floored at `_MIN_VARIANCE`."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return np.asarray((eigenvectors / np.sqrt(eigenvalues.clip(_MIN_VARIANCE))).T)


def _subtract_product(matrix: Array, left: Array, right: Array) -> None:
    """Subtract `left` @ `right` from the C-contiguous `matrix` in place, without a temporary."""
    gemm = get_blas_routine("gemm", matrix.dtype)
    gemm(-1.0, right.T, left.T, 1.0, matrix.T, overwrite_c=True)
