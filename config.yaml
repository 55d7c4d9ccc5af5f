# Each study runs every scheme at every order for every seed, and writes results/<study>/.
# Only orders, size and schemes are required. docs/studies.md describes every key.
studies:
  # The simulation of both papers.
  paper:
    space: trigonometric
    orders: [100] # order N has μ = 2N + 1 parameters; an entry such as [5, 5] has two inputs
    size: 600 # samples in a trial, or {per_dimension: 3} for 3μ
    seeds: 10 # 0 to 9, or a list
    noise: 1.0 # its variance
    schemes: # the key is the label in tables and figures
      optimal: {method: replicated}
      equispaced: {method: equispaced}
      two-stage: {method: two_stage, candidates: 3}
      cohn: {method: cohn, candidates: 3, references: 30}
      passive: {method: passive}

  # How the gap between the schemes grows with the order.
  orders:
    orders: [5, 10, 25, 50, 100, 150]
    size: {per_dimension: 3}
    seeds: 20
    schemes:
      optimal: {method: replicated}
      two-stage: {method: two_stage}
      cohn: {method: cohn}
      passive: {method: passive}
    figures:
      orders: {ylim: [0.1, 1.0e+60]} # by default, the axis would serve the two best schemes

  # With a target, trials also store the bias, and the error of an actual noisy fit.
  bias:
    orders: [10]
    size: {per_dimension: 4}
    seeds: 200
    noise: 0.3
    target: random
    schemes:
      optimal: {method: replicated}
      two-stage, c = 10: {method: two_stage, candidates: 10}

  # Half of the circle is ten times as noisy, and the papers' designs stop being the best.
  unequal-noise:
    orders: [10]
    size: {per_dimension: 3}
    noise: {variance: 1, shape: step, ratio: 10}
    schemes:
      equispaced: {method: equispaced}
      two-stage, c = 30: {method: two_stage, candidates: 30}
      optimized: {method: optimized}

  # Spherical harmonics up to degree 4.
  sphere:
    space: sphere
    orders: [4]
    size: {per_dimension: 3}
    schemes:
      anytime: {method: anytime}
      two-stage, c = 30: {method: two_stage, candidates: 30}
      passive: {method: passive}

# The first paper's Figures 1 and 2 and its Table 1, in results/theory/.
theory: true
