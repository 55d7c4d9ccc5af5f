"""Print the scaling table of the library, the workflow and the commands.

Command-line arguments select the rows whose names contain one of them.
"""

import sys
import tempfile
from contextlib import chdir
from itertools import chain

from benchmarks import interfaces, library, questions, studies, surrogates
from benchmarks.measure import print_table_header, print_table_row

name_filters = sys.argv[1:]
print_table_header(
    "Job", "Sizes", "Time (ms)", "Peak MB", "Exponent", "Times as fast as", "Baseline"
)
with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
    groups = library, questions, surrogates, interfaces, studies
    for benchmark in chain.from_iterable(group.BENCHMARKS for group in groups):
        if not name_filters or any(text in benchmark.name for text in name_filters):
            print_table_row(*benchmark.measure_table_row())
