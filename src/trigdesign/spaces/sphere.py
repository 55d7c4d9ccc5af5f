"""Real spherical harmonics, and the sphere as a sampling domain.

The fully normalized associated Legendre functions come from the three-term recurrence in the degree
n, applied to all azimuthal indices m = 0, ..., n at once. The parameter `order` is the maximum
degree, as in the other spaces, and not the index m.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import require_integer
from trigdesign.spaces.base import Space, check_dimension_limit
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.numerics.harmonics import TAU, evaluate_harmonics


class SphereDomain(Domain):
    """The unit sphere with the surface measure, in (longitude, latitude) coordinates in radians."""

    def __init__(self) -> None:
        super().__init__([-np.pi, -np.pi / 2], [np.pi, np.pi / 2], periodic=[True, False])

    @property
    @override
    def axis_labels(self) -> list[str]:
        return ["Longitude (radians)", "Latitude (radians)"]

    @override
    def from_unit(self, unit: Array) -> Points:
        """Map points of the unit square to (longitude, latitude), preserving relative area.

        A row (u, v) of `unit` maps to (2πu − π, arcsin(2v − 1)), so uniform points stay uniform.
        """
        return np.column_stack([TAU * unit[:, 0] - np.pi, np.arcsin(2 * unit[:, 1] - 1)])

    @override
    def build_univariate_bases(self, max_degree: int) -> None:
        return None

    @override
    def wrap_points(self, points: Points) -> Points:
        """Return a copy with the longitude reduced to [−π, π), and set to 0 at the poles."""
        wrapped = super().wrap_points(points).copy()
        # All longitudes coincide at a pole.
        wrapped[np.abs(points[:, 1]) >= np.pi / 2, 0] = 0
        return wrapped

    @override
    def compute_euclidean_embedding(self, points: Points) -> Array:
        """Return the Cartesian unit vectors (x, y, z), with shape (len(points), 3)."""
        equatorial = np.cos(points[:, 1]) * np.exp(1j * points[:, 0])
        return np.column_stack([equatorial.real, equatorial.imag, np.sin(points[:, 1])])


class Sphere(Space):
    """Real spherical harmonics up to a maximum degree.

    Points are (longitude, latitude) in radians. The inner product is the mean over the sphere.
    The squared norm of the basis equals `dimension` everywhere, so the integrated variance of a fit
    is at least noise variance × dimension / sample count.

    Parameters
    ----------
    order : int
        The maximum degree. All 2n + 1 harmonics of each degree n ≤ `order` are included.

    Attributes
    ----------
    order : int
        The maximum degree.
    dimension : int
        The parameter count, (order + 1)².

    Examples
    --------
    >>> td.Sphere(2).dimension
    9
    """

    has_constant_leverage = True

    def __init__(self, order: int) -> None:
        self.order = require_integer(order, "order")
        check_dimension_limit((self.order + 1) ** 2)
        self.domain = SphereDomain()
        self.resolution = (2 * self.order + 1, self.order + 1)
        self.degrees = np.sqrt(np.arange((self.order + 1) ** 2)).astype(int)

    @override
    def rows(self, points: Points) -> Array:
        """Return the spherical harmonics at `points`, with shape (len(points), dimension).

        The columns are sorted by degree n. Column n² has m = 0. For m = 1, ..., n, column
        n² + 2m − 1 has the factor cos(m·longitude), and column n² + 2m has sin(m·longitude). Each
        column has a mean square of 1 on the sphere, and no Condon–Shortley phase.
        """
        sin_latitude, cos_latitude = np.sin(points[:, 1]), np.cos(points[:, 1])
        harmonics = evaluate_harmonics(points[:, 0], TAU, self.order, np.sqrt(2)).T
        columns = np.ones((self.dimension, len(points)))
        # The associated Legendre functions of the last two degrees, with one row per index m.
        current, previous = np.zeros((2, self.order + 1, len(points)))
        current[0] = 1
        for n in range(1, self.order + 1):
            m = np.arange(n)[:, None]
            scale = np.sqrt((4 * n**2 - 1) / (n**2 - m**2))
            previous_weight = np.sqrt(((n - 1) ** 2 - m**2) / abs(4 * (n - 1) ** 2 - 1))
            # Degree n overwrites degree n − 2, and then the buffers are swapped.
            previous[:n] = scale * (sin_latitude * current[:n] - previous_weight * previous[:n])
            previous[n] = np.sqrt(1 + 1 / (2 * n)) * cos_latitude * current[n - 1]
            current, previous = previous, current
            degree_block = columns[n**2 : (n + 1) ** 2]
            degree_block[0] = current[0]
            degree_block[1::2] = current[1 : n + 1] * harmonics[1 : n + 1].real
            degree_block[2::2] = current[1 : n + 1] * harmonics[1 : n + 1].imag
        return columns.T
