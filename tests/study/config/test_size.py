"""The sample count of a trial as a function of the parameter count."""

import pytest
from support.projects import build_job_graph

import trigdesign as td


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({"per_dimension": 2, "log_power": 1}, [1, 3, 47]),
        ({"per_dimension": 0.5, "log_power": 2}, [1, 1, 27]),
        ({"per_dimension": 2, "log_power": 0}, [2, 4, 20]),
        ({"per_dimension": 1.1}, [2, 3, 11]),
    ],
)
def test_sample_counts_for_1_2_and_10_parameters(size, expected):
    study = {"space": "legendre", "orders": [0, 1, 9], "seeds": 1, "schemes": {"passive": None}}
    assert td.run_study(study | {"size": size}).curves["size"].values.tolist() == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"size": {"log_power": 1}}, "studies.s.size: log_power needs per_dimension"),
        ({"size": 12, "vary": {"size.log_power": [0, 1]}}, "log_power needs per_dimension"),
        ({"size": {"per_dimension": 1, "log_power": -1}}, "log_power must be at least 0"),
        ({"size": {"per_dimension": 1, "log_power": 1e6}}, "log_power must be at most 10"),
    ],
)
def test_invalid_log_power_is_rejected(overrides, message):
    with pytest.raises(td.InputError, match=message):
        build_job_graph(**overrides)
