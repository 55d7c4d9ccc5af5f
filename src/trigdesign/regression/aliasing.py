"""Detection of aliased terms: those that are linearly dependent at the sample points.

Exact aliasing is the null space of the design matrix. For harmonics, the singular value
decomposition also finds the directions that are identifiable only through the rounding of the
times. Those are aliased at the true times, so they are reported too.
"""

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import MACHINE_EPSILON, Array, Points, compute_squared_norms
from trigdesign._utils.errors import InputError, require_finite_number
from trigdesign.regression.least_squares import fit
from trigdesign.regression.model import Model
from trigdesign.spaces.base import Space
from trigdesign.spaces.numerics.harmonics import TAU

# A unit-norm function whose root mean square at the points is below this is aliased.
_ALIASED_RMS_THRESHOLD = 1e-6
# From this root mean square on it is identifiable, whatever the rounding of the times.
_IDENTIFIABLE_RMS_THRESHOLD = 0.2
# A time within this fraction of a step from a multiple of that step counts as a multiple.
_MULTIPLE_TOLERANCE = 1e-6
# A subsample of this many times suffices to assess their rounding.
_MAX_SUBSAMPLE_SIZE = 5000
# Times on a grid with fewer steps in a period are taken to be scheduled exactly, not rounded.
_MIN_STEPS_PER_PERIOD = 10
# The same limit for the coarsest step, since exact schedules commonly use whole numbers.
_MIN_COARSEST_STEPS_PER_PERIOD = 100
# A term is reported if its squared norm in the null space is within this factor of the largest.
_MAX_LOADING_RATIO = 25
# An error message lists at most this many terms, to stay readable.
_MAX_LISTED_TERM_COUNT = 12
#: The rounding steps of numbers that are written with 0 to 9 decimal places.
DECIMAL_ROUNDING_STEPS = 10.0 ** -np.arange(10)


def infer_rounding_step(x: Array, period: float, steps: Array = DECIMAL_ROUNDING_STEPS) -> float:
    """Return the step to which the times appear to be rounded, or 0 if they appear exact.

    Only the first `_MAX_SUBSAMPLE_SIZE` times are examined.

    Parameters
    ----------
    x : ndarray of shape (m,)
        The sample times.
    period : float
        The shortest fundamental period. A step above a tenth of it gives 0, and so does the first
        of `steps` above a hundredth of it.
    steps : ndarray
        The candidate steps, in decreasing order. The first that divides the times is used.
    """
    for index, step in enumerate(steps):
        multiples = x[:_MAX_SUBSAMPLE_SIZE] / step
        tolerance = max(_MULTIPLE_TOLERANCE, 4 * MACHINE_EPSILON * np.abs(multiples).max())
        if np.abs(multiples - multiples.round()).max() <= tolerance:
            min_step_count = _MIN_COARSEST_STEPS_PER_PERIOD if index == 0 else _MIN_STEPS_PER_PERIOD
            return float(step) if step <= period / min_step_count else 0.0
    return 0.0


def aliased_terms(space: Space, x: ArrayLike, rounding: float | None = None) -> list[str]:
    """Return the names of the terms of `space` that are not identifiable from samples at `x`.

    That includes harmonics that differ at `x` by no more than the rounding of the times explains.

    Parameters
    ----------
    space : Space
        The model.
    x : array_like of shape (m,) or (m, inputs)
        The sample points.
    rounding : float, optional
        The step to which the times are rounded, or 0 if they are exact. By default, it is inferred
        from their last decimal place.

    Returns
    -------
    list of str
        The names of the aliased terms. The list is empty if the model is identifiable.

    Examples
    --------
    >>> td.aliased_terms(td.Trigonometric(2, period=24), range(0, 48, 6))
    ['period 12']
    """
    points = space.validate_points(x)
    if not len(points):
        raise InputError("x holds no points")
    return find_aliased_terms(fit(space, points, np.zeros(len(points))), points, rounding)


