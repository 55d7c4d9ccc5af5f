"""The seven target functions on which the robust design and the surrogate were developed."""

import numpy as np

from benchmarks.misspecification.problem import Problem, map_to_ranges

ISHIGAMI_A = 7
ISHIGAMI_B = 0.1


def evaluate_ishigami(x):
    """Return Ishigami's function, with each input mapped to [−π, π]."""
    x1, x2, x3 = np.pi * x.T
    return np.sin(x1) * (1 + ISHIGAMI_B * x3**4) + ISHIGAMI_A * np.sin(x2) ** 2


def compute_ishigami_indices():
    """Return the exact first-order and total Sobol indices of Ishigami's function."""
    main_variances = np.array([(1 + ISHIGAMI_B * np.pi**4 / 5) ** 2 / 2, ISHIGAMI_A**2 / 8, 0])
    # The only interaction is between the first and the third input.
    interaction_variance = 8 * ISHIGAMI_B**2 * np.pi**8 / 225
    total_variances = main_variances + interaction_variance * np.array([1, 0, 1])
    output_variance = main_variances.sum() + interaction_variance
    return main_variances / output_variance, total_variances / output_variance


def evaluate_otl_circuit(x):
    """Return the midpoint voltage of an output transformerless push-pull circuit."""
    ranges = [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]
    rb1, rb2, rf, rc1, rc2, current_gain = map_to_ranges(x, ranges)
    base_voltage = 12 * rb2 / (rb1 + rb2)
    resistance = current_gain * (rc2 + 9)
    numerator = (base_voltage + 0.74) * resistance + 11.35 * rf + 0.74 * rf * resistance / rc1
    return numerator / (resistance + rf)


def evaluate_peak(x):
    """Return Genz's product peak, with centers evenly spaced from 0.3 to 0.7."""
    centers = np.linspace(0.3, 0.7, x.shape[1])
    return 1 / (1 + (1.5 * ((x + 1) / 2 - centers)) ** 2).prod(1)


def evaluate_borehole(x):
    """Return the water flow through a borehole between an upper and a lower aquifer."""
    ranges = [
        (0.05, 0.15),
        (100, 50_000),
        (63_070, 115_600),
        (990, 1110),
        (63.1, 116),
        (700, 820),
        (1120, 1680),
        (9855, 12_045),
    ]
    rw, r, tu, hu, tl, hl, length, kw = map_to_ranges(x, ranges)
    log_ratio = np.log(r / rw)
    resistance = log_ratio * (1 + tu / tl) + 2 * length * tu / (rw**2 * kw)
    return 2 * np.pi * tu * (hu - hl) / resistance


def evaluate_exponential_cosine(x):
    """Return the sum of an exponential and a cosine of two linear combinations of the inputs."""
    return np.exp(-x @ [0.4, 0.3, 0.2, 0.1]) + np.cos(x.sum(1) / 2)


def evaluate_kink(x):
    """Return Genz's continuous function, which is not differentiable where an input is 0.2."""
    return np.exp(-np.abs(x - 0.2) @ [1, 0.7, 0.5, 0.3])


def evaluate_ridge(x):
    """Return the hyperbolic tangent of an affine function of the inputs."""
    return np.tanh(x @ [0.9, -0.8, 0.7, 0.6, -0.5] + 0.3)


ISHIGAMI = Problem("Ishigami", evaluate_ishigami, input_count=3, order=7)
OTL_CIRCUIT = Problem("OTL circuit", evaluate_otl_circuit, input_count=6, order=3)
PEAK = Problem("Peak", evaluate_peak, input_count=6, order=3)
PROBLEMS = (
    ISHIGAMI,
    OTL_CIRCUIT,
    PEAK,
    Problem("Borehole", evaluate_borehole, input_count=8, order=2),
    Problem(
        "Gaussian", evaluate_exponential_cosine, input_count=4, order=4, has_normal_inputs=True
    ),
    Problem("Kink", evaluate_kink, input_count=4, order=4),
    Problem("Ridge", evaluate_ridge, input_count=5, order=3),
)
