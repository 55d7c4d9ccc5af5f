"""The study's verdicts and summary rows, on synthetic curves with known answers."""

import json

import numpy as np
import pytest
import xarray as xr

import trigdesign as td
from trigdesign.noise.base import PerSampleNoise
from trigdesign.study.papers.claims import evaluate_claims
from trigdesign.study.papers.complexity import evaluate_complexity_claims
from trigdesign.study.papers.published_values import evaluate_published_claims
from trigdesign.study.results.scenario_results import split_by_scenario
from trigdesign.study.simulation.learners import TrainingData
from trigdesign.study.simulation.metrics import compute_truncated_variance
from trigdesign.study.simulation.scenario import Scenario
from trigdesign.study.tables.summary import iter_summary_rows

SEED_COUNT = 40
SAMPLE_COUNTS = np.arange(1, 10)
# J of the replicated design at order 1, for each of the sample counts.
OPTIMAL_CURVE = np.array([1, 2, 3, 2.5, 2, 1.5, 4 / 3, 7 / 6, 1]) / 3
# One value per seed, with a mean of zero and a standard error of 1/√39.
ALTERNATING_SIGNS = (-1.0) ** np.arange(SEED_COUNT)[:, None]
# One value per seed, evenly spaced around zero.
SEED_OFFSETS = np.linspace(-1, 1, SEED_COUNT)[:, None]
HOLDS = "holds"
FAILS = "does not hold here"


def build_result(variances, order=1, **quantities):
    """Return a `ScenarioResult` with 3μ samples, whose points cycle through μ values.

    `variances` maps each scheme label, whose first word is the method, to its curve of J. Any other
    `quantities` apply to all schemes. Curves are broadcast to the shape (seed, m).
    """
    parameter_count = 2 * order + 1
    sample_count = 3 * parameter_count
    scenario = Scenario(
        "trigonometric",
        {},
        order,
        sample_count,
        within=None,
        noise={"variance": 1},
        target="random" if quantities else None,
        truncate=[],
    )
    m = np.arange(1, sample_count + 1)
    curve_shape = (SEED_COUNT, sample_count)
    points = (m % parameter_count)[:, None].astype(float)
    x = np.broadcast_to(points, (len(variances), 1, *curve_shape, 1))

    def stack_curves(curves):
        values = [[np.broadcast_to(curve, curve_shape)] for curve in curves]
        return ("scheme", "order", "seed", "m"), values

    variables = {
        **{name: stack_curves([curve] * len(variances)) for name, curve in quantities.items()},
        "variance": stack_curves(variances.values()),
        "x": (("scheme", "order", "seed", "m", "axis"), x),
        "design": (("scheme", "order", "m", "axis"), x[:, :, 0]),
        "bound": (("order", "m"), [np.where(m >= parameter_count, parameter_count / m, np.nan)]),
        "nested": ("scheme", [label != "equispaced" for label in variances]),
        "dimension": ("order", [parameter_count]),
        "size": ("order", [sample_count]),
    }
    settings = {
        "orders": [vars(scenario)],
        "schemes": {label: {"method": label.split()[0]} for label in variances},
    }
    dataset = xr.Dataset(
        variables,
        coords={"scheme": list(variances), "order": [order]},
        attrs={"settings": json.dumps(settings)},
    )
    return split_by_scenario(dataset)[0]


def get_verdict(claim_text, variances, **quantities):
    """Return the verdict of the only claim whose statement contains `claim_text`."""
    claims = evaluate_claims(build_result(variances, **quantities))
    (matching_claim,) = (claim for claim in claims if claim_text in claim.claim)
    return matching_claim.verdict


def perturb_curve(factor, m):
    """Return `OPTIMAL_CURVE` with its value at `m` samples multiplied by `factor`."""
    return OPTIMAL_CURVE * np.where(m == SAMPLE_COUNTS, factor, 1)


