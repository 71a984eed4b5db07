"""The top level of a Python file. It is never run, so a name has a meaning only if one statement settles it."""

import posixpath
from functools import partial

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.source import Span
from lanewise.frontends.context import Context
from lanewise.frontends.library import Meaning, Role
from lanewise.frontends.namespace import MARKERS, Entry, Marked, Marker, Namespace
from lanewise.frontends.python.annotations import declare_type_parameters, term
from lanewise.frontends.python.changes import changes_in
from lanewise.frontends.python.expressions import listed, printable, split_arguments
from lanewise.frontends.python.functions import read_function
from lanewise.frontends.python.imports import Paths, bind_imports, note_exports
from lanewise.frontends.python.parsing import (
    SEQUENCES,
    bare,
    binders,
    bound_by,
    dotted,
    identifier,
    names_in,
    parse_module,
)
from lanewise.frontends.references import constant_binding, item_binding
from lanewise.frontends.syntax import field, parts, walk
from lanewise.frontends.terms import Items, Name, Term, TypeAlias, Union, variables_in
from lanewise.frontends.types import alias_binding, ascribed, choices_of, scalar_of

_MAX_CHAINED_TARGETS = 8  # the value is read once for each
_TYPE_ROLES = (Role.TENSOR, Role.TUPLE, Role.LITERAL, Role.QUALIFIER)


def bind_names(names: Namespace) -> None:
    _TopLevel(names).read(parse_module(names.document))


