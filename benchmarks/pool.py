"""Pool-based active learning against scikit-activeml, on the diabetes data of Efron et al. (2004).

All methods use the same train/test splits, and their selections are fitted by ordinary least
squares. A run is the pair (seconds, selected row indices) of one method on one split.
"""

import json
import subprocess
import time
from pathlib import Path

import numpy as np

import trigdesign as td
from benchmarks.measure import print_table_header, print_table_row
from benchmarks.peers import PEER_PYTHON, install_python_packages
from trigdesign._utils.table_formats import format_with_interval
from trigdesign.study.results.signed_rank import compare_paired_samples

ROW_COUNT = 442
TRAINING_ROW_COUNT = 310
SPLIT_COUNT = 200
# The numbers of labels at which the test error is reported: 2μ and 4μ.
LABEL_COUNTS = (22, 44)
OPTIONS_BY_METHOD = {
    "two_stage": {"candidates": "all"},
    "leja": {},
    "volume": {},
    "passive": {},
}


def run_method(method, x, training_indices, seed):
    """Return the run of one of trigdesign's sampling methods on the training rows of `x`."""
    start = time.perf_counter()
    space = td.Polynomials(1, x.shape[1], np.c_[x.min(0), x.max(0)])
    options = OPTIONS_BY_METHOD[method]
    points = td.sample(method, space, LABEL_COUNTS[-1], seed, among=x[training_indices], **options)
    elapsed = time.perf_counter() - start
    return elapsed, (points[:, None] == x).all(2).argmax(1)


def compute_test_error(x, y, training_indices, selected_indices):
    """Return the mean squared test error of a linear model fitted to the selected rows."""
    rows = np.c_[np.ones(len(x)), x]
    test_indices = np.setdiff1d(range(len(x)), training_indices)
    coefficients = np.linalg.lstsq(rows[selected_indices], y[selected_indices])[0]
    return np.mean((rows[test_indices] @ coefficients - y[test_indices]) ** 2)


def print_comparison(x, y, splits, runs_by_method):
    """Print each method's geometric mean time and median errors, also relative to `two_stage`."""
    mean_seconds = {}
    test_errors = {}
    for method, runs in runs_by_method.items():
        mean_seconds[method] = np.exp(np.mean([np.log(elapsed) for elapsed, _ in runs]))
        for label_count in LABEL_COUNTS:
            errors = [
                compute_test_error(x, y, training_indices, selected_indices[:label_count])
                for training_indices, (_, selected_indices) in zip(splits, runs, strict=True)
            ]
            test_errors[method, label_count] = np.array(errors)

    column_names = ["Method", "ms", "Times two_stage's"]
    for label_count in LABEL_COUNTS:
        column_names += [f"Error at {label_count}", f"two_stage's over it at {label_count}"]
    print_table_header(*column_names)
    for method, elapsed in mean_seconds.items():
        cells = [method, 1e3 * elapsed, elapsed / mean_seconds["two_stage"]]
        for label_count in LABEL_COUNTS:
            errors = test_errors[method, label_count]
            comparison = compare_paired_samples(test_errors["two_stage", label_count], errors)
            ratio, lower, upper = comparison[:3]
            cells += [round(np.median(errors)), format_with_interval(ratio, lower, upper)]
        print_table_row(*cells)


def main():
    """Install scikit-activeml, run all methods on all splits, and print the table."""
    install_python_packages("scikit-activeml")
    splits = [
        np.random.default_rng(seed).permutation(ROW_COUNT)[:TRAINING_ROW_COUNT].tolist()
        for seed in range(SPLIT_COUNT)
    ]
    command = [PEER_PYTHON, Path(__file__).with_name("pool_worker.py")]
    request = json.dumps([LABEL_COUNTS[-1], splits])
    peer_output = json.loads(subprocess.check_output(command, input=request, text=True))
    x = np.array(peer_output["x"])
    y = np.array(peer_output["y"])
    runs_by_method = {
        method: [run_method(method, x, indices, seed) for seed, indices in enumerate(splits)]
        for method in OPTIONS_BY_METHOD
    }
    print_comparison(x, y, splits, runs_by_method | peer_output["runs"])


if __name__ == "__main__":
    main()
