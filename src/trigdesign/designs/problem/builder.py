"""Validation of the arguments of `design`, and construction of the matching `DesignProblem`."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, Points, require_finite_array
from trigdesign._utils.errors import InputError, require_finite_number, require_integer
from trigdesign.criteria.registry import CriterionLike, resolve_criterion
from trigdesign.designs.problem.base import DesignProblem
from trigdesign.designs.problem.candidate_set import CandidateSetProblem
from trigdesign.designs.problem.continuous_region import ContinuousRegionProblem
from trigdesign.designs.problem.spacing import SpacingConstraint
from trigdesign.linalg.cholesky import require_dense_matrix_memory
from trigdesign.linalg.prior import build_prior_rows, marginalize_prior_intercept
from trigdesign.noise.conversion import NoiseLike, resolve_noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.derived.drift import append_drift_terms


class ObjectiveKeywords(TypedDict, total=False):
    """The keywords of `design` that define the objective function."""

    criterion: CriterionLike
    prior: ArrayLike | None
    trend: int
    offsets: ArrayLike


class DesignKeywords(ObjectiveKeywords, total=False):
    """The keywords of `design` that define the objective function and constrain the points."""

    repeats: bool
    spacing: float
    replicates: int


def build_problem(
    space: Space,
    existing: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    within: ArrayLike | None = None,
    noise: NoiseLike = 1.0,
    *,
    criterion: CriterionLike = "I",
    prior: ArrayLike | None = None,
    trend: int = 0,
    offsets: ArrayLike = (),
    repeats: bool = True,
    spacing: float = 0.0,
    replicates: int = 1,
    scored_points: ArrayLike = (),
) -> DesignProblem:
    """Return a problem on a candidate set if the points are finite in number, else on a region.

    The arguments are those of `design`. `scored_points` holds the first coordinate of points that
    will be evaluated. They may lie outside the domain, and so extend the time span of the model.
    """
    require_dense_matrix_memory(space)
    existing_points = space.validate_points([] if existing is None else existing, "existing")
    if candidates is None:
        candidate_points = space.finite_points
    else:
        candidate_points = space.validate_points(candidates, "candidates")
    prior_rows = build_prior_rows(space, prior)

    has_drift = bool(trend or np.size(offsets))
    times = np.r_[_find_time_limits(space, candidate_points, within, has_drift), scored_points]
    space = build_model_space(space, times, existing_points, trend, offsets)
    if space.nuisance_mask.any():
        prior_rows = marginalize_prior_intercept(prior_rows, space.dimension)

    if require_finite_number(spacing, "spacing", 0) and space.input_count > 1:
        raise InputError(f"spacing needs one input, but the space has {space.input_count}")
    spacing_constraint = SpacingConstraint.from_domain(space.domain, spacing, repeats)
    noise = resolve_noise(noise, space)
    if noise.has_serial_correlation:
        raise InputError(
            "noise: a design has no sampling order, so serial correlation cannot apply; "
            "use Correlated(length=...) with candidates"
        )
    replicates = require_integer(replicates, "replicates", 1)
    if not noise.is_independent and (replicates > 1 or space.period_grid_size):
        raise InputError("replicates and a range of periods need noise that is not correlated")
    fields: dict[str, Any] = {
        "space": space,
        "requested_criterion": resolve_criterion(criterion),
        "prior_precision_root": prior_rows,
        "existing_points": existing_points,
        "windows": within,
        "region": space.restrict_domain(within),
        "spacing": spacing_constraint,
        "noise": noise,
        "replicates": replicates,
    }
    if candidate_points is None:
        return ContinuousRegionProblem(**fields)
    return CandidateSetProblem(candidate_points, **fields)


def build_model_space(
    space: Space, times: Array, existing_points: Points, trend: int, offsets: ArrayLike
) -> Space:
    """Return `space` with its drift terms, and with any period grid fine enough for the time span.

    The span covers `times`, among which the new samples lie, and `existing_points`.
    """
    existing_times = existing_points[:, 0]
    space = space.build_period_grid_space(float(np.ptp(np.r_[times, existing_times])))
    return append_drift_terms(space, times, existing_times, trend, offsets)


def _find_time_limits(
    space: Space, candidate_points: Points | None, within: ArrayLike | None, has_drift: bool
) -> Array:
    """Return times whose minimum and maximum are the first and last allowed times.

    They come from the candidates if there are any, else from `within` if `has_drift`, and else from
    the domain.
    """
    if candidate_points is not None and len(candidate_points):
        return np.array([candidate_points.min(), candidate_points.max()])
    if within is not None and has_drift:  # With a drift, windows are absolute times, not phases.
        return require_finite_array(within, "within").ravel()
    return np.concatenate([space.domain.lower[0], space.domain.upper[0]])
