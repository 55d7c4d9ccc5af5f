"""Re-evaluation of the probes whose accumulated rounding error could affect J.

The O(1) update subtracts from a kernel diagonal, so a diagonal that decreases loses digits to
cancellation. A probe is stale once its running error estimate nears 1e-11 of its diagonal. It is
then evaluated again from the recurrence, in O(μ), unless its contribution to J is negligible.

J is the integrated variance of the fit, and μ the number of parameters.

See docs/mathematics.md, "Steps of O(μ)".
"""

import numpy as np

from trigdesign._utils.compiled.decorators import kernel
from trigdesign.integrated_variance.recurrence.geometry import round_pair
from trigdesign.integrated_variance.recurrence.measure import MeasureRecurrence
from trigdesign.integrated_variance.recurrence.probes import (
    ProbeArrays,
    compute_weighted_probe_sum,
    evaluate_probes,
    get_probe_coordinates,
    get_probe_value,
    set_probe_coordinates,
    set_probe_values,
)

# A probe is stale once the relative error of its kernel diagonal may be this many unit roundoffs.
_MAX_RELATIVE_ERROR = 1e5
# The relative error assigned after an evaluation, in the same unit. A probe therefore also becomes
# stale once its kernel diagonal has decreased by a factor of 100.
_INITIAL_RELATIVE_ERROR = 1e3
# Converts an accumulated error to an error bound: the unit roundoff times a safety factor of 10.
_ERROR_BOUND_FACTOR = 1e-15
# A stale probe is not evaluated while it contributes less than this fraction of J.
_NEGLIGIBLE_FRACTION = 1e-24


@kernel
def refresh_probes(
    measure: MeasureRecurrence, probes: ProbeArrays, probe_count: int, scratch: ProbeArrays
) -> None:
    """Re-evaluate the stale probes among the first `probe_count`, overwriting `scratch`."""
    # A pass can decrease J, so that probes which were negligible no longer are.
    while probe_count and _run_refresh_pass(measure, probes, probe_count, scratch):
        pass


@kernel
def _run_refresh_pass(
    measure: MeasureRecurrence, probes: ProbeArrays, probe_count: int, scratch: ProbeArrays
) -> bool:
    """Return whether any probe was evaluated and all new diagonals are positive and finite."""
    stale_count = 0
    for j in range(probe_count):
        stale_count += _is_probe_stale(probes, j)
    if not stale_count:
        return False

    # Gather the probes to evaluate into `scratch`, and mark them with an infinite error.
    min_contribution = _NEGLIGIBLE_FRACTION * compute_weighted_probe_sum(probes, probe_count)[0]
    pending_count = 0
    for j in range(probe_count):
        if _is_probe_stale(probes, j):
            upper_bound = (
                abs(probes.kernel_diagonals[j]) + _ERROR_BOUND_FACTOR * probes.accumulated_errors[j]
            )
            if upper_bound * probes.scaled_weights[j] < min_contribution:
                # The true diagonal only decreases, and a zero value makes all later gains zero, so
                # the stored diagonal remains an upper bound.
                set_probe_values(probes, j, (0.0, 0.0), upper_bound, probes.exponents[j])
                probes.accumulated_errors[j] = _MAX_RELATIVE_ERROR * upper_bound
            else:
                coordinates = round_pair(get_probe_coordinates(probes, j))
                set_probe_coordinates(scratch, pending_count, coordinates)
                probes.accumulated_errors[j] = np.inf
                pending_count += 1
    evaluate_probes(measure, 0, scratch, pending_count)
    if not pending_count:
        return False

    # Scatter the results back to the marked probes.
    scratch_index = 0
    all_valid = True
    for j in range(probe_count):
        if probes.accumulated_errors[j] == np.inf:
            value = get_probe_value(scratch, scratch_index)
            kernel_diagonal = scratch.kernel_diagonals[scratch_index]
            set_probe_values(probes, j, value, kernel_diagonal, scratch.exponents[scratch_index])
            probes.accumulated_errors[j] = _INITIAL_RELATIVE_ERROR * kernel_diagonal
            all_valid = all_valid and 0 < kernel_diagonal < np.inf
            scratch_index += 1
    return all_valid


@kernel
def _is_probe_stale(probes: ProbeArrays, index: int) -> bool:
    """Return whether the error estimate is too large or NaN."""
    max_error = _MAX_RELATIVE_ERROR * probes.kernel_diagonals[index]
    return not probes.accumulated_errors[index] < max_error
