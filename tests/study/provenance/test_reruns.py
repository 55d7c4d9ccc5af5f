"""Which jobs Snakemake runs again after each kind of change to a project."""

import os
import shutil
import time

import numpy as np
import pytest
import xarray as xr
from support.projects import TINY_STUDY

# The jobs of TINY_STUDY, as `Project.list_pending_jobs` names them.
TRIAL_JOBS = {"replicated:2:all", "two_stage:2:0-2"}
AGGREGATION_JOBS = {"curves", "tables", "figures"}
SCHEMES = TINY_STUDY["schemes"]
REVERSED_SCHEMES = dict(reversed(SCHEMES.items()))


def edit_module(project, module, old, new):
    """Replace `old` with `new` in a module of the project's copy of the package."""
    project.edit_file(f"src/trigdesign/{module}", old, new)


def delete_snakemake_metadata(project):
    shutil.rmtree(project.directory / ".snakemake")


def test_equivalent_config_comments_and_timestamps_rerun_nothing(finished_project):
    assert not finished_project.list_pending_jobs()

    equivalent_scheme = {"threshold": 0.0, "candidates": 3.0, "method": "two_stage"}
    finished_project.write_config(
        noise=1.0, seeds=[0, 1, 2], seeds_per_job=1, schemes=SCHEMES | {"greedy": equivalent_scheme}
    )
    edit_module(
        finished_project,
        "integrated_variance/dispatch.py",
        "import numpy as np",
        "# A comment.\nimport numpy  as np",
    )
    edit_module(
        finished_project, "schemes/two_stage.py", "P2 Figure 1", "The second paper's Figure 1"
    )
    for path in finished_project.directory.rglob("*"):
        if "results" not in path.parts:
            path.touch()
    assert not finished_project.list_pending_jobs()

    delete_snakemake_metadata(finished_project)
    assert not finished_project.list_pending_jobs()

    finished_project.find_trial_file("two_stage").touch()
    assert finished_project.list_pending_jobs() == AGGREGATION_JOBS


def test_outdated_table_with_a_future_timestamp_is_rebuilt(finished_project):
    future_time = time.time() + 1000
    for path in finished_project.results.rglob("*"):
        if path.suffix in {".csv", ".tsv", ".html", ".md"}:
            os.utime(path, (future_time, future_time))
    edit_module(finished_project, "study/tables/summary.py", '"trials":', '"renamed_column":')
    finished_project.run_workflow("results/tiny/summary.csv")
    assert "renamed_column" in (finished_project.results / "summary.csv").read_text()


@pytest.mark.parametrize(
    ("overrides", "expected_trials"),
    [
        pytest.param({"seeds": 5}, {"two_stage:2:3-4"}, id="added seeds"),
        pytest.param({"orders": [2, 3]}, {"replicated:3:all", "two_stage:3:0-2"}, id="added order"),
        pytest.param(
            {"schemes": SCHEMES | {"new": {"method": "passive"}}},
            {"passive:2:0-2"},
            id="added scheme",
        ),
        pytest.param({"seeds": [2, 0]}, set(), id="subset of seeds"),
        pytest.param({"schemes": REVERSED_SCHEMES}, set(), id="reordered schemes"),
        pytest.param({"schemes": {"renamed": SCHEMES["greedy"]}}, set(), id="renamed scheme"),
        pytest.param(
            {"schemes": SCHEMES | {"greedy": {"method": "two_stage", "candidates": 4}}},
            {"two_stage:2:0-2"},
            id="changed option",
        ),
        pytest.param({"noise": 2}, TRIAL_JOBS, id="changed noise"),
    ],
)
def test_config_change_reruns_only_affected_trials(finished_project, overrides, expected_trials):
    finished_project.write_config(**overrides)
    assert finished_project.list_pending_jobs() == expected_trials | AGGREGATION_JOBS


