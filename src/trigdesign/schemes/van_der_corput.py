"""The van der Corput sequence, and on several inputs the Halton sequence."""

from scipy.stats import qmc  # A lazy import would count as the time of the first design.

from trigdesign._utils.arrays import Points
from trigdesign.schemes._common.definition import MethodDefinition
from trigdesign.spaces.base import Space
from trigdesign.spaces.domains.domain import Domain


def sample_points(space: Space, size: int, region: Domain) -> Points:
    """Return the radical inverses of 0, 1, ..., `size` − 1, in one prime base per input."""
    return region.from_unit(qmc.Halton(space.input_count, scramble=False).random(size))


METHOD = MethodDefinition(sample_points, color="#DE8F05")
