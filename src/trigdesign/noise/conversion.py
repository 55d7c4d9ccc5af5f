"""Conversion of the public `noise` argument to a `Noise` object.

This is the only module that distinguishes the accepted forms: a variance, an array of variances,
a covariance matrix, a function from points to variances, and `Correlated`.
"""

import math

from numpy.typing import ArrayLike

from trigdesign._utils.arrays import Points, require_finite_array
from trigdesign.noise.base import Noise, PerSampleNoise
from trigdesign.noise.correlated import Correlated, DecayingCorrelationNoise
from trigdesign.noise.covariance import build_noise_from_covariance, validate_covariance_matrix
from trigdesign.noise.independent import (
    HeteroscedasticNoise,
    HomoscedasticNoise,
    VarianceLike,
    validate_variances,
)
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain

NoiseLike = ArrayLike | VarianceLike | Correlated | Noise


def resolve_noise(
    noise: NoiseLike, space: Space, sample_count: int | None = None, region: Domain | None = None
) -> Noise:
    """Validate `noise` and return it as a `Noise` object.

    Parameters
    ----------
    noise : float, array_like of shape (m,) or (m, m), callable, Correlated or Noise
        The noise specification. A `Noise` is returned unchanged.
    space : Space
        The function space, which defines the format of points and the distance between them.
    sample_count : int, optional
        The number of samples m, which is the length that an array must have, if it is known.
    region : Domain, optional
        The design region of a search. A variance function then receives periodic points shifted
        into the windows as the user specified them.
    """
    if isinstance(noise, Correlated):
        marginal_noise = resolve_uncorrelated_noise(noise, space, sample_count, region)
        return DecayingCorrelationNoise(noise, marginal_noise, space.domain)
    if not (isinstance(noise, Noise | float) or callable(noise)):
        noise = require_finite_array(noise, "noise", allow_complex=True)
        if noise.ndim > 1:
            expected_count = len(noise) if sample_count is None else sample_count
            return build_noise_from_covariance(validate_covariance_matrix(noise, expected_count))
    return resolve_uncorrelated_noise(noise, space, sample_count, region)


def resolve_uncorrelated_noise(
    noise: NoiseLike,
    space: Space,
    sample_count: int | None,
    region: Domain | None = None,
    name: str = "noise",
) -> Noise:
    """Return a `Noise` as `resolve_noise` does, from a specification of variances only.

    The correlation of a `Correlated` is dropped, and a covariance matrix is rejected. `name` is
    the parameter name to use in error messages.
    """
    variance = noise.variance if isinstance(noise, Correlated) else noise
    if isinstance(variance, Noise):
        return variance
    if isinstance(variance, float) and 0 <= variance < math.inf:
        return HomoscedasticNoise(float(variance))
    if callable(variance):
        return HeteroscedasticNoise(variance, space, region, name)
    variances = validate_variances(variance, sample_count, name)
    return PerSampleNoise(variances) if variances.ndim else HomoscedasticNoise(float(variances))


def resolve_per_sample_noise(noise: NoiseLike, space: Space, points: Points) -> PerSampleNoise:
    """Validate `noise` and return it for samples taken at `points`, in that order."""
    return resolve_noise(noise, space, len(points)).bind_points(points)
