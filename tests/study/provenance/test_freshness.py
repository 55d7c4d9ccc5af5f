"""A randomized test that incremental runs give the same results as a run from scratch.

Each case applies a seeded random sequence of edits, partial runs and kills to one project.
"""

import shutil

import numpy as np
import xarray as xr
from support.projects import TINY_STUDY, Project

# The user's method depends on a module that it imports and on a data file that it reads.
METHOD_TEMPLATE = """
import helper
import numpy as np

def sample(space, size{rng_parameter}):
    rng = {rng_expression}
    return rng.uniform(-3, 3, size) * helper.SCALE + float(open("shift").read())
"""
RANDOM_METHOD = METHOD_TEMPLATE.format(rng_parameter=", rng", rng_expression="rng")
DETERMINISTIC_METHOD = METHOD_TEMPLATE.format(
    rng_parameter="", rng_expression="np.random.default_rng(7)"
)
SCHEMES = {"mine": "mine:sample", "passive": None, "even": "replicated"}
# A module, its original text and a replacement. They change the trials, tables and figures in turn.
PACKAGE_EDITS = [
    ("schemes/passive.py", "(rng, size)\n", "(rng, size)[::-1]\n"),
    ("study/tables/summary.py", "(2, 1.1)", "(3, 1.1)"),
    ("study/figures/line_plots.py", '"linewidth": 1.0', '"linewidth": 2.0'),
]


class RandomUser:
    """A simulated user, whose actions on `project` take their parameters from `rng`.

    A value that is listed twice among the options of an action is twice as likely.
    """

    def __init__(self, project, rng):
        self.project = project
        self.rng = rng
        self.edit_method()
        self.edit_config()
        self.edit_data_file()
        self.edit_helper_module()

    def apply_random_edit(self):
        self._apply_one_of(
            self.edit_config,
            self.edit_method,
            self.edit_data_file,
            self.edit_helper_module,
            self.edit_package,
            self.delete_generated_path,
            self.touch_results,
        )

    def apply_random_run(self):
        self._apply_one_of(self.run_with_flags, self.run_partial_target, self.run_and_kill)

    def edit_config(self):
        labels = self.rng.permutation(list(SCHEMES))[: self._choose_option(2, 3)].tolist()
        self.project.write_config(
            schemes={label: SCHEMES[label] for label in ["mine", *labels]},
            seeds=self._choose_option(2, 4, [3, 1]),
            seeds_per_job=self._choose_option(2, 4),
            noise=self._choose_option(1, 1, 2),
            orders=self._choose_option(TINY_STUDY["orders"], TINY_STUDY["orders"], [1, 2]),
        )

    def edit_method(self):
        source = self._choose_option(RANDOM_METHOD, RANDOM_METHOD, DETERMINISTIC_METHOD)
        self.project.write_file("mine.py", source)

    def edit_data_file(self):
        self.project.write_file("shift", self._choose_option("0.1", "0.2", "0.3"))

    def edit_helper_module(self):
        self.project.write_file("helper.py", f"SCALE = {self._choose_option(0.8, 0.9, 1.1)}")

    def edit_package(self):
        """Apply one of `PACKAGE_EDITS`, or revert it if it is already applied."""
        module, original, replacement = self._choose_option(*PACKAGE_EDITS)
        relative_path = f"src/trigdesign/{module}"
        if original in (self.project.directory / relative_path).read_text():
            self.project.edit_file(relative_path, original, replacement)
        else:
            self.project.edit_file(relative_path, replacement, original)

    def delete_generated_path(self):
        pattern = self._choose_option(
            "**/trials", "**/trials/*/*.nc", "**/curves.nc", "**/.manifests", ".snakemake"
        )
        matches = sorted(self.project.directory.glob(pattern))
        if not matches:
            return
        path = self._choose_option(*matches)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()

    def touch_results(self):
        for path in self.rng.permutation(sorted(self.project.results.rglob("*"))):
            path.touch()

    def run_with_flags(self):
        """Run with flags that may make Snakemake fail, as --report does on outdated results."""
        flags = self._choose_option(
            "--dry-run", "--touch", "--touch --forceall", "--report r.html", "--until curves"
        )
        self.project.start_workflow(*flags.split()).communicate()

    def run_partial_target(self):
        arguments = self._choose_option(
            "all_trials", "all_curves", "results/tiny/summary.csv", "all_trials --forcerun trial"
        )
        self.project.run_workflow(*arguments.split())

    def run_and_kill(self):
        delay_seconds = self.rng.uniform(0, 4)
        targets = self._choose_option([], ["all_tables"])
        self.project.kill_workflow(delay_seconds, "--forceall", *targets)

    def _choose_option(self, *options):
        return options[self.rng.integers(len(options))]

    def _apply_one_of(self, *actions):
        action = self._choose_option(*actions)
        print(action.__name__)  # pytest shows the sequence if the test fails.
        action()


def read_reproducible_results(project):
    """Return the results whose bytes are reproducible. The cost table has measured times."""
    return {
        name: content
        for name, content in project.read_result_files().items()
        if name.endswith((".png", ".md", ".csv", ".html")) and "cost" not in name
    }


def test_incremental_run_matches_clean_run_after_random_actions(sequence_seed, tmp_path):
    incremental = Project(tmp_path / "incremental")
    user = RandomUser(incremental, np.random.default_rng(sequence_seed))
    incremental.run_workflow()
    # Edits and runs alternate, since it takes both to leave a stale result.
    for _ in range(3):
        user.apply_random_edit()
        user.apply_random_edit()
        user.apply_random_run()
    user.apply_random_edit()
    incremental.run_workflow()
    assert not incremental.list_pending_jobs()

    clean = Project(tmp_path / "clean", incremental.directory)
    for name in ("results", ".snakemake"):
        shutil.rmtree(clean.directory / name)
    clean.run_workflow()

    xr.testing.assert_identical(incremental.load_curves(), clean.load_curves())
    actual = read_reproducible_results(incremental)
    expected = read_reproducible_results(clean)
    assert actual.keys() == expected.keys()
    assert [name for name in actual if actual[name] != expected[name]] == []
