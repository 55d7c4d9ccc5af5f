"""Replicates of μ equispaced points (P1 Theorem 3): nested, and optimal at each multiple of μ.

For other sets of frequencies the points are the smallest rank-1 lattice found.

P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces, and μ is
the number of parameters.
"""

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign._utils.errors import InputError
from trigdesign.schemes._common.definition import MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.frequencies import Frequencies


def sample_points(space: Frequencies, size: int) -> Points:
    """Return the points of the space's lattice in cyclic order."""
    nodes = space.lattice()
    return nodes[np.arange(size) % len(nodes)]


def _validate_settings(space: Space, size: int, region: Domain) -> None:
    """Raise InputError unless `space` is a `Frequencies` space and `region` is unrestricted."""
    if region.is_restricted or not isinstance(space, Frequencies):
        raise InputError("replicated needs a trigonometric space, and the whole of its domain")


METHOD = MethodDefinition(sample_points, color="#0173B2", validate_settings=_validate_settings)
