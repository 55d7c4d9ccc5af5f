"""The scrambled Sobol sequence (Owen, 1997), mapped to the inputs' distribution."""

import numpy as np
from scipy.stats import qmc  # A lazy import would count as the time of the first design.

from trigdesign._utils.arrays import Points
from trigdesign.schemes._common.definition import MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(space: Space, size: int, rng: np.random.Generator, region: Domain) -> Points:
    """Return the first `size` points. Each power of two of them is evenly stratified."""
    sequence = qmc.Sobol(space.input_count, rng=rng)
    return region.from_unit(sequence.random_base2((size - 1).bit_length())[:size])


METHOD = MethodDefinition(sample_points, color="#8C6D31")
