"""Call one worker function on a batch of requests.

The arguments are MODULE, FUNCTION and OUTPUT_FILE. Standard input is a pickled list of keyword
arguments. Each result is one JSON line of OUTPUT_FILE, since peers may write to standard output.
"""

import importlib
import json
import pickle
import sys
from pathlib import Path

module_name, function_name, output_path = sys.argv[1:]
worker_function = getattr(importlib.import_module(module_name), function_name)
results = [worker_function(**request) for request in pickle.load(sys.stdin.buffer)]
Path(output_path).write_text("".join(f"{json.dumps(result)}\n" for result in results))
