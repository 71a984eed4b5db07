"""Parsing Python, and small questions about its tree."""

import re
import unicodedata
from collections.abc import Iterator

from tree_sitter import Node

from lanewise.frontends.python.layout import lay_out
from lanewise.frontends.syntax import MAX_DOTTED_NAMES, Document, field, parse, parts, require_well_formed, token, walk

SEQUENCES = frozenset(
    {"tuple", "list", "expression_list", "tuple_expression", "pattern_list", "tuple_pattern", "list_pattern"}
)
DEFINITIONS = frozenset({"function_definition", "class_definition", "decorated_definition"})

_ANNOTATION = re.compile(rb"((?::|->) *)(\w+)(?=\[)")
_CLAUSES = frozenset(f"{word}_clause" for word in ("elif", "else", "except", "except_group", "finally", "case"))
_COMPOUND = DEFINITIONS | _CLAUSES | {f"{word}_statement" for word in ("if", "for", "while", "try", "with", "match")}
_SCOPES = DEFINITIONS | {"lambda"}
_TARGET_FIELDS = {
    "assignment": "left",
    "augmented_assignment": "left",
    "for_statement": "left",
    "named_expression": "name",
    "as_pattern": "alias",
    "function_definition": "name",
    "class_definition": "name",
    "decorated_definition": "definition",
}
_BINDERS = {*_TARGET_FIELDS, "import_statement", "import_from_statement", "delete_statement", "type_alias_statement"}
_PATTERNS = SEQUENCES | {"parenthesized_expression", "list_splat_pattern", "list_splat", "as_pattern_target"}


def parse_module(document: Document) -> Node:
    data, depths, sliced = lay_out(document)
    root = parse(document, "python", data)
    if root.has_error and sliced:
        # The grammar allows no slice in an annotation such as `float32[:, :]`, unless a number stands for its name.
        data = _ANNOTATION.sub(lambda it: it[1] + b"1" * len(it[2]) if it.end() in sliced else it[0], data)
        root = parse(document, "python", data)
    require_well_formed(document, root)
    _require_same_lines(document, root, depths)
    return root


def _require_same_lines(document: Document, root: Node, depths: dict[int, int]) -> None:
    """The grammar lets a statement run over the end of its line, and lets indentation be missing or unexpected."""
    found: dict[int, int] = {}
    pending = [(root, 0)]
    while pending:
        holder, depth = pending.pop()
        for child in parts(holder):
            start = child.start_byte
            if child.type == "block":
                if not parts(child):
                    raise document.error(start - 1, start, "an indented block must follow this line")
                pending.append((child, depth + 1))
            elif holder.type in ("module", "block", "decorated_definition") or child.type in _CLAUSES:
                found[start] = depth
                if child.type in _COMPOUND:
                    if start not in depths:
                        raise document.error(start, start + 1, "this statement must begin a line")
                    pending.append((child, depth))
    for start, depth in depths.items():
        if start not in found:
            help = "Finish that line, or put the whole expression in parentheses."
            raise document.error(start, start + 1, "the statement on the line before this one is unfinished", help)
        if found[start] != depth:
            raise document.error(start, start + 1, "unexpected indentation", "Line it up with the rest of its block.")


def identifier(document: Document, node: Node) -> str:
    """Python takes compatible spellings of a name, such as the two mu signs, to be one name."""
    return unicodedata.normalize("NFKC", document.text(node))


def bare(node: Node) -> Node:
    """The node inside any parentheses."""
    while node.type in ("parenthesized_expression", "expression_statement", "type") or _is_false_tuple(node):
        inner = parts(node)
        if len(inner) != 1:
            break
        node = inner[0]
    return node


def _is_false_tuple(node: Node) -> bool:
    """The grammar calls the `(a)` of `(a) = 1` a tuple."""
    return node.type in ("tuple", "tuple_pattern") and token(node, ",") is None


def dotted(document: Document, node: Node) -> tuple[str, ...] | None:
    """The names of `a.b.c`, or None for any other expression."""
    names: list[str] = []
    while (node := bare(node)).type in ("attribute", "member_type") and len(names) < MAX_DOTTED_NAMES:
        node, member = parts(node)
        names.append(identifier(document, member))
    return (identifier(document, node), *reversed(names)) if node.type == "identifier" else None


def binders(statement: Node) -> Iterator[Node]:
    """The nodes at or within a statement that bind names in the statement's own scope."""
    nodes = [statement] if statement.type in _SCOPES else walk(statement, lambda node: node.type not in _SCOPES)
    return (node for node in nodes if node.type in _BINDERS or node.type == "case_pattern")


def bound_by(binder: Node) -> list[Node]:
    """The identifiers that one of the `binders` binds."""
    if binder.type in ("import_statement", "import_from_statement"):
        names = binder.children_by_field_name("name")
        return [name.child_by_field_name("alias") or parts(name)[0] for name in names]
    if binder.type == "decorated_definition":
        return bound_by(field(binder, "definition"))
    if binder.type == "case_pattern":
        return [parts(part)[0] for part in parts(binder) if part.type == "dotted_name" and part.child_count == 1]
    if binder.type == "type_alias_statement":
        name = bare(field(binder, "left"))
        target = parts(name)[0] if name.type == "generic_type" else name
    else:
        target = binder.child_by_field_name(_TARGET_FIELDS.get(binder.type, "")) or parts(binder)[-1]
    return names_in(target)


def names_in(target: Node) -> list[Node]:
    """The identifiers that an assignment to `target` binds."""
    nodes = walk(target, lambda node: node.type in _PATTERNS) if target.type in _PATTERNS else [target]
    return [node for node in nodes if node.type == "identifier"]
