"""Normal equations of trigonometric polynomials by fast Fourier transforms, in O(m + μ²).

In the exponential basis A*WA is a multilevel Toeplitz matrix, whose entries are the trigonometric
moments Σ w·exp(ik·x) of the points. These come from an FFT on equispaced points, and otherwise from
a nonuniform FFT (Barnett, Magland and af Klinteberg, 2019). `Trigonometric` selects this method for
large problems on up to three inputs.

Throughout, m is the sample count, μ the parameter count, A the design matrix and A* its conjugate
transpose. `angles` has shape (input_count, m) and is in radians, `weights` is the diagonal of W,
and `frequencies` is `Frequencies.frequencies`, which starts with the zero vector. P1 is Sugiyama
and Ogawa's paper on optimal sampling in trigonometric polynomial spaces.
"""

import numpy as np
lazy import finufft

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import require_memory
from trigdesign.spaces.base import TIGHT_FRAME_TOLERANCE
from trigdesign.spaces.numerics.harmonics import TAU

# The relative accuracy requested from FINUFFT, which is near the limit of double precision.
_NUFFT_TOLERANCE = 1e-14
# FINUFFT rejects a tolerance below about this value times the highest frequency.
_MIN_NUFFT_TOLERANCE_PER_FREQUENCY = 5e-16
# Rounding the points to double precision changes a phase by about this value times the frequency.
_PHASE_ERROR_PER_FREQUENCY = 1e-15
# Testing this many points first rejects most nonuniform designs in constant time.
_GRID_PRECHECK_COUNT = 16


def compute_normal_equations(
    angles: Array, frequencies: Array, weights: Array, values: Array | None
) -> tuple[Array | float, Array]:
    """Return A*WA and A*Wy in the real basis, for the real observations y = `values`.

    The shapes are (μ, μ) and (μ,), but A*WA is returned as a float if it is that multiple of the
    identity. If `values` is None, y = 0.
    """
    max_frequencies = 2 * np.abs(frequencies).max(0)
    if values is None:
        values = np.zeros(1)
    scale = np.abs(values).max() or 1.0
    # One complex transform carries both real sequences, which conjugate symmetry then separates.
    strengths = weights * (1 + 1j / scale * values)
    spectrum = _compute_fourier_sums(angles, strengths, max_frequencies).ravel()
    reflected = spectrum[::-1].conj()
    moments = (spectrum + reflected) / 2
    value_sums = (spectrum - reflected) * (scale / 2j)
    zero_index = len(spectrum) // 2
    multi_indices = tuple((frequencies + max_frequencies).T)
    offsets = np.ravel_multi_index(multi_indices, 2 * max_frequencies + 1) - zero_index
    right_hand_side = np.sqrt(2) * value_sums[zero_index + offsets].view(float)[1:]
    right_hand_side[0] = value_sums[zero_index].real

    total_weight = float(weights.sum())
    if _has_vanishing_moments(moments[:zero_index], total_weight, max_frequencies):
        return total_weight, right_hand_side
    return _assemble_information_matrix(moments, zero_index, offsets), right_hand_side


def is_tight_frame(angles: Array, frequencies: Array, weights: Array) -> bool:
    """Return whether A*WA is a multiple of the identity, up to rounding error."""
    max_frequencies = 2 * np.abs(frequencies).max(0)
    moments = _compute_fourier_sums(angles, weights.astype(complex), max_frequencies).ravel()
    zero_index = len(moments) // 2
    return _has_vanishing_moments(moments[:zero_index], float(weights.sum()), max_frequencies)


def evaluate_fourier_series(angles: Array, frequencies: Array, coefficients: Array) -> Array:
    """Return the m values of the polynomial with `coefficients` in the real orthonormal basis.

    `coefficients` has shape (μ,). The values are complex only if it is.
    """
    max_frequencies = np.abs(frequencies).max(0)
    cosines, sines = coefficients[1::2] / np.sqrt(2), coefficients[2::2] / np.sqrt(2)
    modes = np.zeros(2 * max_frequencies + 1, complex)
    modes[tuple(max_frequencies)] = coefficients[0]
    modes[tuple((max_frequencies + frequencies[1:]).T)] = cosines - 1j * sines
    modes[tuple((max_frequencies - frequencies[1:]).T)] = cosines + 1j * sines
    transform = getattr(finufft, f"nufft{len(angles)}d2")
    options = _build_nufft_options(max_frequencies)
    values = transform(*_wrap_angles(angles), modes, isign=1, **options)
    return np.asarray(values if np.iscomplexobj(coefficients) else values.real)


