"""The key `checkpoints`, and the learner's time in cost.csv."""

import time

import numpy as np
import pandas as pd
import pytest
from support.projects import TINY_STUDY, build_job_graph, run_in_process

import trigdesign as td


def test_users_learner_is_scored_at_the_checkpoints_alone_and_below_mu():
    fitted_sizes = set()

    def fit_zero(space, x, y):
        fitted_sizes.add(len(x))
        return np.zeros(space.dimension)

    schemes = {
        "nested": {"method": "passive", "learner": fit_zero},
        "one shot": {"method": "jittered", "learner": fit_zero},
        "own": {"method": lambda space, size: np.linspace(0, 6, size), "learner": fit_zero},
    }
    study = {"orders": [5], "size": 20, "checkpoints": [8, 3], "target": "square"}
    result = td.run_study(TINY_STUDY | study | {"schemes": schemes})
    assert fitted_sizes == {3, 8, 20}
    assert result.summary["m"].tolist() == [3, 8, 20] * 3
    np.testing.assert_allclose(result.summary["mean"], 1, rtol=1e-3)  # The square wave's norm.
    assert set(result.comparison["m"]) == {3, 8, 20}
    assert result.plot_figure("error").axes[0].lines[0].get_xdata().tolist() == [3, 8, 20]


def test_checkpoint_applies_to_the_orders_that_reach_it():
    study = TINY_STUDY | {"orders": [1, 3], "size": {"per_dimension": 2}, "checkpoints": [4, 10]}
    summary = td.run_study(study).summary.query("scheme == 'even'")
    assert summary["m"].tolist() == [4, 6, 4, 10, 14]
    with pytest.raises(td.InputError, match="checkpoints: 15 exceeds the largest size, 14"):
        td.run_study(study | {"checkpoints": [15]})


def test_checkpoints_keep_the_trials_that_do_not_depend_on_them():
    def list_trial_files(**overrides):
        schemes = {"passive": None, "jittered": None}
        return build_job_graph(schemes=schemes, **overrides).list_trial_files("s")

    assert np.equal(list_trial_files(), list_trial_files(checkpoints=[6])).tolist() == [True, False]


def test_cost_table_has_the_time_of_one_fit(working_directory, monkeypatch):
    """The learner advances a simulated clock."""
    (working_directory / "mine.py").write_text(
        "import time\n\ndef fit(space, x, y):\n    time.simulated_seconds += 7\n    return y[:5]"
    )
    monkeypatch.setattr("time.simulated_seconds", 0.0, raising=False)
    monkeypatch.setattr("time.process_time", lambda: time.simulated_seconds)
    schemes = {"slow": {"method": "passive", "learner": "mine:fit"}, "passive": None}
    costs = pd.read_csv(run_in_process(schemes=schemes, target="random") / "cost.csv")
    assert costs["seconds_per_learner_fit"].tolist() == [7, 0]
    assert costs["seconds_per_design"].tolist() == [0, 0]
