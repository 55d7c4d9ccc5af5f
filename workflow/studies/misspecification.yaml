# A quadratic model of noisy values, when the target also has a cubic term of norm delta.
# The setting is recalled from Sugiyama's paper on ALICE (2006).
studies:
  misspecification:
    space: {name: polynomials, inputs: 1, distribution: {name: norm, loc: 0.2, scale: 0.4}}
    orders: [2]
    size: 100
    seeds: 50
    noise: 0.09
    target: {name: "problems:perturbed_quadratic"}
    vary: {target.delta: [0, 0.05, 0.5]}
    schemes:
      robust: {method: robust, learner: gls, sizes: [6, 12, 30]}
      ALICE: {method: alice, learner: weighted, sizes: [6, 12, 30]}
      WAFP: {method: wafp, learner: weighted}
      optimal for J: {method: optimized, learner: ols, sizes: [6, 12, 30]}
      passive: {method: passive, learner: ols}
