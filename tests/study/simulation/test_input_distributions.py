"""The conversion of `space.distribution`, and its way from a config to the space's factory."""

import math
from pathlib import Path

import pytest
from support.projects import build_job_graph

import trigdesign as td
from trigdesign.spaces import polynomials
from trigdesign.study.simulation.input_distributions import build_distributions

STUDY = {"orders": [1], "size": 4, "seeds": 1, "schemes": {"passive": None}}


@pytest.mark.parametrize(
    ("entry", "mean", "variance"),
    [
        ("norm", 0, 1),
        ({"name": "norm", "loc": 0.2, "scale": "4e-1"}, 0.2, 0.16),
        ({"name": "beta", "b": 5, "a": 2}, 2 / 7, 10 / 392),
        ({"name": "truncnorm", "a": 0, "b": math.inf}, math.sqrt(2 / math.pi), 1 - 2 / math.pi),
    ],
)
def test_moments_match_their_formulas(entry, mean, variance):
    assert build_distributions(entry).stats() == pytest.approx((mean, variance))


def test_a_list_gives_a_distribution_for_each_input():
    distributions = build_distributions(["expon", {"name": "uniform", "loc": 2, "scale": 3}])
    assert [item.support() for item in distributions] == [(0, math.inf), (2, 5)]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("Normal", "unknown distribution 'Normal'; did you mean 'norm'?"),
        ("ttest_ind", "unknown distribution 'ttest_ind'"),
        ({"name": "poisson", "mu": 2}, "poisson is discrete"),
        ({"loc": 1}, "the key 'name' is required"),
        ([["norm"]], "the name must be text, such as norm, not ['norm']"),
        ([], "the list is empty"),
        ({"name": "norm", "scal": 1}, "unknown parameter of norm 'scal'; did you mean 'scale'?"),
        ({"name": "beta", "a": 2}, "the parameter 'b' of beta is required"),
        ({"name": "beta", "a": -2, "b": 1}, "beta is not defined for a = -2, b = 1"),
        ({"name": "norm", "scale": 0}, "norm is not defined for scale = 0"),
        ({"name": "norm", "scale": math.inf}, "norm is not defined for scale = inf"),
        ({"name": "norm", "loc": [0, 1]}, "loc must be a number, not [0, 1]"),
        ({"name": "norm", "loc": True}, "loc must be a number, not True"),
    ],
)
def test_invalid_entries_are_rejected(entry, message):
    with pytest.raises(td.InputError) as raised:
        build_distributions(entry)
    assert message in str(raised.value)


@pytest.fixture
def received_distributions(monkeypatch):
    """Return the `distribution` of each call to the factory of the space `polynomials`."""
    distributions = []
    space_class = polynomials.Polynomials

    def create_space(order, inputs=2, distribution=None):
        distributions.append(distribution)
        return space_class(order, inputs)

    monkeypatch.setattr(polynomials, "Polynomials", create_space)
    return distributions


def build_study(distribution, **overrides):
    return STUDY | {"space": {"name": "polynomials", "distribution": distribution}} | overrides


@pytest.mark.parametrize("entry", ["norm", {"name": "norm", "scale": 9}])
def test_a_sweep_sets_a_parameter(received_distributions, entry):
    study = build_study(entry, vary={"space.distribution.scale": [0.5, 2]})
    assert td.run_study(study).curves["space.distribution.scale"].values.tolist() == [0.5, 2]
    assert {item.std() for item in received_distributions} == {0.5, 2}


def test_a_sweep_sets_the_parameter_of_every_input(received_distributions):
    entry = ["norm", {"name": "expon", "loc": 1}]
    build_job_graph(**build_study(entry, vary={"space.distribution.scale": [0.5, 2]}))
    moments = {(first.std(), second.mean()) for first, second in received_distributions}
    assert moments == {(0.5, 1.5), (2, 3)}


def test_equal_numbers_give_the_same_trial_files(received_distributions):
    first, second, third = (
        build_job_graph(**build_study([{"name": "norm", "scale": scale}] * 2)).list_trial_files("s")
        for scale in (2, 2.0, 3)
    )
    assert first == second != third


def test_errors_name_the_config_path(received_distributions):
    with pytest.raises(td.InputError, match=r"^studies\.s\.space: distribution: poisson is"):
        build_job_graph(**build_study("poisson"))


def test_a_pool_takes_no_distribution(received_distributions, working_directory):
    Path("data.csv").write_text("a,y\n1,2\n2,3\n3,5\n")
    with pytest.raises(td.InputError, match="so the space takes no distribution"):
        build_job_graph(**build_study("norm", pool={"file": "data.csv", "x": "a", "y": "y"}))


def test_a_user_defined_space_receives_the_entry_unchanged():
    entries = set()

    def create_space(order, distribution):
        entries.add(distribution)
        return td.Legendre(order)

    td.run_study(STUDY | {"space": {"name": create_space, "distribution": "mine"}})
    assert entries == {"mine"}
