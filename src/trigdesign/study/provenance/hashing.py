"""Short content hashes of settings, files and glob patterns."""

import ast
import glob
import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from platformdirs import user_cache_path

from trigdesign._utils.atomic_files import write_text
from trigdesign._utils.errors import InputError
from trigdesign.study.plugins.loader import is_third_party_path

#: The hash of each path, or None for one that does not exist.
FileHashes = dict[str, str | None]

#: This suffix marks a name as a glob pattern, whose hash is that of the matching names.
GLOB_SUFFIX = " (its matches)"
#: What the workflow keeps here is safe to delete between runs.
SCRATCH_DIRECTORY = Path(".snakemake/trigdesign")
_HASH_LENGTH = 16
# Smaller data files are faster to hash than to look up in the cache.
_MIN_CACHED_FILE_BYTES = 2**20
# A file that is this many seconds old cannot change again within one tick of its timestamp.
_MIN_CACHED_AGE_SECONDS = 2
_NODES_WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef)


def hash_json(value: object) -> str:
    """Return a hash of a JSON-serializable value, which ignores the order of keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_HASH_LENGTH]


def is_generated_path(path: str | Path) -> bool:
    """Return whether `path` is in results/, .snakemake/ or a __pycache__ directory."""
    parts = Path(os.path.relpath(path)).parts
    return parts[:1] in {("results",), (".snakemake",)} or "__pycache__" in parts


def expand_glob(pattern: str) -> list[Path]:
    """Return the paths that match a recursive glob pattern, except generated ones."""
    names = glob.glob(pattern, recursive=True)  # noqa: PTH207
    return [Path(name) for name in names if not is_generated_path(name)]


def hash_path(path: Path) -> str | None:
    """Return the hash of a file's content, or of the names that match a glob pattern.

    A directory gives "directory". A missing or unreadable file, or a pattern without matches, gives
    None. Python source outside third-party libraries is hashed as its syntax tree without
    docstrings, so comments and formatting do not change the hash.
    """
    try:
        if path.name.endswith(GLOB_SUFFIX):
            names = sorted(match.name for match in expand_glob(str(path).removesuffix(GLOB_SUFFIX)))
            return hash_json(names) if names else None
        if not path.is_file():
            return "directory" if path.is_dir() else None
        return _hash_file(path)
    except OSError, ValueError:
        return None


def _hash_file(path: Path) -> str:
    """Return the hash of an existing file, cached on disk for source and for large files."""
    if path.suffix == ".py" and not is_third_party_path(str(path)):
        return _hash_source(path.read_bytes())
    status = path.stat()
    is_old = time.time() > status.st_ctime + _MIN_CACHED_AGE_SECONDS
    if status.st_size < _MIN_CACHED_FILE_BYTES or not is_old:
        return _hash_bytes(path)
    # No program can set a file's ctime back, so this key identifies one content.
    key = [str(path.absolute()), status.st_ino, status.st_size, status.st_ctime_ns]
    return _get_cached_hash(hash_json([*key, status.st_mtime_ns]), partial(_hash_bytes, path))


@cache
def _hash_source(source: bytes) -> str:
    key = hashlib.sha256(source).hexdigest()
    return _get_cached_hash(key, partial(_hash_syntax_tree, source))


def _get_cached_hash(key: str, compute_hash: Callable[[], str]) -> str:
    """Return the hash that is stored under `key`. If there is none, compute and store it."""
    cache_path = user_cache_path("trigdesign") / "hashes" / key
    with suppress(OSError):
        return cache_path.read_text()
    file_hash = compute_hash()
    with suppress(InputError):
        write_text(cache_path, file_hash)
    return file_hash


def _hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HASH_LENGTH]


def _hash_syntax_tree(source: bytes) -> str:
    """Return the hash of the code without docstrings, or of the bytes if they do not parse."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return hashlib.sha256(source).hexdigest()[:_HASH_LENGTH]
    for node in ast.walk(tree):
        if isinstance(node, _NODES_WITH_DOCSTRINGS) and ast.get_docstring(node):
            node.body = node.body[1:]
    return hash_json(ast.unparse(tree))
