"""Blocks of seeds, and the names of their trial files, such as 0-9.nc or 3_5-7.nc.

The listing of a directory therefore says which seeds are done, so changing `seeds` repeats none.
"""

import itertools
import math
import re
from collections.abc import Iterable
from pathlib import Path

#: The name of the one file of a scheme that uses no randomness.
UNSEEDED_BLOCK_NAME = "all"
BLOCK_NAME_PATTERN = rf"{UNSEEDED_BLOCK_NAME}|\d+(?:[-_]\d+)*"
# A block with a longer name is split, to stay within the limits of file systems.
_MAX_NAME_LENGTH = 150


def format_block_name(seeds: Iterable[int]) -> str:
    """Return the runs of consecutive seeds as "first-last", joined by underscores."""
    parts = []
    for _, pairs in itertools.groupby(enumerate(seeds), lambda pair: pair[1] - pair[0]):
        run = [seed for _, seed in pairs]
        parts.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]))
    return "_".join(parts)


def parse_block_name(name: str) -> list[int]:
    """Return the seeds of a block. The unseeded block runs seed 0."""
    runs = [run.split("-") for run in name.replace(UNSEEDED_BLOCK_NAME, "0").split("_")]
    return [seed for run in runs for seed in range(int(run[0]), int(run[-1]) + 1)]


def find_block_files(directory: Path, seeds: Iterable[int]) -> list[Path]:
    """Return the trial files in `directory` that hold any of `seeds`."""
    seed_set = set(seeds)
    return [
        path
        for path in sorted(directory.glob("*.nc"))
        if re.fullmatch(BLOCK_NAME_PATTERN, path.stem)
        and not seed_set.isdisjoint(parse_block_name(path.stem))
    ]


def partition_seeds(
    directory: Path, seeds: list[int], max_block_size: int, should_balance: bool
) -> list[str]:
    """Return block names that cover `seeds`: those of existing files, and new ones for the rest.

    With `should_balance`, the new blocks have nearly equal sizes. A block whose name would exceed
    `_MAX_NAME_LENGTH` is split.
    """
    names = [path.stem for path in find_block_files(directory, seeds)]
    missing_seeds = sorted(set(seeds).difference(*map(parse_block_name, names)))
    block_size = max_block_size
    if should_balance and missing_seeds:
        block_count = math.ceil(len(missing_seeds) / max_block_size)
        block_size = math.ceil(len(missing_seeds) / block_count)
    blocks = list(itertools.batched(missing_seeds, block_size, strict=False))
    while blocks:
        block = blocks.pop()
        name = format_block_name(block)
        if len(name) > _MAX_NAME_LENGTH:
            blocks += [block[: len(block) // 2], block[len(block) // 2 :]]
        else:
            names.append(name)
    return sorted(names)
