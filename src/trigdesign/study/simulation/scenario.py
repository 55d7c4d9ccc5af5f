"""The serializable settings of a trial, and the space, region and noise built from them.

J is the integrated variance of the fit.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign._utils.errors import InputError
from trigdesign.noise.conversion import NoiseLike
from trigdesign.noise.correlated import Correlated
from trigdesign.noise.independent import VarianceLike
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.spaces.integration.quasi_monte_carlo import DEFAULT_MAX_POINT_COUNT
from trigdesign.spaces.measures.change_of_measure import orthonormalize_on_points
from trigdesign.study.plugins.loader import UserCodeLoader
lazy from trigdesign.study.simulation import pool_reader
lazy from trigdesign.study.simulation.input_distributions import build_distributions
lazy from trigdesign.study.simulation.pool_data import PoolData

#: The `module:attribute` of the factory of each built-in space.
SPACE_REFERENCES = {
    "trigonometric": "trigdesign.spaces.trigonometric:Trigonometric",
    "total_degree": "trigdesign.spaces.frequencies:Frequencies.total_degree",
    "hyperbolic_cross": "trigdesign.spaces.frequencies:Frequencies.hyperbolic_cross",
    "frequencies": "trigdesign.spaces.frequencies:Frequencies.multiples",
    "periods": "trigdesign.spaces.periods:Periods",
    "legendre": "trigdesign.spaces.legendre:Legendre",
    "polynomials": "trigdesign.spaces.polynomials:Polynomials",
    "sphere": "trigdesign.spaces.sphere:Sphere",
}
# Noise shapes are functions of t, the first input normalized to [0, 1].
NOISE_SHAPES: dict[str, Callable[[Array], Array]] = {
    "step": lambda t: (t > 0.5).astype(float),
    "smooth": lambda t: np.sin(np.pi * t) ** 2,
}
#: The name of the target that is drawn from the space for each seed.
RANDOM_TARGET = "random"


@dataclass(frozen=True)
class Scenario:
    """The space, target and noise of a trial: one order, at one value of each varied key."""

    #: A key of `SPACE_REFERENCES`, or a user's `module:function`.
    space: str
    space_options: dict[str, Any]
    order: int | list[int]
    #: The number of samples in a trial.
    size: int
    #: The intervals to which sampling is restricted, or None for the whole domain.
    within: list[list[float]] | None
    noise: dict[str, Any]
    #: The name of a built-in target, a user's `module:function`, or None.
    target: str | None
    #: The eigenvalue cutoffs at which the truncated-SVD variance is computed.
    truncate: list[float]
    #: The keyword arguments of `read_pool`, if the samples are rows of a data set.
    pool: dict[str, Any] | None = None
    metrics: list[str] = field(default_factory=list)
    #: The maximum number of quadrature nodes for an error.
    integration_points: int = DEFAULT_MAX_POINT_COUNT
    #: The keyword arguments of the target's function.
    target_options: dict[str, Any] = field(default_factory=dict)
    #: Whether the target's function asks for `rng`, so that each seed needs its own projection.
    target_requests_rng: bool = False
    #: The sample counts to tabulate and to score, or an empty list for the default ones.
    checkpoints: list[int] = field(default_factory=list)

    @property
    def has_seeded_target(self) -> bool:
        """Whether each seed has a different target."""
        return self.target == RANDOM_TARGET or self.target_requests_rng

    @property
    def has_values(self) -> bool:
        """Whether a trial observes values, from a target or from a pool."""
        return bool(self.target or self.pool)

    @property
    def needs_scoring(self) -> bool:
        """Whether a trial computes any quantity other than J."""
        return bool(self.has_values or self.metrics or self.truncate)

    @property
    def uses_user_code(self) -> bool:
        """Whether the scenario calls a user's function or reads a user's data file."""
        references = f"{self.noise['variance']}{self.target}{self.metrics}"
        return self.space not in SPACE_REFERENCES or ":" in references or bool(self.pool)


@dataclass(frozen=True)
class Scheme:
    """A sampling method with its options, and the learner that fits its samples."""

    #: The name of a built-in method, or a user's `module:function`.
    method: str
    options: dict[str, Any]
    #: The learner's `name` and its options.
    learner: dict[str, Any] = field(default_factory=lambda: {"name": "projection"})
    #: Whether each design is a prefix of the larger ones, or None if that is to be detected.
    nested: bool | None = None
    #: Whether the design depends on the seed, or None if that is unknown.
    random: bool | None = None
    #: Whether the method chooses points from the values that it has observed.
    observes: bool = False
    #: The sizes at which a user's method is run, if it is not nested.
    sizes: list[int] | None = None
    #: Whether a trial that raises an exception is stored as failed, instead of failing its job.
    records_failures: bool = False

    @property
    def is_user_defined(self) -> bool:
        """Whether the method is a user's `module:function`."""
        return ":" in self.method

    @property
    def uses_user_code(self) -> bool:
        """Whether the method or the learner is a user's `module:function`."""
        return self.is_user_defined or ":" in self.learner["name"]

    @property
    def needs_empirical_error(self) -> bool:
        """Whether the expected error differs from bias + J, and must be estimated over seeds."""
        return self.observes or self.learner["name"] != "projection"


