"""Equispaced points (P1 Theorem 2): optimal at every size from μ, but a new design at each.

On several inputs it is a lattice with the same property. On windows or an interval it is the
uniform grid that people use by default, which is not optimal there.

P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric polynomial spaces, and μ is
the number of parameters.
"""

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError
from trigdesign.noise.base import Noise
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.trigonometric import Trigonometric


def sample_points(space: Space, size: int, region: Domain) -> Points:
    """Return `size` equispaced points. They include both ends of a region that is not periodic."""
    if isinstance(space, Trigonometric) and not region.is_restricted:
        return space.build_equispaced_points(size)
    fractions = np.arange(size) / size if region.wraparound_mask[0] else np.linspace(0, 1, size)
    return region.uniform_domain.from_unit(fractions[:, None])


def _validate_settings(space: Space, size: int, region: Domain) -> None:
    """Raise InputError for several inputs, unless the space is `Trigonometric`."""
    if space.input_count > 1 and not isinstance(space, Trigonometric):
        raise InputError(
            "equispaced needs one input, or the trigonometric space; "
            f"this space has {space.input_count} inputs"
        )


def _list_budgets(space: Space, size: int) -> range:
    """Return every sample count from 1 to `size`."""
    return range(1, size + 1)


def _compute_curve(space: Space, size: int, region: Domain, noise: Noise) -> Array | None:
    """Return the integrated variance of the design of each size from 1 to `size`.

    Returns None on windows, for unequal or correlated noise, or if the space has no closed form.
    """
    is_white_noise = noise.is_independent and not (noise.is_point_dependent or noise.is_per_sample)
    if region.is_restricted or not is_white_noise:
        return None
    variances = space.compute_equispaced_variances(np.arange(1, size + 1))
    return None if variances is None else variances * noise.evaluate_variances(region.lower)


METHOD = MethodDefinition(
    sample_points,
    color="#56B4E9",
    list_budgets=_list_budgets,
    validate_settings=_validate_settings,
    compute_curve=_compute_curve,
    cost=MethodCost(factorization_seconds=4e-11, is_rebuilt_at_every_size=True),
)
