"""Least squares for a replicated optimal design, from μ running means (P1 Theorem 5).

The space must have a known optimal design of exactly μ points, whose rows are orthogonal.

μ is the number of parameters. P1 is Sugiyama and Ogawa's paper on optimal sampling in trigonometric
polynomial spaces.
"""

import numpy as np
from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Array, require_finite_array
from trigdesign._utils.errors import InputError, require_finite_number
from trigdesign.regression.least_squares import fit
from trigdesign.regression.model import evaluate_expansion
from trigdesign.spaces.base import Space


class StreamingLearner:
    """A fit to values that are measured at μ fixed points in cyclic order, in O(μ) memory.

    After every sample, the result equals that of `fit`.

    Parameters
    ----------
    space : Space
        The function space of the fit. It must have a known optimal design of μ points.
    noise : float, default 1.0
        The noise variance of every sample.

    Attributes
    ----------
    points : ndarray of shape (μ,) or (μ, inputs)
        The design points, in the order in which they are measured.
    sample_count : int
        The number of values added so far.

    Examples
    --------
    >>> learner = td.StreamingLearner(td.Trigonometric(1, period=24))
    >>> learner.add(np.cos(learner.next_point()))
    """

    def __init__(self, space: Space, noise: float = 1.0) -> None:
        design_points = space.find_optimal_points(space.dimension)
        if design_points is None:
            raise InputError(
                f"space has no known optimal design of {space.dimension} points, one per "
                "parameter; use IncrementalLearner"
            )
        self.space = space
        self.noise = require_finite_number(noise, "noise", 0)
        self.points = space.export_points(design_points)
        self.sample_count = 0
        self._value_sums: Array = np.zeros(len(design_points))

    def next_point(self) -> Array:
        """Return the point at which the next value must be measured.

        Returns
        -------
        ndarray of shape () or (inputs,)
            The entry of `points` at `sample_count` modulo μ.

        Examples
        --------
        >>> learner = td.StreamingLearner(td.Trigonometric(1))
        >>> bool(learner.next_point() == learner.points[0])
        True
        """
        return np.asarray(self.points[self.sample_count % len(self.points)])

    def add(self, y: ArrayLike) -> None:
        """Record the value at `next_point()`, or the values at several consecutive points.

        Parameters
        ----------
        y : scalar or array_like of shape (n,)
            The real or complex values, in the order of measurement.

        Examples
        --------
        >>> learner = td.StreamingLearner(td.Trigonometric(1))
        >>> learner.add([1.0, 2.0, 3.0, 1.5])
        >>> learner.sample_count
        4
        """
        values = require_finite_array(y, "y", allow_complex=True).ravel()
        dtype = np.result_type(self._value_sums, values)
        self._value_sums = self._value_sums.astype(dtype, copy=False)
        point_indices = (self.sample_count + np.arange(len(values))) % len(self._value_sums)
        np.add.at(self._value_sums, point_indices, values)
        self.sample_count += len(values)

    @property
    def coefficients(self) -> Array:
        """The minimum-norm coefficients in the orthonormal basis, of shape (μ,)."""
        # The rows of the design are orthogonal, so an unmeasured point can take the value zero.
        mean_values = self._value_sums / self._replicate_counts
        return fit(self.space, self.points, mean_values, 1.0).coefficients

    @property
    def variance(self) -> float:
        """The integrated variance J of the samples so far."""
        measured_counts = self._replicate_counts[: self.sample_count]
        return float(self.noise * (1 / measured_counts).sum() / len(self._value_sums))

    def predict(self, x: ArrayLike) -> Array:
        """Return the fitted function at `x`.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, inputs)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n,)
            The fitted values.

        Examples
        --------
        >>> learner = td.StreamingLearner(td.Trigonometric(1))
        >>> learner.add([2.0, 2.0, 2.0])
        >>> learner.predict([0.5]).round()
        array([2.])
        """
        return evaluate_expansion(self.space, self.space.validate_points(x), self.coefficients)

    @property
    def _replicate_counts(self) -> Array:
        """The number of values at each point, raised to at least 1 so that it can be a divisor."""
        point_count = len(self._value_sums)
        cycle_count, remainder = divmod(self.sample_count, point_count)
        return np.asarray(np.maximum(cycle_count + (np.arange(point_count) < remainder), 1))
