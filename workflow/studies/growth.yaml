# How J at m = μ, and the samples needed to come within twice the bound, grow with the order. The
# papers stop at order 100. This takes about three hours of CPU time.
studies:
  growth:
    orders: [10, 30, 100, 300, 1000, 3000, 10000]
    size: {per_dimension: 5}
    seeds: 8
    schemes:
      optimal: {method: replicated}
      van der Corput: {method: van_der_corput}
      # With its floor, two_stage would draw hopeless candidates again, which P2 does not.
      two-stage: {method: two_stage, floor: false}
      cohn: {method: cohn}
      passive: {method: passive}
