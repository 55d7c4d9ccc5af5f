"""Two-stage greedy sampling (P2 Figure 1).

Each step takes the candidate that gives the lowest J. In stage 1, which lasts until the design
matrix has rank μ, only candidates that increase the rank are considered.

P2 is Sugiyama and Ogawa's paper on two-stage incremental active learning. J is the integrated
variance of the fit, μ the number of parameters, and K(x, x) the squared norm of the basis row at x.
"""

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign.linalg.square_root_rls import ROW_SPACE_TOLERANCE
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.schemes._common.definition import MethodDefinition
from trigdesign.schemes._common.option_types import NonNegativeFloat, PositiveCountOrAll
from trigdesign.schemes._sequential.base import SequentialSettings
from trigdesign.schemes._sequential.greedy import build_greedy_design
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    noise: NoiseLike,
    candidates: PositiveCountOrAll = 3,
    threshold: NonNegativeFloat = 0.0,
    floor: bool = True,
) -> Points:
    """Take the best of `candidates` random points at each step, or with "all" of the region.

    In stage 1, a candidate is redrawn if ψ̃(x), its squared null-space residual, is at or below
    `threshold`. With `floor`, so is one whose ψ̃ is below 1e-20 of K(x, x), which only
    `Trigonometric` and `Legendre` on one input can tell from zero.
    """
    settings = SequentialSettings(space, size, region, resolve_noise(noise, space, size, region))
    candidate_count = None if isinstance(candidates, str) else candidates
    relative_floor = ROW_SPACE_TOLERANCE**2 if floor else 0.0
    return build_greedy_design(settings, rng, candidate_count, threshold, relative_floor)


def _is_random(candidates: int | str, **options: object) -> bool:
    """Return whether the method draws candidates, which it does unless `candidates` is "all"."""
    return candidates != "all"


METHOD = MethodDefinition(sample_points, color="#D55E00", supports_pools=True, is_random=_is_random)
