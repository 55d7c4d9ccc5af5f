"""Run one third-party design optimizer, in the virtual environment that `peers` creates.

Usage: peer_worker.py PEER MATRIX_FILE SIZE. The output is the CPU time in seconds, followed by the
indices of the selected rows. Each `run_` function returns these two results.
"""

import sys
import time

import numpy as np


def run_pydoe(rows, size):
    """Select an A-optimal design with pydoe's modified Fedorov algorithm."""
    from pydoe import optimal_design

    start = time.process_time()
    # pydoe adds the constant column itself, so it cannot take weighted rows.
    selected_rows, _ = optimal_design(
        rows[:, 1:], size, degree=1, criterion="A", method="modified_fedorov", replicates=True
    )
    cpu_seconds = time.process_time() - start
    return cpu_seconds, [np.abs(rows[:, 1:] - row).sum(1).argmin() for row in selected_rows]


def run_sensors_qr(rows, size):
    """Select rows by python-sensors' QR factorization with column pivoting."""
    from pysensors.optimizers import QR

    start = time.process_time()
    ranking = QR().fit(rows).get_sensors()
    # The pivot order is arbitrary after μ rows, so it is shuffled, as the library's SSPOR does.
    parameter_count = rows.shape[1]
    ranking[parameter_count:] = np.random.default_rng(0).permutation(ranking[parameter_count:])
    return time.process_time() - start, ranking[:size]


def run_sensors_tpgr(rows, size):
    """Select rows by python-sensors' two-point greedy algorithm."""
    from pysensors.optimizers import TPGR

    start = time.process_time()
    indices = TPGR(size, prior=np.ones(rows.shape[1]), noise=1.0).fit(rows, None).get_sensors()
    return time.process_time() - start, indices


PEERS = {"pydoe": run_pydoe, "sensors": run_sensors_qr, "sensors_tpgr": run_sensors_tpgr}

if __name__ == "__main__":
    peer_name, matrix_path, size_text = sys.argv[1:]
    cpu_seconds, indices = PEERS[peer_name](np.loadtxt(matrix_path), int(size_text))
    print(cpu_seconds, *indices)
