"""Print the tables that the command-line arguments name, or all tables without arguments."""

import sys
from functools import partial

from benchmarks.misspecification import accuracy, functions, holdout_functions, pools, speed, toy

TABLE_PRINTERS = {
    "functions": partial(accuracy.print_error_table, functions.PROBLEMS),
    "holdout": partial(accuracy.print_error_table, holdout_functions.PROBLEMS),
    "coverage": partial(accuracy.print_coverage_table, holdout_functions.PROBLEMS),
    "pools": pools.print_pool_tables,
    "toy": toy.print_toy_table,
    "speed": speed.print_speed_tables,
}

table_names = sys.argv[1:] or list(TABLE_PRINTERS)
if unknown_names := [name for name in table_names if name not in TABLE_PRINTERS]:
    sys.exit(f"unknown tables {unknown_names}; expected any of {list(TABLE_PRINTERS)}")
for table_name in table_names:
    print(f"\n## {table_name}", flush=True)
    TABLE_PRINTERS[table_name]()
