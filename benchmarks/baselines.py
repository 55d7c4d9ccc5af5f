"""Direct NumPy implementations that serve as speed baselines. They use nothing from trigdesign.

`rows` is a design matrix of shape (m, μ), C is the coefficient covariance, and φ is one row. The
noise variance is 1 unless stated. `order` is the highest harmonic, so μ = 2 · order + 1.
"""

import numpy as np

from benchmarks.tasks import build_circle_grid, build_design_matrix

# The candidates per step and Cohn's reference points are trigdesign's defaults.
_CANDIDATE_COUNT = 3
_REFERENCE_COUNT = 30


def run_two_stage(order, size, seed=0):
    """Return `size` points of P2's two-stage method, by rank-one updates.

    The first μ points increase the rank, which updates both C and the null-space projector.
    """
    rng = np.random.default_rng(seed)
    parameter_count = 2 * order + 1
    covariance = np.zeros((parameter_count, parameter_count))
    null_projector = np.eye(parameter_count)
    points = []
    for step in range(size):
        candidates = rng.uniform(-np.pi, np.pi, _CANDIDATE_COUNT)
        rows = build_design_matrix((order,), candidates)
        covariance_rows = rows @ covariance
        predictive_variances = 1 + (rows * covariance_rows).sum(1)
        if step < parameter_count:
            residuals = rows @ null_projector
            squared_residual_norms = (residuals**2).sum(1)
            best = np.argmin(predictive_variances / squared_residual_norms)
            gain = residuals[best] / squared_residual_norms[best]
            correction = covariance_rows[best] - predictive_variances[best] / 2 * gain
            covariance -= np.column_stack([gain, correction]) @ np.array([correction, gain])
            null_projector -= np.outer(gain, residuals[best])
        else:
            best = np.argmax((covariance_rows**2).sum(1) / predictive_variances)
            gain = covariance_rows[best] / predictive_variances[best]
            covariance -= np.outer(gain, covariance_rows[best])
        points.append(candidates[best])
    return np.array(points)


def run_cohn(order, size, seed=0):
    """Return `size` points of Cohn's variance-minimizing method, by rank-one updates of C."""
    rng = np.random.default_rng(seed)
    covariance = 100 * np.eye(2 * order + 1)
    points = []
    for _ in range(size):
        x = rng.uniform(-np.pi, np.pi, _CANDIDATE_COUNT + _REFERENCE_COUNT)
        rows = build_design_matrix((order,), x)
        candidate_rows, reference_rows = rows[:_CANDIDATE_COUNT], rows[_CANDIDATE_COUNT:]
        covariance_rows = candidate_rows @ covariance
        predictive_variances = 1 + (candidate_rows * covariance_rows).sum(1)
        best = np.argmax(((covariance_rows @ reference_rows.T) ** 2).mean(1) / predictive_variances)
        gain = covariance_rows[best] / predictive_variances[best]
        covariance -= np.outer(gain, covariance_rows[best])
        points.append(x[best])
    return np.array(points)


def run_literal_two_stage(order, size, noise_covariance=None):
    """Return the design matrix from P2's equations (7) to (21), with pseudo-inverses at each step.

    `u`, `v`, `psi`, `s` and `xi` correspond to symbols of the paper.
    """
    rng = np.random.default_rng(0)
    parameter_count = 2 * order + 1
    if noise_covariance is None:
        noise_covariance = np.eye(size)
    rows = build_design_matrix((order,), [0.0])
    for step in range(1, size):
        u = np.linalg.pinv(rows @ rows.T + noise_covariance[:step, :step], hermitian=True)
        v = np.linalg.pinv(rows.T @ u @ rows, 1e-12, hermitian=True)
        psi = build_design_matrix((order,), rng.uniform(-np.pi, np.pi, _CANDIDATE_COUNT))
        s = psi @ rows.T + noise_covariance[step, :step]
        xi = psi - s @ u @ rows
        predictive_variances = (
            parameter_count
            + noise_covariance[step, step]
            - (s @ u * s).sum(1)
            + (xi @ v * xi).sum(1)
        )
        if step < parameter_count:
            squared_projection_norms = ((psi @ np.linalg.pinv(rows) @ rows) * psi).sum(1)
            variance_changes = predictive_variances / (parameter_count - squared_projection_norms)
        else:
            variance_changes = -((xi @ v) ** 2).sum(1) / predictive_variances
        rows = np.vstack([rows, psi[variance_changes.argmin()]])
    return rows


