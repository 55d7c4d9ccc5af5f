"""Stratified sampling, which on several inputs is Latin hypercube sampling. It is not nested."""

import numpy as np

from trigdesign._utils.arrays import Points
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import DesignSizes
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(
    space: Space, size: int, rng: np.random.Generator, region: Domain, sizes: DesignSizes = None
) -> Points:
    """Return one uniformly random point in each of `size` equal strata of every input.

    `sizes` is unused here: it sets the budgets of a study.
    """
    strata = np.column_stack([rng.permutation(size) for _ in range(space.input_count)])
    return region.from_unit((strata + rng.random(strata.shape)) / size)


METHOD = MethodDefinition(
    sample_points,
    color="#999933",
    list_budgets=list_default_budgets,
    cost=MethodCost(linear_nanoseconds=100),
)
