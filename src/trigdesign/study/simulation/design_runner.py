"""Generation of a scheme's designs, and of their integrated variance J, for each seed.

A method is nested if its design of each size is a prefix of its full design. It is then run once
per seed, and J is computed for every prefix. Any other method is run once for each design size.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.integrated_variance.dispatch import compute_variance_curve, variance
from trigdesign.integrated_variance.recurrence.curve import VarianceCurve
from trigdesign.schemes._common.budgets import list_default_budgets
from trigdesign.schemes._method import Samples, SamplingMethod
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.study.plugins.rng_seeding import UserGeneratorSeeder
from trigdesign.study.simulation.nesting_detection import (
    PROBE_SEEDS,
    NotNestedError,
    detect_non_nested_sizes,
    has_prefix,
)
from trigdesign.study.simulation.scenario import Scheme, SimulationProblem
lazy from trigdesign.study.simulation.data_sources import DataSource


class DesignRunner:
    """A scheme's sampling method, bound to a simulation problem.

    Parameters
    ----------
    problem : SimulationProblem
        The space, region and noise for which designs are generated.
    scheme : Scheme
        The method and its options.
    create_data_source : callable
        Maps a seed to the data source that the method may observe, or to None if the scenario
        has neither a target nor a pool.
    seeder : UserGeneratorSeeder
        Seeds the global and module-level generators that user code may draw from.
    """

    def __init__(
        self,
        problem: SimulationProblem,
        scheme: Scheme,
        create_data_source: Callable[[int], DataSource | None],
        seeder: UserGeneratorSeeder,
    ) -> None:
        self._problem = problem
        self._scheme = scheme
        self._create_data_source = create_data_source
        self._seeder = seeder
        method = (
            problem.user_code.load_function(scheme.method)
            if scheme.is_user_defined
            else scheme.method
        )
        self._method = SamplingMethod(method, scheme.options, skip_validation=True)
        #: By size, the latest design and its curve, for a method that may be deterministic.
        self._design_cache: dict[int, tuple[Samples, VarianceCurve]] = {}
        #: The CPU time of each design that was computed.
        self.design_seconds: list[float] = []
        #: The CPU time of each variance curve that was computed.
        self.curve_seconds: list[float] = []
        #: The number of times that the method selected a pool row that it had already selected.
        self.repeated_row_count = 0

    @cached_property
    def design_sizes(self) -> list[int] | None:
        """The sizes at which a separate design is generated, or None if the method is nested."""
        if self._scheme.nested:
            return None
        if not self._scheme.is_user_defined:
            space, scenario = self._problem.space, self._problem.scenario
            return self._method.list_budgets(space, scenario.size, scenario.checkpoints)
        if self._scheme.nested is None:
            return self._detect_design_sizes(PROBE_SEEDS, may_be_nested=True)
        return self._list_requested_sizes()

    @cached_property
    def closed_form_curve(self) -> VarianceCurve | None:
        """J at every size, or None if the method has no closed form for it in this scenario."""
        problem = self._problem
        variances = self._method.compute_curve(
            problem.space, problem.scenario.size, problem.region, problem.noise
        )
        return None if variances is None else VarianceCurve.from_variance(variances)

    def generate_design(
        self, data_source: DataSource | None, sizes: Array, seed: int
    ) -> tuple[Samples, VarianceCurve]:
        """Return the design of size `sizes[-1]`, and J at each of the ascending `sizes`.

        A design that does not depend on the seed is cached, and its curve is not recomputed.

        Raises
        ------
        NotNestedError
            If `seed` shows that a method that was detected as nested is not.
        """
        scheme = self._scheme
        budget = int(sizes[-1])
        if budget in self._design_cache and scheme.random is False and not scheme.observes:
            self._seed_user_generators(seed)
            return self._design_cache[budget]
        samples = self._collect_checked_samples(data_source, budget, seed)
        if budget in self._design_cache:
            cached_samples, cached_curve = self._design_cache[budget]
            if np.array_equal(samples.x, cached_samples.x):
                return samples, cached_curve
        start_time = time.process_time()
        curve = self._compute_curve(data_source or self._problem, samples, sizes)
        self.curve_seconds.append(time.process_time() - start_time)
        depends_on_seed = scheme.random or self._problem.pool_data
        if (data_source or scheme.is_user_defined) and not depends_on_seed:
            self._design_cache[budget] = samples, curve
        return samples, curve

    def _list_requested_sizes(self) -> list[int]:
        """Return the scheme's `sizes` and the checkpoints, or the defaults, and the full size."""
        scenario = self._problem.scenario
        sizes = [*(self._scheme.sizes or []), *scenario.checkpoints]
        return list_default_budgets(self._problem.space, scenario.size, sizes)

    def _detect_design_sizes(self, seeds: Sequence[int], may_be_nested: bool) -> list[int] | None:
        """Return the sizes at which a user's method succeeds, or None if it is nested."""

        def collect_samples(size: int, seed: int) -> Samples:
            return self._collect_samples(self._create_data_source(seed), size, seed)

        budgets = self._list_requested_sizes()
        sizes = detect_non_nested_sizes(collect_samples, budgets, seeds, may_be_nested)
        if self._seeder.discover_generators():  # The method created an unseeded generator.
            sizes = detect_non_nested_sizes(collect_samples, budgets, seeds, may_be_nested)
        return sizes

    def _collect_checked_samples(
        self, data_source: DataSource | None, size: int, seed: int
    ) -> Samples:
        """Run the method and, if it was detected as nested, verify that for `seed`.

        Every seed is checked, since a method may branch on its random draws or observations.
        If the check fails, `design_sizes` is detected again and `NotNestedError` is raised.
        """
        prefix = None
        prefix_size = size // 2 if size >= 2 * self._problem.space.dimension else size - 1
        if self._scheme.nested is None and not self.design_sizes and prefix_size:
            with suppress(Exception):  # A failure at `prefix_size` is no evidence about nesting.
                prefix = self._collect_samples(data_source, prefix_size, seed)
        start_time = time.process_time()
        samples = self._collect_samples(data_source, size, seed)
        self.design_seconds.append(time.process_time() - start_time)
        if prefix and not has_prefix(samples, prefix, prefix_size):
            self.design_sizes = self._detect_design_sizes([seed], may_be_nested=False)
            self._design_cache = {}
            raise NotNestedError
        return samples

    def _collect_samples(self, data_source: DataSource | None, size: int, seed: int) -> Samples:
        """Run the method once, with a budget of `size` samples."""
        problem = self._problem
        context = data_source or problem
        self._seed_user_generators(seed)
        # A built-in design does not depend on the noise level, but divides by it, so it receives
        # unit noise in a noise-free study.
        noise = problem.noise if problem.is_noisy or not self._scheme.is_user_defined else 0.0
        observation_function = None
        if data_source and self._method.uses_observations:
            observation_function = data_source.create_observation_function()
        return self._method.collect_samples(
            context.space, size, seed, context.region, noise, observation_function
        )

    def _seed_user_generators(self, seed: int) -> None:
        """Apply `seed` to the generators, if the scheme or the scenario uses user code."""
        if self._scheme.uses_user_code or self._problem.scenario.uses_user_code:
            self._seeder.apply_seed(seed)

    def _compute_curve(
        self, context: DataSource | SimulationProblem, samples: Samples, sizes: Array
    ) -> VarianceCurve:
        """Return J at each of `sizes`, in the space and region of `context`.

        Repeated pool rows are ignored, and added to `repeated_row_count`. For a method that is not
        nested, `sizes` must have one entry.
        """
        if self.closed_form_curve:
            return self.closed_form_curve.select_entries(sizes - 1)
        points = samples.x
        sample_counts = np.minimum(sizes, len(points))
        if isinstance(context.region, PoolDomain):
            # A row has one label, so selecting it again adds no information.
            first_indices = context.region.find_first_occurrences(points)
            self.repeated_row_count += len(points) - len(first_indices)
            sample_counts = np.searchsorted(first_indices, sample_counts)
            points = points[first_indices]
        noise = self._problem.noise
        if self.design_sizes:
            final_variance = variance(context.space, points, noise)
            # If J overflows in a Haar space, the full curve still provides its logarithm.
            if final_variance < np.inf or not context.space.is_haar_space:
                return VarianceCurve.from_variance(np.array([final_variance]))
        curve = compute_variance_curve(context.space, points, noise)
        return curve.select_entries(sample_counts - 1)