def run_literal_cohn(order, size):
    """Return the information matrix of Cohn's method, with a pseudo-inverse at each step."""
    rng = np.random.default_rng(0)
    information = 0.01 * np.eye(2 * order + 1)
    for _ in range(size):
        rows = build_design_matrix(
            (order,), rng.uniform(-np.pi, np.pi, _CANDIDATE_COUNT + _REFERENCE_COUNT)
        )
        candidate_rows, reference_rows = rows[:_CANDIDATE_COUNT], rows[_CANDIDATE_COUNT:]
        covariance_rows = candidate_rows @ np.linalg.pinv(information, hermitian=True)
        predictive_variances = 1 + (covariance_rows * candidate_rows).sum(1)
        best = np.argmax(((covariance_rows @ reference_rows.T) ** 2).mean(1) / predictive_variances)
        information += np.outer(rows[best], rows[best])
    return information


def select_greedy_rows(rows, size):
    """Return the indices of `size` rows chosen greedily, with every row rescored at each step."""
    covariance = 1e5 * np.eye(rows.shape[1])
    indices = []
    for _ in range(size):
        covariance_rows = rows @ covariance
        predictive_variances = 1 + (covariance_rows * rows).sum(1)
        best = np.argmax((covariance_rows**2).sum(1) / predictive_variances)
        gain = covariance_rows[best] / predictive_variances[best]
        covariance -= np.outer(gain, covariance_rows[best])
        indices.append(best)
    return indices


def optimize_anytime_sequence(order):
    """Return 3μ points that minimize a soft maximum of m · J over the prefixes μ ≤ m ≤ 3μ.

    The objective and the iteration counts are those of the `anytime` method, but every prefix's
    information matrix is inverted separately.
    """
    from scipy.optimize import minimize

    parameter_count = 2 * order + 1
    prefix_sizes = np.arange(parameter_count, 3 * parameter_count + 1)
    difference_step = 1e-7

    def compute_soft_maximum(x, exponent):
        """Return the log-sum-exp of log(m · J), and its gradient with respect to `x`."""
        rows = build_design_matrix((order,), x)
        row_derivatives = (
            build_design_matrix((order,), x + difference_step) - rows
        ) / difference_step
        covariances = [np.linalg.inv(rows[:m].T @ rows[:m]) for m in prefix_sizes]
        variances = np.abs([covariance.trace() for covariance in covariances])
        log_ratios = np.log(variances * prefix_sizes)
        exponentials = np.exp(exponent * (log_ratios - log_ratios.max()))
        weights = exponentials / exponentials.sum() / variances
        gradient = np.zeros(len(x))
        for m, covariance, weight in zip(prefix_sizes, covariances, weights, strict=True):
            sensitivity = covariance @ covariance
            gradient[:m] -= 2 * weight * (rows[:m] @ sensitivity * row_derivatives[:m]).sum(1)
        return log_ratios.max() + np.log(exponentials.sum()) / exponent, gradient

    grid = build_circle_grid(16 * order + 8)
    x = grid[select_greedy_rows(build_design_matrix((order,), grid), prefix_sizes[-1])]
    x = x + np.random.default_rng(0).normal(size=len(x)) * 0.1 / parameter_count
    for exponent in (30, 120, 600):
        x = minimize(
            compute_soft_maximum,
            x,
            args=(exponent,),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": 120},
        ).x
    return x


def select_leja_points(size, grid_size):
    """Return Leja angles: each maximizes the product of the distances to the previous ones."""
    grid = np.exp(1j * build_circle_grid(grid_size))
    log_distance_products = np.zeros(grid_size)
    points = []
    for _ in range(size):
        points.append(grid[log_distance_products.argmax()])
        log_distance_products += np.log(np.abs(grid - points[-1]) + 1e-300)
    return np.angle(points)


