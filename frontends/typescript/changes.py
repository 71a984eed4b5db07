"""Finding where host code changes a top-level variable or array."""

import re
from collections import Counter
from collections.abc import Iterator, Set

from tree_sitter import Node

from lanewise.frontends.syntax import Document, field, parts, walk
from lanewise.frontends.typescript.parsing import declared_by, leaves_of, unasserted

_TARGET_FIELDS = {
    "assignment_expression": "left",
    "augmented_assignment_expression": "left",
    "update_expression": "argument",
}
_READERS = re.compile(r"(console|JSON)\.\w+|\w*Array\.from|Object\.freeze")
_MUTATORS = frozenset({"push", "pop", "shift", "unshift", "splice", "sort", "reverse", "fill", "copyWithin"})


def changes_in(document: Document, root: Node, watched: Set[str]) -> Iterator[Node]:
    """The places that change a watched name, leaving out those where an inner variable hides it."""
    hidden: Counter[str] = Counter()
    pending: list[Node | list[str]] = [*reversed(root.children)] if watched else []
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            hidden.subtract(node)
            continue
        if inner := [document.text(name) for name in _declared_in(node)]:
            hidden.update(inner)
            pending.append(inner)
        for name in map(_root_of, _changed_by(document, node)):
            if (
                name.type.endswith(("identifier", "_pattern"))
                and (text := document.text(name)) in watched
                and not hidden[text]
            ):
                yield name
        pending += reversed(node.named_children)


def handed_to_host(document: Document, root: Node, arrays: Set[str], ignored: Set[Node]) -> Iterator[Node]:
    """The places that pass one of these arrays to a function that might change it, outside the `ignored` nodes."""
    for node in walk(root, lambda node: node not in ignored) if arrays else ():
        if node.type == "call_expression" and not _READERS.fullmatch(document.quote(field(node, "function"))):
            arguments = map(unasserted, parts(field(node, "arguments")))
            yield from (each for each in arguments if each.type == "identifier" and document.text(each) in arrays)


def _declared_in(node: Node) -> Iterator[Node]:
    if node.type in ("statement_block", "for_statement"):
        for child in node.named_children:
            if child.type == "lexical_declaration":
                yield from declared_by(child)
    elif node.type == "for_in_statement" and node.child_by_field_name("kind"):
        yield from leaves_of(field(node, "left"))
    elif parameter := node.child_by_field_name("parameter"):
        yield from leaves_of(parameter)
    elif parameters := node.child_by_field_name("parameters"):
        for each in parts(parameters):
            if pattern := each.child_by_field_name("pattern"):
                yield from leaves_of(pattern)


def _changed_by(document: Document, node: Node) -> Iterator[Node]:
    if node.type in _TARGET_FIELDS:
        yield from leaves_of(field(node, _TARGET_FIELDS[node.type]))
    elif node.type == "for_in_statement":
        yield from leaves_of(field(node, "left"))
    elif node.type == "member_expression" and document.text(field(node, "property")) in _MUTATORS:
        yield field(node, "object")
    elif node.type.endswith(("_block", "_statement")) and node.type != "export_statement":
        # A `var` in a block is the same variable as one outside it.
        for child in node.named_children:
            yield from declared_by(child) if child.type == "variable_declaration" else ()


def _root_of(node: Node) -> Node:
    """The `a` of `a[i].b`."""
    while (node := unasserted(node)).type in ("subscript_expression", "member_expression"):
        node = field(node, "object")
    return node
