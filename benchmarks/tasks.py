"""Eight reference design problems, and an evaluation of J that shares no code with trigdesign."""

import itertools
from dataclasses import dataclass, field

import numpy as np


def build_circle_grid(point_count):
    """Return equispaced angles in [−π, π)."""
    return np.linspace(-np.pi, np.pi, point_count, endpoint=False)


def draw_uniform_angles(seed, shape):
    """Return uniform random angles in [−π, π)."""
    return np.random.default_rng(seed).uniform(-np.pi, np.pi, shape)


def build_design_matrix(orders, x):
    """Return the design matrix, of shape (m, μ), of the orthonormal trigonometric tensor basis.

    `orders` has the highest harmonic of each input, and `x` has shape (m,) or (m, len(orders)).
    """
    point_count = len(x)
    x = np.reshape(x, (point_count, len(orders)))
    constant = np.ones((point_count, 1))
    design_matrix = constant
    for order, coordinates in zip(orders, x.T, strict=True):
        angles = np.outer(coordinates, np.arange(1, order + 1))
        factor = np.hstack([constant, 2**0.5 * np.cos(angles), 2**0.5 * np.sin(angles)])
        if design_matrix.shape[1] == 1:
            design_matrix = factor
        else:
            design_matrix = np.einsum("ij,ik->ijk", design_matrix, factor).reshape(point_count, -1)
    return design_matrix


@dataclass
class Task:
    """An exact I-optimal design problem on a finite candidate set.

    Attributes
    ----------
    order : tuple of int
        The highest harmonic of each input.
    size : int
        The number of points to select.
    candidates : ndarray
        The allowed points.
    target_variance : float
        The integrated variance J that the tests require a design to reach.
    existing : ndarray
        Points that are measured already.
    noise : float or callable
        The noise variance, or a function that returns it at each point.
    """

    order: tuple
    size: int
    candidates: np.ndarray
    target_variance: float
    existing: np.ndarray = field(default_factory=lambda: np.zeros(0))
    noise: object = 1.0

    def build_whitened_matrix(self, x):
        """Return the design matrix at `x`, each row divided by the noise's standard deviation."""
        variances = self.noise(x) if callable(self.noise) else np.full(len(x), self.noise)
        return build_design_matrix(self.order, x) / np.sqrt(variances)[:, None]

    def compute_variance(self, points):
        """Return J of the existing points together with `points`, from the singular values."""
        all_points = np.array(list(itertools.chain(self.existing, points)))
        singular_values = np.linalg.svd(self.build_whitened_matrix(all_points), compute_uv=False)
        return float((singular_values**-2.0).sum())


TASKS = {
    "small": Task((10,), 21, build_circle_grid(2000), target_variance=1.0001),
    "saturated": Task((100,), 201, build_circle_grid(4000), target_variance=1.0011),
    "oversampled": Task((100,), 300, build_circle_grid(4000), target_variance=0.6707),
    "waking-hours": Task(
        (3,), 12, np.linspace(0, 2 * np.pi * 16 / 24, 961), target_variance=3.0557
    ),
    "arc": Task((10,), 30, np.linspace(0, 1.8 * np.pi, 2000), target_variance=1.0940),
    "augment": Task(
        (20,),
        35,
        build_circle_grid(2000),
        target_variance=0.7215,
        existing=draw_uniform_angles(0, 25),
    ),
    "torus": Task((5, 5), 150, draw_uniform_angles(1, (3000, 2)), target_variance=0.8480),
    "uneven-noise": Task(
        (10,),
        40,
        build_circle_grid(2000),
        target_variance=1.9950,
        noise=lambda x: 1 + 9.0 * (x > 0),
    ),
}
