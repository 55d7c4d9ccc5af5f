"""Comparison of the power, D and A criteria with the results of PowerCHORD and OptimalDesign.

The reference values are quoted, so their times are from another machine. Command-line arguments
select tables: `ranges`, `weights`, `exact` or `optima`.
"""

import sys
from functools import partial

import numpy as np

import trigdesign as td
from benchmarks.measure import measure_min_seconds, print_table_header, print_table_row
from benchmarks.scorer import (
    build_quadratic_matrix,
    compute_min_information,
    compute_sphere_log_determinant,
)

# (sample count, highest frequency, λ of PowerCHORD's stored design, λ of multistart L-BFGS)
PERIOD_RANGE_REFERENCES = [
    (16, 8, 6.7111, 7.034),
    (24, 12, 10.1693, 10.867),
    (24, 24, 9.0091, 9.577),
    (32, 16, 13.6526, 14.740),
    (48, 24, 20.6256, 22.362),
]
# (builder of the candidate matrix, (od_REX's log det M, seconds), (od_REX's tr M⁻¹, seconds))
APPROXIMATE_DESIGN_REFERENCES = {
    "21³": (lambda: build_quadratic_matrix(21, 3), (-7.4553959, 0.26), (29.9254755, 0.24)),
    "3⁶": (lambda: build_quadratic_matrix(3, 6), (-17.9891399, 4.2), (76.8272289, 4.1)),
    "100,000 × 20": (
        lambda: np.random.default_rng(0).standard_normal((100_000, 20)),
        (17.0855455, 3.1),
        (8.6415031, 5.7),
    ),
}
# (input count, design size, od_KL's log det XᵀX, od_KL's time limit in seconds)
EXACT_DESIGN_REFERENCES = [
    (3, 14, 18.691257, 3),
    (4, 17, 30.358105, 5),
    (5, 26, 53.114398, 10),
    (6, 40, 83.540415, 10),
]


def print_period_range_table():
    """Compare the worst-case information λ over a frequency range with PowerCHORD's."""
    print_table_header("Samples", "Frequencies", "PowerCHORD's λ", "Many starts", "Ours", "Time")
    # An untimed call keeps one-time initialization out of the first row.
    td.design(td.PeriodRange((0.1, 1), span=(0, 1)), 9, criterion="power", effort=0.01)
    for size, max_frequency, powerchord_value, multistart_value in PERIOD_RANGE_REFERENCES:
        space = td.PeriodRange((1 / max_frequency, 1), span=(0, 1))
        elapsed, plan = measure_min_seconds(partial(td.design, space, size, criterion="power"))
        design_value = compute_min_information(plan.points, np.linspace(1, max_frequency, 50_000))
        cells = (f"{value:.3f}" for value in (powerchord_value, multistart_value, design_value))
        print_table_row(size, f"1 to {max_frequency}", *cells, f"{elapsed:.1f} s")


def print_approximate_design_table():
    """Compare D- and A-optimal weights with those of OptimalDesign's `od_REX`."""
    print_table_header("Matrix", "Criterion", "`od_REX`", "Ours", "Its time", "Ours")
    for name, (build_matrix, d_reference, a_reference) in APPROXIMATE_DESIGN_REFERENCES.items():
        matrix = build_matrix()
        for criterion, reference in (("D", d_reference), ("A", a_reference)):
            reference_value, reference_seconds = reference
            elapsed, plan = measure_min_seconds(partial(_optimize_weights, matrix, criterion))
            information = matrix[plan.points].T * plan.weights @ matrix[plan.points]
            if criterion == "D":
                value = np.linalg.slogdet(information).logabsdet
            else:
                value = np.linalg.inv(information).trace()
            time_cells = f"{reference_seconds} s", f"{elapsed:.2g} s"
            print_table_row(name, criterion, f"{reference_value:.7f}", f"{value:.7f}", *time_cells)


def _optimize_weights(matrix, criterion):
    return td.design_weights(td.Features(matrix), criterion)


def print_exact_design_table():
    """Compare exact D-optimal designs for quadratic models with OptimalDesign's `od_KL`."""
    print_table_header("Grid", "Points", "`od_KL`", "Ours", "Its time", "Ours")
    for input_count, size, reference_value, reference_seconds in EXACT_DESIGN_REFERENCES:
        matrix = build_quadratic_matrix(3, input_count)
        job = partial(td.design, td.Features(matrix), size, criterion="D")
        elapsed, plan = measure_min_seconds(job, budget_seconds=6)
        value = np.linalg.slogdet(matrix[plan.points].T @ matrix[plan.points]).logabsdet
        grid_name = "3" + "⁰¹²³⁴⁵⁶"[input_count]
        time_cells = f"{reference_seconds} s", f"{elapsed:.2g} s"
        print_table_row(grid_name, size, f"{reference_value:.6f}", f"{value:.6f}", *time_cells)


def print_known_optima_table():
    """Compare with the two best known designs that are too slow for the test suite."""
    print_table_header("Problem", "Best known", "Ours", "Time")
    elapsed, plan = measure_min_seconds(partial(td.design, td.Polynomials(2, 5), 21))
    name = "J of a quadratic on 5 inputs, 21 points"
    print_table_row(name, "0.60939", f"{plan.value:.5f}", f"{elapsed:.1f} s")

    elapsed, plan = measure_min_seconds(partial(td.design, td.Sphere(10), 121, criterion="D"))
    name = "log det on the sphere, degree 10, 121 points"
    print_table_row(
        name,
        "266.3178",
        f"{compute_sphere_log_determinant(plan.points, 10):.4f}",
        f"{elapsed:.1f} s",
    )


TABLES = {
    "ranges": print_period_range_table,
    "weights": print_approximate_design_table,
    "exact": print_exact_design_table,
    "optima": print_known_optima_table,
}

if __name__ == "__main__":
    for table_name, print_table in TABLES.items():
        if table_name in sys.argv[1:] or len(sys.argv) == 1:
            print_table()
