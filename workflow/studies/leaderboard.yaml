# Every method on six problems, ranked in results/leaderboard/.
leaderboards:
  leaderboard: [circle, arc, torus, globe, interval, runge]

studies:
  circle:
    orders: [25]
    size: &size {per_dimension: 3}
    seeds: &seeds 20
    schemes:
      <<: &everywhere
        anytime: {method: anytime}
        optimized: {method: optimized}
        two-stage, c = 3: {method: two_stage}
        two-stage, exact: {method: two_stage, candidates: all}
        cohn: {method: cohn}
        passive: {method: passive}
        van der Corput: {method: van_der_corput}
        jittered: {method: jittered}
        Leja: {method: leja}
        Christoffel: {method: christoffel}
        boosted: {method: boosted}
        volume: {method: volume}
        BSS: {method: bss}
        robust: {method: robust}
        WAFP: {method: wafp}
        Sobol: {method: sobol}
      replicated: {method: replicated}
      equispaced: {method: equispaced}

  arc:
    orders: [8]
    within: [[-2.7, 2.7]]
    size: *size
    seeds: *seeds
    schemes:
      <<: *everywhere
      equispaced: {method: equispaced}

  torus:
    orders: [[3, 3]]
    size: *size
    seeds: *seeds
    schemes:
      <<: *everywhere
      replicated: {method: replicated}
      equispaced: {method: equispaced}

  globe:
    space: sphere
    orders: [5]
    size: *size
    seeds: *seeds
    schemes: *everywhere

  interval:
    space: legendre
    orders: [20]
    size: *size
    seeds: *seeds
    schemes:
      <<: *everywhere
      equispaced: {method: equispaced}

  # A target outside the space and no noise: the problem that the weighted methods are made for.
  runge:
    space: legendre
    orders: [20]
    target: runge
    noise: 0
    size: *size
    seeds: 50
    schemes:
      <<: *everywhere
      equispaced: {method: equispaced}
      Christoffel, weighted: {method: christoffel, learner: weighted}
      boosted, weighted: {method: boosted, learner: weighted}
      BSS, weighted: {method: bss, learner: weighted}
      WAFP, weighted: {method: wafp, learner: weighted}
      ALICE, weighted: {method: alice, learner: weighted}
      robust, gls: {method: robust, learner: gls}
