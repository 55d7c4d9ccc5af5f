"""The limits of the recurrence algorithm, and the allocation of its state.

Compiled kernels cannot allocate, so every array that they use is created here.

J is the integrated variance of the fit, μ the number of parameters, and m the number of samples. ε
is the machine epsilon.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from trigdesign._utils.compiled.calling import BoundKernelState
from trigdesign._utils.compiled.double_double import DOUBLE_DOUBLE_DTYPE, DoubleDouble
from trigdesign._utils.errors import InputError
from trigdesign.integrated_variance.recurrence.measure import (
    RECURRENCE_BLOCK_SIZE,
    MeasureRecurrence,
)
from trigdesign.integrated_variance.recurrence.probes import SIMD_LANE_COUNT, ProbeArrays
from trigdesign.integrated_variance.recurrence.state import (
    ProbeQuadrature,
    RecurrenceState,
    initialize_state,
)
from trigdesign.integrated_variance.recurrence.szego import DOUBLE_DOUBLE_PI, CircleGeometry
from trigdesign.integrated_variance.recurrence.three_term import IntervalGeometry
from trigdesign.noise.base import Noise
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import compute_gauss_legendre_rule
from trigdesign.spaces.numerics.harmonics import TAU

#: The limit on m·μ. Each unit of that product takes some tens of nanoseconds.
MAX_RECURRENCE_WORK = 10**12
#: The limit on μ for an interval. Near its endpoints, rounding a quadrature node changes J by a
#: relative amount of about εμ²/10.
MAX_INTERVAL_PARAMETER_COUNT = 12_000
# Up to these sizes, loading numba would take as long as hundreds of dense learning curves.
_MAX_SMALL_PARAMETER_COUNT = 7
_MAX_SMALL_SAMPLE_COUNT = 200
# The limit on the cost of one kernel call. The unit of cost is the evaluation of one basis function
# at one point, about a nanosecond.
_MAX_CALL_COST = 10**8
# The cost per parameter of adding one sample, in the same unit.
_UPDATE_COST = 100
# The scratch probes initially hold at least this many points, so that they rarely have to grow.
_MIN_SCRATCH_CAPACITY = 256
# The circle's quadrature nodes are shifted by this irrational fraction of their spacing, so that
# equispaced designs do not coincide with them.
_QUADRATURE_OFFSET = 0.1180339887498949


def can_use_recurrence(space: Space, noise: Noise) -> bool:
    """Return whether `space` supports the recurrence algorithm and `noise` is independent."""
    return noise.is_independent and supports_recurrence(space)


def is_small_problem(parameter_count: int, sample_count: int) -> bool:
    """Return whether μ ≤ `_MAX_SMALL_PARAMETER_COUNT` and m ≤ `_MAX_SMALL_SAMPLE_COUNT`.

    NumPy solves such a problem in milliseconds, without loading numba. This depends on the sizes
    alone, so that a result never depends on what a process did before.
    """
    return parameter_count <= _MAX_SMALL_PARAMETER_COUNT and sample_count <= _MAX_SMALL_SAMPLE_COUNT


def supports_recurrence(space: Space) -> bool:
    """Return whether `space` is a Haar space on a circle or on an interval.

    On an interval, μ must also be at most `MAX_INTERVAL_PARAMETER_COUNT`.
    """
    return space.is_haar_space and (
        space.has_constant_leverage or space.dimension <= MAX_INTERVAL_PARAMETER_COUNT
    )


def check_work_limit(space: Space, sample_count: int) -> None:
    """Raise `InputError` if `sample_count`·μ exceeds `MAX_RECURRENCE_WORK`."""
    if sample_count * space.dimension > MAX_RECURRENCE_WORK:
        raise InputError(
            f"{sample_count:,} samples of {space.dimension:,} parameters would take many hours; "
            f"the limit on their product is {MAX_RECURRENCE_WORK:,}"
        )


def count_steps_per_call(space: Space, evaluation_count: int) -> int:
    """Return the number of samples that one kernel call may add.

    `evaluation_count` is the number of candidate and reference points evaluated per sample. Python
    handles a signal only between calls, so each call must end within a fraction of a second.
    """
    step_cost = (evaluation_count + _UPDATE_COST) * space.dimension
    return max(1, _MAX_CALL_COST // step_cost)


def allocate_state(space: Space, dtype: DTypeLike, ridge: float = 0.0) -> BoundKernelState:
    """Return a `RecurrenceState` with no samples, bound for kernel calls.

    Parameters
    ----------
    space : Space
        A space for which `supports_recurrence` is true.
    dtype : data-type
        The precision of the measure: `float` or `DOUBLE_DOUBLE_DTYPE`.
    ridge : float
        The initial information matrix is `ridge`·I. If it is nonzero, J is not tracked.
    """
    parameter_count = space.dimension
    geometry, quadrature = _build_geometry_and_quadrature(space)
    if ridge:
        quadrature = quadrature._replace(node_count=0)
    measure = MeasureRecurrence(
        geometry=geometry,
        step_count=parameter_count - 1,
        coefficients_real=np.zeros(parameter_count, dtype),
        coefficients_imaginary=np.zeros(parameter_count, dtype),
        scales=np.zeros(parameter_count, dtype),
        initial_value=np.zeros(2, dtype),
        initial_exponent=np.zeros(1, np.int64),
        block_values_u=np.zeros(RECURRENCE_BLOCK_SIZE + 2, dtype),
        block_values_v=np.zeros(RECURRENCE_BLOCK_SIZE + 2, dtype),
        partial_variances=np.zeros(RECURRENCE_BLOCK_SIZE + 2, dtype),
    )
    scratch_capacity = max(parameter_count, _MIN_SCRATCH_CAPACITY) + SIMD_LANE_COUNT
    state = RecurrenceState(
        measure=measure,
        probes=_allocate_probes(parameter_count, dtype),
        scratch=_allocate_probes(scratch_capacity, float),
        rank=np.zeros(1, np.int64),
        nodes=np.zeros(parameter_count),
        quadrature=quadrature,
    )
    bound_state = BoundKernelState(state)
    bound_state.call_kernel(initialize_state, float(ridge))
    return bound_state


def ensure_scratch_capacity(bound_state: BoundKernelState, point_count: int) -> BoundKernelState:
    """Return `bound_state`, with larger scratch probes if they cannot hold `point_count` points."""
    capacity = point_count + SIMD_LANE_COUNT
    if capacity <= len(bound_state.state.scratch.kernel_diagonals):
        return bound_state
    return BoundKernelState(bound_state.state._replace(scratch=_allocate_probes(capacity, float)))


def convert_state_to_float64(bound_state: BoundKernelState) -> BoundKernelState:
    """Return the state with its double-double arrays rounded to float64.

    All other arrays are shared with `bound_state`, which must not be used afterward.
    """

    def convert_field(field: Any) -> Any:
        if isinstance(field, tuple):
            return type(field)(*map(convert_field, field))
        if getattr(field, "dtype", None) == DOUBLE_DOUBLE_DTYPE:
            return field["high"].copy()
        return field

    return BoundKernelState(convert_field(bound_state.state))


@lru_cache(maxsize=4)
def _build_geometry_and_quadrature(
    space: Space,
) -> tuple[CircleGeometry | IntervalGeometry, ProbeQuadrature]:
    """Return the geometry, with μ equispaced nodes on a circle or μ Gauss nodes on an interval."""
    domain = space.domain
    node_count = space.dimension
    period = float(domain.periods[0])
    if not period:
        nodes, weights = compute_gauss_legendre_rule(node_count)
        interval = IntervalGeometry(float(domain.lower[0, 0]), float(domain.extent[0]))
        return interval, ProbeQuadrature(node_count, np.ones(node_count), nodes, weights)
    if period == TAU:
        circle = CircleGeometry(DOUBLE_DOUBLE_PI + DOUBLE_DOUBLE_PI)
    else:
        circle = CircleGeometry(DoubleDouble(period, 0.0))
    half_angles = (np.arange(node_count) + _QUADRATURE_OFFSET) * (np.pi / node_count)
    weights = np.full(node_count, 1 / node_count)
    return circle, ProbeQuadrature(node_count, np.cos(half_angles), np.sin(half_angles), weights)


def _allocate_probes(capacity: int, coordinate_dtype: DTypeLike) -> ProbeArrays:
    """Return `capacity` zeroed probes. Only their coordinates have `coordinate_dtype`."""
    return ProbeArrays(
        coordinate_u=np.zeros(capacity, coordinate_dtype),
        coordinate_v=np.zeros(capacity, coordinate_dtype),
        value_u=np.zeros(capacity),
        value_v=np.zeros(capacity),
        kernel_diagonals=np.zeros(capacity),
        exponents=np.zeros(capacity, np.int64),
        base_weights=np.zeros(capacity),
        scaled_weights=np.zeros(capacity),
        accumulated_errors=np.zeros(capacity),
    )
