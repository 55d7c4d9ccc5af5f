"""Execution of the worker modules in the peers' virtual environment, with a result cache.

A cache key is a hash of the peer's version, the worker's source and the arguments of the call. The
arguments hold the sample points and values, so they identify the problem, the size and the seed.
"""

import hashlib
import json
import pickle
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.peers import PEER_PYTHON, PEERS_DIRECTORY, install_python_packages

REPOSITORY_ROOT = Path(__file__).parents[2]
CACHE_PATH = PEERS_DIRECTORY / "misspecification-cache.jsonl"
WORKERS_PACKAGE = "benchmarks.misspecification.workers"
VERSION_SCRIPT = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"


@cache
def get_package_version(package):
    """Return the version of `package` in the peers' environment, installing it if it is absent."""
    command = [PEER_PYTHON, "-c", VERSION_SCRIPT, package]
    if not PEER_PYTHON.exists() or subprocess.run(command, capture_output=True).returncode:
        install_python_packages(package)
    return subprocess.check_output(command, text=True).strip()


def _hash_request(prefix, request):
    """Return the SHA-256 digest of the text `prefix` and the keyword arguments `request`."""
    digest = hashlib.sha256(prefix.encode())
    for name, value in sorted(request.items()):
        array = np.asarray(value)
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _read_cache():
    """Return the cached results by key. Each line of the file is the JSON list [key, result]."""
    lines = CACHE_PATH.read_text().splitlines() if CACHE_PATH.exists() else []
    return dict(map(json.loads, lines))


class Peer(NamedTuple):
    """A peer library and the worker module that calls it.

    Attributes
    ----------
    packages : tuple of str
        The distributions that the worker needs.
    module : str
        The full name of the worker module.
    imported_modules : tuple of str
        Other modules of this repository whose source affects the worker's results.
    """

    packages: tuple
    module: str
    imported_modules: tuple = ()

    def format_versions(self):
        """Return the names and versions of `packages`, which are installed if necessary."""
        return ", ".join(f"{name} {get_package_version(name)}" for name in self.packages)

    def run_uncached(self, function_name, requests):
        """Return the worker function's result for each dict of keyword arguments in `requests`."""
        for package in self.packages:
            get_package_version(package)
        with tempfile.NamedTemporaryFile("r") as output_file:
            arguments = [self.module, function_name, output_file.name]
            subprocess.run(
                [PEER_PYTHON, "-m", WORKERS_PACKAGE, *arguments],
                input=pickle.dumps(requests),
                cwd=REPOSITORY_ROOT,
                check=True,
            )
            return [json.loads(line) for line in output_file]

    def run_cached(self, function_name, requests):
        """Return the same results as `run_uncached`, running only the requests not yet cached."""
        sources = [
            (REPOSITORY_ROOT / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
            for module in (self.module, *self.imported_modules)
        ]
        prefix = "\n".join([self.format_versions(), function_name, *sources])
        keys = [_hash_request(prefix, request) for request in requests]
        results = _read_cache()
        uncached_requests = {
            key: request for key, request in zip(keys, requests, strict=True) if key not in results
        }
        if uncached_requests:
            new_results = self.run_uncached(function_name, list(uncached_requests.values()))
            entries = list(zip(uncached_requests, new_results, strict=True))
            with CACHE_PATH.open("a") as cache_file:
                cache_file.writelines(f"{json.dumps(entry)}\n" for entry in entries)
            results.update(entries)
        return [results[key] for key in keys]


WAFP = Peer(("UncertainSCI",), f"{WORKERS_PACKAGE}.wafp")
GAUSSIAN_PROCESS = Peer(("scikit-learn",), f"{WORKERS_PACKAGE}.gaussian_process")
LARS = Peer(("openturns",), f"{WORKERS_PACKAGE}.lars")
ACTIVE_LEARNING = Peer(
    ("scikit-activeml", "scikit-learn"),
    f"{WORKERS_PACKAGE}.active_learning",
    ("benchmarks.pool_worker",),
)
