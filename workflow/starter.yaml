# Run this with: trigdesign study --cores 4
# After an edit, run it again: only the affected jobs rerun.
studies:
  first: # results are written to results/first/
    orders: [5, 10] # order N has μ = 2N + 1 parameters; [[3, 3]] has two inputs
    size: {per_dimension: 3} # the sample count of a trial: here 3μ, or an integer
    seeds: 20 # a count (seeds 0 to 19), or a list

    # space: trigonometric # or legendre, sphere, total_degree, hyperbolic_cross, ...
    # within: [[0, 4.5]] # restrict sampling to these intervals
    # noise: {variance: 1, shape: step, ratio: 10} # or a variance, or {serial: 0.8}
    # target: random # or square, sawtooth: also store the bias and the error of a noisy fit
    # vary: {noise: [0.1, 1, 10]} # repeat the study for each value of a key
    # metrics: [condition, log_det]
    # baseline: passive # the scheme with which comparison.csv compares the others

    schemes: # each key is a scheme's label in tables and figures
      equispaced: {method: equispaced}
      anytime: {method: anytime}
      two-stage: {method: two_stage, candidates: 3}
      passive: {method: passive}
      # mine: {method: "my_schemes:greedy"} # a function in my_schemes.py in this directory
