"""Reads a host's wheel as source: what its classes use, and which of its code rotates."""

import ast
import hashlib
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from pathlib import Path

Symbol = tuple[str, str]  # a module, and a name that it defines

# "rope" as a word of a name, and so not in "property".
ROTARY = re.compile(r"[Rr]otary|(?<![a-zA-Z])[mM]?(rope|ROPE)|Rope|RoPE|freqs_cis|inv_freq")
# The rest of the step before attention, and the positions of media.
STEP = re.compile(
    r"neox|(?<![a-z])nope|NoPE|\b(q|k|v|qk|query|key|kv_a)_(layer)?norm\b|norm_[qk]\b|\bscaling\b"
    r"|softmax_scale|clip_qkv|input_positions|(img|txt)_ids"
)
_HINT = re.compile("ro[pt]|freq|n[eo][op]|norm|scal|clip|_pos|_ids")  # Quicker, and never narrower.


class Package:
    """The modules of one wheel. Nothing in it is imported or run."""

    def __init__(self, wheel: Path) -> None:
        self.version = wheel.name.split("-")[1]
        with zipfile.ZipFile(wheel) as archive:
            self.paths = {_module(p): p for p in archive.namelist() if p.endswith(".py")}
            self.texts = {name: archive.read(path).decode() for name, path in self.paths.items()}
        self.tree, self.uses, self._scope = map(cache, (self.tree, self.uses, self._scope))

    def tree(self, module: str) -> ast.Module:
        return ast.parse(self.texts[module], self.paths[module])

    def find(self, module: str, name: str, depth: int = 0) -> list[Symbol]:
        """Where a name is defined. A package may import it from one file for each platform."""
        if module not in self.texts or depth > 8:
            return []
        defined, imported = self._scope(module)
        if name in defined:
            return [(module, name)]
        return [each for origin in imported.get(name, ()) for each in self.find(*origin, depth + 1)]

    def uses(self, symbol: Symbol) -> tuple[set[Symbol], str]:
        """The definitions that this one refers to, and all the names in its code."""
        nodes = [each for node in self._scope(symbol[0])[0][symbol[1]] for each in ast.walk(node)]
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        members = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        found = {each for name in names for each in self.find(symbol[0], name)}
        return found, " ".join(names | members)

    def fingerprint(self, module: str) -> str | None:
        """It ignores comments, docstrings, messages and code that has no bearing on attention."""
        lines = self.texts[module].split("\n")
        marked = [number for number, line in enumerate(lines, 1) if _bears(line)]
        code = "\n".join(_rotation_code(self.tree(module).body, marked)) if marked else ""
        return hashlib.sha256(code.encode()).hexdigest()[:12] if code else None

    def _scope(self, module: str) -> tuple[dict[str, list[ast.AST]], dict[str, list[Symbol]]]:
        defined: dict[str, list[ast.AST]] = {}
        imported: dict[str, list[Symbol]] = {}
        parents = self.paths[module].split("/")
        for node in _statements(self.tree(module).body):
            if isinstance(node, ast.ImportFrom):
                start = parents[: -node.level] if node.level else []
                origin = ".".join([*start, *filter(None, [node.module])])
                for alias in node.names:
                    imported.setdefault(alias.asname or alias.name, []).append((origin, alias.name))
            elif isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.col_offset:
                defined.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Assign) and not node.col_offset:
                for target in node.targets:
                    defined.setdefault(getattr(target, "id", ""), []).append(node.value)
        return defined, imported


def _module(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _bears(text: str) -> bool:
    return bool(_HINT.search(text.lower()) and (ROTARY.search(text) or STEP.search(text)))


def _inner(node: ast.AST) -> list[ast.AST]:
    parts = ("body", "orelse", "handlers", "finalbody", "cases")
    return [each for part in parts for each in getattr(node, part, ())]


def _statements(body: list) -> Iterator[ast.AST]:
    for node in body:
        yield node
        yield from _statements(_inner(node))


def _words(node: object) -> str:
    """A syntax tree's text, which unlike `ast.dump` is the same in each release of Python."""
    if isinstance(node, list):
        return " ".join(map(_words, node))
    if isinstance(node, ast.Constant):
        return repr(node.value) if " " not in str(node.value) else "text"
    if not isinstance(node, ast.AST):
        return node if isinstance(node, str) else ""
    if isinstance(node, ast.JoinedStr):
        return "text"
    skipped = ("ctx", "annotation", "returns", "type_params", "decorator_list")
    nested = () if isinstance(node, ast.expr) else ("body", "orelse", "handlers", "finalbody")
    fields = (value for name, value in ast.iter_fields(node) if name not in skipped + nested)
    return f"{type(node).__name__}({' '.join(map(_words, fields))})"


def _rotation_code(body: list, marked: list[int], whole: bool = False) -> Iterator[str]:
    """Each statement that names the rotation, under its conditions. A rotary class counts whole."""
    for node in body:
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_text or isinstance(node, ast.Import | ast.ImportFrom | ast.Raise):
            continue
        first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", marked[-1])
        if not whole and bisect_left(marked, first) == bisect_right(marked, last):
            continue
        words = _words(node)
        is_whole = whole or _bears(getattr(node, "name", None) or words)
        inside = list(_rotation_code(_inner(node), marked, is_whole))
        if whole or _bears(words):
            yield words
        elif inside:
            yield getattr(node, "name", None) or words
        yield from inside
