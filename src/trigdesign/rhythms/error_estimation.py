"""The coefficient covariance and the p-value of a harmonic regression.

They come from Bayesian averaging over noise models (`noise_models.wald_test`). The classical least
squares covariance and F test, which assume independent noise, are used instead if
`independent_errors` is set or there are fewer than 2 residual degrees of freedom.

μ is the number of parameters.
"""

from typing import NamedTuple

import numpy as np

from trigdesign._utils.arrays import Array
from trigdesign.regression.model import Model
from trigdesign.rhythms.dataset import RhythmDataset
from trigdesign.rhythms.noise_models.model_averaging import PValueFunction
from trigdesign.rhythms.noise_models.wald_test import OrthonormalFit

# With fewer residual degrees of freedom, no noise model differs from white noise.
_MIN_RESIDUAL_DOF = 2


class RhythmErrorEstimate(NamedTuple):
    """The uncertainty of a fit. The arrays have a series axis even if there is only one series.

    Attributes
    ----------
    p_values : ndarray of shape (series,)
        The p-value of the hypothesis that the tested coefficients are zero.
    is_correlated : ndarray of shape (series,)
        Whether the posterior favors correlated noise over white noise.
    has_group_interaction : ndarray of shape (series,)
        Whether the posterior favors rhythms that differ between the groups.
    covariance_factors : ndarray of shape (series, μ, k) or None
        The replacement for `Model.covariance_factor`. None keeps the classical covariance.
    degrees_of_freedom : int or None
        The degrees of freedom of that covariance. None stands for those of the residuals.
    """

    p_values: Array
    is_correlated: Array
    has_group_interaction: Array
    covariance_factors: Array | None = None
    degrees_of_freedom: int | None = None

    @classmethod
    def from_p_values(cls, p_values: Array) -> RhythmErrorEstimate:
        """Return an estimate with `p_values`, the classical covariance and no noise structure."""
        all_false = np.zeros(np.size(p_values), bool)
        return cls(np.ravel(p_values), is_correlated=all_false, has_group_interaction=all_false)

    def select_series(self, index: int) -> RhythmErrorEstimate:
        """Return the estimate for the series at `index`, with a series axis of length 1."""
        factors = self.covariance_factors
        return RhythmErrorEstimate(
            p_values=self.p_values[[index]],
            is_correlated=self.is_correlated[[index]],
            has_group_interaction=self.has_group_interaction[[index]],
            covariance_factors=None if factors is None else factors[[index]],
            degrees_of_freedom=self.degrees_of_freedom,
        )


def estimate_rhythm_errors(
    model: Model,
    dataset: RhythmDataset,
    is_tested: Array,
    p_value_function: PValueFunction | None = None,
    odds_factor: float = 1.0,
) -> RhythmErrorEstimate:
    """Return the coefficient covariance of `model`, and the p-value of its tested coefficients.

    Parameters
    ----------
    model : Model
        A full-rank least squares fit to `dataset`.
    dataset : RhythmDataset
        The samples and the fit options.
    is_tested : ndarray of shape (μ,)
        The mask of the coefficients that are zero under the null hypothesis. The classical F test
        ignores it, and tests all harmonics. Otherwise, an all-false mask gives NaN p-values.
    p_value_function : callable, optional
        The survival function of the Wald statistic, to replace that of the F distribution.
    odds_factor : float, default 1
        The multiplier of the prior odds against white noise.
    """
    if dataset.is_noise_independent or model.dof < _MIN_RESIDUAL_DOF:
        if p_value_function is None:
            return RhythmErrorEstimate.from_p_values(model.p_value)
        dof = model.dof if model.is_noise_estimated else np.inf
        return RhythmErrorEstimate.from_p_values(p_value_function(model.wald_statistic, dof))

    # The product expands a scalar covariance factor to a matrix.
    covariance_factor = np.dot(np.eye(model.space.dimension), model.covariance_factor)
    # Without a tested term, the covariance is calibrated on the mean.
    contrasts = covariance_factor[is_tested] if is_tested.any() else covariance_factor[:1]
    values = dataset.whitened_values.reshape(len(dataset.times), -1)
    basis = dataset.build_whitened_design_matrix(model.space) @ covariance_factor
    fit = OrthonormalFit.from_values(basis, contrasts, values)
    result = dataset.noise_analysis.estimate_errors(fit, p_value_function, odds_factor)
    return RhythmErrorEstimate(
        p_values=result.p_values if is_tested.any() else np.full(len(result.p_values), np.nan),
        is_correlated=result.is_correlated,
        has_group_interaction=result.has_group_interaction,
        covariance_factors=covariance_factor @ result.relative_covariance_factors,
    )
