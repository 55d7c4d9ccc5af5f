"""Lookup of criteria by name, among the modules of this package."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from trigdesign._utils.errors import build_unknown_name_error
from trigdesign.criteria.base import Criterion

CriterionLike = str | Criterion


@cache
def discover_criteria() -> dict[str, type[Criterion]]:
    """Import every module of this package, and return the named `Criterion` classes by name."""
    criterion_classes = {}
    for module_info in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = import_module(f"trigdesign.criteria.{module_info.name}")
        for member in vars(module).values():
            if isinstance(member, type) and issubclass(member, Criterion) and member.name:
                criterion_classes[member.name] = member
    return criterion_classes


def resolve_criterion(criterion: CriterionLike) -> Criterion:
    """Return a new criterion for a case-insensitive name. An instance is returned unchanged.

    Raises InputError for an unknown name.
    """
    if isinstance(criterion, Criterion):
        return criterion
    for name, criterion_class in discover_criteria().items():
        if name.lower() == str(criterion).lower():
            return criterion_class()
    raise build_unknown_name_error("criterion", criterion, sorted(discover_criteria()))
