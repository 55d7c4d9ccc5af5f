"""Point exchange for a minimax criterion, by evaluating a shortlist of replacements directly.

A maximum has no closed form for the decrease from an exchange, so its p-norm approximation is
evaluated for the candidates that a linearization ranks highest. It assumes independent noise.
"""

from typing import Any, override

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.criteria.base import compute_smooth_maximum
from trigdesign.designs.problem.batched_linalg import (
    compute_information,
    evaluate_sensitivity,
    invert_information,
    is_singular,
    multiply_rows,
)
from trigdesign.designs.search.exchange.base import AnnealableExchangeRule

# The exponent of the p-norm: for the shortlist, while annealing, and otherwise only to break ties.
_SHORTLIST_NORM_EXPONENT = 8.0
_ANNEALING_NORM_EXPONENT = 60.0
_DESCENT_NORM_EXPONENT = 3e3
# With this ridge, a design without one of its points keeps half its digits even if it is singular.
_REMOVAL_RIDGE = 1e-8
# The operations that the shortlist of one point may take, and its minimum length.
_MAX_SHORTLIST_FLOPS = 4e6
_MIN_SHORTLIST_LENGTH = 6
#: A sweep visits at most this many points.
MAX_VISITS_PER_SWEEP = 64


class NonsmoothExchange(AnnealableExchangeRule):
    """Remove each distinct point in turn, and add the candidate with the lowest p-norm."""

    @override
    def start_sweep(self) -> list[int]:
        """Return up to `MAX_VISITS_PER_SWEEP` distinct points' indices, by allowed increase.

        The point with the largest allowed increase is first.
        """
        self._norm_exponent = (
            _ANNEALING_NORM_EXPONENT if self._is_annealing else _DESCENT_NORM_EXPONENT
        )
        self._information = self._problem.fixed_information + compute_information(self.design.rows)
        self._value = self._compute_norm(invert_information(self._information.copy()))
        order = np.argsort(-self._allowed_increases, kind="stable")
        _, first_indices = np.unique(self.design.points[order], return_index=True, axis=0)
        return list(order[np.sort(first_indices)][:MAX_VISITS_PER_SWEEP].tolist())

    @override
    def exchange_point(self, index: int) -> bool:
        design, pool = self.design, self._pool
        other_points = np.delete(design.points, index, 0)
        is_allowed = self._problem.spacing.count_conflicts(pool.points, other_points) == 0
        candidates = np.flatnonzero(is_allowed & (pool.points != design.points[index]).any(1))
        if not len(candidates):
            return False
        reduced_information = self._information - compute_information(design.rows[[index]])
        pool_index = candidates[self._find_best_row(reduced_information, pool.rows[candidates])]
        information = reduced_information + compute_information(pool.rows[[pool_index]])
        covariance = invert_information(information.copy())
        value = self._compute_norm(covariance)
        if not value < self._value * (1 + self._allowed_increases[index]):
            return False
        # A singular design is accepted only as a large step away from a worse one.
        if value >= self._value / 2 and is_singular(information, covariance).any():
            return False
        design.replace_point(index, pool, pool_index)
        self._information, self._value = information, value
        return True

    def _compute_norm(self, covariance: Array) -> Any:
        """Return the p-norm of the criterion's components, with the exponent of this sweep."""
        criterion = self._problem.criterion
        return criterion.compute_linearization(covariance, self._norm_exponent).smoothed_value

    def _find_best_row(self, reduced_information: Array, rows: Array) -> int:
        """Return the index of the row that is best to add to `reduced_information`.

        If evaluating all `rows` exceeds `_MAX_SHORTLIST_FLOPS`, only a shortlist is compared.
        """
        criterion = self._problem.criterion
        covariance = invert_information(reduced_information, _REMOVAL_RIDGE)
        products = multiply_rows(rows, covariance)
        gains = products / np.sqrt(1 + np.vecdot(products, rows))[..., None]
        shortlist = np.arange(len(rows))
        length = max(int(_MAX_SHORTLIST_FLOPS / criterion.flop_estimate), _MIN_SHORTLIST_LENGTH)
        if length < len(rows):
            linearization = criterion.compute_linearization(
                invert_information(self._information.copy()), _SHORTLIST_NORM_EXPONENT
            )
            sensitivities = evaluate_sensitivity(np.asarray(linearization.gram_matrix), gains)
            shortlist = np.argpartition(sensitivities, -length)[-length:]
        covariances = covariance - gains[shortlist, ..., None] * gains[shortlist, ..., None, :]
        components = criterion.compute_components(covariances)
        norms, _, _ = compute_smooth_maximum(components, components, self._norm_exponent)
        return int(shortlist[np.argmin(norms)])
