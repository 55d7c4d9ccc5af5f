"""Conventions of the source that import-linter and ruff do not check."""

import ast
from collections import Counter

from support.cases import ROOT

SOURCE = ROOT / "src/trigdesign"
NUMERICAL_PACKAGES = [
    "_utils/compiled",
    "spaces",
    "noise",
    "linalg",
    "integrated_variance",
    "regression",
    "rhythms",
    "criteria",
    "designs",
    "schemes",
]


def find_unnamed_tolerances(path):
    """Return the float literals with an exponent that occur in the body of a function."""
    source = path.read_text(encoding="utf-8")
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    statements = [statement for function in functions for statement in function.body]
    literals = [
        ast.get_source_segment(source, node)
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant) and isinstance(node.value, float)
    ]
    return [f"{path.name}: {literal}" for literal in literals if "e" in literal]


def test_numerical_tolerances_are_named_constants():
    for package in NUMERICAL_PACKAGES:
        paths = list((SOURCE / package).rglob("*.py"))
        assert paths, package
        assert not [literal for path in paths for literal in find_unnamed_tolerances(path)]


def test_class_names_are_unique():
    name_counts = Counter(
        node.name
        for path in SOURCE.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert not [name for name, count in name_counts.items() if count > 1]