@pytest.mark.parametrize(
    ("claim_text", "variances", "expected"),
    [
        (
            "two_stage beats passive",
            {"two_stage": 2 * OPTIMAL_CURVE, "passive": 3 * OPTIMAL_CURVE},
            HOLDS,
        ),
        (
            "two_stage beats passive",
            {"two_stage": perturb_curve(4, m=3), "passive": 3 * OPTIMAL_CURVE},
            FAILS,
        ),
        (
            "cohn beats passive",
            {"cohn": perturb_curve(np.inf, m=3), "passive": perturb_curve(np.inf, m=3)},
            "unresolved",
        ),
        (
            "two_stage beats cohn",
            {"two_stage": OPTIMAL_CURVE * 1.9**SEED_OFFSETS, "cohn": OPTIMAL_CURVE * 1.05},
            "inconclusive",
        ),
        (
            "two_stage b beats cohn b",
            {
                "two_stage a": OPTIMAL_CURVE,
                "two_stage b": 3 * OPTIMAL_CURVE,
                "cohn a": 4 * OPTIMAL_CURVE,
                "cohn b": 2 * OPTIMAL_CURVE,
            },
            FAILS,
        ),
        (
            "lower J than replicated",
            {"replicated": 2 * OPTIMAL_CURVE, "leja": 2 * OPTIMAL_CURVE * 1.2**SEED_OFFSETS},
            "inconclusive",
        ),
        ("have rank μ", {"passive": OPTIMAL_CURVE}, HOLDS),
        ("have rank μ", {"passive": perturb_curve(np.inf, m=3)}, "not shown in every trial"),
        ("rises until", {"passive": OPTIMAL_CURVE}, HOLDS),
        ("rises until", {"passive": perturb_curve(0.4, m=2)}, FAILS),
        ("rises until", {"passive": perturb_curve(1.3, m=4)}, FAILS),
        ("below the bound", {"passive": OPTIMAL_CURVE}, HOLDS),
        ("below the bound", {"passive": perturb_curve(0.999, m=6)}, FAILS),
        ("replicated attains", {"replicated": OPTIMAL_CURVE}, HOLDS),
        ("replicated attains", {"replicated": perturb_curve(1.001, m=6)}, FAILS),
        ("equispaced attains", {"equispaced": 3 / SAMPLE_COUNTS}, HOLDS),
        ("equispaced attains", {"equispaced": OPTIMAL_CURVE}, FAILS),
        (
            "lower J than replicated",
            {"replicated": OPTIMAL_CURVE, "leja": perturb_curve(0.9, m=8)},
            HOLDS,
        ),
        (
            "lower J than replicated",
            {"replicated": OPTIMAL_CURVE, "leja": perturb_curve(0.99, m=9)},
            FAILS,
        ),
    ],
)
def test_variance_claims_get_the_expected_verdict(claim_text, variances, expected):
    assert get_verdict(claim_text, variances) == expected


@pytest.mark.parametrize(
    ("initial_biases", "expected"),
    [([2, 1, 0, 0], HOLDS), ([1, 2, 0, 0], FAILS), ([2, 1, 0.1, 0], FAILS)],
)
def test_bias_claim_requires_a_monotone_decrease_to_zero(initial_biases, expected):
    bias = np.r_[initial_biases, np.zeros(5)]
    variances = {"two_stage": OPTIMAL_CURVE}
    assert get_verdict("never rises", variances, bias=bias, error=ALTERNATING_SIGNS) == expected


@pytest.mark.parametrize(
    ("t_statistic", "scale", "expected"),
    [(3.4, 1, HOLDS), (3.7, 1, FAILS), (-3.7, 1, FAILS), (0, 4, "inconclusive")],
)
def test_mean_error_claim_requires_a_narrow_covering_interval(t_statistic, scale, expected):
    # Student's t with 39 degrees of freedom exceeds 3.56 with a probability of 1 in 2,000.
    error = 5 + OPTIMAL_CURVE + scale * (ALTERNATING_SIGNS + t_statistic / 39**0.5)
    variances = {"passive": OPTIMAL_CURVE}
    assert get_verdict("m = 9 is bias + J", variances, bias=5.0, error=error) == expected


