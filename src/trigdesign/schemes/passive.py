"""Passive learning: simple random sampling."""

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign.schemes._common.definition import MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(space: Space, size: int, rng: np.random.Generator, region: Domain) -> Points:
    """Return independent points of the inputs' distribution, or distinct random rows of a pool."""
    return region.random(rng, size)


METHOD = MethodDefinition(sample_points, color="#949494", supports_pools=True)
