"""Empirical detection of whether a user's sampling method is nested.

Scoring a separate design at each size is always correct. A method is therefore treated as nested
only if, at every smaller size tried, it returns a prefix of its full design, including weights.
"""

from collections.abc import Callable, Sequence

import numpy as np

from trigdesign.schemes._method import Samples
from trigdesign.spaces.domains.domain import ROUNDING_TOLERANCE
from trigdesign.study.plugins.loader import format_error

# The same seeds in every job, so that the result does not depend on how seeds are partitioned.
PROBE_SEEDS = (0, 1, 2)


class NotNestedError(Exception):
    """Raised when a seed disproves the detected nesting, so that the job restarts its seeds."""


def detect_non_nested_sizes(
    collect_samples: Callable[[int, int], Samples],
    budgets: list[int],
    seeds: Sequence[int],
    may_be_nested: bool,
) -> list[int] | None:
    """Return the `budgets` at which a method succeeds, or None if the method is nested.

    Nesting is also probed at the full size minus 1 and, if `budgets` has one entry, at half the
    full size. Each smaller size at which the method raises an exception is printed.

    Parameters
    ----------
    collect_samples : callable
        Runs the method as `collect_samples(size, seed)`.
    budgets : list of int
        The sizes to try, in ascending order. The last is the full size.
    seeds : sequence of int
        The first seed for which the full design succeeds is used. If there is none, all of
        `budgets` are returned.
    may_be_nested : bool
        False if nesting has already been disproved.
    """
    full_size = budgets[-1]
    for seed in seeds:
        try:
            full_design = collect_samples(full_size, seed)
            break
        except Exception:  # The trial with this seed reports the error.
            continue
    else:
        return budgets
    probe_sizes = {*budgets[:-1], full_size - 1}
    if len(budgets) == 1:
        probe_sizes.add(full_size // 2)
    smaller_designs = {}
    for size in sorted(probe_sizes - {0}):
        try:
            smaller_designs[size] = collect_samples(size, seed)
        except Exception as error:
            print(f"the method has no design of size {size}: {format_error(error)}")
    if (
        may_be_nested
        and smaller_designs
        and all(has_prefix(full_design, design, size) for size, design in smaller_designs.items())
    ):
        return None
    return [size for size in budgets if size in smaller_designs or size == full_size]


def has_prefix(design: Samples, prefix: Samples, size: int) -> bool:
    """Return whether the first `size` samples of `design` equal `prefix`, up to weight scaling."""
    if not np.array_equal(design.x[:size], prefix.x):
        return False
    if design.weights is None or prefix.weights is None:
        return design.weights is prefix.weights
    # A weighted fit is invariant to the scale of its weights.
    leading_weights = design.weights[:size]
    return np.allclose(
        leading_weights * prefix.weights.sum(),
        prefix.weights * leading_weights.sum(),
        rtol=ROUNDING_TOLERANCE,
        atol=0,
    )
