"""Run scikit-activeml on the diabetes data, in the virtual environment that `peers` creates.

The input is the JSON list [size, training indices of each split]. The output is a JSON object with
the data, and the time and selected indices of each strategy on each split.
"""

import json
import sys
import time
from functools import partial

import numpy as np
from skactiveml import pool
from skactiveml.regressor import SklearnRegressor
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression


def select_batch(x, y, size, seed):
    """Return `size` indices from `GreedySamplingX`, which needs no labels, in a single query."""
    missing_labels = np.full(len(y), np.nan)
    return pool.GreedySamplingX(random_state=seed).query(x, missing_labels, batch_size=size)


def select_sequentially(strategy_class, x, y, size, seed):
    """Return `size` indices, queried one at a time after a batch that determines the model."""
    indices = list(select_batch(x, y, x.shape[1] + 1, seed))
    labels = np.full(len(y), np.nan)
    strategy = strategy_class(random_state=seed)
    model = SklearnRegressor(LinearRegression())
    while len(indices) < size:
        labels[indices] = y[indices]
        indices += list(strategy.query(x, labels, model))
    return indices


STRATEGIES = {
    "GreedySamplingX": select_batch,
    "GreedySamplingTarget": partial(select_sequentially, pool.GreedySamplingTarget),
    "ExpectedModelChangeMaximization": partial(
        select_sequentially, pool.ExpectedModelChangeMaximization
    ),
}


def main():
    """Run every strategy on every split, with the index of the split as the seed."""
    x, y = load_diabetes(return_X_y=True)
    size, splits = json.load(sys.stdin)
    runs = {name: [] for name in STRATEGIES}
    for name, select_indices in STRATEGIES.items():
        for seed, training_indices in enumerate(splits):
            start = time.perf_counter()
            pool_indices = select_indices(x[training_indices], y[training_indices], size, seed)
            selected_indices = np.array(training_indices)[pool_indices]
            runs[name].append([time.perf_counter() - start, selected_indices.tolist()])
    json.dump({"x": x.tolist(), "y": y.tolist(), "runs": runs}, sys.stdout)


if __name__ == "__main__":
    main()
