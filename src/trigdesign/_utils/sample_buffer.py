"""A preallocated buffer for samples that arrive one at a time."""

import numpy as np

from trigdesign._utils.arrays import Array


class SampleBuffer:
    """Up to `capacity` samples, stored in arrays that become complex when a sample requires it.

    Parameters
    ----------
    capacity : int
        The maximum number of samples.
    input_count : int
        The length of each sample's input vector: a point, or a row of the design matrix.
    series_count : int, default 0
        The number of observed values per sample.

    Attributes
    ----------
    sample_count : int
        The number of stored samples.
    """

    def __init__(self, capacity: int, input_count: int, series_count: int = 0) -> None:
        self.sample_count = 0
        self._inputs: Array = np.zeros((capacity, input_count))
        self._noise_levels = np.zeros(capacity)
        self._values: Array = np.zeros((capacity, series_count))

    def append_sample(self, inputs: Array, noise_level: float, values: Array | None = None) -> None:
        """Copy one sample into the buffer, which must not be full.

        `noise_level` is a variance or a standard deviation, as the owner of the buffer chooses.
        """
        index = self.sample_count
        if inputs.dtype.kind == "c":
            self._inputs = self._inputs.astype(complex, copy=False)
        self._inputs[index] = inputs
        self._noise_levels[index] = noise_level
        if values is not None:
            if values.dtype.kind == "c":
                self._values = self._values.astype(complex, copy=False)
            self._values[index] = values
        self.sample_count = index + 1

    def get_samples(self) -> tuple[Array, Array, Array]:
        """Return views of the stored inputs, noise levels and values, with one row per sample."""
        stored = slice(self.sample_count)
        return self._inputs[stored], self._noise_levels[stored], self._values[stored]

    def clear_samples(self) -> None:
        """Empty the buffer. Later samples overwrite the views that `get_samples` returned."""
        self.sample_count = 0
