"""Starting a short-lived process quickly, by not collecting objects that live until its end."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


def import_without_gc(name: str) -> ModuleType:
    """Import a module, and exempt its objects from garbage collection, now and at exit."""
    with disable_garbage_collection():
        return import_module(name)


@contextmanager
def disable_garbage_collection() -> Iterator[None]:
    """Suspend the collector, and exempt the objects that exist at the end from later runs.

    The collector is enabled on exit, even if it was disabled on entry.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
