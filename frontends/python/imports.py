"""Python's imports, and the files that they may mean."""

import os
import posixpath
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.source import MAX_EXPRESSION_DEPTH
from lanewise.frontends.namespace import Namespace
from lanewise.frontends.python.parsing import SEQUENCES, bare, dotted, identifier
from lanewise.frontends.python.strings import plain_string
from lanewise.frontends.syntax import field, parts, walk

_THIS_FILE = "./__file__"
_MAX_PATH_LENGTH = 4096


def bind_imports(names: Namespace, statement: Node) -> None:
    source = statement.child_by_field_name("module_name")
    module = None if source is None else _module_name(names, source)
    if module is not None and parts(statement)[-1].type == "wildcard_import":
        _bind_wildcard(names, statement, module)
    for item in statement.children_by_field_name("name"):
        span, alias = names.document.span(item), item.child_by_field_name("alias")
        name = _module_name(names, field(item, "name") if alias else item)
        bound = identifier(names.document, alias) if alias else name
        if module is not None:
            submodule = facts.Import(span, module + name if module.endswith(".") else f"{module}.{name}")
            is_submodule = _is_this_package(names, module) and name not in names.entries
            names.bind(bound, submodule if is_submodule else facts.Import(span, module, (name,)))
            names.submodules[bound] = submodule
        elif alias or "." not in name:
            names.bind(bound, facts.Import(span, name))
        else:
            package = name.partition(".")[0]
            names.bind(package, facts.Import(span, package))
            names.submodules[name] = facts.Import(span, name)


def _is_this_package(names: Namespace, module: str) -> bool:
    file, folders = Path(names.document.source.file), tuple(module.split("."))
    return file.name == "__init__.py" and (module == "." or file.parent.parts[-len(folders) :] == folders)


def _module_name(names: Namespace, node: Node) -> str:
    return "".join(identifier(names.document, node).replace("\\", "").split())


def _bind_wildcard(names: Namespace, statement: Node, module: str) -> None:
    """The members of a user's module are not known here, so the checker looks for them."""
    span, home = names.document.span(statement), names.dialect.synonyms.get(module, module)
    members = names.dialect.members.get(home, ())
    for member in members:
        names.bind(member, facts.Import(span, module, (member,)))
    if not members:
        names.wildcards.append(facts.Import(span, module))


def note_exports(names: Namespace, root: Node, bound: Iterable[str]) -> None:
    """Settles what a wildcard takes from this file: the names in `__all__`, else the public ones among `bound`."""
    document, dialect = names.document, names.dialect
    if "__all__" not in names.entries:
        public = {name for name in bound if not name.startswith("_")}
        # Binding `bool` to what it means anyway hides nothing.
        builtin = {name: dialect.meaning(dialect.builtins, (name,)) for name in public}
        names.exports = {name for name in public if not builtin[name] or builtin[name] != names.meaning((name,))}
        names.forwards = names.wildcards
        return
    names.exports = None
    uses = [node for node in walk(root) if node.type == "identifier" and document.text(node) == "__all__"]
    for statement in map(bare, parts(root)) if len(uses) == 1 else ():
        if statement.type == "assignment" and field(statement, "left") == uses[0]:
            value = statement.child_by_field_name("right")
            if value is not None and bare(value).type in SEQUENCES:
                listed = [plain_string(document, item) for item in parts(bare(value))]
                names.exports = None if None in listed else set(filter(None, listed))


class Paths:
    """The paths that `lanewise.load` is commonly given, worked out relative to the file's folder."""

    def __init__(self, names: Namespace) -> None:
        self._names = names
        self.known = {"__file__": _THIS_FILE}

    def of(self, node: Node, depth: int = 0) -> str | None:
        node, document = bare(node), self._names.document
        if depth > MAX_EXPRESSION_DEPTH:
            return None
        match node.type, parts(node):
            case "identifier", _:
                return self.known.get(identifier(document, node))
            case "attribute", [base, member] if document.text(member) == "parent":
                return self._joined([base], depth, "..")
            case "binary_operator", operands if field(node, "operator").type == "/":
                return self._joined(operands, depth)
            case "call", [callee, arguments]:
                return self._call(callee, parts(arguments), depth)
        return plain_string(document, node)

    def _call(self, callee: Node, arguments: list[Node], depth: int) -> str | None:
        document = self._names.document
        path = dotted(document, callee) or ("",)
        origin = self._names.entries.get(path[0])
        if isinstance(origin, facts.Import):
            path = (origin.module, *origin.path, *path[1:])
        match ".".join(path):
            case "str" | "pathlib.Path" | "os.path.join" | "os.path.abspath" | "os.path.realpath":
                return self._joined(arguments, depth)
            case "os.path.dirname":
                return self._joined(arguments, depth, "..")
        if callee.type != "attribute":
            return None
        base, method = parts(callee)
        match document.text(method):
            case "resolve" | "absolute" | "joinpath":
                return self._joined([base, *arguments], depth)
            case "with_name" if name := self._joined(arguments, depth):
                return self._joined([base], depth, "..", name)
        return None

    def _joined(self, nodes: list[Node], depth: int, *more: str) -> str | None:
        found = [self.of(node, depth + 1) for node in nodes]
        if not found or None in found:
            return None
        joined = posixpath.normpath(posixpath.join(*filter(None, [".", *found]), *more))
        return joined if len(joined) <= _MAX_PATH_LENGTH else None


def candidates(module: str, folder: Path) -> list[Path]:
    """A module with a slash in it is the path of a file, as `lanewise.load` was given it."""
    if "/" in module:
        return [folder / module]
    names = module.lstrip(".").split(".")
    if dots := len(module) - len(module.lstrip(".")):
        roots = [folder.joinpath(*[".."] * (dots - 1))]
    else:
        # A file inside a package may import by the package's full name.
        roots = [folder, *(package.parent for package in (folder, *folder.parents) if package.name == names[0])]
        roots += _project_roots(folder, names[0])
    files = [file for root in roots for file in _files_of(root.joinpath(*names))]
    return files if all(names) else files[:1]


def _files_of(base: Path) -> tuple[Path, Path]:
    return base / "__init__.py", base.parent / f"{base.name}.py"


def _project_roots(folder: Path, package: str) -> list[Path]:
    """Where a project's tests and scripts find its package. If two places have one, only a run could tell which."""
    own = takewhile(lambda each: each.name != "site-packages", (folder, *folder.parents))
    project = next((each for each in own if os.path.isfile(each / "pyproject.toml")), None)
    if project is None or package == "lanewise":
        return []
    roots = [project / "src", project]
    holding = [root for root in roots if any(map(os.path.isfile, _files_of(root / package)))]
    return [] if len(holding) > 1 else holding or roots
