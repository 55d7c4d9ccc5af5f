"""One interface to both of SciPy's kinds of continuous distribution object."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import stats

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import InputError

# The CDF of a discrete distribution jumps over this probability by more than the tolerance.
_PROBE_PROBABILITY = 1 / np.pi
_PROBE_TOLERANCE = 1e-6


class Density(NamedTuple):
    """A probability density on the real line."""

    #: How the distribution is called in error messages, such as "norm(0.2, 0.4)".
    name: str
    evaluate_log_density: Callable[[Array], Array]
    evaluate_cdf: Callable[[Array], Array]
    #: The ends of the support, which may be infinite.
    support: tuple[float, float]
    median: float
    interquartile_range: float


def adapt_scipy_distribution(distribution: Any) -> Density:
    """Return the density of a frozen distribution, such as `norm(0, 1)`, or of a `Normal()`.

    Anything else raises `InputError`, as do array-valued and invalid parameters.
    """
    if isinstance(distribution, stats.rv_continuous) and not distribution.shapes:
        distribution = distribution()
    family = getattr(distribution, "dist", None)
    is_frozen = isinstance(family, stats.rv_continuous)
    if not (is_frozen or _is_continuous_random_variable(distribution)):
        description = getattr(family or distribution, "name", distribution)
        raise InputError(
            "distribution must be a continuous SciPy distribution with its parameters, such as "
            f"stats.norm(0, 1) or stats.Normal(), not {description!r:.80}"
        )
    name = _format_frozen_name(distribution) if is_frozen else str(distribution)
    quantile_function = distribution.ppf if is_frozen else distribution.icdf
    median = quantile_function(0.5)
    if np.ndim(median):
        raise InputError(
            f"distribution {name} has array parameters; pass a list with one for each input"
        )
    spread = float(quantile_function(0.75) - quantile_function(0.25))
    if not spread > 0:
        raise InputError(f"distribution {name} has invalid parameters")
    start, end = map(float, distribution.support())
    if isinstance(family, type(stats.vonmises)) and not np.isfinite(end):
        # SciPy repeats this density along the whole line, but draws from one period.
        half_period = np.pi * _get_scale(distribution)
        start, end = median - half_period, median + half_period
    return Density(name, distribution.logpdf, distribution.cdf, (start, end), float(median), spread)


def _is_continuous_random_variable(distribution: Any) -> bool:
    """Return whether `distribution` is of SciPy's newer kind, and its CDF does not jump."""
    if not hasattr(distribution, "icdf") or isinstance(distribution, type):
        return False
    overshoot = distribution.cdf(distribution.icdf(_PROBE_PROBABILITY)) - _PROBE_PROBABILITY
    return not np.any(overshoot > _PROBE_TOLERANCE)


def _get_scale(distribution: Any) -> float:
    """Return the `scale` of a frozen distribution that has one shape parameter."""
    positional = dict(zip(("shape", "loc", "scale"), distribution.args, strict=False))
    return float((positional | distribution.kwds).get("scale", 1))


def _format_frozen_name(distribution: Any) -> str:
    arguments = [*map(str, distribution.args)]
    arguments += [f"{key}={value}" for key, value in distribution.kwds.items()]
    return f"{distribution.dist.name}({', '.join(arguments)})"
