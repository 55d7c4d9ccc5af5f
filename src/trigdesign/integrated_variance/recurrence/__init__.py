"""J in O(μ) operations per sample, by orthogonal polynomial recurrences.

J is the integrated variance of the fit, and μ the number of parameters.

The algorithm applies to `Trigonometric` and `Legendre` on one input, with independent noise. It is
derived in docs/mathematics.md, "Steps of O(μ)". The modules use these terms:

coordinates
    The homogeneous coordinates of a point, a pair of numbers (see `geometry`).
gap
    The cross product of the coordinates of two points: their difference on the interval, and the
    sine of half their angle on the circle.
measure
    A measure on the circle or the interval, stored as the recurrence coefficients of its
    orthonormal polynomials (see `measure`).
probe
    A point at which the last polynomial's value and the diagonal K(x, x) of the
    Christoffel-Darboux kernel are updated after every sample (see `probes`).

`curve` computes J and `greedy_selector` chooses points. Both call compiled kernels.
"""