def _has_vanishing_moments(moments: Array, total_weight: float, max_frequencies: Array) -> bool:
    """Return whether all `moments` are zero, relative to the zeroth moment `total_weight`.

    The tolerance is `TIGHT_FRAME_TOLERANCE`, plus a phase error that is proportional to the highest
    frequency.
    """
    tolerance = TIGHT_FRAME_TOLERANCE + _PHASE_ERROR_PER_FREQUENCY * max_frequencies.max()
    return bool(np.abs(moments).max() <= total_weight * tolerance)


def _compute_fourier_sums(angles: Array, strengths: Array, max_frequencies: Array) -> Array:
    """Return Σ strength·exp(ik·x) for all k with |k_l| ≤ max_frequencies[l], one axis per input.

    Along axis l, k_l increases from −max_frequencies[l] to max_frequencies[l].
    """
    angles = _wrap_angles(angles)
    if len(angles) == 1:
        x = angles[0]
        # The designs of P1 Theorems 2 and 3 lie on equispaced grids of m and μ nodes.
        for node_count in (len(x), max_frequencies[0] + 1):
            if _is_on_grid(x[:_GRID_PRECHECK_COUNT], node_count) and _is_on_grid(x, node_count):
                return _compute_grid_fourier_sums(x, strengths, node_count, max_frequencies[0])
    transform = getattr(finufft, f"nufft{len(angles)}d1")
    options = _build_nufft_options(max_frequencies)
    return np.asarray(transform(*angles, strengths, tuple(2 * max_frequencies + 1), **options))


def _compute_grid_fourier_sums(
    x: Array, strengths: Array, node_count: int, max_frequency: int
) -> Array:
    """Return the Fourier sums by an FFT, for angles on the equispaced grid through x[0]."""
    k = np.arange(-max_frequency, max_frequency + 1)
    node_indices = np.rint((x - x[0]) * (node_count / TAU)).astype(int) % node_count
    real_totals = np.bincount(node_indices, strengths.real, node_count)
    imaginary_totals = np.bincount(node_indices, strengths.imag, node_count)
    spectrum = np.fft.fft(real_totals + 1j * imaginary_totals)
    return np.asarray(spectrum[-k % node_count] * np.exp(1j * k * x[0]))


def _build_nufft_options(max_frequencies: Array) -> dict[str, float]:
    """Return FINUFFT's keyword arguments: one thread, and a tolerance that it accepts."""
    min_tolerance = _MIN_NUFFT_TOLERANCE_PER_FREQUENCY * float(max_frequencies.max())
    # One thread keeps the results reproducible.
    return {"eps": max(_NUFFT_TOLERANCE, min_tolerance), "nthreads": 1}


def _wrap_angles(angles: Array) -> Array:
    """Return equivalent angles in [−2π, 2π]."""
    if np.abs(angles).max() <= TAU:
        return angles
    return np.asarray(np.angle(np.exp(1j * angles)))


def _is_on_grid(x: Array, node_count: int) -> bool:
    """Return whether all angles differ from x[0] by multiples of 2π/node_count."""
    steps = (x - x[0]) * (node_count / TAU)
    return bool(np.abs(steps - np.rint(steps)).max() <= _PHASE_ERROR_PER_FREQUENCY * node_count)


def _assemble_information_matrix(moments: Array, zero_index: int, offsets: Array) -> Array:
    """Return A*WA in the real basis from the moments at k − l and k + l (product-to-sum rule).

    `moments` is flattened, and `moments[zero_index + offsets]` are those at `frequencies`.
    """
    require_memory(32 * len(offsets) ** 2, f"a space of {2 * len(offsets) - 1:,} parameters")
    toeplitz = moments[zero_index + offsets[:, None] - offsets]
    hankel = moments[zero_index + offsets[:, None] + offsets]
    matrix = np.empty((2 * len(offsets),) * 2)
    matrix[0::2, 0::2] = toeplitz.real + hankel.real
    matrix[1::2, 1::2] = toeplitz.real - hankel.real
    matrix[1::2, 0::2] = hankel.imag + toeplitz.imag
    matrix[0::2, 1::2] = hankel.imag - toeplitz.imag
    # The constant function replaces the sine of frequency 0.
    matrix[1] = matrix[0] / np.sqrt(2)
    matrix[:, 1] = matrix[:, 0] / np.sqrt(2)
    return matrix[1:, 1:]
