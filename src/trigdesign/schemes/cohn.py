"""Variance-reduction active learning (Cohn, 1994), with the variance averaged at random points.

It needs an invertible information matrix from the first step, so that starts as `ridge` times
the identity. The ridge is used for choosing only, and not in the fit.
"""

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.schemes._common.definition import MethodDefinition
from trigdesign.schemes._common.option_types import PositiveCount, PositiveFloat
from trigdesign.schemes._sequential.base import SequentialSettings
from trigdesign.schemes._sequential.greedy import build_greedy_design
from trigdesign.schemes._sequential.reference_points import ReferencePointSampler
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain


def sample_points(
    space: Space,
    size: int,
    rng: np.random.Generator,
    region: Domain,
    noise: NoiseLike,
    candidates: PositiveCount = 3,
    references: PositiveCount = 30,
    ridge: PositiveFloat = 1e-2,
    fixed_references: bool = False,
) -> Points:
    """Take the best of `candidates` random points at each step, scored at `references` others.

    The references are redrawn at each step, as Cohn does, unless `fixed_references` is set.
    """
    # The error counts on the whole domain or pool, even if samples are restricted to windows.
    error_region = region if isinstance(region, PoolDomain) else space.error_region or space.domain
    reference_sampler = ReferencePointSampler(
        space, error_region, rng.spawn(1)[0], references, fixed_references
    )
    noise = resolve_noise(noise, space, size, region)
    settings = SequentialSettings(space, size, region, noise, ridge, reference_sampler)
    return build_greedy_design(settings, rng, candidates)


METHOD = MethodDefinition(sample_points, color="#029E73", supports_pools=True)