class _TopLevel:
    def __init__(self, names: Namespace) -> None:
        self._names = names
        self._document = names.document
        self._paths = Paths(names)
        self._functions: dict[str, Node] = {}
        self._lists: set[str] = set()
        self._marked: set[Node] = set()

    def read(self, root: Node) -> None:
        script = []
        for statement in map(bare, parts(root)):
            if self._is_main_guard(statement):
                script.append(statement)
                continue
            for binder in binders(statement):
                self._binder(binder, is_certain=statement.type == "assignment")
        # What runs only as a script does not change the module that others import.
        settled = set(self._names.entries)
        for binder in (binder for statement in script for binder in binders(statement)):
            if not any(self._name(node) in settled for node in bound_by(binder)):
                self._binder(binder, is_certain=False)
        if b"global" in self._document.data:
            self._note_globals(root)
        for place in changes_in(self._document, root, self._lists, self._marked):
            self._names.change(self._name(place), self._document.span(place))
        note_exports(self._names, root, settled)

    def _is_main_guard(self, node: Node) -> bool:
        if node.type != "if_statement" or node.child_by_field_name("alternative"):
            return False
        test = self._document.quote(field(node, "condition")).replace("'", '"').replace(" ", "")
        return test == '__name__=="__main__"'

    def _note_globals(self, root: Node) -> None:
        holders = ("block", "_clause", "_definition", "_statement")
        for node in walk(root, lambda node: node.type.endswith(holders)):
            for name in parts(node) if node.type == "global_statement" else ():
                self._names.change(self._name(name), self._document.span(name))

    def _name(self, node: Node) -> str:
        return identifier(self._document, node)

    def _meaning(self, node: Node) -> Meaning | None:
        path = dotted(self._document, node)
        return self._names.meaning(path) if path else None

    def _binder(self, node: Node, *, is_certain: bool) -> None:
        if node.type in ("import_statement", "import_from_statement"):
            bind_imports(self._names, node)
        elif node.type == "assignment":
            self._assignment(node, is_certain)
        elif node.type == "type_alias_statement":
            self._type_statement(node)
        elif node.type == "function_definition":
            self._host_function(node)
        elif node.type == "decorated_definition":
            self._decorated(node)
        else:
            self._host_names(node, "a host class" if node.type == "class_definition" else "a variable of host code")

    def _host_names(self, binder: Node, what: str) -> None:
        for name in bound_by(binder):
            self._names.bind(self._name(name), facts.Opaque(self._document.span(name), what))

    def _host_function(self, node: Node) -> None:
        name = field(node, "name")
        self._functions[self._name(name)] = node
        self._names.bind(self._name(name), facts.Opaque(self._document.span(name), "a host function", is_function=True))

    def _decorated(self, node: Node) -> None:
        *decorators, definition = parts(node)
        name = field(definition, "name")
        for position in reversed(range(len(decorators))):
            marker, arguments, options = self._marker(parts(decorators[position])[0])
            if marker is None:
                continue
            if definition.type != "function_definition":
                self._names.refuse_marker(self._document.span(name), f"`@{marker}` marks a function, not a class")
                break
            if any(self._marker(parts(other)[0])[0] for other in decorators[:position]):
                self._names.refuse_marker(self._document.span(name), f"`{self._name(name)}` is marked twice")
            for argument in arguments:
                message = f"`@{marker}` takes no positional arguments"
                self._names.refuse_marker(self._document.span(argument), message, "Write `@kernel(block=...)`.")
            self._marked.add(definition)
            read = partial(read_function, self._names, definition, marker, options, decorators[position + 1 :])
            self._names.bind(self._name(name), Marked(self._document.span(name), marker, read))
            return
        if definition.type == "function_definition":
            self._host_function(definition)
            del self._functions[self._name(name)]
        else:
            self._host_names(definition, "a host class")

    def _marker(self, node: Node) -> tuple[Marker | None, list[Node], dict[str, Node]]:
        """The marker that `kernel`, `kernel(...)` or `kernel(...)(...)` names, with all its arguments."""
        calls: list[Node] = []
        while (node := bare(node)).type == "call" and len(calls) < 2:
            calls.append(node)
            node = field(node, "function")
        marker, context = MARKERS.get(self._meaning(node)), Context(self._names)
        split = [split_arguments(context, call) for call in calls if marker]
        self._names.diagnostics += context.diagnostics
        options = {name: value for _, named in split for name, value in named.items()}
        return marker, [argument for positional, _ in split for argument in positional], options

    def _assignment(self, node: Node, is_certain: bool) -> None:
        """Each link of `a = b = value` is a binder of its own."""
        value = node.child_by_field_name("right")
        for _ in range(_MAX_CHAINED_TARGETS):
            if value is not None and value.type == "assignment":
                value = value.child_by_field_name("right")
        pending = [] if value is None else [(field(node, "left"), value)]
        while pending:
            target, value = map(bare, pending.pop())
            if target.type == "identifier":
                self._assign(target, value, node.child_by_field_name("type"), is_certain)
            elif target.type in SEQUENCES and value.type in SEQUENCES and len(parts(target)) == len(parts(value)):
                pending += reversed(list(zip(parts(target), parts(value), strict=True)))
            else:
                self._unpack(target, value, is_certain)

    def _unpack(self, target: Node, value: Node, is_certain: bool) -> None:
        """`ROWS, COLUMNS = SHAPE`, and any pattern that is beyond a kernel."""
        path = dotted(self._document, value)
        is_plain = is_certain and target.type in SEQUENCES and all(item.type == "identifier" for item in parts(target))
        for position, name in enumerate(names_in(target)):
            span = self._document.span(name)
            entry: Entry = facts.Opaque(span, "a variable of host code")
            if path and is_plain:
                entry = item_binding(span, self._names.user_name(span, path), position)
            self._names.bind(self._name(name), entry)

    def _assign(self, target: Node, value: Node, annotation: Node | None, is_certain: bool) -> None:
        name, span = self._name(target), self._document.span(target)
        if path := self._paths.of(value):
            self._paths.known[name] = path
        else:
            self._paths.known.pop(name, None)
        if aliased := self._aliased_type(value, annotation):
            parameters = {variable.name: variable for variable in variables_in(aliased)}
            self._bind_alias(name, span, TypeAlias(parameters, aliased))
            return
        context = Context(self._names)
        is_number = annotation and scalar_of(context, term(context, annotation))
        entry = (not is_number and self._special_value(name, span, value)) or self._constant(span, value, annotation)
        if isinstance(entry, facts.Constant) and any(node.type == "list" for node in walk(value)):
            self._lists.add(name)
        if isinstance(entry, facts.Constant) and not is_certain:
            entry = facts.Opaque(span, "set inside a block of host code, which may not run")
        self._names.bind(name, entry)

    def _aliased_type(self, value: Node, annotation: Node | None) -> Term | None:
        context = Context(self._names)
        if annotation and self._meaning(annotation) is Role.TYPE_ALIAS:
            return term(context, value)
        if value.type not in ("subscript", "binary_operator", "identifier"):
            return None
        match written := term(context, value):
            case Name(path=path, arguments=arguments):
                is_type = self._names.meaning(path) in _TYPE_ROLES or any(variables_in(written))
                return written if ".".join(path) in self._names.aliases or (arguments and is_type) else None
            case Union(arguments=members) if all(scalar_of(context, member) for member in members):
                return written
        return None

    def _type_statement(self, node: Node) -> None:
        context, head = Context(self._names), bare(field(node, "left"))
        if head.type == "generic_type":
            declare_type_parameters(context, parts(head)[1])
        for name in bound_by(node):
            span = self._document.span(name)
            parameters = dict.fromkeys(context.type_parameters, facts.AnyExtent(span))
            self._bind_alias(self._name(name), span, TypeAlias(parameters, term(context, field(node, "right"))))

    def _bind_alias(self, name: str, span: Span, alias: TypeAlias) -> None:
        self._names.bind(name, alias_binding(self._names, span, alias))
        self._names.aliases[name] = alias

    def _special_value(self, name: str, span: Span, value: Node) -> Entry | None:
        """A value that is no constant but still means something: another name, a marker's call, a file, a TypeVar."""
        if path := dotted(self._document, value):
            return self._names.another_name(span, path)
        member: tuple[str, ...] = ()
        if value.type == "attribute":
            value, member = bare(field(value, "object")), (self._name(field(value, "attribute")),)
        if value.type != "call":
            return None
        role = self._meaning(field(value, "function"))
        positional, named = split_arguments(Context(self._names), value)
        if role is Role.LOAD:
            file = self._paths.of(positional[0]) if len(positional) == 1 else None
            if file is None:
                return facts.Opaque(span, "loaded from a path that only running the file would give")
            return facts.Import(span, posixpath.join(".", file), member)
        if member:
            return None
        if role is Role.TYPE_VARIABLE:
            context = Context(self._names)
            bounds = tuple(term(context, each) for each in ([named["bound"]] if "bound" in named else positional[1:]))
            choices = choices_of(context, bounds[0] if len(bounds) == 1 else Items(span, bounds))
            return facts.Alias(span, facts.TypeVariable(span, name, choices))
        return self._marked_by_call(span, value)

    def _marked_by_call(self, span: Span, call: Node) -> Entry | None:
        marker, arguments, options = self._marker(call)
        if marker is None:
            return None
        name = self._name(bare(arguments[0])) if len(arguments) == 1 else ""
        function = self._functions.get(name)
        if function is None or self._names.entries[name].span != self._document.span(field(function, "name")):
            message = f"`{marker}` needs a function that is defined with a plain `def` above it"
            self._names.refuse_marker(self._document.span(call), message, f"Write `@{marker}` above a `def`.")
            return facts.Opaque(span, "not a marked function")
        self._marked.add(function)
        return Marked(span, marker, partial(read_function, self._names, function, marker, options, ()))

    def _constant(self, span: Span, node: Node, annotation: Node | None) -> Entry:
        context = Context(self._names)
        value = listed(context, node) if node.type in SEQUENCES else printable(context, node)
        if annotation:
            value = ascribed(context, value, term(Context(self._names), annotation))
        return constant_binding(context, span, value)
