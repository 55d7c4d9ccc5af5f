"""Five standard target functions that are held out: do not tune any method on them.

The tables number them instead of naming them, so that a run does not disclose which they are.
"""

import numpy as np

from benchmarks.misspecification.problem import Problem, map_to_ranges


def evaluate_piston(x):
    """Return the cycle time of a piston in a cylinder."""
    ranges = [
        (30, 60),
        (0.005, 0.02),
        (0.002, 0.01),
        (1000, 5000),
        (90_000, 110_000),
        (290, 296),
        (340, 360),
    ]
    mass, area, initial_volume, stiffness, pressure, ambient_temperature, gas_temperature = (
        map_to_ranges(x, ranges)
    )
    force = pressure * area + 19.62 * mass - stiffness * initial_volume / area
    gas_energy = pressure * initial_volume * ambient_temperature / gas_temperature
    volume = area / (2 * stiffness) * (np.sqrt(force**2 + 4 * stiffness * gas_energy) - force)
    return 2 * np.pi * np.sqrt(mass / (stiffness + area**2 * gas_energy / volume**2))


def evaluate_wing_weight(x):
    """Return the weight of a light aircraft's wing."""
    ranges = [
        (150, 200),
        (220, 300),
        (6, 10),
        (-10, 10),
        (16, 45),
        (0.5, 1),
        (0.08, 0.18),
        (2.5, 6),
        (1700, 2500),
        (0.025, 0.08),
    ]
    area, fuel, aspect_ratio, sweep, pressure, taper, thickness, load, gross_weight, paint = (
        map_to_ranges(x, ranges)
    )
    sweep_cosine = np.cos(np.radians(sweep))
    geometry_factor = area**0.758 * (aspect_ratio / sweep_cosine**2) ** 0.6 * taper**0.04
    thickness_factor = (100 * thickness / sweep_cosine) ** -0.3
    load_factor = fuel**0.0035 * pressure**0.006 * (load * gross_weight) ** 0.49
    return 0.036 * geometry_factor * thickness_factor * load_factor + area * paint


def evaluate_hartmann(x):
    """Return Hartmann's function of three inputs, a sum of four anisotropic Gaussians."""
    amplitudes = np.array([1, 1.2, 3, 3.2])
    precisions = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centers = 1e-4 * np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )
    offsets = (x[:, None] + 1) / 2 - centers
    return -np.exp(-(precisions * offsets**2).sum(2)) @ amplitudes


def evaluate_oscillator(x):
    """Return the limit state of an undamped oscillator under a pulse, with normal inputs."""
    means = np.array([1, 1, 0.1, 0.5, 1, 1])
    standard_deviations = np.array([0.05, 0.1, 0.01, 0.05, 0.2, 0.2])
    mass, c1, c2, yield_displacement, force, duration = (means + standard_deviations * x).T
    stiffness = c1 + c2
    displacement = 2 * force / stiffness * np.sin(np.sqrt(stiffness / mass) * duration / 2)
    return 3 * yield_displacement - np.abs(displacement)


def evaluate_sobol_g(x):
    """Return Sobol's g-function, which is not differentiable where an input is 0."""
    coefficients = np.array([1, 2, 5, 10, 20])
    return ((2 * np.abs(x) + coefficients) / (1 + coefficients)).prod(1)


PROBLEMS = (
    Problem("Held-out 1", evaluate_piston, input_count=7, order=3),
    Problem("Held-out 2", evaluate_wing_weight, input_count=10, order=2),
    Problem("Held-out 3", evaluate_hartmann, input_count=3, order=6),
    Problem("Held-out 4", evaluate_oscillator, input_count=6, order=3, has_normal_inputs=True),
    Problem("Held-out 5", evaluate_sobol_g, input_count=5, order=4),
)
