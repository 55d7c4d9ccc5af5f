"""The variance components of noise along a time axis, and the prior over their mixtures.

In index order, the components are white noise; a batch effect, which is common to the samples at
one time; Ornstein–Uhlenbeck (OU) processes whose time constants double; a random walk; and AR(1)
processes with negative correlation. See "Noise models" in docs/mathematics.md.

K is the correlation matrix of a component. A model is a row of component weights.
"""

import math

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.rhythms.noise_models.family import NoiseModelGrid

# Each prior probability is that of a class of models, and white noise gets the remainder. A prior
# trades the false positive rate under its class against the power under white noise;
# docs/mathematics.md tabulates both.

# An OU process alone.
_OU_PRIOR = 0.066
# A random walk alone.
_RANDOM_WALK_PRIOR = 0.02
# An AR(1) process with negative correlation.
_NEGATIVE_AR_PRIOR = 0.005
# White noise plus an OU process or a random walk.
_MIXTURE_PRIOR = 0.026
# More distinct times rule out more mixtures, so past this count their prior grows in proportion.
_MIXTURE_PRIOR_TIME_COUNT = 32
# The limit of that growth, which leaves white noise a substantial prior.
_MAX_MIXTURE_PRIOR = 0.5
# White noise plus a batch effect, which with replicates is the usual departure from white noise.
_BATCH_EFFECT_PRIOR = 0.085
# With replicates, the priors of the serial classes are therefore multiplied by this.
_SERIAL_PRIOR_FACTOR_WITH_REPLICATES = 0.3
# Technical replicates, such as repeated readings, which agree far more closely than distinct times.
_TECHNICAL_REPLICATE_PRIOR = 0.002
# Each composite class: two time constants, a power law of them, or a second-order process.
_COMPOSITE_PRIOR = 0.005

# With fewer distinct times, the composite classes cannot be distinguished, and the grid is coarser.
_MIN_FINE_GRID_TIME_COUNT = 64
# The time constants of the composite classes end this many octaves below the time span.
_COMPOSITE_OCTAVES_BELOW_SPAN = 3
# In the power law class, an OU component's variance is its time constant to one of these powers.
_POWER_LAW_EXPONENTS = (1.0, 0.5, 0.0, -0.5)

# A variance ratio is the variance of a correlated component divided by that of the white noise.
# The weakest mixture has this ratio divided by the sample count.
_MIN_TOTAL_VARIANCE_RATIO = 6.0
# The strongest mixture has at least this ratio, however few times there are.
_BASE_MAX_VARIANCE_RATIO = 16.0
# The largest ratio for technical replicates. One more model has no white noise at all.
_MAX_TECHNICAL_VARIANCE_RATIO = 1e8

# A random walk is represented by an OU process whose time constant is this many time spans.
_RANDOM_WALK_TIME_CONSTANT = 100.0
# A subsample of this many gaps suffices to estimate their lower quartile.
_MAX_SAMPLED_GAP_COUNT = 2**14

# Components 0 and 1 are white noise and the batch effect.
_FIRST_OU_INDEX = 2


