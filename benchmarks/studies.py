"""Scaling benchmarks of whole studies, through `run_study` and through Snakemake.

The `prepare_` functions follow `benchmarks.library`, and write files in the working directory.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

import trigdesign as td
from benchmarks import baselines
from benchmarks.interfaces import COMMAND
from benchmarks.measure import Benchmark
from benchmarks.tasks import build_design_matrix

_ORDER = 8
_SIZE = 50
_SCHEME_COUNTS = (1, 2, 20)


def _build_study(scheme_count, seed_count=20):
    scheme = {"method": "two_stage", "vary": {"candidates": list(range(3, 3 + scheme_count))}}
    return {"orders": [_ORDER], "size": _SIZE, "seeds": seed_count, "schemes": {"greedy": scheme}}


def _build_surrogate_study(seed_count):
    """Return a study of both learners for misspecified models, with checkpoints."""
    return {
        "space": {"name": "polynomials", "inputs": 3},
        "orders": [3],
        "size": 40,
        "checkpoints": [25],
        "seeds": seed_count,
        "target": {"name": "genz", "family": "gaussian"},
        "noise": 0,
        "on_error": "record",
        "schemes": {name: {"method": "robust", "learner": name} for name in ("gls", "surrogate")},
    }


def _prepare_variance_study(seed_count):
    def run_baseline():
        designs = (baselines.run_two_stage(_ORDER, _SIZE, seed) for seed in range(seed_count))
        curves = [baselines.compute_svd_curve(build_design_matrix((_ORDER,), x)) for x in designs]
        return np.median(curves, axis=0)

    return lambda: td.run_study(_build_study(1, seed_count)).summary, run_baseline


def _prepare_surrogate_study(seed_count):
    return lambda: td.run_study(_build_surrogate_study(seed_count)).pivot, None


def _prepare_figure(scheme_count):
    """Both draw medians with 95% intervals, and save a PNG file."""
    result = td.run_study(_build_study(scheme_count) | {"figures": {"error": {}}})

    def run_baseline():
        figure = Figure((6, 4), dpi=150, layout="constrained")
        table = result.curves["variance"].sel(m=slice(2 * _ORDER + 1, None)).to_dataframe()
        axes = figure.subplots()
        sns.lineplot(
            table,
            x="m",
            y="variance",
            hue="scheme",
            estimator="median",
            errorbar=("pi", 95),
            ax=axes,
        )
        axes.set_yscale("log")
        figure.savefig("baseline.png")

    return lambda: result.plot_figure("error").savefig("error.png"), run_baseline


def _prepare_workflow(build_study, size):
    """Every run makes all trials, tables and figures again, on one core."""
    directory = Path(f"workflow-{build_study.__name__}-{size}").resolve()
    directory.mkdir()
    (directory / "config.yaml").write_text(json.dumps({"studies": {"s": build_study(size)}}))
    return [*COMMAND, "study", "--cores", 1, "--forceall", "--directory", directory], None


BENCHMARKS = [
    Benchmark(
        "run_study", "seeds", (10, 100, 1000), _prepare_variance_study, "rank-one NumPy and SVDs"
    ),
    Benchmark("run_study, surrogates", "seeds", (1, 2, 20), _prepare_surrogate_study),
    Benchmark("plot_figure", "schemes", _SCHEME_COUNTS, _prepare_figure, "seaborn.lineplot"),
    Benchmark(
        "trigdesign study", "schemes", _SCHEME_COUNTS, partial(_prepare_workflow, _build_study)
    ),
    Benchmark(
        "trigdesign study, surrogates",
        "seeds",
        (1, 2, 20),
        partial(_prepare_workflow, _build_surrogate_study),
    ),
]
