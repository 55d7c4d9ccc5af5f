"""The orthogonal projection of a function on a space, by least squares on quadrature nodes.

It is exact for a function of the space. Of the rest, a fraction of at most about μ/node_count of
the squared norm leaks into the μ coefficients.
"""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.regression.least_squares import fit
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.integration.control_variates import PilotProjector, evaluate_on_nodes
from trigdesign.spaces.integration.quasi_monte_carlo import ReplicatedRule

# The rule has at least this many nodes per input up to a limit, and this many per parameter.
_NODES_PER_INPUT, _MAX_BASE_NODE_COUNT = 2**12, 2**14
_NODES_PER_PARAMETER = 48


@singledispatch
def project_function(region: Domain, space: Space, function: Callable[[Points], Array]) -> Array:
    """Return the coefficients that best approximate `function` under the measure of `region`."""
    base_count = min(_NODES_PER_INPUT * space.input_count, _MAX_BASE_NODE_COUNT)
    min_count = max(base_count, _NODES_PER_PARAMETER * space.dimension)
    rule = ReplicatedRule(region, 1 << (min_count - 1).bit_length())
    return PilotProjector(space, rule).project_values(evaluate_on_nodes(space, rule, function))


@project_function.register
def _project_on_pool(
    region: PoolDomain, space: Space, function: Callable[[Points], Array]
) -> Array:
    return np.asarray(fit(space, region.points, function(region.points)).coefficients)
