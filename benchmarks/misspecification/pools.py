"""Pool-based active learning of a linear model on public data sets, against scikit-activeml.

The excess error of a method is the median, over the splits, of its mean squared test error divided
by that of the least squares fit to the whole pool, minus 1. μ is the rank of the linear model.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, spatial, stats

import trigdesign as td
from benchmarks.measure import print_table_header, print_table_row
from benchmarks.misspecification.peer_runner import ACTIVE_LEARNING, REPOSITORY_ROOT

DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared/data"
# For each file, the options of `pandas.read_csv` and the label column.
DATA_FILES = {
    "concrete.csv": ({}, "strength"),
    "energy.txt": ({"header": None, "sep": r"\s+"}, 8),
    "abalone.csv": ({"header": None}, 8),
    "mpg.csv": ({"usecols": lambda column: column != "name"}, "mpg"),
}
SPLIT_COUNT = 30
TEST_FRACTION = 0.3
MAX_POOL_SIZE = 500
LABELS_PER_DIMENSION = (2, 4)
# Smaller relative singular values are rounding errors: one input of energy.txt is a sum of others.
RANK_TOLERANCE = 1e-10
PEER_STRATEGIES = ("GreedySamplingX", "GreedySamplingTarget")


class Split(NamedTuple):
    """A pool and a test set, with inputs standardized by the pool's mean and standard deviation."""

    pool_x: np.ndarray
    pool_y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray

    def compute_ols_error(self, indices):
        """Return the test error of minimum-norm least squares on the pool rows at `indices`."""
        rows = add_intercept(self.pool_x[indices])
        coefficients = np.linalg.lstsq(rows, self.pool_y[indices], rcond=RANK_TOLERANCE)[0]
        return np.mean((add_intercept(self.test_x) @ coefficients - self.test_y) ** 2)

    def compute_gls_error(self, indices):
        """Return the test error of the learner `gls` on the pool rows at `indices`."""
        space, x, y = self.build_space(), self.pool_x[indices], self.pool_y[indices]
        coefficients = td.fit_surrogate(space, x, y, among=self.pool_x).coefficients
        return np.mean((space.basis(self.test_x) @ coefficients - self.test_y) ** 2)

    def build_space(self):
        """Return the linear model on a box that contains the pool and the test points."""
        x = np.r_[self.pool_x, self.test_x]
        return td.Polynomials(1, x.shape[1], box=np.c_[x.min(0), x.max(0)])

    def select_robust(self, size, seed):
        """Return the indices of the `size` pool rows in the robust design."""
        points = td.sample("robust", self.build_space(), size, seed=seed, among=self.pool_x)
        # Some rows have equal inputs, so the points are matched to distinct rows.
        _, indices = optimize.linear_sum_assignment(spatial.distance.cdist(points, self.pool_x))
        return indices


def add_intercept(x):
    """Return `x` with a leading column of ones."""
    return np.c_[np.ones(len(x)), x]


def load_data_sets():
    """Return (x, y) by name, without incomplete rows and with categories as indicator columns."""
    data_sets = {}
    for file_name, (read_options, label_column) in DATA_FILES.items():
        path = DATA_DIRECTORY / file_name
        if not path.exists():
            print(f"\nSkipping {file_name}, which is not in {DATA_DIRECTORY}.")
            continue
        table = pd.read_csv(path, **read_options).dropna()
        y = table.pop(label_column).to_numpy(float)
        data_sets[path.stem] = pd.get_dummies(table, drop_first=True).to_numpy(float), y
    [(x, y)] = ACTIVE_LEARNING.run_cached("load_diabetes_data", [{}])
    return data_sets | {"diabetes": (np.array(x), np.array(y))}


def draw_split(x, y, seed):
    """Return a random `Split`, whose pool rows are in random order."""
    permutation = np.random.default_rng(seed).permutation(len(x))
    test_indices, other_indices = np.split(permutation, [round(TEST_FRACTION * len(x))])
    pool_indices = other_indices[:MAX_POOL_SIZE]
    x = (x - x[pool_indices].mean(0)) / x[pool_indices].std(0)
    return Split(x[pool_indices], y[pool_indices], x[test_indices], y[test_indices])


def select_peer_rows(splits, size):
    """Return, by peer, `size` pool indices per split. A prefix is the peer's smaller selection."""
    selections = {"Random": [np.arange(size)] * len(splits)}
    for name in PEER_STRATEGIES:
        requests = [
            {"strategy_name": name, "x": each.pool_x, "y": each.pool_y, "size": size, "seed": seed}
            for seed, each in enumerate(splits)
        ]
        selections[name] = ACTIVE_LEARNING.run_cached("select_rows", requests)
    return selections


def compute_split_errors(split, peer_indices, size, seed):
    """Return each method's test error with `size` labels, given the peers' selections by name."""
    errors = {name: split.compute_ols_error(indices) for name, indices in peer_indices.items()}
    robust_indices = split.select_robust(size, seed)
    return errors | {
        "GreedySamplingX, our GLS": split.compute_gls_error(peer_indices["GreedySamplingX"]),
        "Ours, plain fit": split.compute_ols_error(robust_indices),
        "Ours, GLS": split.compute_gls_error(robust_indices),
    }


def compute_excess_errors(x, y):
    """Return, by method, the excess error on one data set at each of `LABELS_PER_DIMENSION`."""
    splits = [draw_split(x, y, seed) for seed in range(SPLIT_COUNT)]
    rank = np.linalg.matrix_rank(add_intercept(splits[0].pool_x), rtol=RANK_TOLERANCE)
    sizes = [multiple * int(rank) for multiple in LABELS_PER_DIMENSION]
    selections = select_peer_rows(splits, max(sizes))
    error_ratios = defaultdict(lambda: np.empty((len(sizes), SPLIT_COUNT)))
    for seed, split in enumerate(splits):
        whole_pool_error = split.compute_ols_error(slice(None))
        for size_index, size in enumerate(sizes):
            peer_indices = {name: indices[seed][:size] for name, indices in selections.items()}
            for method, error in compute_split_errors(split, peer_indices, size, seed).items():
                error_ratios[method][size_index, seed] = error / whole_pool_error
    return {method: np.median(ratios, axis=1) - 1 for method, ratios in error_ratios.items()}


def print_pool_tables():
    """Print, for each label count, the excess errors on each data set and their geometric mean."""
    results = {name: compute_excess_errors(x, y) for name, (x, y) in load_data_sets().items()}
    methods = list(results["diabetes"])
    print(f"\nExcess test error over {SPLIT_COUNT} splits. {ACTIVE_LEARNING.format_versions()}.")
    for size_index, multiple in enumerate(LABELS_PER_DIMENSION):
        print_table_header(f"{multiple}μ labels", *methods)
        rows = [[result[method][size_index] for method in methods] for result in results.values()]
        for name, row in zip(results, rows, strict=True):
            print_table_row(name, *row)
        print_table_row("Geometric mean", *stats.gmean(rows))
