"""Parsing and validation of configs, and the messages for invalid ones."""

import pytest
from support.cases import ROOT
from support.projects import TINY_STUDY, build_job_graph

import trigdesign as td
from trigdesign.study.config.resolution import resolve_study
from trigdesign.study.config.schema import parse_config
from trigdesign.study.config.yaml_loader import find_config_file, read_config
from trigdesign.study.jobs.graph import JobGraph
from trigdesign.study.plugins.loader import UserCodeLoader


def resolve_tiny_study(**overrides):
    """Return the resolved `TINY_STUDY`, named `s`, with `overrides` replacing its keys."""
    config = parse_config({"studies": {"s": TINY_STUDY | overrides}})
    return resolve_study("s", config.studies["s"], UserCodeLoader())


def parse_config_text(directory, text, **overrides):
    """Write `text` to c.yaml in `directory`, and return the config with --config `overrides`."""
    path = directory / "c.yaml"
    path.write_text(text)
    return parse_config(read_config([path], overrides))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sedes": 3}, "studies.s: unknown key 'sedes'; did you mean 'seeds'?"),
        ({"size": None}, "studies.s: the key 'size' is required"),
        ({"size": 0}, "studies.s.size: a trial needs at least one sample"),
        (
            {"size": 4, "schemes": {"optimized": None}},
            "determine all 5 parameters, which 4 samples",
        ),
        ({"noise": 0}, "studies.s.noise: without noise J is 0"),
        ({"schemes": {"adaptive": None}}, "observes values, so the study needs a target"),
        ({"schemes": {"passive": {"learner": "ols"}}}, "so the study needs a target"),
        ({"schemes": {"passive": {"lerner": "ols"}}}, "did you mean 'learner'?"),
        (
            {"schemes": {"passive": {"learner": "OLS"}}},
            "unknown learner 'OLS'; did you mean 'ols'?",
        ),
        ({"schemes": {"passive": {"learner": "weighted"}}}, "passive returns no weights"),
        (
            {"schemes": {"passive": {"learner": {"name": "ridge", "penalty": 0}}}},
            "learner: penalty must be positive",
        ),
        (
            {"schemes": {"passive": {"learner": "ridge", "penalty": 3}}},
            "learner: {name: ridge, penalty: 3}",
        ),
        ({"schemes": {"equispaced": {"nested": True}}}, "nested is false for equispaced"),
        (
            {"schemes": {"cohn": {"vary": {"ridge": [1, -1]}}}},
            "schemes.cohn, ridge = -1: ridge must be positive",
        ),
        ({"schemes": {"cohn": {"vary": [1, 2]}}}, "vary must be `key: [values]` entries"),
        ({"vary": {"noise": [1, 1.0]}}, "vary: noise lists 1 twice"),
        ({"vary": {"noise": []}}, "vary: noise has no values"),
        ({"vary": {"noise": [1, -1]}}, "studies.s[noise = -1]: noise: variance must be at least 0"),
        ({"vary": {"noise.ration": [1]}}, "did you mean 'ratio'?"),
        ({"vary": {"orders": [1, 2]}}, "orders cannot be varied; it takes a list of values itself"),
        ({"vary": {"target": ["square", None]}}, "either every value has a target"),
        (
            {"baseline": "gready"},
            "studies.s.baseline: unknown scheme 'gready'; did you mean 'greedy'?",
        ),
        ({"metrics": ["logdet"]}, "did you mean 'log_det'?"),
        ({"metrics": ["max_error"]}, "max_error needs values"),
        ({"metrics": ["condition"] * 2}, "have a 'condition' already"),
        (
            {"pool": {"file": "absent.csv", "x": "a", "y": "b"}},
            "studies.s.pool: there is no file absent.csv",
        ),
        ({"pool": {"file": "f", "x": "a", "y": "b", "test": 30}}, "test must be below 1"),
        ({"pool": {"file": "f", "x": "a", "y": "b"}, "target": "square"}, "takes no target"),
        ({"size": {"per_dim": 2}}, "did you mean 'per_dimension'?"),
        ({"size": 10**12}, "studies.s.size: a trial of this size needs about"),
        ({"orders": [20_000], "target": "random"}, "a trial of this order needs about 310 GB"),
        (
            {"orders": [20_000], "schemes": {"a": "anytime"}},
            "at order 20000, this method needs",
        ),
        ({"orders": [10**6], "size": 10**6}, "studies.s.size: 1,000,000 samples of 2,000,001"),
        ({"orders": [2, 2.0]}, "studies.s.orders: 2 is listed twice"),
        ({"orders": [-1]}, "studies.s.orders: each entry must be at least 0"),
        ({"seeds": 10**9}, "studies.s.seeds: at most 1,000,000"),
        ({"seeds": 10**6, "size": 10**4}, "curves.nc"),
        ({"noise": "loud"}, "studies.s.noise: variance must be a finite number"),
        ({"noise": {"shape": "stepp"}}, "did you mean 'step'?"),
        ({"noise": {"serial": 2}}, "studies.s.noise: serial must lie between"),
        ({"target": "sqare"}, "studies.s.target: unknown target 'sqare'; did you mean 'square'?"),
        ({"space": "legendre"}, "studies.s.schemes.even: replicated needs"),
        ({"space": {"name": "periods"}}, "studies.s.space: the key 'periods' is required"),
        ({"within": [[420, 1380]]}, "studies.s.within: [420, 1380] is longer than the period"),
        ({"schemes": {}}, "at least one scheme"),
        ({"schemes": {"a": {"metod": "cohn"}}}, "did you mean 'method'?"),
        ({"schemes": {"a": {"method": "cohn", "refs": 3}}}, "did you mean 'references'?"),
        ({"schemes": {"a": {"method": "absent:f"}}}, "there is no file absent.py"),
        ({"schemes": {"a": {"method": "cohn", "ridge": True}}}, "a: ridge must be a number"),
        ({"schemes": {"two_stage": {"candidates": "al"}}}, "a whole number or 'all', not 'al'"),
        ({"schemes": ["cohn"]}, "studies.s: schemes must be `key: value` entries"),
        ({"seeds": True}, "studies.s.seeds: each entry must be a whole number, not 'true'"),
        ({"seeds": 0}, "studies.s.seeds: the list is empty"),
        ({"seeds_per_job": 0}, "studies.s: seeds_per_job must be at least 1, not 0"),
        ({"size": 12.5}, "studies.s.size: samples must be a whole number, not 12.5"),
        ({"within": [["10:00", "10:20"]]}, "studies.s.within: write clock times such as 10:00 as"),
        ({"within": [[1, 2, 3]]}, "studies.s.within: within must be a list of (start, end) pairs"),
        ({"noise": {"ratio": 3}}, "studies.s.noise: shape and ratio go together"),
        ({"space": {"name": "trigonometric", "period": "24h"}}, "period must hold numbers"),
        ({"depends": "absent*"}, "studies.s.depends: no file matches 'absent*'"),
    ],
)
def test_error_message_names_the_config_path(overrides, message):
    with pytest.raises(td.InputError) as error_info:
        resolve_tiny_study(**overrides)
    assert message in str(error_info.value)


