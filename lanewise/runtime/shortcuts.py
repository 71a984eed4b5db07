"""The path of a warm launch: a function made for one signature, which only confirms that a call is of that kind.

A shortcut refuses nothing. Whatever it does not recognise takes the long way, which has all the checks and messages.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from msgspec import Struct

from lanewise.copying import Uncopied
from lanewise.core.launch.views import ALIGNMENT
from lanewise.core.plugins.contract import Launcher
from lanewise.runtime.cache import remember
from lanewise.runtime.checks import in_order
from lanewise.runtime.prepared import Prepared
from lanewise.runtime.scalars import Converter
from lanewise.runtime.streams import DEFAULT_STREAM, handle_of
from lanewise.runtime.tensors import adapters
from lanewise.runtime.tensors.adapter import Guard
from lanewise.torch_tracing import untraced

_MAX_HINTS = 1024
_MAX_PER_HINT = 8
_MAX_NEIGHBOURS = 1024  # each pair of tensors is a line to compile

Shortcut = Callable[[Sequence[object], object, object, object], bool]
"""Takes the arguments, `grid`, `blocks` and `stream`, and says whether it made the launch."""

Hint = Callable[[Sequence[object], object, object], Hashable]
"""A cheap part of the signature, which narrows down the shortcuts that are worth trying."""


class Parameters(Struct, frozen=True):
    """Where a kernel's tensors and scalars are among its arguments. `deciding` counts among the scalars."""

    tensors: tuple[int, ...]
    scalars: tuple[tuple[int, Converter], ...]
    deciding: tuple[int, ...]


class Repeat(Struct, frozen=True):
    """A launch that has just been made, and not for the first time."""

    parameters: Parameters
    prepared: Prepared
    launcher: Launcher
    arguments: Sequence[Any]


class Launchable(Uncopied, ABC):
    """Call it with the kernel's arguments, by position or by name. It may be called from several threads at once."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = tuple(names)
        self._latest: Shortcut = lambda arguments, grid, blocks, stream: False
        self._hint: Hint | None = None
        self._shortcuts: dict[Hashable, tuple[Shortcut, ...]] = {}

    @abstractmethod
    def launch(
        self, arguments: Sequence[object], named: Mapping[str, object], grid: object, blocks: object, stream: object
    ) -> Repeat | None:
        """The long way."""

    @untraced
    def __call__(
        self, /, *arguments: object, grid: object = None, blocks: object = None, stream: object = None, **named: object
    ) -> None:
        if named:
            if (ordered := in_order(self._names, arguments, named)) is None:
                self.launch(arguments, named, grid, blocks, stream)
                return
            arguments = ordered
        if (latest := self._latest)(arguments, grid, blocks, stream):
            return
        for shortcut in self._shortcuts.get(self._hint_for(arguments, grid, blocks), ()):
            if shortcut is not latest and shortcut(arguments, grid, blocks, stream):
                self._latest = shortcut
                return
        if repeat := self.launch(arguments, {}, grid, blocks, stream):
            self._learn(repeat, grid, blocks)

    def _hint_for(self, arguments: Sequence[object], grid: object, blocks: object) -> Hashable:
        try:
            return self._hint and hash(self._hint(arguments, grid, blocks))
        except Exception:
            return None

    def _learn(self, repeat: Repeat, grid: object, blocks: object) -> None:
        self._hint = self._hint or _hint(repeat.parameters)
        hint = self._hint_for(repeat.arguments, grid, blocks)
        known = self._shortcuts.get(hint, ())
        if hint is not None and len(known) < _MAX_PER_HINT and len(repeat.prepared.neighbours) <= _MAX_NEIGHBOURS:
            self._latest = _shortcut(repeat, grid, blocks)
            remember(self._shortcuts, hint, (*known, self._latest), _MAX_HINTS)


class _Source:
    """The text of a function. It holds only positions and names of its own, and values reach it as its globals."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.values: dict[str, Any] = {}

    def value(self, value: object) -> str:
        self.values[name := f"v{len(self.values)}"] = value
        return name

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def require_same(self, name: str, value: object) -> None:
        """Types count too, since 8.0 and True are equal to integers but are no sizes."""
        if value is None:
            return self.require(f"{name} is None")
        self.require(f"type({name}) is {self.value(type(value))} and {name} == {self.value(value)}")
        for place, part in enumerate(value if isinstance(value, tuple) else ()):
            self.require(f"type({name}[{place}]) is {self.value(type(part))}")
        return None

    def function(self, text: str) -> Any:
        # The interpreter adapts code to the globals that it meets, so each function has a copy of its own.
        exec(_compiled(text), self.values)
        function = self.values.pop("function")
        function.__code__ = function.__code__.replace()
        return function


@lru_cache(_MAX_HINTS)
def _compiled(text: str) -> CodeType:
    return compile(text, "<lanewise shortcut>", "exec")


