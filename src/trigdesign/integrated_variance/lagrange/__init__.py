"""The integrated variance J of a fit with μ parameters, by dense linear algebra in O(μ²) memory.

It applies to any space and any noise. In a Haar space, where any μ distinct points determine the
function, the computation uses a Lagrange basis on Leja nodes and is accurate however
ill-conditioned the design is. Other spaces use their orthonormal basis, and report inf above
`MAX_RESOLVABLE_CONDITION`. See docs/mathematics.md, "Computing J".
"""
