"""Where to measure a function so that the fit is as accurate as it can be.

Throughout the package, μ is the number of parameters of a space, m the number of samples, A the
m × μ design matrix, and C the covariance of the fitted coefficients. J = tr C is the integrated
variance of the fit. P1 and P2 are the papers of Sugiyama and Ogawa that docs/mathematics.md cites.
"""

from trigdesign._utils.version import __version__ as __version__

# Each name loads on first use, so that a job imports only what it needs.
lazy from trigdesign._utils.errors import InputError
lazy from trigdesign.criteria.prediction_variance import At
lazy from trigdesign.designs.approximate_design import design_weights
lazy from trigdesign.designs.exact_design import Plan, design, score
lazy from trigdesign.designs.power.rhythm_tests import power
lazy from trigdesign.designs.sample_size import smallest_design
lazy from trigdesign.integrated_variance.dispatch import learning_curve, variance
lazy from trigdesign.noise.correlated import Correlated
lazy from trigdesign.regression.aliasing import aliased_terms
lazy from trigdesign.regression.incremental import IncrementalLearner
lazy from trigdesign.regression.inference.harmonic_terms import Term
lazy from trigdesign.regression.least_squares import fit
lazy from trigdesign.regression.model import Model
lazy from trigdesign.regression.order_selection import select_order
lazy from trigdesign.regression.streaming import StreamingLearner
lazy from trigdesign.regression.variance_function import estimate_noise
lazy from trigdesign.rhythms.harmonic_regression import Rhythm, fit_rhythm
lazy from trigdesign.rhythms.period_search import find_period
lazy from trigdesign.rhythms.periodogram import periodogram
lazy from trigdesign.schemes._api import collect, sample
lazy from trigdesign.schemes._method import Samples
lazy from trigdesign.spaces.base import Space
lazy from trigdesign.spaces.custom import Custom
lazy from trigdesign.spaces.features import Features
lazy from trigdesign.spaces.frequencies import Frequencies
lazy from trigdesign.spaces.kernel_space import KernelSpace
lazy from trigdesign.spaces.legendre import Legendre
lazy from trigdesign.spaces.period_range import PeriodRange
lazy from trigdesign.spaces.periods import Periods
lazy from trigdesign.spaces.polynomials import Polynomials
lazy from trigdesign.spaces.sphere import Sphere
lazy from trigdesign.spaces.trigonometric import Trigonometric
lazy from trigdesign.study.in_process import StudyResult, rerun_trial, run_study
lazy from trigdesign.study.results.scenario_results import load_results
lazy from trigdesign.surrogates.surrogate import Surrogate, fit_surrogate

__all__ = [
    "At",
    "Correlated",
    "Custom",
    "Features",
    "Frequencies",
    "IncrementalLearner",
    "InputError",
    "KernelSpace",
    "Legendre",
    "Model",
    "PeriodRange",
    "Periods",
    "Plan",
    "Polynomials",
    "Rhythm",
    "Samples",
    "Space",
    "Sphere",
    "StreamingLearner",
    "StudyResult",
    "Surrogate",
    "Term",
    "Trigonometric",
    "aliased_terms",
    "collect",
    "design",
    "design_weights",
    "estimate_noise",
    "find_period",
    "fit",
    "fit_rhythm",
    "fit_surrogate",
    "learning_curve",
    "load_results",
    "periodogram",
    "power",
    "rerun_trial",
    "run_study",
    "sample",
    "score",
    "select_order",
    "smallest_design",
    "variance",
]
