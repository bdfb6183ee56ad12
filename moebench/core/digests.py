"""Digests of settings and of source code."""

import ast
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]


def digest(content: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def python_files(paths: Iterable[Path]) -> list[Path]:
    return [f for path in paths for f in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]


def source_digest(paths: Iterable[Path]) -> str:
    """Of the Python files at or under `paths`. Comments, docstrings and layout do not count."""
    return digest([meaning(ast.parse(file.read_bytes())) for file in python_files(paths)])


def meaning(node: Any) -> Any:
    """A syntax tree as nested lists, without its docstrings, and alike in every Python."""
    if isinstance(node, list):
        return [meaning(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    parts = [type(node).__name__]
    for name in node._fields:
        # Later Pythons add fields, which are empty in code that the earlier ones can read.
        if (value := getattr(node, name, None)) is not None and value != [] and name != "ctx":
            parts += [name, meaning(value)]
    return parts


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
