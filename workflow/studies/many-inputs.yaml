# Standard test functions of 6 to 10 inputs, from twice as many exact values as parameters.
studies:
  otl-circuit:
    space: {name: polynomials, inputs: 6}
    orders: [3]
    target: otl_circuit
    <<: &common
      size: {per_dimension: 2}
      seeds: 5
      noise: 0
      schemes:
        robust, surrogate: {method: robust, learner: surrogate}
        robust, gls: {method: robust, learner: gls}
        WAFP: {method: wafp, learner: weighted}
        Christoffel: {method: christoffel, learner: weighted}
        Sobol: {method: sobol, learner: ols}
        passive: {method: passive, learner: ols}

  borehole:
    space: {name: polynomials, inputs: 8}
    orders: [2]
    target: borehole
    <<: *common

  genz:
    space: {name: polynomials, inputs: 10, truncation: hyperbolic_cross}
    orders: [3]
    target: {name: genz, family: gaussian}
    <<: *common
