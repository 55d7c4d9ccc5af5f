"""User-defined functions of the bundled studies. Run as a script, this file writes pool.csv."""

from pathlib import Path

import numpy as np


def bump(x):
    """Return the noise variance at `x`: a Gaussian peak of 100 at x = 0 on a baseline of 1."""
    return 1 + 99 * np.exp(-(x**2) / 0.3)


def perturbed_quadratic(x, delta):
    """Return 1 − x + x², plus `delta` times the cubic that is orthonormal under N(0.2, 0.4²)."""
    z = (x - 0.2) / 0.4
    return 1 - x + x**2 + delta * (z**3 - 3 * z) / np.sqrt(6)


def sinc(x):
    """Return sin(πx)/(πx)."""
    return np.sinc(x)


def sample_shifted_inputs(space, size, rng):
    """Return points from N(1, 0.5²), and their importance weights for N(2, 0.25²)."""
    x = rng.normal(1, 0.5, size)
    return x, 2 * np.exp(2 * (x - 1) ** 2 - 8 * (x - 2) ** 2)


def write_pool(path, row_count=600):
    """Write a synthetic data set of `row_count` rows to the CSV file at `path`.

    The dose is skewed, the response saturates with the dose so that no quadratic fits it, and the
    standard deviation of the noise increases with the dose.
    """
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, row_count)
    dose = rng.gamma(3, 10, row_count)
    weight = 60 + 0.2 * age + rng.normal(0, 10, row_count)
    response = 40 * dose / (dose + 0.5 * weight) - 0.1 * age + rng.normal(0, 0.5 + dose / 30)
    table = np.column_stack([age, dose, weight, response])
    np.savetxt(
        path, table, fmt="%.2f", delimiter=",", header="age,dose,weight,response", comments=""
    )


if __name__ == "__main__":
    write_pool(Path(__file__).with_name("pool.csv"))
