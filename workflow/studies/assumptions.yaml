# Where the papers' designs stop being the best. The default config has unequal noise.
studies:
  # Nearby samples share their noise, so a repeat adds little.
  correlated-noise:
    orders: [10]
    size: {per_dimension: 3}
    noise: {length: 0.1, shared: 0.9}
    schemes:
      optimal: {method: replicated}
      equispaced: {method: equispaced}
      two-stage, c = 30: {method: two_stage, candidates: 30}
      passive: {method: passive}

  # Noise drifts from one sample to the next, so the order of the samples matters.
  drifting-noise:
    orders: [10]
    size: {per_dimension: 3}
    noise: {serial: 0.9}
    schemes:
      optimal: {method: replicated}
      equispaced: {method: equispaced}
      two-stage, c = 30: {method: two_stage, candidates: 30}
      passive: {method: passive}

  # The target is outside H. Repeating μ points never lowers the aliasing of its high frequencies.
  square-wave:
    orders: [10]
    size: {per_dimension: 6}
    seeds: 50
    noise: 0.01
    target: square
    schemes:
      optimal: {method: replicated}
      equispaced: {method: equispaced}
      anytime: {method: anytime}
      two-stage, c = 30: {method: two_stage, candidates: 30}
