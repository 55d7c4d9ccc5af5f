"""The interface of a design that is built one point at a time.

P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning. J is the integrated
variance of the fit, μ the number of parameters, and K(x, x) the squared norm of the basis row at x.
ψ̃(x) is the squared distance of that row from the span of the samples' rows.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.noise.base import Noise
from trigdesign.schemes._common.christoffel_density import evaluate_kernel_diagonal
from trigdesign.schemes._sequential.reference_points import ReferencePointSampler
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


class SequentialSettings(NamedTuple):
    """What a sequential design minimizes, where, and for how many steps."""

    space: Space
    size: int
    region: Domain
    #: Noise that is given as an array belongs to the steps: entry i is that of the i-th sample.
    noise: Noise
    #: The information matrix starts as this multiple of the identity.
    ridge: float = 0.0
    #: If set, the mean variance at its points is minimized in place of J (Cohn's criterion).
    reference_sampler: ReferencePointSampler | None = None


class SequentialDesign(ABC):
    """The state of a greedy design, which depends on the chosen points and not on their values.

    Stage 1 of P2's scheme lasts until the design matrix has rank μ, and stage 2 follows.
    """

    #: The number of candidates, over all steps, that `add_best_candidates` should get at once.
    candidate_block_size: int

    def __init__(self, settings: SequentialSettings) -> None:
        self.space = settings.space
        self.region = settings.region
        self.noise = settings.noise
        self.ridge = settings.ridge
        self.reference_sampler = settings.reference_sampler
        self.points = np.zeros((settings.size, settings.space.input_count))
        self.sample_count = 0

    @property
    def remaining_count(self) -> int:
        """The number of points that are still to be chosen."""
        return len(self.points) - self.sample_count

    def evaluate_noise_variances(self, candidates: Array) -> Array:
        """Return the noise variances, with shape (steps, candidates), from the next step on.

        `candidates` has shape (steps, candidates, inputs).
        """
        step_count, candidate_count, input_count = candidates.shape
        steps = np.arange(self.sample_count, self.sample_count + step_count).repeat(candidate_count)
        variances = self.noise.evaluate_variances(candidates.reshape(-1, input_count), steps)
        return variances.reshape(step_count, candidate_count)

    def record_points(self, points: Points) -> None:
        """Append points to `self.points`, after the state has been updated with them."""
        self.points[self.sample_count : self.sample_count + len(points)] = points
        self.sample_count += len(points)

    def evaluate_kernel_diagonal(self, candidates: Points) -> Array:
        """Return K(x, x) at each candidate."""
        return evaluate_kernel_diagonal(self.space, candidates)

    @property
    @abstractmethod
    def is_full_rank(self) -> bool:
        """Whether stage 1 has ended."""

    @abstractmethod
    def compute_squared_null_residuals(self, candidates: Points) -> Array:
        """Return P2's ψ̃(x), the squared distance of each basis row from the span of the samples'.

        It is zero where it is too small to distinguish from rounding error.
        """

    @abstractmethod
    def compute_candidate_costs(self, candidates: Points) -> Array:
        """Return a cost for each candidate, in the order of J with it as the next sample.

        With a `reference_sampler`, each call draws references and uses Cohn's criterion instead.
        """

    @abstractmethod
    def add_point(self, point: Array) -> None:
        """Take the next sample at `point`, which has shape (inputs,)."""

    @abstractmethod
    def add_best_candidates(self, candidates: Array, threshold: float, floor: float) -> int:
        """Take the best candidate of each step, and return the number of steps taken.

        `candidates` has shape (steps, candidates, inputs). In stage 1, it stops before a step with
        a candidate whose ψ̃ may not be above both `threshold` and `floor` times K(x, x).
        """

    @abstractmethod
    def complete_by_global_search(self) -> Points:
        """Take the best point of the whole region at each remaining step, and return all points."""
