"""The exact optimal design that `design` finds for each sample count. It is not nested."""

from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError
from trigdesign.criteria.base import Criterion
from trigdesign.criteria.prediction_variance import At
from trigdesign.criteria.registry import resolve_criterion
from trigdesign.designs.exact_design import design
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._common.definition import MethodCost, MethodDefinition
from trigdesign.schemes._common.option_types import DesignSizes, PositiveFloat
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.features import Features
from trigdesign.spaces.numerics.narrow_features import build_search_grid


def sample_points(
    space: Space,
    size: int,
    region: Domain,
    noise: NoiseLike,
    effort: PositiveFloat = 1.0,
    sizes: DesignSizes = None,
    criterion: Any = "I",
) -> Array:
    """Return the points of `design`. A list of points as the `criterion` denotes `At`.

    Serial correlation is ignored, and other correlated noise is optimized on a grid. A pool is
    treated as having equal noise. `sizes` is unused here: it sets the budgets of a study.
    """
    objective = _parse_criterion(criterion)
    if isinstance(region, PoolDomain):
        return _select_from_pool(space, size, region, effort, objective)
    noise = resolve_noise(noise, space, region=region)
    if noise.has_serial_correlation:  # A design is a set, with no order for that to depend on.
        noise = noise.uncorrelated_noise
    candidates = None
    if not (noise.is_independent or noise.is_per_sample):  # The search needs a finite set.
        density = int(np.ceil((4 * size / np.prod(space.resolution)) ** (1 / space.input_count)))
        grid = build_search_grid(space, region, noise.variance_function, density)
        candidates = region.map_to_user_windows(grid)
    plan = design(
        space,
        size,
        candidates=candidates,
        within=region.windows,
        noise=noise,
        effort=effort,
        criterion=objective,
    )
    return plan.points


def _select_from_pool(
    space: Space, size: int, pool: PoolDomain, effort: float, criterion: Criterion
) -> Array:
    """Return the `size` distinct rows of `pool` that minimize `criterion`.

    The search is over row indices, so that two rows with equal inputs do not count as a repeat.
    """
    points, row_indices = pool.points, np.arange(len(pool.points))
    if isinstance(criterion, At):
        points = np.vstack([points, space.coerce_points(criterion.points)])
        criterion = At(np.arange(len(row_indices), len(points)))
    elif criterion.name == "I":  # On orthonormal columns, the criteria I and A are equal.
        criterion = resolve_criterion("A")
    features = Features(space.rows(points))
    plan = design(
        features, size, candidates=row_indices, repeats=False, effort=effort, criterion=criterion
    )
    return np.asarray(pool.points[plan.points])


def _parse_criterion(criterion: Any) -> Criterion:
    """Return `At` for a list of points, and otherwise the result of `resolve_criterion`."""
    return At(criterion) if isinstance(criterion, list) else resolve_criterion(criterion)


def _list_budgets(space: Space, size: int, sizes: list[int] | None, **options: object) -> list[int]:
    """Return the budgets of `list_default_budgets` that are at least the parameter count."""
    budgets = list_default_budgets(space, size, sizes)
    return [budget for budget in budgets if budget >= space.dimension]


def _validate_settings(
    space: Space, size: int, region: Domain, criterion: Any, **options: object
) -> None:
    """Raise InputError if `size` is below the parameter count, or `criterion` cannot apply."""
    if size < space.dimension:
        raise InputError(
            f"optimized chooses among designs that determine all {space.dimension} parameters, "
            f"which {size} samples cannot; anytime has a design at every size"
        )
    objective = _parse_criterion(criterion)
    if isinstance(objective, At):
        space.coerce_points(objective.points, "criterion")
    if objective.name == "power" and (isinstance(region, PoolDomain) or space.dimension == 1):
        raise InputError("the criterion power needs a term beside the mean, and no pool")


METHOD = MethodDefinition(
    sample_points,
    color="#332288",
    supports_pools=True,
    list_budgets=_list_budgets,
    validate_settings=_validate_settings,
    cost=MethodCost(
        search_seconds_per_parameter=0.3, uses_dense_matrices=True, holds_candidate_covariance=True
    ),
)
