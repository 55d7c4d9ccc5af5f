# The papers' schemes beyond the circle.
studies:
  two-and-three-inputs:
    orders: [[4, 4], [2, 2, 2]]
    size: {per_dimension: 3}
    schemes:
      optimal: {method: replicated}
      equispaced: {method: equispaced}
      two-stage: {method: two_stage}
      cohn: {method: cohn}
      passive: {method: passive}

  hyperbolic-cross:
    space: {name: hyperbolic_cross, inputs: 2}
    orders: [6]
    size: {per_dimension: 3}
    schemes:
      lattice: {method: replicated}
      two-stage: {method: two_stage}
      passive: {method: passive}

  polynomials:
    space: legendre
    orders: [20]
    size: {per_dimension: 4}
    seeds: 30
    schemes:
      equispaced: {method: equispaced}
      optimized: {method: optimized}
      two-stage: {method: two_stage}
      christoffel: {method: christoffel}
      passive: {method: passive}
