"""With `on_error: record`, a trial that raises is ranked worst and counted."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from support.projects import TINY_STUDY

import trigdesign as td
from trigdesign.study.papers.claims import evaluate_claims
from trigdesign.study.results.scenario_results import split_by_scenario

USER_MODULE = """
def flaky(space, size, rng, region):
    if rng.random() < 0.4:
        raise ArithmeticError("diverged")
    return region.random(rng, size)

def broken(space, x, y):
    raise KeyError("always")
"""
FUNCTIONS = {}
exec(USER_MODULE, FUNCTIONS)
SEED_COUNT = 12
IS_FAILING = [np.random.default_rng(seed).random() < 0.4 for seed in range(SEED_COUNT)]
RECORDING_STUDY = TINY_STUDY | {"seeds": SEED_COUNT, "target": "random", "on_error": "record"}


def build_schemes(flaky, broken):
    return {
        "passive": None,
        "flaky": {"method": flaky},
        "one shot": {"method": flaky, "nested": False, "sizes": [6]},
        "broken": {"method": "replicated", "learner": broken},
    }


@pytest.fixture(scope="module")
def result():
    schemes = build_schemes(FUNCTIONS["flaky"], FUNCTIONS["broken"])
    return td.run_study(RECORDING_STUDY | {"schemes": schemes, "metrics": ["log_det"]})


def test_failed_trials_have_the_worst_scores_where_the_others_are_scored(result):
    curves = result.curves.squeeze()
    for label in ("flaky", "one shot"):
        trials = curves.sel(scheme=label)
        assert trials["failed"].values.tolist() == IS_FAILING
        assert np.isposinf(trials["error"].sel(m=12)).values.tolist() == IS_FAILING
        assert np.isneginf(trials["log_det"].sel(m=12)).values.tolist() == IS_FAILING
    assert curves["error"].sel(scheme="one shot").dropna("m", how="all")["m"].values.tolist() == [
        6,
        12,
    ]
    assert np.isposinf(curves["error"].sel(scheme="broken")).all()
    assert "KeyError: 'always'" in curves["failure_message"].sel(scheme="broken", seed=0).item()


def test_failures_are_counted_in_every_table_and_in_the_legend(result):
    count = sum(IS_FAILING)
    summary = result.summary.query("m == 12")
    assert summary["failed"].tolist() == [0, count, count, SEED_COUNT]
    assert (summary["trials"] == SEED_COUNT).all() and not summary["unresolved"].any()
    errors = result.curves["error"].sel(m=12).squeeze()
    np.testing.assert_allclose(summary["median"], np.median(errors, 1))
    np.testing.assert_allclose(result.pivot["Median squared error"], np.median(errors, 1))
    assert result.pivot["Failed trials"].tolist() == summary["failed"].tolist()

    rows = result.comparison.query("m == 12 and scheme == 'broken'")
    assert set(rows["verdict"]) == {"worse"} and set(rows["failed"]) == {SEED_COUNT}
    legend_texts = [text.get_text() for text in result.plot_figure("error").legends[0].texts]
    assert f"flaky ({count} of {SEED_COUNT} failed)" in legend_texts


def test_failures_are_no_evidence_against_a_claim(result):
    (scenario,) = split_by_scenario(result.curves)
    verdicts = {claim.claim: claim.verdict for claim in evaluate_claims(scenario)}
    assert [text for text in verdicts if "broken" in text] == ["Order 2: the claims about broken"]
    assert verdicts["Order 2: the claims about broken"] == "not tested"
    assert "does not hold here" not in verdicts.values()


def test_muted_schemes_keep_their_failure_count(result):
    legend = result.plot_figure("error", highlight="passive").legends[0]
    expected = f"other schemes ({2 * sum(IS_FAILING) + SEED_COUNT} trials failed)"
    assert expected in [text.get_text() for text in legend.texts]


def test_every_figure_is_drawn(result):
    for name in result.figure_names:
        result.plot_figure(name).draw_without_rendering()
    assert {"bias", "metrics", "points"} < set(result.figure_names)


def test_workflow_records_failures_and_fails_again_without_the_key(project, result):
    project.write_file("mine.py", USER_MODULE)
    study = RECORDING_STUDY | {
        "schemes": build_schemes("mine:flaky", "mine:broken"),
        "seeds_per_job": 6,
    }
    config = {"studies": {"tiny": study}, "leaderboards": {"board": ["tiny"]}}
    project.write_file("config.yaml", yaml.safe_dump(config, sort_keys=False))
    output = project.run_workflow("all_tables")
    assert f"flaky: {sum(IS_FAILING)} of {SEED_COUNT} trial(s) failed" in output
    assert "ArithmeticError: diverged (mine.py, line 4)" in output
    xr.testing.assert_equal(project.load_curves()["error"], result.curves["error"])
    leaderboard = pd.read_csv(project.directory / "results/board/leaderboard.csv")
    assert leaderboard["scheme"][0] == "passive" and leaderboard["failed"].max() == SEED_COUNT

    project.edit_file("config.yaml", "on_error: record", "on_error: fail")
    project.run_workflow("all_tables", succeeds=False)


def raise_error(space, size, error="ValueError"):
    raise {"ValueError": ValueError, "MemoryError": MemoryError}[error]("cause")


def test_deterministic_scheme_fails_in_every_seed():
    schemes = {"passive": None, "mine": {"method": raise_error, "random": False}}
    result = td.run_study(TINY_STUDY | {"schemes": schemes, "on_error": "record"})
    assert result.summary.query("m == 12")["failed"].tolist() == [0, 3]


def test_study_in_which_every_trial_fails_is_an_error():
    with pytest.raises(td.InputError, match=r"every trial failed.*ValueError: cause"):
        td.run_study(RECORDING_STUDY | {"schemes": {"mine": raise_error}})


def test_memory_error_is_not_recorded_as_a_result():
    schemes = {"passive": None, "mine": {"method": raise_error, "error": "MemoryError"}}
    with pytest.raises(MemoryError):
        td.run_study(RECORDING_STUDY | {"schemes": schemes})