@pytest.mark.parametrize(
    "overrides",
    [
        {
            "vary": {
                key: list(range(1, 100))
                for key in ("noise", "size", "space.period", "noise.length")
            }
        },
        {
            "schemes": {
                "cohn": {
                    "vary": {
                        key: list(range(1, 999)) for key in ("ridge", "candidates", "references")
                    }
                }
            }
        },
        {"seeds": 10**6, "seeds_per_job": 1},
        {
            "seeds": 10,
            "seeds_per_job": 1,
            "vary": {"noise": list(range(1, 200)), "size": list(range(1, 200))},
        },
    ],
)
def test_job_limit_is_checked_before_the_sweep_is_expanded(overrides):
    with pytest.raises(td.InputError, match="jobs, and the limit is 100,000"):
        build_job_graph(**overrides)


def test_seed_independent_design_is_optimized_in_one_job():
    graph = build_job_graph(seeds=1000, target="random", schemes={"optimized": None})
    assert len(graph.list_trial_files("s")) == 1


def test_swept_per_dimension_overrides_a_scalar_size():
    study = resolve_tiny_study(vary={"size.per_dimension": [1, 2]})
    assert [scenario.size for scenario, _ in study.scenarios] == [5, 10]


def test_numeric_strings_are_coerced_to_numbers():
    assert resolve_tiny_study(
        noise="1e-3", orders=["2"], size="12", seeds="3"
    ) == resolve_tiny_study(noise=0.001)


