"""scikit-activeml's greedy sampling strategies, and scikit-learn's diabetes data."""

import numpy as np
from sklearn.datasets import load_diabetes

from benchmarks.pool_worker import STRATEGIES


def load_diabetes_data():
    """Return the inputs and the labels of the diabetes data (Efron et al., 2004), as lists."""
    return [array.tolist() for array in load_diabetes(return_X_y=True)]


def select_rows(strategy_name, x, y, size, seed):
    """Return the indices of the `size` rows of `x` that the strategy queries, in query order."""
    # GreedySamplingTarget breaks ties with the global generator, whatever its `random_state`.
    np.random.seed(seed)  # noqa: NPY002
    return [int(index) for index in STRATEGIES[strategy_name](x, y, size, seed)]
