"""A product over the inputs of kernels with learned spectra.

The kernel of input j is Σ_k s_j(k)·p_k(x)·p_k(z), where the p_k are its orthonormal polynomials or
harmonics. A term of the tensor-product expansion then has the prior variance Π_j s_j(k_j), so the
kernel learns which inputs and degrees matter. It models functions that are smooth, sparse or nearly
multiplicative (docs/mathematics.md, "Surrogates").

log s_j(k) is a trend in 1, k, log k and k mod 2, plus a deviation for each degree. Part of the
trend is common to all inputs. Features have shape (input_count, m, function_count), for m points.
"""

from typing import override

import numpy as np

from trigdesign._utils.arrays import Array, Points
from trigdesign.spaces.distributions.univariate_bases import UnivariateBases
from trigdesign.surrogates.kernels.base import KernelDerivatives, KernelFamily, KernelLinearization

# The prior of the trend's coefficients: the level at degree 1, the geometric decay, the algebraic
# decay and the difference between even and odd degrees. It is weak, and favors decay.
_TREND_MEANS = np.array([-1.5, -1.0, -1.0, 0.0])
_COMMON_TREND_STANDARD_DEVIATIONS = np.array([3.0, 1.5, 2.0, 1.0])
_INPUT_TREND_STANDARD_DEVIATIONS = np.array([2.0, 0.7, 1.0, 1.0])
# The level and the parity are the sinh of their parameters. With such heavy tails, an input can be
# irrelevant, even or odd without distorting the decay to approximate that.
_HAS_HEAVY_TAILS = np.array([True, False, False, True])
# The prior standard deviation of log s_j(k) about the trend.
_DEVIATION_STANDARD_DEVIATION = 0.7
# Above this maximum degree, the geometric decay per degree is scaled down in proportion.
_REFERENCE_MAX_DEGREE = 24


class SpectralKernel(KernelFamily):
    """The product kernel on `bases`, normalized to a mean variance of 1."""

    def __init__(self, bases: UnivariateBases) -> None:
        self.bases = bases
        max_degree = int(bases.degrees[-1])
        degrees = np.arange(1.0, max_degree + 1)
        linear_term = (degrees - 1) * min(1, _REFERENCE_MAX_DEGREE / max_degree)
        trend = np.array([np.ones(max_degree), linear_term, np.log(degrees), 2 * (degrees % 2)])
        # This maps a value for each positive degree to one for each function.
        to_functions = degrees[:, None] == bases.degrees
        self._mean = _TREND_MEANS @ trend @ to_functions
        self._common_terms = _COMMON_TREND_STANDARD_DEVIATIONS[:, None] * trend @ to_functions
        input_trend = _INPUT_TREND_STANDARD_DEVIATIONS[:, None] * trend
        deviations = _DEVIATION_STANDARD_DEVIATION * np.eye(max_degree)
        self._input_terms = np.vstack([input_trend, deviations]) @ to_functions
        input_mask = np.pad(_HAS_HEAVY_TAILS, (0, max_degree))
        self._has_heavy_tails = np.r_[_HAS_HEAVY_TAILS, np.tile(input_mask, bases.input_count)]
        self.initial_parameters = np.zeros(len(self._has_heavy_tails))

    def compute_spectra(self, parameters: Array) -> Array:
        """Return the variance of each function of each input. Each row sums to 1."""
        coefficients = np.where(self._has_heavy_tails, np.sinh(parameters), parameters)
        common, by_input = np.split(coefficients, [len(self._common_terms)])
        logs = by_input.reshape(self.bases.input_count, -1) @ self._input_terms
        logs += self._mean + common @ self._common_terms
        spectra = np.exp(logs - logs.max(1, keepdims=True))
        return np.asarray(spectra / spectra.sum(1, keepdims=True))

    @override
    def compute_features(self, points: Points) -> Array:
        return np.ascontiguousarray(self.bases.evaluate_functions(points))

    @override
    def compute_covariances(self, parameters: Array, left: Array, right: Array) -> Array:
        return evaluate_product_kernel(self.compute_spectra(parameters), left, right)

    @override
    def compute_variances(self, parameters: Array, features: Array) -> Array:
        return evaluate_product_diagonal(self.compute_spectra(parameters), features)

    @override
    def linearize_matrix(self, parameters: Array, features: Array) -> KernelLinearization:
        spectra = self.compute_spectra(parameters)
        scaled_features = features * spectra[:, None]
        factors = scaled_features @ features.mT
        # Entry j becomes the product of all factors but that of input j.
        cofactors = np.empty_like(factors)
        cofactors[0] = 1
        for axis in range(1, len(factors)):
            np.multiply(cofactors[axis - 1], factors[axis - 1], out=cofactors[axis])
        product = factors[-1]
        for axis in reversed(range(len(factors) - 1)):
            cofactors[axis] *= product
            product *= factors[axis]

        def compute_derivatives(matrix: Array, vector: Array) -> KernelDerivatives:
            matrix_terms = np.array(
                [(matrix * c) @ f for c, f in zip(cofactors, features, strict=True)]
            )
            vector_terms = cofactors @ (features * vector[:, None])
            slopes = np.where(self._has_heavy_tails, np.cosh(parameters), 1)
            return KernelDerivatives(
                slopes * self._apply_chain_rule(spectra, (matrix_terms * scaled_features).sum(1)),
                slopes
                * self._apply_chain_rule(spectra, (vector_terms * scaled_features).swapaxes(0, 1)),
            )

        return KernelLinearization(product, compute_derivatives)

    def _apply_chain_rule(self, spectra: Array, derivatives: Array) -> Array:
        """Convert derivatives by log s_j(k), on the last two axes, to those by coefficients."""
        derivatives = derivatives - spectra * derivatives.sum(-1, keepdims=True)
        by_input = (derivatives @ self._input_terms.T).reshape(*derivatives.shape[:-2], -1)
        return np.concatenate([derivatives.sum(-2) @ self._common_terms.T, by_input], -1)


def evaluate_product_kernel(spectra: Array, left: Array, right: Array) -> Array:
    """Return Π_j Σ_k spectra[j, k]·left[j, :, k]·right[j, :, k]ᵀ."""
    product = np.ones((left.shape[1], right.shape[1]))
    for spectrum, left_values, right_values in zip(spectra, left, right, strict=True):
        product *= (left_values * spectrum) @ right_values.T
    return product


def evaluate_product_diagonal(spectra: Array, features: Array) -> Array:
    """Return the diagonal of `evaluate_product_kernel(spectra, features, features)`."""
    return np.asarray(np.matvec(features**2, spectra).prod(0))


def compute_term_variances(bases: UnivariateBases, spectra: Array, input_degrees: Array) -> Array:
    """Return the eigenvalue of the product kernel for each row of `input_degrees`."""
    columns = np.searchsorted(bases.degrees, input_degrees)
    return np.asarray(spectra[np.arange(len(spectra)), columns].prod(1))
