"""Reference implementations: the papers' formulas evaluated directly, and ball arithmetic."""

import numpy as np
from flint import arb, arb_mat, ctx


def compute_learning_operator(rows, covariance):
    """Return X = V⁺A*U⁺ (P2 Proposition 1), for the design matrix A and the noise covariance Q.

    Here U = AA* + Q and V = A*U⁺A. The result has shape (μ, m).
    """
    u_inverse = np.linalg.pinv(rows @ rows.T + covariance, 1e-11, hermitian=True)
    v_inverse = np.linalg.pinv(rows.T @ u_inverse @ rows, 1e-10, hermitian=True)
    return v_inverse @ rows.T @ u_inverse


def compute_reference_variance(rows, covariance):
    """Return J = tr(XQX*) in double precision, from the explicit learning operator X."""
    operator = compute_learning_operator(rows, covariance)
    return np.trace(operator @ covariance @ operator.conj().T).real


def build_trigonometric_row_function(order, period=None):
    """Return a function that evaluates the orthonormal trigonometric basis in ball arithmetic.

    The default period is exactly 2π.
    """

    def evaluate_row(x):
        angle = arb(x) if period is None else 2 * arb.pi() * arb(x) / arb(period)
        sqrt_two = arb(2).sqrt()
        row = [arb(1)]
        for harmonic in range(1, order + 1):
            sine, cosine = (harmonic * angle).sin_cos()
            row += [sqrt_two * sine, sqrt_two * cosine]
        return row

    return evaluate_row


def build_legendre_row_function(order):
    """Return a function that evaluates the orthonormal Legendre basis in ball arithmetic."""

    def evaluate_row(x):
        return [
            arb(2 * degree + 1).sqrt() * arb(x).legendre_p(degree) for degree in range(order + 1)
        ]

    return evaluate_row


def compute_exact_variance(evaluate_row, x, noise=None, bits=2000):
    """Return J computed in ball arithmetic, and assert a relative error below 1e-12.

    Parameters
    ----------
    evaluate_row : callable
        Maps a point to its basis row, as a list of `arb`.
    x : sequence of float
        The m sample points. Distinct points must give a design matrix of maximal rank.
    noise : array_like of shape (m,) or (m, m), optional
        The noise variances or a nonsingular covariance matrix. The default is unit variance.
    bits : int
        The working precision.
    """
    with ctx.workprec(bits):
        points = [float(point) for point in x]
        noise = np.ones(len(points)) if noise is None else np.asarray(noise)
        nodes = list(dict.fromkeys(points))
        parameter_count = len(evaluate_row(0.0))
        is_rank_deficient = len(nodes) < parameter_count
        if is_rank_deficient:
            # Estimate the function values at the distinct points instead of the coefficients.
            rows = arb_mat([[int(point == node) for node in nodes] for point in points])
        else:
            rows = arb_mat([evaluate_row(point) for point in points])
        if noise.ndim == 1:
            pairs = zip(rows.tolist(), noise.tolist(), strict=True)
            weighted_rows = arb_mat(
                [[entry / variance for entry in row] for row, variance in pairs]
            )
        else:
            weighted_rows = arb_mat(noise.tolist()).solve(rows)
        covariance = (rows.transpose() * weighted_rows).inv()
        if is_rank_deficient:
            # The minimum-norm interpolant has J = tr(K⁻¹C), with the kernel matrix K of the nodes.
            node_rows = arb_mat([evaluate_row(node) for node in nodes])
            covariance = (node_rows * node_rows.transpose()).solve(covariance)
        trace = covariance.trace()
        assert trace.rad() < 1e-12 * trace.mid()
        return float(trace.mid())
