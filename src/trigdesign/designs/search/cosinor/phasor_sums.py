"""A compiled closed form for the information of one harmonic, on equispaced frequencies.

Let z = exp(2πift) be the phasor of a sample at time t, let Σ be a sum with the samples' weights,
and let W = Σ1. With the mean as a nuisance parameter, the information matrix of the coefficients
of √2·cos and √2·sin has the eigenvalues center ± radius, where

    center = W − |Σz|²/W,    radius = |Σz² − (Σz)²/W|.

Their reciprocals are the variances at the best and the worst phase.
"""

import math
from typing import NamedTuple

from trigdesign._utils.arrays import Array
from trigdesign._utils.compiled.decorators import kernel, reassociating_kernel

#: The number of entries per frequency in `PhasorWorkspace.frequency_statistics`.
STATISTIC_COUNT = 6
# Eigenvalues are at least this fraction of W, so that a search can leave a singular design.
_MIN_RELATIVE_EIGENVALUE = 1e-12
# Terms of the p-norm that are below exp(−this) times the largest are skipped as negligible.
_NEGLIGIBLE_LOG_RATIO = 25


class PhasorWorkspace(NamedTuple):
    """The weights of the points, and the flat arrays that the kernels overwrite."""

    frequency_count: int
    point_count: int
    weights: Array
    #: The phasors, flattened from (frequency_count + 1, point_count). The last row holds the
    #: rotation from each frequency to the next.
    real: Array
    imaginary: Array
    #: For each frequency: the real and imaginary parts of Σz/W, those of the unit vector along
    #: Σz² − (Σz)²/W, and the smaller and larger eigenvalue.
    frequency_statistics: Array
    #: The derivative of the objective with respect to each point.
    gradient: Array


@kernel
def compute_log_variance_norm(
    workspace: PhasorWorkspace,
    x: Array,
    min_frequency: float,
    frequency_step: float,
    norm_exponent: float,
) -> float:
    """Return the log of the p-norm of the variances at all frequencies, for samples at times `x`.

    `norm_exponent` is p. The gradient with respect to `x` is written to `workspace.gradient`.
    """
    _compute_phasors(workspace, x, min_frequency, frequency_step)
    statistics = workspace.frequency_statistics
    min_eigenvalue = math.inf
    for k in range(workspace.frequency_count):
        min_eigenvalue = min(min_eigenvalue, _compute_statistics(workspace, k))
    for i in range(workspace.point_count):
        workspace.gradient[i] = 0.0

    # The terms are relative to the largest variance, so that they cannot overflow.
    total = 0.0
    for k in range(workspace.frequency_count):
        low, high = statistics[STATISTIC_COUNT * k + 4], statistics[STATISTIC_COUNT * k + 5]
        low_term = _compute_norm_term(min_eigenvalue / low, norm_exponent)
        high_term = _compute_norm_term(min_eigenvalue / high, norm_exponent)
        total = total + low_term + high_term
        phase_rate = 4 * math.pi * (min_frequency + k * frequency_step)  # That of z².
        if low_term:
            center_weight = phase_rate * (low_term / low + high_term / high)
            radius_weight = phase_rate * (low_term / low - high_term / high)
            _accumulate_gradient(workspace, k, center_weight, radius_weight)
    for i in range(workspace.point_count):
        workspace.gradient[i] *= workspace.weights[i] / total
    return math.log(total) / norm_exponent - math.log(min_eigenvalue)


@kernel
def _compute_norm_term(ratio: float, exponent: float) -> float:
    """Return `ratio ** exponent` for a ratio in (0, 1], or zero if it is negligible."""
    if (1 - ratio) * exponent < _NEGLIGIBLE_LOG_RATIO:
        return math.exp(exponent * math.log(ratio))
    return 0.0


@kernel
def _compute_phasors(
    workspace: PhasorWorkspace, x: Array, min_frequency: float, frequency_step: float
) -> None:
    """Fill in the phasors by a recurrence over the frequencies: one complex product for each."""
    count = workspace.point_count
    real, imaginary = workspace.real, workspace.imaginary
    rotation_offset = workspace.frequency_count * count
    for i in range(count):
        phase = 2 * math.pi * min_frequency * x[i]
        phase_step = 2 * math.pi * frequency_step * x[i]
        real[i], imaginary[i] = math.cos(phase), math.sin(phase)
        real[rotation_offset + i] = math.cos(phase_step)
        imaginary[rotation_offset + i] = math.sin(phase_step)
    for k in range(workspace.frequency_count - 1):
        start = k * count
        for i in range(count):
            a, b = real[start + i], imaginary[start + i]
            c, d = real[rotation_offset + i], imaginary[rotation_offset + i]
            real[start + count + i], imaginary[start + count + i] = a * c - b * d, a * d + b * c


@reassociating_kernel
def _compute_statistics(workspace: PhasorWorkspace, k: int) -> float:
    """Store the statistics of frequency `k`, and return its smaller eigenvalue."""
    # cos + i·sin is Σz, and cos2 + i·sin2 is Σz², from which (Σz)²/W is then subtracted.
    total = cos = sin = cos2 = sin2 = 0.0
    for i in range(workspace.point_count):
        a = workspace.real[k * workspace.point_count + i]
        b = workspace.imaginary[k * workspace.point_count + i]
        weight = workspace.weights[i]
        total, cos, sin = total + weight, cos + weight * a, sin + weight * b
        cos2, sin2 = cos2 + weight * (a * a - b * b), sin2 + weight * 2 * a * b
    cos2, sin2 = cos2 - (cos * cos - sin * sin) / total, sin2 - 2 * cos * sin / total
    center = total - (cos * cos + sin * sin) / total
    radius = math.sqrt(cos2 * cos2 + sin2 * sin2) + _MIN_RELATIVE_EIGENVALUE * total
    statistics = workspace.frequency_statistics
    offset = STATISTIC_COUNT * k
    statistics[offset], statistics[offset + 1] = cos / total, sin / total
    statistics[offset + 2], statistics[offset + 3] = cos2 / radius, sin2 / radius
    statistics[offset + 4], statistics[offset + 5] = (
        max(center - radius, _MIN_RELATIVE_EIGENVALUE * total),
        center + radius,
    )
    return statistics[offset + 4]  # type: ignore[no-any-return]


@kernel
def _accumulate_gradient(
    workspace: PhasorWorkspace, k: int, center_weight: float, radius_weight: float
) -> None:
    """Add the weighted derivatives of −center and of radius at frequency `k` to the gradient."""
    statistics = workspace.frequency_statistics
    offset = STATISTIC_COUNT * k
    cos, sin = statistics[offset], statistics[offset + 1]
    cos2, sin2 = statistics[offset + 2], statistics[offset + 3]
    for i in range(workspace.point_count):
        # a + ib is z, and c + id is z minus its mean.
        a = workspace.real[k * workspace.point_count + i]
        b = workspace.imaginary[k * workspace.point_count + i]
        c, d = a - cos, b - sin
        radius_slope = sin2 * (c * a - d * b) - cos2 * (c * b + d * a)
        workspace.gradient[i] += center_weight * (sin * a - cos * b) + radius_weight * radius_slope
