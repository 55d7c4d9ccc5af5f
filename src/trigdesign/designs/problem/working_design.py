"""The representation of a design, or of a pool of candidates, during a search."""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array, Points


class WorkingDesign(NamedTuple):
    """New points with their rows and pool indices, as parallel arrays."""

    #: Of shape (points, input_count).
    points: Points
    #: The whitened rows in the working basis, of shape (points, parameters) or
    #: (points, periods, parameters).
    rows: Array
    #: The index of each point in the problem's pool, or −1 for a point that is not from the pool.
    candidate_indices: Array

    def select_points(self, index: Array | slice) -> WorkingDesign:
        """Return the points that an index array, a boolean mask or a slice selects."""
        return WorkingDesign(self.points[index], self.rows[index], self.candidate_indices[index])

    def append_points(self, other: WorkingDesign) -> WorkingDesign:
        """Return a new design with these points followed by those of `other`."""
        return WorkingDesign(*map(np.concatenate, zip(self, other, strict=True)))

    def replace_point(self, index: int, source: WorkingDesign, source_index: int) -> None:
        """Overwrite point `index` in place with point `source_index` of `source`."""
        for array, source_array in zip(self, source, strict=True):
            array[index] = source_array[source_index]

    def sample_points(self, count: int, rng: np.random.Generator) -> WorkingDesign:
        """Return `count` points drawn without replacement, or this object if it has no more."""
        if count >= len(self.rows):
            return self
        return self.select_points(rng.choice(len(self.rows), count, replace=False))