class SimulationProblem:
    """The space, sampling region and noise model that a scenario describes.

    Attributes
    ----------
    space : Space
        The space. With a pool, its basis is orthonormal on the rows that may be candidates.
    original_space : Space
        The space before any orthonormalization on a pool.
    region : Domain
        The domain from which methods choose points.
    pool_data : PoolData or None
        The rows of the pool, if the scenario has one.
    noise : NoiseLike
        The noise model. A noise-free scenario is the limit of vanishing noise, so it has the
        model at unit level.
    is_noisy : bool
        False if the scenario's noise variance is 0.
    """

    def __init__(self, scenario: Scenario, user_code: UserCodeLoader) -> None:
        self.scenario = scenario
        self.user_code = user_code
        self.pool_data: PoolData | None = None
        if scenario.pool:  # Only a job with a pool imports the reader and depends on its source.
            self.pool_data = pool_reader.read_pool(**scenario.pool)
        self.space = self.original_space = self._build_space()
        self.region = self.space.restrict_domain(scenario.within)
        if self.pool_data:
            self.space.validate_points(self.pool_data.x, "the pool")
            self.space = orthonormalize_on_points(self.space, self.pool_data.eligible_points)
            self.region = PoolDomain(self.region, self.pool_data.x[self.pool_data.test_row_count :])
        self.is_noisy = scenario.noise["variance"] != 0
        noise_options = {key: value for key, value in scenario.noise.items() if key != "variance"}
        self.noise = self._build_noise(scenario.noise["variance"] or 1, **noise_options)

    def normalize_first_input(self, x: Array) -> Array:
        """Return the first coordinate of each point of `x`, mapped from the domain to [0, 1]."""
        return self.map_to_unit_cube(np.reshape(x, (-1, self.space.input_count)))[:, 0]

    def map_to_unit_cube(self, points: Points) -> Array:
        """Return `points`, of shape (n, input_count), mapped from the domain to the unit cube."""
        return self.space.domain.to_unit(points)

    def count_test_only_terms(self) -> int:
        """Return the rank that a pool's fixed test rows add to its candidates, or else 0."""
        pool = self.pool_data
        if pool is None or len(pool.eligible_points) == len(pool.x):
            return 0
        rank = orthonormalize_on_points(self.original_space, pool.x).dimension
        return max(rank - self.space.dimension, 0)

    def _build_space(self) -> Space:
        """Return the scenario's space. A built-in one defaults to the bounding box of a pool."""
        space_factory = load_space_factory(self.scenario.space, self.user_code)
        options = self.scenario.space_options
        order = self.scenario.order
        if self.scenario.space in SPACE_REFERENCES and options.get("distribution") is not None:
            options = options | {"distribution": build_distributions(options["distribution"])}
        if self.pool_data and self.scenario.space in SPACE_REFERENCES:
            box = self.pool_data.bounding_box
            parameters = inspect.signature(space_factory).parameters
            defaults = {"box": box, "span": box, "inputs": len(box)}
            options = {key: defaults[key] for key in defaults if key in parameters} | options
            if "box" in options and "inputs" not in options:
                order = _expand_degrees(order, self.pool_data.input_counts)
        space = space_factory(order=order, **options)
        if not isinstance(space, Space):
            raise InputError(
                f"{self.scenario.space} must return a space, such as a trigdesign.Custom"
            )
        if self.pool_data and space.input_count != self.pool_data.x.shape[1]:
            raise InputError(
                f"the space has {space.input_count} input(s), "
                f"but the pool has {self.pool_data.x.shape[1]}"
            )
        return space

    def _build_noise(
        self, variance: Any, shape: str = "", ratio: float = 1, **correlation: float
    ) -> NoiseLike:
        """Return the noise model. The parameters are the keys of the config's `noise`."""

        def compute_shaped_variance(x: Array) -> Array:
            return float(variance) * (
                1 + (ratio - 1) * NOISE_SHAPES[shape](self.normalize_first_input(x))
            )

        variance_model: VarianceLike = (
            self.user_code.load_function(variance) if isinstance(variance, str) else float(variance)
        )
        if shape:
            variance_model = compute_shaped_variance
        return Correlated(variance_model, **correlation) if correlation else variance_model


def load_space_factory(name: str, user_code: UserCodeLoader) -> Callable[..., Any]:
    """Return the function of `order` that builds a built-in or a user-defined space."""
    factory: Callable[..., Any] = user_code.load_function(SPACE_REFERENCES.get(name, name))
    return factory


def _expand_degrees(order: int | list[int], input_counts: list[int]) -> list[int]:
    """Return a degree for each input of a pool, from the degree of each of its columns."""
    if np.size(order) != len(input_counts):
        raise InputError(
            f"the pool has {len(input_counts)} inputs, so an order lists as many degrees; "
            "or use the space polynomials, whose order is the total degree"
        )
    return [int(degree) for degree in np.repeat(order, input_counts)]