@pytest.mark.parametrize(
    ("module", "expected_jobs"),
    [
        ("schemes/two_stage.py", {"two_stage:2:0-2"} | AGGREGATION_JOBS),
        ("linalg/block_greedy.py", {"two_stage:2:0-2"} | AGGREGATION_JOBS),
        ("integrated_variance/lagrange/basis.py", TRIAL_JOBS | AGGREGATION_JOBS),
        ("study/figures/axes.py", {"figures"}),
        ("study/papers/claims.py", {"tables"}),
        ("schemes/cohn.py", set()),
        ("spaces/sphere.py", set()),
    ],
)
def test_code_change_reruns_dependent_jobs_without_snakemake_metadata(
    finished_project, module, expected_jobs
):
    delete_snakemake_metadata(finished_project)
    edit_module(
        finished_project, module, "import numpy as np", "import numpy as np\n\nEDITED = True"
    )
    assert finished_project.list_pending_jobs() == expected_jobs


def test_reverting_the_config_restores_the_original_curves(finished_project):
    original = finished_project.load_curves()
    finished_project.write_config(seeds=[4, 1], schemes=REVERSED_SCHEMES, seeds_per_job=1)
    finished_project.run_workflow("all_tables")
    modified = finished_project.load_curves()
    assert modified["scheme"].values.tolist() == ["greedy", "even"]
    # Seed 1 has index 1 in both datasets.
    np.testing.assert_array_equal(modified["variance"][::-1, :, 1], original["variance"][:, :, 1])

    finished_project.write_config()
    assert finished_project.list_pending_jobs() == AGGREGATION_JOBS
    finished_project.run_workflow()
    xr.testing.assert_identical(finished_project.load_curves(), original)
    assert not finished_project.list_pending_jobs()


def test_deleted_trial_is_recomputed(finished_project):
    finished_project.find_trial_file("two_stage").unlink()
    assert finished_project.list_pending_jobs() - AGGREGATION_JOBS == {"two_stage:2:0-2"}
    finished_project.run_workflow()
    assert finished_project.find_trial_file("two_stage").exists()
    assert not finished_project.list_pending_jobs()


def test_file_target_updates_its_upstream_jobs(finished_project):
    finished_project.write_config(seeds=2)
    delete_snakemake_metadata(finished_project)
    finished_project.run_workflow("results/tiny/summary.csv")
    assert finished_project.load_curves().sizes["seed"] == 2
    assert "greedy,2,5,5,2," in (finished_project.results / "summary.csv").read_text()
    assert finished_project.list_pending_jobs() == {"figures"}


def test_png_target_creates_only_the_three_files_of_its_figure(finished_project):
    figure_directory = finished_project.results / "figures"
    shutil.rmtree(figure_directory)
    finished_project.run_workflow("results/tiny/figures/points.png")
    created_names = {
        str(path.relative_to(figure_directory))
        for path in figure_directory.rglob("*")
        if path.is_file() and path.parent.name != ".manifests"
    }
    assert created_names == {"points.png", "points.pdf", "column/points.pdf"}


def test_target_in_one_study_leaves_other_studies_unchanged(finished_project):
    finished_project.write_config({"other": TINY_STUDY})
    finished_project.run_workflow("all_tables")
    original_files = finished_project.read_result_files("results/other")
    finished_project.write_config({"other": TINY_STUDY | {"seeds": 2}}, seeds=2)
    finished_project.run_workflow("results/tiny/summary.csv")
    assert finished_project.load_curves().sizes["seed"] == 2
    assert finished_project.read_result_files("results/other") == original_files


def test_dry_run_touch_and_report_neither_delete_nor_accept_outdated_results(finished_project):
    finished_project.write_config(seeds=2)
    original_files = finished_project.read_result_files()
    finished_project.run_workflow("--dry-run")
    finished_project.run_workflow("--touch")
    assert finished_project.read_result_files() == original_files
    assert finished_project.list_pending_jobs() == AGGREGATION_JOBS

    output = finished_project.run_workflow("--report", "report.html", succeeds=False)
    assert "results/tiny is out of date" in output
    assert "Traceback" not in output

    finished_project.run_workflow("--report", "report.html", "--report-after-run")
    assert finished_project.load_curves().sizes["seed"] == 2
    assert (finished_project.directory / "report.html").exists()


