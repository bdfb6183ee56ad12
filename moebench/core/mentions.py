"""What a module's source may import, and which of its texts may be paths that it reads."""

import ast
import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

_IMPORTERS = ("import_module", "__import__", "run_module", "locate", "instantiate")
_FIELD = re.compile(r"%[\d.]*\w|\{[^}]*\}|^(?=[._-]\w*\.?\w+$)")  # or what goes before an ending


@dataclass
class Mentions:
    modules: set[str] = field(default_factory=set)  # dotted names, which may end in an attribute
    paths: set[str] = field(default_factory=set)  # with * for a part that is computed
    computes_imports: bool = False


@functools.cache
def mentions(source: bytes, package: str) -> Mentions:
    found, nodes = Mentions(), list[ast.AST]()
    with suppress(SyntaxError, ValueError):  # importing it will say so, if it comes to that
        nodes += ast.walk(ast.parse(source))
    written = {inner for node in nodes for path in _written(node) for inner in ast.walk(path)}
    saved = set()
    for node in nodes:
        match node:
            case ast.Import(aliases):
                found.modules.update(alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                start = package.rsplit(".", level - 1)[0] if level else ""
                module = ".".join(filter(None, [start, module]))
                found.modules.update([module, *(f"{module}.{alias.name}" for alias in aliases)])
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), given) if name in _IMPORTERS:
                match given:
                    case [ast.Constant(str(module))] if not module.startswith("."):
                        found.modules.add(module)
                    case _:
                        found.computes_imports = True
            case ast.Call(ast.Attribute(_, "save"), [ast.Constant(text)]):
                saved.add(text)  # a script may save the model of its own class, and load it
            case ast.JoinedStr(parts) if node not in written:
                texts = [part.value if isinstance(part, ast.Constant) else "*" for part in parts]
                found.paths.add("".join(map(str, texts)))
            case ast.Constant(str(text)) if node not in written:
                found.paths.update([text, _FIELD.sub("*", text)])
    found.paths |= {re.sub(r"^\*?/", "", text) for text in found.paths}  # after a folder's path
    found.paths = {text for text in found.paths - saved if re.search(r"\w", text)}
    return found


def _written(node: ast.AST) -> Iterator[ast.AST]:
    """The path that a call only writes to, such as a log's."""
    match node:
        case ast.Call(ast.Name("open"), [path, ast.Constant("w" | "wb" | "a" | "ab"), *_]):
            yield path
        case ast.Call(ast.Attribute(path, "open"), [ast.Constant("w" | "wb" | "a" | "ab"), *_]):
            yield path
        case ast.Call(ast.Attribute(path, "write_text" | "write_bytes" | "touch")):
            yield path
        case ast.Call(ast.Attribute(_, "to_csv" | "savefig" | "FileHandler"), [path, *_]):
            yield path
