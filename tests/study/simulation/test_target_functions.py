"""The built-in targets, against literal formulas, closed forms and published values."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import erf
from scipy.stats import qmc

import trigdesign as td
from trigdesign.study.simulation.target_functions import evaluate_genz

GENZ_DIFFICULTIES = {
    "oscillatory": 9.0,
    "product_peak": 7.25,
    "corner_peak": 1.85,
    "gaussian": 7.03,
    "continuous": 20.4,
    "discontinuous": 4.3,
}


def run_target(target, box):
    """Return the curves of one trial that fits a constant to exact values of `target` on `box`."""
    study = {
        "space": {"name": "polynomials", "inputs": len(box), "box": box},
        "orders": [0],
        "size": 8,
        "seeds": 1,
        "noise": 0,
        "target": target,
        "schemes": {"passive": {"learner": "ols"}},
    }
    return td.run_study(study).curves.squeeze()


def compute_borehole(rw, r, tu, hu, tl, hl, length, kw):
    log_ratio = math.log(r / rw)
    denominator = log_ratio * (1 + 2 * length * tu / (log_ratio * rw**2 * kw) + tu / tl)
    return 2 * math.pi * tu * (hu - hl) / denominator


def compute_otl_circuit(rb1, rb2, rf, rc1, rc2, beta):
    denominator = beta * (rc2 + 9) + rf
    return (
        (12 * rb2 / (rb1 + rb2) + 0.74) * beta * (rc2 + 9) / denominator
        + 11.35 * rf / denominator
        + 0.74 * rf * beta * (rc2 + 9) / (denominator * rc1)
    )


def compute_ishigami(x1, x2, x3):
    return math.sin(x1) + 7 * math.sin(x2) ** 2 + 0.1 * x3**4 * math.sin(x1)


@pytest.mark.parametrize(
    ("name", "formula", "lower", "upper"),
    [
        ("ishigami", compute_ishigami, [-math.pi] * 3, [math.pi] * 3),
        (
            "borehole",
            compute_borehole,
            [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
            [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
        ),
        (
            "otl_circuit",
            compute_otl_circuit,
            [50, 25, 0.5, 1.2, 0.25, 50],
            [150, 70, 3, 2.5, 1.2, 300],
        ),
    ],
)
def test_values_on_the_usual_ranges_match_the_formula(name, formula, lower, upper):
    curves = run_target(name, np.c_[lower, upper])
    np.testing.assert_allclose(curves["y"], [formula(*x) for x in curves["x"].values], rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 13.8446), ({"a": 5, "b": 0.2}, 25 / 8 + math.pi**4 / 25 + math.pi**8 / 450 + 1 / 2)],
)
def test_ishigami_has_the_published_variance_on_any_box(options, expected):
    curves = run_target({"name": "ishigami"} | options, [[0, 1], [-5, 2], [10, 30]])
    assert curves["least_error"].item() == pytest.approx(expected, rel=2e-3)


def integrate_genz(family, c, w):
    """Return the integral over the unit cube of the instance with scales c and shifts w."""
    vertices = np.array(list(itertools.product([0, 1], repeat=len(c))))
    upper_limits = np.r_[w[:2], np.ones(len(c))][: len(c)]
    return {
        "oscillatory": np.cos(2 * np.pi * w[0] + c.sum() / 2) * np.prod(2 * np.sin(c / 2) / c),
        "product_peak": np.prod(c * (np.arctan(c * (1 - w)) + np.arctan(c * w))),
        "corner_peak": np.sum((-1) ** vertices.sum(1) / (1 + vertices @ c))
        / (math.factorial(len(c)) * c.prod()),
        "gaussian": np.prod(np.sqrt(np.pi) / (2 * c) * (erf(c * (1 - w)) + erf(c * w))),
        "continuous": np.prod((2 - np.exp(-c * w) - np.exp(-c * (1 - w))) / c),
        "discontinuous": np.prod(np.expm1(c * upper_limits) / c),
    }[family]


@pytest.mark.parametrize("family", GENZ_DIFFICULTIES)
@pytest.mark.parametrize(("input_count", "difficulty"), [(1, None), (3, None), (3, 2.5)])
def test_genz_integrals_match_their_closed_forms(family, input_count, difficulty):
    shifts, scales = np.random.default_rng(0).random((2, input_count))
    scales *= (difficulty or GENZ_DIFFICULTIES[family]) / scales.sum()
    points = qmc.Sobol(input_count, rng=1).random(2**17)
    values = evaluate_genz(points, np.random.default_rng(0), family, difficulty)
    assert values.mean() == pytest.approx(integrate_genz(family, scales, shifts), rel=2e-3)