class SerialVarianceComponents:
    """The variance components for one set of times. Each is a Markov correlation matrix.

    Parameters
    ----------
    times : ndarray
        The sorted distinct times, of which there are at least two.
    sample_count : int
        The number of samples, including replicates.

    Attributes
    ----------
    component_count : int
        The number of components.
    random_walk_index : int
        The index of the random walk, between the OU and the AR(1) components.
    """

    def __init__(self, times: Array, sample_count: int) -> None:
        self._time_count = len(times)
        self._sample_count = sample_count
        self._uses_fine_grid = len(times) >= _MIN_FINE_GRID_TIME_COUNT

        gaps = np.diff(times)
        time_span = times[-1] - times[0]
        sampled_gaps = gaps[:: 1 + len(gaps) // _MAX_SAMPLED_GAP_COUNT]
        min_time_constant = np.quantile(sampled_gaps, 0.25) / 2
        max_octave_count = 2 * np.log2(len(times))
        octave_count = int(np.clip(np.log2(time_span / min_time_constant), 1, max_octave_count))
        ou_time_constants = time_span / 2.0 ** np.arange(octave_count, -1, -1)
        if self._uses_fine_grid:
            ou_time_constants = np.r_[ou_time_constants[0] / 2, ou_time_constants]
            self._ar_coefficients = -np.arange(1, 10) / 10
        else:
            self._ar_coefficients = -np.array([0.3, 0.6])
        self._time_constants = np.r_[ou_time_constants, _RANDOM_WALK_TIME_CONSTANT * time_span]
        self.random_walk_index = _FIRST_OU_INDEX + len(ou_time_constants)
        self.component_count = self.random_walk_index + 1 + len(self._ar_coefficients)

    def compute_transition_correlations(
        self, component_indices: Array, gaps: Array, stride: int = 1
    ) -> Array:
        """Return the correlation between consecutive times, with shape (components, times).

        Parameters
        ----------
        component_indices : ndarray of shape (components,)
            The components to evaluate.
        gaps : ndarray of shape (times,)
            The distance of each time from its predecessor.
        stride : int, default 1
            The number of distinct times that each of these times represents: a power of 2.
        """
        correlations = np.zeros((len(component_indices), len(gaps)))
        for row, index in zip(correlations, component_indices, strict=True):
            if index > self.random_walk_index:
                # Under negative correlation, sums over blocks of even size are nearly uncorrelated.
                if stride == 1:
                    row[:] = self._ar_coefficients[index - self.random_walk_index - 1]
            elif index >= _FIRST_OU_INDEX:
                np.exp(gaps / -self._time_constants[index - _FIRST_OU_INDEX], out=row)
        return correlations

    def rescale_random_walk(
        self, component_indices: Array, covariances: Array, constant_part: Array | float
    ) -> None:
        """Convert the random walk's entry, in place, from its OU form to K = 1 − |Δt| / time span.

        Parameters
        ----------
        component_indices : ndarray of shape (components,)
            The component of each entry of `covariances`.
        covariances : ndarray of shape (components, ...)
            A linear function of each component's correlation matrix K.
        constant_part : ndarray or float
            The value of that function if all correlations are 1.
        """
        is_random_walk = component_indices == self.random_walk_index
        covariances[is_random_walk] = constant_part + _RANDOM_WALK_TIME_CONSTANT * (
            covariances[is_random_walk] - constant_part
        )

    def build_model_grid(self) -> NoiseModelGrid:
        """Return the mixtures of the components, with a prior that is uniform in each class."""
        # Each variable is a matrix of component weights, with one model in each row.
        white, batch_effect, ou_processes, random_walk, negative_ar = np.split(
            np.eye(self.component_count),
            [1, _FIRST_OU_INDEX, self.random_walk_index, self.random_walk_index + 1],
        )
        ratios = self._list_variance_ratios()
        ou_models = _append_midpoints(ou_processes) if self._uses_fine_grid else ou_processes
        # Listing the random walk twice doubles its prior among the mixtures.
        mixtures = _build_mixtures(white, np.vstack([ou_models, random_walk, random_walk]), ratios)
        prior_growth = max(1, self._time_count / _MIXTURE_PRIOR_TIME_COUNT)

        # Each class is a pair of its models and their total prior probability.
        model_classes = [
            (ou_models, _OU_PRIOR),
            (random_walk, _RANDOM_WALK_PRIOR),
            (mixtures, min(_MIXTURE_PRIOR * prior_growth, _MAX_MIXTURE_PRIOR)),
        ]
        if self._uses_fine_grid:
            ar_mixtures = _build_mixtures(white, negative_ar, ratios[ratios > 1])
            model_classes.append((ar_mixtures, _NEGATIVE_AR_PRIOR))
            for models in _list_composite_classes(white, ou_processes, ratios):
                model_classes.append((models, _COMPOSITE_PRIOR))
        else:
            model_classes.append((negative_ar, _NEGATIVE_AR_PRIOR))

        if self._sample_count > self._time_count:
            model_classes = [
                (models, _SERIAL_PRIOR_FACTOR_WITH_REPLICATES * prior)
                for models, prior in model_classes
            ]
            batch_ratios = _build_geometric_grid(ratios[0] / 2, 2 * ratios[-1], 2.0)
            batch_mixtures = _build_mixtures(white, batch_effect, batch_ratios)
            model_classes.append((batch_mixtures, _BATCH_EFFECT_PRIOR))
            large_ratios = _build_geometric_grid(4 * ratios[-1], _MAX_TECHNICAL_VARIANCE_RATIO, 4.0)
            technical_mixtures = _build_mixtures(
                white, np.vstack([batch_effect, random_walk]), large_ratios
            )
            technical_models = np.vstack([technical_mixtures, batch_effect])
            model_classes.append((technical_models, _TECHNICAL_REPLICATE_PRIOR))

        priors = np.concatenate(
            [np.full(len(models), prior / len(models)) for models, prior in model_classes]
        )
        return NoiseModelGrid(
            component_weights=np.vstack([white, *(models for models, _ in model_classes)]),
            prior_probabilities=np.r_[1 - priors.sum(), priors],
        )

    def _list_variance_ratios(self) -> Array:
        """Return an increasing geometric grid of ratios of correlated to white variance.

        It starts at `_MIN_TOTAL_VARIANCE_RATIO` / sample count, and is finer for more times.
        """
        log2_step = 9 / math.log2(self._time_count + 16)
        max_ratio = _BASE_MAX_VARIANCE_RATIO
        if self._uses_fine_grid:
            log2_step -= 0.4
            max_ratio = max(max_ratio, self._time_count)
        min_ratio = _MIN_TOTAL_VARIANCE_RATIO / self._sample_count
        return _build_geometric_grid(min_ratio, max_ratio, 2 ** max(0.5, log2_step))


def _list_composite_classes(white: Array, ou_processes: Array, ratios: Array) -> list[Array]:
    """Return the models of a second-order process, of a power law, and of two time constants."""
    octave_count = max(len(ou_processes) - _COMPOSITE_OCTAVES_BELOW_SPAN, 3)
    ou_processes = ou_processes[:octave_count]
    # This difference of OU covariances is that of a second-order process, which is smooth.
    second_order_processes = _append_midpoints(2 * ou_processes[1:] - ou_processes[:-1])

    octaves = np.arange(len(ou_processes))
    octave_gaps = np.subtract.outer(octaves, octaves)
    weights = np.vstack(
        [np.tril(2.0 ** (-exponent * octave_gaps)) for exponent in _POWER_LAW_EXPONENTS]
    )
    power_laws = weights / weights.sum(1, keepdims=True) @ ou_processes

    slow_indices, fast_indices = np.nonzero(octave_gaps > 1)
    return [
        _build_mixtures(white, second_order_processes, ratios),
        _build_mixtures(white, power_laws, ratios),
        _build_mixtures(ou_processes[fast_indices], ou_processes[slow_indices], ratios[::2]),
    ]


def _build_mixtures(base_models: Array, added_models: Array, ratios: Array) -> Array:
    """Return the rows of `base_models + ratio * added_models` for every ratio."""
    return np.vstack([base_models + ratio * added_models for ratio in ratios])


def _append_midpoints(models: Array) -> Array:
    """Append the mean of each adjacent pair, which approximates an intermediate time constant."""
    return np.vstack([models, (models[1:] + models[:-1]) / 2])


def _build_geometric_grid(start: float, stop: float, step_ratio: float) -> Array:
    """Return a geometric sequence from `start` to `stop` whose ratio is about `step_ratio`.

    It includes both endpoints.
    """
    return np.geomspace(start, stop, 1 + max(1, round(math.log(stop / start, step_ratio))))