def test_forced_job_invalidates_downstream_jobs_across_runs(finished_project):
    all_jobs = TRIAL_JOBS | AGGREGATION_JOBS
    assert finished_project.list_pending_jobs("--forcerun", "tables") == {"tables"}
    assert finished_project.list_pending_jobs("--forcerun", "trial") == all_jobs
    assert finished_project.list_pending_jobs("--forceall") == all_jobs

    finished_project.run_workflow("all_trials", "--forcerun", "trial")
    finished_project.run_workflow("--touch")
    assert finished_project.list_pending_jobs() == AGGREGATION_JOBS


def test_each_job_writes_a_log_and_a_benchmark(finished_project):
    seed_block_names = {"all", "0-2"}
    figure_names = {"variance", "generalization", "points"}
    for directory_name in ("logs", "benchmarks"):
        stems = {path.stem for path in (finished_project.results / directory_name).rglob("*.*")}
        assert stems == seed_block_names | {"curves", "tables"} | figure_names


def test_stage_target_selects_that_stage_and_its_upstream_jobs(finished_project):
    finished_project.write_config(noise=2)
    assert finished_project.list_pending_jobs("all_trials") == TRIAL_JOBS
    assert finished_project.list_pending_jobs("all_curves") == TRIAL_JOBS | {"curves"}
    assert finished_project.list_pending_jobs("all_figures") == TRIAL_JOBS | {"curves", "figures"}


def test_result_overwritten_with_an_older_version_is_outdated(finished_project):
    original_files = finished_project.read_result_files()
    finished_project.write_config(seeds=2)
    finished_project.run_workflow("all_tables")
    for name, expected_jobs in (("claims.md", {"tables"}), ("curves.nc", {"curves", "tables"})):
        (finished_project.results / name).write_bytes(original_files[f"results/tiny/{name}"])
        assert finished_project.list_pending_jobs("all_tables") == expected_jobs


def test_obsolete_figure_is_deleted(finished_project):
    finished_project.write_file("results/tiny/figures/orders.png", "from an earlier config")
    finished_project.write_config(seeds=2)
    finished_project.run_workflow("all_figures")
    assert not (finished_project.results / "figures/orders.png").exists()


def test_library_upgrade_reruns_dependent_jobs(finished_project):
    environment = os.environ | {"PYTHONPATH": "upgraded"}
    for library, expected_trials in (("seaborn", set()), ("scipy", TRIAL_JOBS)):
        finished_project.write_file(
            f"upgraded/{library}-99.dist-info/METADATA", f"Name: {library}\nVersion: 99\n"
        )
        pending_jobs = finished_project.list_pending_jobs(env=environment)
        assert pending_jobs == expected_trials | AGGREGATION_JOBS


def test_large_config_does_not_exceed_the_command_line_limit(project):
    labels = [f"{index} {'long ' * 500}" for index in range(60)]
    project.write_config(schemes=dict.fromkeys(labels, "replicated"), seeds=list(range(0, 2000, 2)))
    project.run_workflow("all_curves")
    assert project.load_curves().sizes["scheme"] == 60


@pytest.mark.parametrize("hash_seed", ["0", "1", "2"])
def test_several_file_targets_resolve_in_any_order(project, hash_seed):
    """Snakemake lists the settings directory only once, and iterates over its targets as a set."""
    names = ("curves.nc", "summary.csv", "figures/points.png")
    targets = [f"results/tiny/{name}" for name in names]
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    assert project.list_pending_jobs(*targets, env=environment) == TRIAL_JOBS | AGGREGATION_JOBS