def run_fedorov_exchange(rows, size, start_count=5):
    """Return the lowest tr C that Fedorov's exchange algorithm reaches from random starts.

    Each step makes the best exchange of a design row for a candidate row. Five starts are
    AlgDesign's default.
    """
    rng = np.random.default_rng(0)
    ridge = 1e-8 * np.eye(rows.shape[1])  # A random start can be singular.
    min_determinant_ratio = 1e-6  # An exchange below this would make the design singular.
    min_relative_decrease = 1e-8  # The search has converged below this.
    min_trace = np.inf
    for _ in range(start_count):
        indices = rng.choice(len(rows), size, replace=False)
        for _ in range(20 * size):
            covariance = np.linalg.inv(rows[indices].T @ rows[indices] + ridge)
            covariance_rows = rows @ covariance
            leverages = (covariance_rows * rows).sum(1)
            sensitivities = (covariance_rows**2).sum(1)
            # The following arrays have one row per design point and one column per candidate.
            cross_leverages = covariance_rows[indices] @ rows.T
            removal_factors = 1 - leverages[indices, None]
            numerators = (
                removal_factors * sensitivities
                - (1 + leverages) * sensitivities[indices, None]
                + 2 * cross_leverages * (covariance_rows[indices] @ covariance_rows.T)
            )
            determinant_ratios = removal_factors * (1 + leverages) + cross_leverages**2
            decreases = np.where(
                determinant_ratios > min_determinant_ratio,
                numerators / np.maximum(determinant_ratios, min_determinant_ratio),
                0,
            )
            design_index, candidate_index = np.unravel_index(decreases.argmax(), decreases.shape)
            if (
                decreases[design_index, candidate_index]
                < min_relative_decrease * covariance.trace()
            ):
                break
            indices[design_index] = candidate_index
        min_trace = min(min_trace, covariance.trace())
    return min_trace


def compute_relaxation_bound(rows, iteration_count=200):
    """Return a lower bound on tr C for weights that sum to 1, by the multiplicative algorithm."""
    weights = np.full(len(rows), 1 / len(rows))
    for _ in range(iteration_count):
        covariance = np.linalg.inv(rows.T @ (weights[:, None] * rows))
        sensitivities = ((rows @ covariance) ** 2).sum(1)
        weights *= sensitivities**0.5 / (weights @ sensitivities**0.5)
    return covariance.trace() ** 2 / sensitivities.max()


def compute_svd_variance(rows):
    """Return the integrated variance J, as the sum of the inverse squared singular values."""
    return (np.linalg.svd(rows, compute_uv=False) ** -2.0).sum()


def compute_svd_curve(rows):
    """Return J of every prefix of `rows`, with one SVD per prefix."""
    return [compute_svd_variance(rows[:m]) for m in range(1, len(rows) + 1)]


def run_recursive_least_squares(order, x, y, read_variance=False):
    """Return the coefficients from recursive least squares with a diffuse prior.

    With `read_variance`, tr C is also computed after every sample.
    """
    covariance = 1e6 * np.eye(2 * order + 1)
    coefficients = np.zeros(2 * order + 1)
    harmonics = np.arange(1, order + 1)
    for point, value in zip(x, y, strict=True):
        angles = point * harmonics
        row = np.concatenate([[1], 2**0.5 * np.cos(angles), 2**0.5 * np.sin(angles)])
        covariance_row = covariance @ row
        gain = covariance_row / (1 + row @ covariance_row)
        coefficients += gain * (value - row @ coefficients)
        covariance -= np.outer(gain, covariance_row)
        if read_variance:
            covariance.trace()
    return coefficients


def compute_order_criteria(max_order, x, y):
    """Return the subspace information criterion of each order, with one pseudo-inverse each."""
    rows = build_design_matrix((max_order,), x)
    degrees = np.r_[0, np.tile(np.arange(1, max_order + 1), 2)]
    estimators = [np.linalg.pinv(rows * (degrees <= order)) for order in range(max_order + 1)]
    return [
        np.sum(((estimator - estimators[-1]) @ y) ** 2) + 2 * np.sum(estimator**2)
        for estimator in estimators
    ]


def solve_normal_equations(rows, y, ridge=0.0):
    """Return the least squares coefficients: the fastest direct method, if well conditioned."""
    return np.linalg.solve(rows.T @ rows + ridge * np.eye(rows.shape[1]), rows.T @ y)
