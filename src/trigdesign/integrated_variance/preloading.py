"""Loading the recurrence kernels ahead of their use, in a process that will be forked."""

import numpy as np

from trigdesign.integrated_variance.recurrence.curve import RecurrenceVarianceTracker
from trigdesign.integrated_variance.recurrence.greedy_selector import RecurrenceGreedySelector
from trigdesign.spaces.legendre import Legendre
from trigdesign.spaces.trigonometric import Trigonometric


def preload_kernels(is_periodic: bool) -> None:
    """Load the kernels for the integrated variance and a greedy step, on a circle or interval."""
    space = Trigonometric(1) if is_periodic else Legendre(2)
    # Three points determine the fit, after which the float64 kernel is loaded too.
    x, variances = np.array([-1.0, 0.0, 1.0, 0.5]), np.ones(4)
    RecurrenceVarianceTracker(space, 1.0).add_samples(x, variances, is_final_batch=True)
    RecurrenceGreedySelector(space).add_best_candidates(
        x[None, :, None], variances[None], None, 0.0
    )
