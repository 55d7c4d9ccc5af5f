# Which rows of a data set should be labelled? `python problems.py` generates pool.csv.
studies:
  pool:
    space: polynomials
    orders: [2]
    size: 60
    seeds: 200
    pool: {file: pool.csv, x: [age, dose, weight], y: response}
    metrics: [max_error]
    baseline: passive
    schemes:
      passive: {method: passive}
      greedy: {method: two_stage, candidates: all}
      adaptive: {method: adaptive, pilot: 3, learner: reweighted}
      volume: {method: volume}
      Christoffel, weighted: {method: christoffel, learner: weighted}
      BSS, weighted: {method: bss, learner: weighted}
      robust, gls: {method: robust, learner: gls, sizes: [10, 15, 20, 30]}
