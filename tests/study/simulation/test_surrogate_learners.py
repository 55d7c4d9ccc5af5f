"""The learners `gls` and `surrogate`, and input distributions, in a whole study."""

import numpy as np
import pytest
from scipy import stats
from support.cases import ROOT

import trigdesign as td

NORMAL_INPUT = {"name": "polynomials", "inputs": 1, "distribution": {"name": "norm", "scale": 0.5}}


def run_schemes(schemes, **keys):
    return td.run_study({"orders": [2], "size": 12, "seeds": 2, "schemes": schemes} | keys)


def get_final_errors(result, label):
    return result.curves["error"].sel(scheme=label).values.reshape(2, -1)[:, -1]


def test_errors_are_means_under_the_distribution():
    schemes = {name: {"method": "robust", "learner": name} for name in ("gls", "surrogate")}
    schemes["own"] = {"method": "robust", "learner": td.fit_surrogate}
    result = run_schemes(schemes, space=NORMAL_INPUT, target=lambda x: np.exp(x), noise=0)
    # The Hermite coefficients of exp(x) have the squares exp(1/4)·4^−k/k!.
    omitted = np.exp(0.25) * (np.exp(0.25) - 1 - 1 / 4 - 1 / 32)
    assert get_final_errors(result, "gls") == pytest.approx(omitted, rel=0.01)
    assert get_final_errors(result, "surrogate").max() < 0.01 * omitted
    efficiencies = result.summary.query("m == 12").set_index("scheme")["efficiency"]
    assert efficiencies["gls"] == pytest.approx(1, abs=0.01) and np.isnan(efficiencies["surrogate"])
    # A user's model is scored by its predictions, although it has coefficients too.
    assert get_final_errors(result, "own").max() < 0.01 * omitted


def test_unbounded_input_has_no_lower_bound():
    assert np.isnan(run_schemes({"passive": {}}, space=NORMAL_INPUT).curves["bound"]).all()


def test_built_in_target_of_an_unbounded_input_takes_its_cdf():
    scheme = {"method": "passive", "learner": "ols"}
    curves = run_schemes({"a": scheme}, space=NORMAL_INPUT, target="sawtooth", noise=0).curves
    expected = 2 * stats.norm(0, 0.5).cdf(curves["x"].values.ravel()) - 1
    assert curves["y"].values.ravel() == pytest.approx(expected)


def test_gls_on_a_pool_is_better_than_random_rows():
    pool = {"file": str(ROOT / "workflow/studies/pool.csv"), "x": ["age", "dose"], "y": "response"}
    schemes = {"robust": {"learner": "gls"}, "whole": {"method": "robust", "learner": "surrogate"}}
    result = run_schemes(schemes | {"passive": {}}, space="polynomials", pool=pool, seeds=8)
    errors = result.curves["error"].isel(m=-1).mean("seed").squeeze()
    assert errors.sel(scheme=["robust", "whole"]).max() < errors.sel(scheme="passive")


def test_size_past_the_limit_of_the_learner_is_refused_before_any_trial():
    with pytest.raises(td.InputError, match=r"schemes\.passive.*at most 5,000 samples"):
        run_schemes({"passive": {"learner": "gls"}}, target="random", size=6000)
