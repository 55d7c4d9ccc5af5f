"""The function spaces and noise covariances that parametrize the property tests."""

from pathlib import Path

import numpy as np
import pytest

import trigdesign as td
from trigdesign.study.plugins.loader import UserCodeLoader
from trigdesign.study.simulation.scenario import SPACE_REFERENCES

ROOT = Path(__file__).parents[2]

_REQUIRED_ARGUMENTS = {"periods": {"periods": [1.0, 2.7]}, "frequencies": {"frequencies": [2, 3]}}
# Every space that a config file can name is included automatically.
SPACES = {
    name: UserCodeLoader().load_function(reference)(order=2, **_REQUIRED_ARGUMENTS.get(name, {}))
    for name, reference in SPACE_REFERENCES.items()
}
SPACES |= {
    "hours": td.Trigonometric(3, period=24),
    "torus": td.Trigonometric((1, 2), period=(5, 7)),
    "box": td.Legendre((2, 1), [(0, 3), (-2, 5)]),
    "custom": td.Custom([lambda x: 1, np.sqrt, np.exp, np.sin], (0.1, 3)),
}
for_each_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


def build_covariance(kind, sample_count, rng):
    """Return a noise covariance matrix of one of the kinds that `for_each_noise` lists."""
    if kind == "equal":
        return np.diag(np.full(sample_count, 0.7))
    if kind in {"unequal", "some exact"}:
        variances = rng.uniform(0.1, 5, sample_count)
        if kind == "some exact":
            variances[1::4] = 0
        return np.diag(variances)
    column_count = {"singular": sample_count - 2, "low rank": 3}.get(kind, sample_count + 3)
    factor = rng.normal(size=(sample_count, column_count))
    if kind == "complex":
        factor = factor + 1j * rng.normal(size=factor.shape)
    return factor @ factor.conj().T / sample_count


for_each_noise = pytest.mark.parametrize(
    "kind", ["equal", "unequal", "some exact", "correlated", "complex", "singular", "low rank"]
)


def sample_spread_points(space, sample_count, seed=0):
    """Return a random design that is conditioned well enough for double-precision oracles."""
    return td.sample("two_stage", space, sample_count, seed, candidates=4)