def test_study_name_with_a_path_separator_is_rejected():
    with pytest.raises(td.InputError, match="becomes a directory name"):
        parse_config({"studies": {"../up": TINY_STUDY}})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("\tsize: 5", "replace the tab"),
        ("    size:\t5", "replace the tab"),
        ("    size:\xa05", "replace the no-break space"),
        ("    size: 5\xa0", "replace the no-break space"),
        ("\xa0\xa0\xa0\xa0size: 5", "replace the no-break space"),
        ("    seeds: [1,\u202f2]", "replace the narrow no-break space"),
        ("    <<: 3", "<< must merge a mapping"),
        ("    <<: [a]", "<< must merge a mapping"),
        ("    size: !five 5", "unknown tag !five"),
    ],
)
def test_a_syntax_error_names_its_cause_and_line(working_directory, cli, line, message):
    path = working_directory / "mine.yaml"
    path.write_text(f"studies:\n  s:\n    orders: [2]\n{line}\n    noise: 1\n", encoding="utf-8")
    assert f"mine.yaml, line 4: {message}" in cli.run_failing("study --configfile mine.yaml")


def test_target_after_configfile_reports_the_argument_order(working_directory, cli):
    (working_directory / "mine.yaml").write_text("theory: true")
    assert "write a target before that option" in cli.run_failing(
        "study --configfile mine.yaml all_tables"
    )


def test_duplicate_key_is_rejected(tmp_path):
    with pytest.raises(td.InputError, match="line 4: the key 'size' is repeated"):
        parse_config_text(tmp_path, "studies:\n  s:\n    size: 3\n    size: 4\n")


@pytest.mark.parametrize(
    "path", [ROOT / "config.yaml", *ROOT.glob("workflow/**/*.yaml")], ids=lambda path: path.name
)
def test_bundled_configs_are_valid(path):
    assert JobGraph(parse_config(read_config([path], {})), [path.parent]).config.studies


def test_labels_remain_strings_and_values_follow_yaml_1_2(tmp_path):
    labels = ["1.1", "1.10", "no", "off", "010", "8", "null", "2027-01-04", "1e3"]
    text = f"""
    leaderboards: {{1.0: [007]}}
    studies:
      007:
        <<: {{size: 5, orders: [9]}}
        orders: [02]
        seeds: [010, 0x10]
        baseline: 1.10
        noise: 1e-3
        within: [[09, 17]]
        schemes: {{{", ".join(f"{label}: passive" for label in labels)}}}
    """
    config = parse_config_text(tmp_path, text, studies={"007": {"seeds_per_job": "010"}})
    study = config.studies["007"]
    assert list(study.schemes) == labels and config.leaderboards == {"1.0": ["007"]}
    assert study.baseline == "1.10"
    assert (study.orders, study.seeds, study.within) == ([2], [10, 16], [[9, 17]])
    assert (study.size.samples, study.noise.variance, study.seeds_per_job) == (5, 0.001, 10)


def test_labels_that_collide_in_yaml_1_1_remain_distinct(project):
    schemes = "{1.1: passive, 1.10: replicated, no: passive, off: replicated}"
    project.write_file(
        "config.yaml", f"studies: {{tiny: {{orders: 2, size: 5, schemes: {schemes}}}}}"
    )
    project.run_workflow("all_curves")
    methods = project.load_curves()["method"].to_series().to_dict()
    assert methods == {"1.1": "passive", "1.10": "replicated", "no": "passive", "off": "replicated"}


def test_config_in_the_working_directory_takes_precedence(tmp_path):
    assert find_config_file(tmp_path, ROOT) == ROOT / "config.yaml"
    (tmp_path / "Config.yml").touch()
    assert find_config_file(tmp_path, ROOT) == tmp_path / "Config.yml"
    (tmp_path / "config.yaml").touch()
    with pytest.raises(td.InputError, match="choose one with --configfile"):
        find_config_file(tmp_path, ROOT)


@pytest.mark.parametrize(("text", "message"), [("studies:\n\ta: 1", "line 2"), ("", "must hold")])
def test_invalid_config_file_is_named_in_the_error(tmp_path, text, message):
    with pytest.raises(td.InputError, match=rf"(?s)c\.yaml.*{message}"):
        parse_config_text(tmp_path, text)