@pytest.mark.parametrize(
    ("method", "trial_variances", "expected"),
    [
        ("two_stage", np.linspace(5, 10, SEED_COUNT)[:, None], "is consistent"),
        ("two_stage", np.linspace(8, 13, SEED_COUNT)[:, None], "does not reproduce"),
        ("two_stage", np.linspace(2, 7, SEED_COUNT)[:, None], "inconclusive"),
        ("two_stage", np.linspace(2, 4, SEED_COUNT)[:, None], "does not reproduce"),
        ("replicated", 1.0, "reproduces"),
        ("replicated", 1.01, "does not reproduce"),
    ],
)
def test_published_values_get_the_expected_verdict(method, trial_variances, expected):
    (claim,) = evaluate_published_claims(build_result({method: trial_variances}, order=100))
    assert claim.verdict == expected


def test_complexity_claim_holds_only_within_the_exponent_tolerance():
    sizes = 2.0 ** np.arange(1, 6)
    measurements = np.column_stack([sizes, sizes**2.3 + 0.01, sizes**1.6 + 0.01])
    claims = evaluate_complexity_claims("", measurements, published_exponent=2)
    assert [claim.verdict for claim in claims] == [HOLDS, FAILS]


def test_summary_rows_match_known_statistics():
    # The median is 2.5, 2.01, 1.99, 1.2, 1.09 and 1.05 times the bound at m = 4 to 9.
    medians = np.array([9, 9, 9, 2.5, 2.01, 1.99, 1.2, 1.09, 1.05]) * 3 / SAMPLE_COUNTS
    seed_factors = np.linspace(0.5, 1.5, SEED_COUNT)[:, None]
    result = build_result({"passive": medians * seed_factors, "cohn": 9.0})
    # Cells are compared by position, which also checks the order of the columns.
    rows = [list(row.values()) for row in iter_summary_rows(result)]
    assert [row[3] for row in rows] == [3, 4, 6, 8, 9] * 2
    # These are scheme, order, dimension, m, trials and unresolved.
    assert rows[0][:6] == ["passive", 1, 3, 3, SEED_COUNT, 0]
    # These are median, four quantiles, mean, bound, efficiency and the two samples_within columns.
    assert rows[0][6:16] == pytest.approx([9, 5.4, 6.75, 11.25, 12.6, 9, 1, 1 / 9, 6, 8])
    assert rows[-1][14:16] == [None, None]


def test_truncation_drops_the_eigenvalues_below_each_cutoff():
    # With points at 0 and ±t, the sine's eigenvalue is 4 sin² t. The other two eigenvalues are
    # those of the even basis functions, the constant and the cosine.
    t = 0.1
    even_columns = np.array([[1, 2**0.5], [1, 2**0.5 * np.cos(t)], [1, 2**0.5 * np.cos(t)]])
    min_eigenvalue, max_eigenvalue = np.linalg.eigvalsh(even_columns.T @ even_columns)
    terms = 2 / np.array([min_eigenvalue, 4 * np.sin(t) ** 2, max_eigenvalue])
    space = td.Trigonometric(1)
    x = np.array([[0], [t], [-t]])
    training_data = TrainingData(
        space, x, PerSampleNoise(np.full(3, 2.0)), True, None, None, space.domain, space
    )
    cutoffs = [1e-9, 1e-3, 1, 100]
    truncated_variances = compute_truncated_variance(training_data, cutoffs)
    assert truncated_variances == pytest.approx([terms.sum(), terms[1:].sum(), terms[2], 0])
    assert truncated_variances[0] == pytest.approx(td.variance(space, [0, t, -t], 2.0))


def test_ratio_to_the_bound_may_overflow():
    result = build_result({"replicated": np.full(9, 8e307)})
    verdicts = {claim.claim: claim.verdict for claim in evaluate_claims(result)}
    assert verdicts["Order 1: no design has J below the bound"] == HOLDS
    assert verdicts["Order 1: replicated attains the bound at every multiple of 3"] == FAILS
