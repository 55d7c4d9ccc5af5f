"""Seeding of the random generators that users' functions access other than through `rng`.

A module-level generator starts in the same state in every job, so all jobs would repeat the
same trials. A breadth-first traversal of the object graph of the user's modules finds each
generator, which is then seeded from the trial's seed and from its path in that graph.
"""

import gc
import random
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from trigdesign.study.plugins.loader import PACKAGE_DIRECTORY, ROOT_PACKAGE, UserCodeLoader
from trigdesign.study.plugins.shared_state import publish_value

type RandomGenerator = (
    np.random.Generator | np.random.BitGenerator | np.random.RandomState | random.Random
)

_GENERATOR_TYPES = (
    np.random.Generator,
    np.random.BitGenerator,
    np.random.RandomState,
    random.Random,
)
# Types that refer to no generator, and of which a data set may have millions of instances.
_ATOMIC_TYPES = frozenset(
    {bool, int, float, complex, str, bytes, type(None), np.float64, np.ndarray}
)


class UserGeneratorSeeder:
    """Seeder of the global random generators and of those in the user's modules.

    Parameters
    ----------
    user_code
        The loader whose modules `discover_generators` searches.
    """

    def __init__(self, user_code: UserCodeLoader) -> None:
        self._user_code = user_code
        self._generators: dict[str, RandomGenerator] = {}

    def discover_generators(self) -> bool:
        """Search the user's modules again, and return whether any generator path is new."""
        known_paths = self._generators.keys()
        self._generators = find_generators(self._user_code.loaded_modules)
        return not self._generators.keys() <= known_paths

    def apply_seed(self, seed: int) -> None:
        """Seed the discovered and global generators, and publish `seed` to worker processes."""
        seed_generators(seed, self._generators)
        publish_value("seed", seed)


def seed_generators(seed: int, module_generators: dict[str, RandomGenerator]) -> None:
    """Seed `module_generators`, each by its path, and the global generators of NumPy and Python."""
    for path, generator in module_generators.items():
        _seed_generator(generator, [seed, *path.encode(errors="replace")])
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def preserve_generator_states(modules: Iterable[ModuleType]) -> Iterator[None]:
    """Restore the global generators, and those that `modules` refer to, on leaving the context."""
    generators: list[Any] = [np.random, random, *find_generators(modules).values()]
    with ExitStack() as stack:
        for generator in generators:
            if isinstance(generator, np.random.Generator):
                generator = generator.bit_generator
            if isinstance(generator, np.random.BitGenerator):
                stack.callback(setattr, generator, "state", generator.state)
            elif hasattr(generator, "get_state"):
                stack.callback(generator.set_state, generator.get_state())
            elif not isinstance(generator, random.SystemRandom):  # That has no state.
                stack.callback(generator.setstate, generator.getstate())
        yield


def find_generators(modules: Iterable[ModuleType]) -> dict[str, RandomGenerator]:
    """Return every generator that `modules` refer to, by its shortest path such as `m.a.rng`."""
    namespaces = {module.__name__: vars(module) for module in modules}
    # A path leaves out the root package, so that it is the same if the user imported the module.
    pending = deque(
        (f"{module_name.removeprefix(f'{ROOT_PACKAGE}.')}.{name}", value)
        for module_name, namespace in namespaces.items()
        for name, value in namespace.items()
        if not name.startswith("__")
    )
    # The values keep the objects alive, so that no id is used again during the traversal.
    visited: dict[int, object] = {id(namespace): namespace for namespace in namespaces.values()}
    generators: dict[str, RandomGenerator] = {}
    while pending:
        path, value = pending.popleft()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        if issubclass(type(value), _GENERATOR_TYPES):
            generators[path] = value
        elif not _is_library_object(value, namespaces):
            pending.extend(
                (f"{path}.{key}", child)
                for key, child in _iterate_children(value)
                if type(child) not in _ATOMIC_TYPES
            )
    return generators


def _is_library_object(value: object, user_module_names: Iterable[str]) -> bool:
    """Return whether `value` is a module, a library's class, or an object of this package."""
    if issubclass(type(value), type):
        return value.__module__ not in user_module_names
    is_package_object = str(type(value).__module__).startswith(f"{PACKAGE_DIRECTORY.name}.")
    return is_package_object or issubclass(type(value), ModuleType)


def _iterate_children(value: Any) -> Iterator[tuple[object, object]]:
    """Yield the objects that `value` refers to, each with a key that is the same in every job."""
    if type(value) is FunctionType:  # Its globals are those of a module.
        yield from enumerate(
            [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        )
    elif type(value) is dict:
        for index, (key, child) in enumerate(value.items()):
            yield key if type(key) in _ATOMIC_TYPES else index, child
    else:
        if type(value).__dictoffset__ and not issubclass(type(value), type):
            yield from vars(value).items()
        yield from enumerate(gc.get_referents(value))


def _seed_generator(generator: RandomGenerator, entropy: list[int]) -> None:
    """Reset the state of `generator` in place, from `entropy`."""
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(entropy).state
    else:
        generator.seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
