"""Benchmarks of time, memory and solution quality. Run one as `python -m benchmarks.<name>`.

Importing this package limits BLAS and OpenMP to one thread, so that all timings are comparable.
"""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
