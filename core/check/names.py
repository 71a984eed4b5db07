"""Follows a name through imports, re-exports and renamings to what it stands for."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Struct

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.check.context import Refusal, Site
from lanewise.core.errors import CompileError
from lanewise.core.unit import Unit

_MAX_LINKS = 256


class Found(Struct, frozen=True):
    """`binding` is an `Import` only for a module itself, a provided tensor type, or a module that is no source file."""

    unit: Unit
    binding: facts.Binding
    members: tuple[str, ...] = ()


def spelling(name: facts.Global) -> str:
    return ".".join(name.path)


def resolve(at: Site, unit: Unit, name: facts.Global, variables: frozenset[str] = frozenset()) -> Found:
    """`variables` are the names in the function, for suggestions.

    Wildcards may give a name several bindings. Which is in force depends on when it is read, so all must agree.
    """
    ends: list[Found] = []
    seen: set[tuple[int, tuple[str, ...]]] = set()
    pending = _bindings(at, unit, name.path, variables)
    while pending and len(seen) <= _MAX_LINKS:
        found = pending.pop()
        if (id(found.binding), found.members) in seen:
            continue
        seen.add((id(found.binding), found.members))
        match found.binding:
            case facts.Constant(value=facts.Global() as other):
                pending += _bindings(at, found.unit, other.path + found.members, variables)
            case facts.Import(span, module, prefix):
                path = prefix + found.members
                imported = None if _is_provided(found.unit, module, path) else _imported(found.unit, module)
                if imported and path:
                    pending += _bindings(at, imported, path, None)
                else:
                    ends.append(Found(found.unit, facts.Import(span, module, path)))
            case _:
                ends.append(found)
    if pending or not ends:
        message = f"`{spelling(name)}` leads in a circle, or through more than {_MAX_LINKS} other names"
        raise at.refusal(Problem.UNRESOLVED_IMPORT, message, "Define it in one file, and import it from there.")
    if rival := next((each for each in ends[1:] if _identity(each) != _identity(ends[0])), None):
        first, second = sorted([ends[0].binding.span, rival.binding.span])
        message = f"because of a `*`, `{spelling(name)}` is bound both at {first} and at {second}"
        raise at.refusal(Problem.UNRESOLVED_IMPORT, message, "Import the one that you mean by name, after the `*`.")
    return ends[0]


def hides_builtin(at: Site, unit: Unit, name: str) -> bool:
    """Whether a wildcard binds a name that the frontend took to be built in. An imported one may not change."""
    if name in unit.facts.bindings:
        resolve(at, unit, facts.Global(at.span, (name,)))
        return False
    return bool(_offered(at, unit, unit.facts.wildcards, (name,)))


def _identity(found: Found) -> object:
    match found.binding:
        case facts.Import(module=module, path=path):
            return found.unit.imported(module) or module, path
        case facts.Alias(type=facts.TypeVariable(name=name)):
            return name
    return id(found.binding)


def _bindings(at: Site, unit: Unit, path: tuple[str, ...], variables: frozenset[str] | None) -> list[Found]:
    """What the first name of a path is bound to. `variables` is None if it is another module that asks."""
    module, name = unit.facts, path[0]
    may_be_forwarded = variables is None and module.forwards and name not in (module.exports or ())
    if may_be_forwarded and (forwarded := _offered(at, unit, module.forwards, path)):
        return forwarded
    own, later = _own_binding(unit, path)
    if found := own + _offered(at, unit, later, path):
        return found
    if foreign := [each for each in later if not unit.imported(each.module)]:
        return [Found(unit, foreign[-1], path)]
    help = at.suggestion(name, chain(variables or (), module.bindings))
    if variables is None:
        raise at.refusal(Problem.UNRESOLVED_IMPORT, f"the imported module has no `{name}`", help)
    raise at.refusal(Problem.UNKNOWN_NAME, f"`{name}` is not defined", help)


def _own_binding(unit: Unit, path: tuple[str, ...]) -> tuple[list[Found], Sequence[facts.Import]]:
    """Any binding that a module makes itself, and the wildcards that may replace it."""
    own, wildcards = unit.facts.bindings.get(path[0]), unit.facts.wildcards
    if own is None:
        return [], wildcards
    return [Found(unit, own, path[1:])], [each for each in wildcards if each.span > own.span]


def _offered(at: Site, unit: Unit, wildcards: Sequence[facts.Import], path: tuple[str, ...]) -> list[Found]:
    """The bindings of a path's first name that these wildcards reach."""
    found: list[Found] = []
    seen = {unit}
    pending = [(unit, each) for each in wildcards]
    while pending:
        at.context.budget.spend(1, at.span)
        importer, wildcard = pending.pop()
        if _is_provided(importer, wildcard.module, path):
            found.append(Found(importer, wildcard, path))
            continue
        other = _imported(importer, wildcard.module)
        if other is None or other in seen:
            continue
        seen.add(other)
        exports, onward = other.facts.exports, other.facts.forwards
        if exports is None or path[0] in exports:
            own, later = _own_binding(other, path)
            if own and exports is None:
                message = f"only running `{wildcard.module}` would tell whether its `*` includes `{path[0]}`"
                raise at.refusal(Problem.UNRESOLVED_IMPORT, message, "Import what you need from it by name.")
            found, onward = found + own, tuple(later)
        pending += [(other, each) for each in onward]
    return found


def _is_provided(unit: Unit, module: str, path: tuple[str, ...]) -> bool:
    return bool(path and unit.provided(".".join([module, *path[:-1]]), path[-1]))


def _imported(unit: Unit, module: str) -> Unit | None:
    try:
        imported = unit.imported(module)
    except CompileError as error:
        raise Refusal(*error.diagnostics) from None
    if imported and imported.facts.diagnostics:
        raise Refusal(*imported.facts.diagnostics)
    return imported


def what_is(found: Found) -> str:
    """Completes "`name` is ..."."""
    match found.binding:
        case _ if found.members:
            return "a member of an object"
        case facts.Function(marker=marker):
            return "a kernel" if marker == "kernel" else "a device function"
        case facts.Opaque(what=what):
            return what
        case facts.Import(module=module, path=path):
            return f"from `{module}`, which is not a source file of this project" if path else "a module"
        case facts.Alias():
            return "a type"
        case _:
            return "a constant"