def _hint(parameters: Parameters) -> Hint:
    parts = [f"a[{position}].shape" for position in parameters.tensors]
    parts += [f"a[{parameters.scalars[place][0]}]" for place in parameters.deciding]
    hint: Hint = _Source().function(f"def function(a, grid, blocks): return grid, blocks, {', '.join(parts)}")
    return hint


def _shortcut(repeat: Repeat, grid: object, blocks: object) -> Shortcut:
    parameters, arguments, source = repeat.parameters, repeat.arguments, _Source()
    source.lines.append(f"{_tuple('a', range(len(arguments)))} = arguments")
    guard = _confirm_tensors(source, repeat)
    source.require_same("grid", grid)
    source.require_same("blocks", blocks)
    for place, (position, convert) in enumerate(parameters.scalars):
        # A scalar's type may have chosen a dtype.
        source.require(f"type(a{position}) is {source.value(type(arguments[position]))}")
        source.lines.append(f"s{place} = {source.value(convert)}(a{position})")
        if place in parameters.deciding:
            source.require(f"s{place} == {source.value(convert(arguments[position]))}")
    source.lines.append(f"if stream is not None: stream = {source.value(handle_of)}(stream)")
    lines = [
        "def function(arguments, grid, blocks, stream):",
        "    try:",
        *(f"        {line}" for line in source.lines),
        "    except Exception:",
        "        return False",
        *(f"    {line}" for line in _starting(source, repeat, guard)),
        "    return True",
    ]
    shortcut: Shortcut = source.function("\n".join(lines))
    return shortcut


def _starting(source: _Source, repeat: Repeat, guard: Guard | None) -> Iterator[str]:
    prepared, positions = repeat.prepared, repeat.parameters.tensors
    if guard:
        yield f"{source.value(guard.on_writes)}({_tuple('a', [positions[place] for place in prepared.written])})"
    else:
        yield from (f"{source.value(on_write)}(a{positions[place]})" for place, on_write in prepared.write_hooks)
    launcher = source.value(repeat.launcher)
    values = f"{_tuple('p', range(len(positions)))}, {_tuple('s', range(len(repeat.parameters.scalars)))}"
    if prepared.current_stream:
        # On the library's default stream, with nothing to let go of, `start` would do no more than this.
        current_stream, in_flight = source.value(prepared.current_stream), source.value(prepared.link.in_flight)
        yield f"if not (stream or {current_stream}() or {in_flight}):"
        yield f"    {launcher}({values}, {DEFAULT_STREAM})"
        yield "    return True"
    yield f"{source.value(prepared.start)}({launcher}, {values}, stream, {_tuple('a', positions)})"


def _confirm_tensors(source: _Source, repeat: Repeat) -> Guard | None:
    """Leaves the address of each tensor in `p0`, `p1` and so on."""
    positions, prepared = repeat.parameters.tensors, repeat.prepared
    tensors = [repeat.arguments[position] for position in positions]
    firsts: dict[int, int] = {}
    for place, tensor in enumerate(tensors):
        firsts.setdefault(id(tensor), place)
    distinct, written = firsts.values(), [tensors[place] for place in prepared.written]
    guard = prepared.library.guard([tensors[place] for place in distinct], written) if prepared.library else None
    if guard:
        source.require(f"{source.value(guard.matches)}{_tuple('a', [positions[place] for place in distinct])}")
        source.require(" and ".join(text.format(source.value(value)) for text, value in guard.premises.items()))
    addresses = []
    for place, (position, tensor) in enumerate(zip(positions, tensors, strict=True)):
        glance = adapters[type(tensor)].glance
        address, traits = glance(tensor)
        addresses.append(address)
        if (first := firsts[id(tensor)]) != place:
            source.require(f"a{position} is a{positions[first]}")
            source.lines.append(f"p{place} = p{first}")
            continue
        if guard:
            source.lines.append(f"p{place} = {source.value(guard.address)}(a{position})")
        else:
            source.require(f"type(a{position}) is {source.value(type(tensor))}")
            source.lines.append(f"p{place}, traits = {source.value(glance)}(a{position})")
            source.require(f"traits == {source.value(traits)}")
        source.require(
            f"p{place} and p{place} & {ALIGNMENT - 1} == {address % ALIGNMENT}" if address else f"not p{place}"
        )
    for first, second, low, high in prepared.neighbours:
        distance, text = addresses[first] - addresses[second], f"p{first} - p{second}"
        if low < distance < high:
            source.require(f"{text} == {source.value(distance)}")
        else:
            source.require(f"not {source.value(low)} < {text} < {source.value(high)}")
    return guard


def _tuple(prefix: str, numbers: Sequence[int]) -> str:
    return f"({''.join(f'{prefix}{number}, ' for number in numbers)})"
