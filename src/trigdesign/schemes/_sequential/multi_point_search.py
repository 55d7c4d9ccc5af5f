"""Multi-point search (P2 Figure 1): at each step, the best of a few random candidates.

P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning, whose stage 1 lasts until
full rank. K(x, x) is the squared norm of the basis row at x, and ψ̃(x) its squared distance from
the span of the samples' rows.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.linalg.block_greedy import find_first_minimum
from trigdesign.schemes._sequential.base import SequentialDesign
from trigdesign.spaces.domains.domain import Domain

# Stage 1 stops redrawing after this many draws per candidate.
_MAX_DRAWS_PER_CANDIDATE = 1000
# Limits the memory that a block of steps takes for Cohn's reference points.
_MAX_REFERENCES_PER_BLOCK = 2**16


class MultiPointSearch:
    """Greedy selection among uniformly random candidates.

    The candidates come from one stream, so the points do not depend on how steps are blocked.

    Parameters
    ----------
    region, rng
        Where the candidates are drawn, and their generator.
    candidate_count
        The number of candidates per step, P2's c.
    threshold, floor
        In stage 1, a candidate is redrawn unless its ψ̃ is above `threshold` and above `floor`
        times K(x, x).
    """

    def __init__(
        self,
        region: Domain,
        rng: np.random.Generator,
        candidate_count: int,
        threshold: float = 0.0,
        floor: float = 0.0,
    ) -> None:
        self._region = region
        self._rng = rng
        self._redraw_rng = rng.spawn(1)[0]
        self._candidate_count = candidate_count
        self._threshold = threshold
        self._floor = floor
        self._queued_candidates = np.zeros((0, candidate_count, region.input_count))

    def complete_design(self, design: SequentialDesign) -> Points:
        """Choose the remaining points of `design`, and return all its points."""
        steps_per_block = design.candidate_block_size // self._candidate_count
        if design.reference_sampler:
            max_steps = _MAX_REFERENCES_PER_BLOCK // design.reference_sampler.points_per_step
            steps_per_block = min(steps_per_block, max_steps)
        while design.remaining_count:
            step_count = min(max(steps_per_block, 1), design.remaining_count)
            candidates = self._get_next_candidates(step_count)
            taken_count = design.add_best_candidates(candidates, self._threshold, self._floor)
            if not taken_count:
                self._take_single_step(design, candidates[0])
            self._queued_candidates = self._queued_candidates[max(taken_count, 1) :]
        return design.points

    def _get_next_candidates(self, step_count: int) -> Array:
        """Return the candidates of the next steps, and leave them in the queue.

        The shape is (`step_count`, candidates, inputs). Missing candidates are drawn first.
        """
        missing_count = step_count - len(self._queued_candidates)
        if missing_count > 0:
            drawn = self._region.random(self._rng, missing_count * self._candidate_count)
            drawn = drawn.reshape(missing_count, self._candidate_count, self._region.input_count)
            self._queued_candidates = np.concatenate([self._queued_candidates, drawn])
        return self._queued_candidates[:step_count]

    def _take_single_step(self, design: SequentialDesign, candidates: Points) -> None:
        """Add the best of one step's `candidates`, where `add_best_candidates` took no step.

        It works under any noise, and in stage 1 it redraws candidates whose ψ̃ is too small.
        """
        if not design.is_full_rank:
            candidates = self._draw_rank_increasing_candidates(design, candidates)
        costs = design.compute_candidate_costs(candidates)
        design.add_point(candidates[find_first_minimum(costs.tolist())])

    def _draw_rank_increasing_candidates(
        self, design: SequentialDesign, candidates: Points
    ) -> Points:
        """Return up to `candidate_count` candidates, redrawing those whose ψ̃ is too small.

        If draws pass the threshold but none passes the floor, the floor is disabled from then on.
        If none passes the threshold either, the result is the one draw with the largest ψ̃.
        """
        space, count = design.space, self._candidate_count

        def is_acceptable(points: Points, residuals: Array) -> Array:
            diagonal: Array | int = space.dimension
            if not space.has_constant_leverage:
                diagonal = design.evaluate_kernel_diagonal(points)
            return np.asarray(residuals > np.maximum(self._threshold, self._floor * diagonal))

        residuals = design.compute_squared_null_residuals(candidates)
        accepted = is_acceptable(candidates, residuals)
        max_draw_count = _MAX_DRAWS_PER_CANDIDATE * count
        while np.count_nonzero(accepted) < count and len(candidates) < max_draw_count:
            new_points = self._region.random(self._redraw_rng, len(candidates))
            new_residuals = design.compute_squared_null_residuals(new_points)
            candidates = np.vstack([candidates, new_points])
            residuals = np.r_[residuals, new_residuals]
            accepted = np.r_[accepted, is_acceptable(new_points, new_residuals)]
        if not accepted.any():
            accepted = residuals > self._threshold
            if not accepted.any():
                return candidates[[residuals.argmax()]]
            self._floor = 0.0  # ψ̃ is below the floor in the whole region, and it never increases.
        return candidates[accepted][:count]
