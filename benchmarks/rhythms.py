"""Speed of multi-series fits against statsmodels, and of periodograms against nifty-ls and astropy.

These peer libraries are installed under benchmarks/.peers, and run in this process.
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd

import trigdesign as td
from benchmarks.interfaces import COMMAND
from benchmarks.measure import measure_process, print_table_header, print_table_row
from benchmarks.peers import PEERS_DIRECTORY, install_python_packages

SERIES_COUNT = 20_000
# Two replicates every two hours, for two days.
SAMPLE_HOURS = np.arange(0, 48, 2).repeat(2)
PERIODOGRAM_SAMPLE_COUNT = 100_000
# (period range, order)
PERIODOGRAM_CASES = [((3, 4), 1), ((0.3, 40), 1), ((0.01, 40), 1), ((0.002, 40), 1), ((0.2, 40), 3)]


def measure_median_seconds(jobs, round_count):
    """Return the median time of each job. Runs are interleaved, so load affects all equally."""
    run_times = np.empty((round_count, len(jobs)))
    for round_index in range(round_count):
        for job_index, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            run_times[round_index, job_index] = time.perf_counter() - start
    return np.median(run_times, axis=0).tolist()


def print_multi_series_table(rng):
    """Time the library and the `fit --wide` command on simulated gene expression series."""
    rhythms = np.cos(np.pi * (SAMPLE_HOURS[:, None] - rng.uniform(0, 24, SERIES_COUNT)) / 12)
    amplitudes = rng.exponential(0.5, SERIES_COUNT)
    y = (8 + amplitudes * rhythms + rng.normal(size=rhythms.shape)).round(4)
    print_table_header("Job", "Ours", "Baseline", "Result")
    _print_library_rows(y)
    _print_command_rows(y)


def _print_library_rows(y):
    import statsmodels.api as sm

    space = td.Trigonometric(1, 24)
    design_matrix = space.basis(SAMPLE_HOURS)

    def run_statsmodels():
        results = (sm.OLS(values, design_matrix).fit() for values in y.T)
        return [(result.params, result.bse, result.f_pvalue) for result in results]

    def run_fit():
        model = td.fit(space, SAMPLE_HOURS, y)
        return model.terms, model.q_value

    def run_fit_rhythm():
        model = td.fit_rhythm(SAMPLE_HOURS, y, 24)
        return model.terms, model.q_value

    baseline_seconds, *job_seconds = measure_median_seconds(
        [run_statsmodels, run_fit, run_fit_rhythm], round_count=3
    )
    for name, elapsed in zip(("fit", "fit_rhythm"), job_seconds, strict=True):
        print_table_row(
            f"`td.{name}`",
            f"{elapsed:.2g} s",
            f"statsmodels, {baseline_seconds:.2g} s",
            f"{baseline_seconds / elapsed:.0f}× as fast",
        )


def _print_command_rows(y):
    frame = pd.DataFrame(
        y.T,
        index=[f"g{index}" for index in range(SERIES_COUNT)],
        columns=[f"ZT{hour}_r{1 + index % 2}" for index, hour in enumerate(SAMPLE_HOURS)],
    )
    read_command = [sys.executable, "-c", "import pandas; pandas.read_csv('genes.csv')"]
    fit_command = [*COMMAND, "fit", "genes.csv", "--wide", "--period", 24]
    output_options = [[], ["--output", "out.csv"], ["--json"]]
    commands = [read_command, *(fit_command + options for options in output_options)]
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(f"{directory}/genes.csv", index_label="gene")
        jobs = [partial(measure_process, command, directory) for command in commands]
        baseline_seconds, *job_seconds = measure_median_seconds(jobs, round_count=15)
    for options, elapsed in zip(output_options, job_seconds, strict=True):
        print_table_row(
            f"`{' '.join(['fit --wide', *options])}`",
            f"{elapsed:.2g} s",
            f"pandas reads it, {baseline_seconds:.2g} s",
            f"{elapsed / baseline_seconds:.2f}× the time",
        )


def print_periodogram_table(rng):
    """Time weighted Lomb-Scargle periodograms on one frequency grid, and the full period search."""
    import nifty_ls
    from astropy.timeseries import LombScargle

    x = np.sort(rng.uniform(0, 700, PERIODOGRAM_SAMPLE_COUNT))
    errors = rng.uniform(1, 2, PERIODOGRAM_SAMPLE_COUNT)
    y = 0.2 * np.cos(2 * np.pi * x / 3.217) + errors * rng.normal(size=PERIODOGRAM_SAMPLE_COUNT)
    print_table_header(
        "Periods", "Order", "`periodogram`", "nifty-ls", "astropy", "Apart by", "`find_period`"
    )
    for period_range, order in PERIODOGRAM_CASES:
        run_periodogram = partial(td.periodogram, x, y, period_range, order, errors)
        run_search = partial(td.find_period, x, y, period_range, order, errors)
        periods, power = run_periodogram()

        min_period, max_period = period_range
        nifty_options = {"fmin": 1 / max_period, "fmax": 1 / min_period, "Nf": len(periods)}
        if order > 1:
            nifty_options |= {"nterms": order, "backend": "finufft_chi2"}
        run_nifty = partial(nifty_ls.lombscargle, x, y, errors, **nifty_options)
        run_astropy = partial(
            LombScargle(x, y, errors, nterms=order).power,
            1 / periods,
            method="fastchi2" if order > 1 else "fast",
            assume_regular_frequency=True,
        )

        (astropy_seconds,) = measure_median_seconds([run_astropy], round_count=1)
        periodogram_seconds, nifty_seconds, search_seconds = measure_median_seconds(
            [run_periodogram, run_nifty, run_search], round_count=9
        )
        peer_cells = [
            f"{1e3 * elapsed:,.0f} ms ({elapsed / periodogram_seconds:,.1f}×)"
            for elapsed in (nifty_seconds, astropy_seconds)
        ]
        max_difference = np.abs(run_nifty().power - power).max()
        print_table_row(
            f"{len(periods):,}",
            order,
            f"{1e3 * periodogram_seconds:.0f} ms",
            *peer_cells,
            f"{max_difference:.0e}",
            f"{1e3 * search_seconds:.0f} ms",
        )


if __name__ == "__main__":
    install_python_packages("statsmodels", "nifty-ls", "astropy")
    sys.path += map(str, PEERS_DIRECTORY.glob("python/lib/*/site-packages"))
    print_multi_series_table(np.random.default_rng(47))
    print_periodogram_table(np.random.default_rng(47))