def find_aliased_terms(
    model: Model, points: Points, rounding: float | None, unit: str = ""
) -> list[str]:
    """Return the names of the aliased terms, from any unweighted fit `model` at `points`.

    `rounding` is as in `aliased_terms`, and `unit` is the unit of the periods in the names. A term
    is listed if its squared norm in the null space exceeds 1/`_MAX_LOADING_RATIO` of the largest.
    """
    space = model.space
    null_basis = model.null_basis
    # A scalar covariance factor means that the design is orthogonal.
    covariance_factor = model.covariance_factor
    if len(space.term_periods) and not null_basis.size and not isinstance(covariance_factor, float):
        null_basis = _find_numerical_null_basis(space, covariance_factor, points, rounding)
    if not null_basis.size:
        return []

    # A cosine and its sine have the same name, so their loadings are summed.
    loadings: dict[str, float] = {}
    names = space.list_term_names(unit)
    for name, loading in zip(names, compute_squared_norms(null_basis), strict=True):
        loadings[name] = loadings.get(name, 0) + loading
    min_loading = max(loadings.values()) / _MAX_LOADING_RATIO
    return [name for name, loading in loadings.items() if loading > min_loading]


def require_identifiable_terms(
    model: Model, points: Points, rounding: float | None, unit: str = ""
) -> None:
    """Raise an `InputError` that lists the terms from `find_aliased_terms`, if there are any."""
    names = find_aliased_terms(model, points, rounding, unit)
    if not names:
        return
    parameter_count = model.space.dimension
    if len(points) < parameter_count:
        subject = f"{len(points)} samples are too few for {parameter_count} parameters, and"
    else:
        subject = "these times"
    verb = "tell apart" if len(names) > 1 else "determine the term of"
    listed_names = ", ".join(names[:_MAX_LISTED_TERM_COUNT])
    if len(names) > _MAX_LISTED_TERM_COUNT:
        listed_names += ", ..."
    raise InputError(
        f"{subject} cannot {verb} {listed_names}; "
        "lower the order, drop a period, or measure at other phases"
    )


def _find_numerical_null_basis(
    space: Space, covariance_factor: Array, points: Points, rounding: float | None
) -> Array:
    """Return, as columns, the coefficient vectors that vanish at `points` to within rounding.

    Those are the singular directions whose root mean square at `points` is below
    `_ALIASED_RMS_THRESHOLD`, or is below `_IDENTIFIABLE_RMS_THRESHOLD` and explained by a time
    error of `rounding`/2. A `rounding` of None is inferred from the times.
    """
    harmonics_end = 2 * len(space.term_periods) + 1
    cosines = slice(1, harmonics_end, 2)
    sines = slice(2, harmonics_end, 2)
    if rounding is None:
        fundamental_periods = space.term_periods * space.degrees[cosines]
        rounding = infer_rounding_step(points[:, 0], fundamental_periods.min())
    max_time_error = require_finite_number(rounding, "rounding", 0) / 2

    directions, standard_errors, _ = np.linalg.svd(covariance_factor)
    # The root mean square of each direction's function at the points: 1 for an orthogonal design.
    rms_values = 1 / (standard_errors * np.sqrt(len(points)))
    is_aliased = rms_values < _ALIASED_RMS_THRESHOLD
    weak_indices = np.flatnonzero(~is_aliased & (rms_values < _IDENTIFIABLE_RMS_THRESHOLD))
    if len(weak_indices):
        # Rounding changes a function's values by its derivative times the time error. If the values
        # are no larger than that, the function may vanish at the true times.
        subsample = points
        if len(points) > _MAX_SUBSAMPLE_SIZE:
            subsample = np.random.default_rng(0).choice(points, _MAX_SUBSAMPLE_SIZE)
        design_matrix = space.rows(subsample)
        weak_directions = directions[:, weak_indices]
        angular_frequencies = TAU / space.term_periods[:, None]
        derivatives = np.zeros_like(weak_directions)
        derivatives[cosines] = angular_frequencies * weak_directions[sines]
        derivatives[sines] = -angular_frequencies * weak_directions[cosines]
        value_norms = np.linalg.norm(design_matrix @ weak_directions, axis=0)
        derivative_norms = np.linalg.norm(design_matrix @ derivatives, axis=0)
        is_aliased[weak_indices] = value_norms < max_time_error * derivative_norms
    return np.asarray(directions[:, is_aliased])
