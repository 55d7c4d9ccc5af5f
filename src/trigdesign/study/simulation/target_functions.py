"""The built-in target functions of a study, on the unit cube.

Each maps points of shape (n, input_count) to values of shape (n,). Like a user's target, it takes
its options as keywords, and asks for `rng` if it is drawn for each seed. It validates its options.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array
from trigdesign._utils.errors import (
    build_unknown_name_error,
    require_finite_number,
    require_positive_number,
)

_BOREHOLE_RANGES = [
    (0.05, 0.15),  # The radius of the borehole, in m.
    (100, 50_000),  # The radius of influence, in m.
    (63_070, 115_600),  # The transmissivity of the upper aquifer, in m²/year.
    (990, 1110),  # The potentiometric head of the upper aquifer, in m.
    (63.1, 116),  # The transmissivity of the lower aquifer.
    (700, 820),  # The potentiometric head of the lower aquifer.
    (1120, 1680),  # The length of the borehole, in m.
    (9855, 12_045),  # The hydraulic conductivity of the borehole, in m/year.
]
# The resistances R_b1, R_b2, R_f, R_c1 and R_c2 in kΩ, and the current gain β.
_OTL_CIRCUIT_RANGES = [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]


class TargetDefinition(NamedTuple):
    """A built-in target."""

    #: Maps points of the unit cube, and options by keyword, to values.
    function: Callable[..., Array]
    #: The number of inputs that the space must have, or None for any number.
    input_count: int | None = None


def evaluate_square(points: Array) -> Array:
    """Return one period of a square wave in the first input, which is 0 at its jumps."""
    return np.asarray(np.sign(points[:, 0] - 0.5) * (points[:, 0] > 0))


def evaluate_runge(points: Array) -> Array:
    """Return Runge's function 1/(1 + 25x²), with the first input mapped to [−1, 1]."""
    return np.asarray(1 / (1 + 25 * (2 * points[:, 0] - 1) ** 2))


def evaluate_sawtooth(points: Array) -> Array:
    """Return one period of a sawtooth wave in the first input, which is 0 at its jump."""
    return np.asarray((2 * points[:, 0] - 1) * (points[:, 0] > 0))


def evaluate_ishigami(points: Array, a: float = 7, b: float = 0.1) -> Array:
    """Return Ishigami's function sin x₁ + a sin² x₂ + b x₃⁴ sin x₁ on [−π, π]³.

    The definition is from memory. It gives the published variance of 13.8446.
    """
    a, b = require_finite_number(a, "a"), require_finite_number(b, "b")
    x1, x2, x3 = np.pi * (2 * points.T - 1)
    return np.asarray(np.sin(x1) * (1 + b * x3**4) + a * np.sin(x2) ** 2)


def evaluate_borehole(points: Array) -> Array:
    """Return the flow of water through a borehole between two aquifers, in m³/year.

    The definition and `_BOREHOLE_RANGES` are from memory.
    """
    (
        radius,
        influence_radius,
        upper_transmissivity,
        upper_head,
        lower_transmissivity,
        lower_head,
        length,
        conductivity,
    ) = _scale_to_ranges(points, _BOREHOLE_RANGES).T
    log_ratio = np.log(influence_radius / radius)
    resistance = log_ratio * (1 / upper_transmissivity + 1 / lower_transmissivity)
    resistance += 2 * length / (radius**2 * conductivity)
    return np.asarray(2 * np.pi * (upper_head - lower_head) / resistance)


def evaluate_otl_circuit(points: Array) -> Array:
    """Return the midpoint voltage of an output transformerless (OTL) push-pull circuit.

    The definition and `_OTL_CIRCUIT_RANGES` agree with those in Surjanovic and Bingham's library
    of test functions.
    """
    r_b1, r_b2, r_f, r_c1, r_c2, gain = _scale_to_ranges(points, _OTL_CIRCUIT_RANGES).T
    base_voltage = 12 * r_b2 / (r_b1 + r_b2)
    amplified_resistance = gain * (r_c2 + 9)
    numerator = (base_voltage + 0.74 + 0.74 * r_f / r_c1) * amplified_resistance + 11.35 * r_f
    return np.asarray(numerator / (amplified_resistance + r_f))


class _GenzFamily(NamedTuple):
    #: A function of the points x, the scales c and the shifts w.
    function: Callable[[Array, Array, Array], Array]
    default_difficulty: float


_GENZ_FAMILIES = {
    "oscillatory": _GenzFamily(lambda x, c, w: np.cos(2 * np.pi * w[0] + x @ c), 9.0),
    "product_peak": _GenzFamily(lambda x, c, w: np.prod(1 / (c**-2 + (x - w) ** 2), 1), 7.25),
    "corner_peak": _GenzFamily(lambda x, c, w: (1 + x @ c) ** -(len(c) + 1), 1.85),
    "gaussian": _GenzFamily(lambda x, c, w: np.exp(-((x - w) ** 2) @ c**2), 7.03),
    "continuous": _GenzFamily(lambda x, c, w: np.exp(-np.abs(x - w) @ c), 20.4),
    "discontinuous": _GenzFamily(lambda x, c, w: np.exp(x @ c) * (x <= w)[:, :2].all(1), 4.3),
}


def evaluate_genz(
    points: Array, rng: np.random.Generator, family: str, difficulty: float | None = None
) -> Array:
    """Return a random instance of one of Genz's six families of test functions.

    The definitions are from memory, as are the default difficulties: those of Barthelmann, Novak
    and Ritter (2000) for ten inputs.

    Parameters
    ----------
    points : ndarray of shape (n, input_count)
        Points of the unit cube.
    rng : numpy.random.Generator
        Draws the shifts w, and then the scales c, uniformly from the unit cube.
    family : str
        A key of `_GENZ_FAMILIES`.
    difficulty : float, optional
        The sum to which the scales are normalized. The default depends on `family`.

    Returns
    -------
    ndarray of shape (n,)
        The values of the instance.
    """
    if not isinstance(family, str) or family not in _GENZ_FAMILIES:
        raise build_unknown_name_error("family", family, _GENZ_FAMILIES)
    function, default_difficulty = _GENZ_FAMILIES[family]
    if difficulty is None:
        difficulty = default_difficulty
    shifts, scales = rng.random((2, points.shape[1]))
    scales *= require_positive_number(difficulty, "difficulty") / scales.sum()
    return function(points, scales, shifts)


def _scale_to_ranges(points: Array, ranges: ArrayLike) -> Array:
    """Map points of the unit cube to the box with one (start, end) pair for each input."""
    lower, upper = np.transpose(ranges)
    return np.asarray(lower + points * (upper - lower))


#: The built-in targets that are functions of the points, by their name in a config.
TARGET_DEFINITIONS = {
    "square": TargetDefinition(evaluate_square),
    "runge": TargetDefinition(evaluate_runge),
    "sawtooth": TargetDefinition(evaluate_sawtooth),
    "ishigami": TargetDefinition(evaluate_ishigami, input_count=3),
    "borehole": TargetDefinition(evaluate_borehole, input_count=8),
    "otl_circuit": TargetDefinition(evaluate_otl_circuit, input_count=6),
    "genz": TargetDefinition(evaluate_genz),
}
