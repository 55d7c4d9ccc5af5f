"""Lazy evaluation of J for a stream of samples, accurate at any condition number.

The recurrence is the only algorithm in `dispatch` that can be continued sample by sample. It is
used for as long as it applies. After that, `dispatch` recomputes J from the stored samples.

Samples are buffered until J is read or the buffer is full, so a short stream whose J is never read
does not load compiled code.

J is the integrated variance of the fit. A Haar space of μ parameters is one in which any μ distinct
points determine the function.
"""

from trigdesign._utils.arrays import Array
from trigdesign._utils.sample_buffer import SampleBuffer
from trigdesign.integrated_variance.dispatch import variance
from trigdesign.integrated_variance.recurrence.allocation import supports_recurrence
from trigdesign.integrated_variance.recurrence.curve import RecurrenceVarianceTracker
from trigdesign.spaces.base import Space

# The number of samples that are buffered before they are processed, which bounds the memory.
_BUFFER_CAPACITY = 4096


class DeferredVariance:
    """J of a stream of samples, in memory that does not grow with the sample count.

    Parameters
    ----------
    space : Space
        The function space of the fit.
    has_prior : bool
        Whether the fit has a prior on its coefficients.

    Attributes
    ----------
    is_applicable : bool
        Whether `space` is a Haar space and there is no prior. In other cases no algorithm in
        `dispatch` guarantees more accuracy than recursive least squares, and no J is computed.
    """

    def __init__(self, space: Space, has_prior: bool) -> None:
        self.is_applicable = space.is_haar_space and not has_prior
        self._space = space
        self._buffer = SampleBuffer(_BUFFER_CAPACITY, space.input_count)
        self._tracker: RecurrenceVarianceTracker | None = None
        # J before the buffered samples, or None once the recurrence no longer applies.
        self._recurrence_variance: float | None = None
        if self.is_applicable and supports_recurrence(space):
            self._recurrence_variance = 0.0

    def add_sample(self, point: Array, noise_variance: float, is_independent: bool) -> None:
        """Buffer a sample at `point`, of shape (inputs,). Correlated noise ends the recurrence."""
        if not is_independent:
            self._recurrence_variance = None
        if self._recurrence_variance is not None:
            self._buffer.append_sample(point, noise_variance)
            if self._buffer.sample_count == _BUFFER_CAPACITY:
                self._flush_buffer()

    def compute_variance(self, history: SampleBuffer | None) -> float | None:
        """Return J of the samples so far, or None if no algorithm applies.

        `history` holds the points and noise variances of all those samples. It must be None if any
        of them is missing or correlated. It is read only if the recurrence does not apply. The
        result is inf if J overflows.
        """
        if not self.is_applicable:
            return None
        self._flush_buffer()
        if self._recurrence_variance is not None:
            return self._recurrence_variance
        if history is None:
            return None
        points, noise_variances, _ = history.get_samples()
        return variance(self._space, points, noise_variances)

    def _flush_buffer(self) -> None:
        """Continue the recurrence with the buffered samples, if it still applies."""
        if self._recurrence_variance is None or not self._buffer.sample_count:
            return
        points, noise_variances, _ = self._buffer.get_samples()
        if self._tracker is None:
            self._tracker = RecurrenceVarianceTracker(self._space, float(noise_variances[0]))
        curve = self._tracker.add_samples(points[:, 0], noise_variances)
        self._recurrence_variance = None if curve is None else float(curve.variance[-1])
        self._buffer.clear_samples()
