# A line fitted to sinc(x) for use at x ~ N(2, 0.25²), when the usual samples have x ~ N(1, 0.5²).
studies:
  covariate-shift:
    space: {name: polynomials, inputs: 1, distribution: {name: norm, loc: 2, scale: 0.25}}
    orders: [1]
    size: 100
    seeds: 50
    noise: 0.01
    target: "problems:sinc"
    schemes:
      shifted: {method: "problems:sample_shifted_inputs", nested: true, learner: ols}
      shifted, weighted: {method: "problems:sample_shifted_inputs", nested: true, learner: weighted}
      shifted, gls: {method: "problems:sample_shifted_inputs", nested: true, learner: gls}
      passive: {method: passive, learner: ols}
      ALICE: {method: alice, learner: weighted, sizes: [6, 12, 50]}
      robust: {method: robust, learner: gls, sizes: [6, 12, 50]}
