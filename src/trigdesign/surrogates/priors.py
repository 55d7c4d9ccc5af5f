"""The kernel families and the noise prior of a surrogate, on a continuous region or on a pool."""

from functools import singledispatch
from typing import NamedTuple

from trigdesign._utils.arrays import Points
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain
from trigdesign.spaces.domains.pool import PoolDomain
from trigdesign.surrogates.kernels.base import KernelFamily
from trigdesign.surrogates.kernels.coordinates import StandardizedCoordinates
from trigdesign.surrogates.kernels.metric import MetricKernel
from trigdesign.surrogates.kernels.pool import PoolKernel
from trigdesign.surrogates.kernels.space_with_residual import SpaceWithResidualKernel
from trigdesign.surrogates.kernels.spectral import SpectralKernel
from trigdesign.surrogates.noise_levels import WhiteNoise

# The spectra go to twice the space's degree plus this margin, or twice the degree that the samples
# would resolve on a grid if that is higher. Past the cap, only the space's own degree raises them.
_DEGREE_MARGIN = 8
_MAX_SPECTRUM_DEGREE = 200
# With fewer noisy labels of a pool than this, a learned metric overfits more than LOO reveals.
_MIN_LABELS_PER_COORDINATE = 10
# The mean and standard deviation of the log ratio of noise to signal. A function's values count as
# exact unless they show noise, or fine detail would be taken for noise. A pool's labels are noisy.
_FUNCTION_NOISE_PRIOR = (-16.0, 8.0)
_LABEL_NOISE_PRIOR = (-2.5, 1.5)


class SurrogatePrior(NamedTuple):
    """The kernel families to combine, and the noise to assume unless it is known."""

    kernels: list[KernelFamily]
    noise: WhiteNoise


@singledispatch
def build_surrogate_prior(region: Domain, space: Space, points: Points) -> SurrogatePrior:
    """Return the prior for samples at `points`, and a fit that is used on `region`."""
    coordinates = StandardizedCoordinates(space, region)
    kernels = [SpaceWithResidualKernel(space, coordinates), MetricKernel(coordinates)]
    if bases := region.build_univariate_bases(_choose_max_degree(space, len(points))):
        kernels.append(SpectralKernel(bases))
    # The search starts at a noise of 2% of the signal, where the likelihood is well conditioned.
    return SurrogatePrior(kernels, WhiteNoise(*_FUNCTION_NOISE_PRIOR, initial_score=1))


@build_surrogate_prior.register
def _build_pool_prior(region: PoolDomain, space: Space, points: Points) -> SurrogatePrior:
    coordinates = StandardizedCoordinates(space, region)
    kernels: list[KernelFamily] = [PoolKernel(space, region)]
    if len(points) >= _MIN_LABELS_PER_COORDINATE * coordinates.count:
        kernels.append(MetricKernel(coordinates))
    return SurrogatePrior(kernels, WhiteNoise(*_LABEL_NOISE_PRIOR, initial_score=0))


def _choose_max_degree(space: Space, sample_count: int) -> int:
    """Return the highest degree of the spectra."""
    space_degree = 0 if space.input_degrees is None else int(space.input_degrees.max())
    grid_degree = int(sample_count ** (1 / space.input_count))
    degree = max(2 * space_degree + _DEGREE_MARGIN, 2 * grid_degree)
    return max(min(degree, _MAX_SPECTRUM_DEGREE), space_degree)
