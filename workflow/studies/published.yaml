# Which settings would give the published 7.48, 3.18e4 and 8.75e4 at order 100 and m = 201.
studies:
  published:
    orders: [100]
    size: 201
    seeds: 200
    truncate: [1.0e-3, 1.0e-4, 3.0e-5, 1.0e-5, 1.0e-6]
    schemes:
      two-stage, c = 3: {method: two_stage}
      two-stage, c = 10: {method: two_stage, candidates: 10}
      two-stage, c = 30: {method: two_stage, candidates: 30}
      two-stage, c = 100: {method: two_stage, candidates: 100}
      two-stage, threshold 0.1: {method: two_stage, threshold: 0.1}
      two-stage, threshold 1: {method: two_stage, threshold: 1}
      two-stage, threshold 3: {method: two_stage, threshold: 3}
      two-stage, threshold 5: {method: two_stage, threshold: 5}
      two-stage, threshold 10: {method: two_stage, threshold: 10}
      cohn: {method: cohn}
      cohn, ridge 1e-6: {method: cohn, ridge: 1.0e-6}
      cohn, ridge 1: {method: cohn, ridge: 1}
      cohn, ridge 100: {method: cohn, ridge: 100}
      cohn, 300 references: {method: cohn, references: 300}
      cohn, fixed references: {method: cohn, fixed_references: true}
      cohn, c = 30: {method: cohn, candidates: 30}
      passive: {method: passive}
