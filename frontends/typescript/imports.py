"""TypeScript's imports, and the files that they may mean."""

from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from lanewise.core import facts
from lanewise.frontends.namespace import Namespace
from lanewise.frontends.syntax import Document, field, parts, token
from lanewise.frontends.typescript.parsing import declared_by, name_or_string

_SOURCE_SUFFIXES = {".js": ".ts", ".mjs": ".mts", ".cjs": ".cts"}


def bind_imports(names: Namespace, statement: Node) -> None:
    document = names.document
    for clause in parts(statement):
        if clause.type == "import_require_clause":
            module, name = name_or_string(document, field(clause, "source")), parts(clause)[0]
            names.bind(document.text(name), facts.Import(document.span(name), module))
        for part in parts(clause) if clause.type == "import_clause" else ():
            for bound, binding in imported_by(document, part, name_or_string(document, field(statement, "source"))):
                names.bind(bound, binding)


def imported_by(document: Document, clause: Node, module: str) -> Iterator[tuple[str, facts.Import]]:
    """The bindings of `name`, `* as name` or `{ a, b as c }`, in an import or a re-export."""
    span = document.span(clause)
    if clause.type == "identifier":
        # The library has no default export, but users who import one mean the library itself.
        yield document.text(clause), facts.Import(span, module, () if module == "lanewise" else ("default",))
    elif clause.type in ("namespace_import", "namespace_export"):
        yield name_or_string(document, parts(clause)[0]), facts.Import(span, module)
    else:
        for specifier, name, alias in specifiers(document, clause):
            yield alias, facts.Import(document.span(specifier), module, (name,))


def exported_by(document: Document, statement: Node) -> Iterator[str]:
    """The names that a statement exports, other than `default`."""
    if statement.type != "export_statement" or token(statement, "default"):
        return
    for part in parts(statement):
        if part.type in ("export_clause", "namespace_export"):
            yield from (name for name, _ in imported_by(document, part, "") if name != "default")
        elif part.type in ("lexical_declaration", "variable_declaration"):
            yield from map(document.text, declared_by(part))
        elif name := part.child_by_field_name("name"):
            yield document.text(name)


def specifiers(document: Document, clause: Node) -> Iterator[tuple[Node, str, str]]:
    """Each `name as alias` of a clause in braces."""
    for specifier in parts(clause):
        name = field(specifier, "name")
        alias = specifier.child_by_field_name("alias") or name
        yield specifier, name_or_string(document, name), name_or_string(document, alias)


def candidates(module: str, folder: Path) -> list[Path]:
    """Only a relative or absolute specifier names a file. Any other names a package."""
    if not module.startswith((".", "/")):
        return []
    path = folder / module
    if path.suffix in _SOURCE_SUFFIXES:
        return [path.with_suffix(_SOURCE_SUFFIXES[path.suffix])]
    return [path, path.parent / f"{path.name}.ts", path / "index.ts"]
