"""Finds every race, unset read and divergent meeting of a launch, in the plainest way and without Lanewise.

It runs a kernel's Python source for one thread at a time, logs what each does, and compares the logs. That is sound
only if no index or condition depends on a value that the kernel wrote or that a collective gave: here those are all 0.
"""

import builtins
import functools
import itertools
import math
import sys
from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

_WARP = 32
_FILE = "<kernel under the oracle>"
_CONFLICTS = (("write", "write"), ("write", "read"), ("write", "atomic"), ("atomic", "read"))


class Access(NamedTuple):
    thread: tuple[int, ...]
    block: tuple[int, ...]
    barriers: int
    line: int
    kind: str


class Element(NamedTuple):
    """A tensor has no `owner`. A shared array's is its block, and a private array's is unique to its allocation."""

    array: str
    index: tuple[int, ...]
    owner: object


class Meeting(NamedTuple):
    """`lines` goes outwards through the calls, and `iterations` has a count for each enclosing loop."""

    lines: tuple[int, ...]
    iterations: tuple[int, ...]


class Findings:
    def __init__(self):
        self.accesses = defaultdict(list)  # by element, and in each thread's own order
        self.meetings = defaultdict(dict)  # for each block or warp, the meetings of each of its threads

    def races(self, element):
        by_kind = defaultdict(list)
        for access in self.accesses[element]:
            by_kind[access.kind].append(access)
        for one, other in _CONFLICTS:
            for a, b in itertools.product(by_kind[one], by_kind[other]):
                if a.thread != b.thread and (a.block != b.block or a.barriers == b.barriers):
                    yield a, b

    def unset_reads(self, element):
        """An atomic reads, and cannot give a value to an element that has none."""
        writes = [(place, each) for place, each in enumerate(self.accesses[element]) if each.kind == "write"]
        for place, read in enumerate(self.accesses[element] if element.owner else ()):
            earlier = (w.barriers < read.barriers or (w.thread == read.thread and at < place) for at, w in writes)
            if read.kind != "write" and not any(earlier):
                yield read

    def missed_meetings(self):
        """Each is a meeting's line, the threads that come to it, and those of their block or warp that do not."""
        for threads in self.meetings.values():
            for meeting in set().union(*threads.values()):
                if missing := {thread for thread, met in threads.items() if meeting not in met}:
                    yield meeting.lines[0], threads.keys() - missing, missing

    @functools.cached_property
    def kinds(self):
        """The kinds of fault that the launch has, by their names in `KernelFault.kind`."""
        found = {
            "race": any(any(self.races(element)) for element, each in self.accesses.items() if len(each) > 1),
            "uninitialized": any(any(self.unset_reads(element)) for element in self.accesses if element.owner),
            "barrier-divergence": any(self.missed_meetings()),
        }
        return {kind for kind, present in found.items() if present}


def examine(source, arguments, grid, block=None):
    """`arguments` are by name. Without a `block`, each thread is a block by itself."""
    thread = _Thread(block or (1,) * len(grid))
    library = _library(thread)
    names = {"__builtins__": vars(builtins) | {"range": thread.counting, "__import__": lambda *_: library}}
    exec(compile(source, _FILE, "exec"), names)
    arguments = {
        name: value if isinstance(value, int) else _Array(thread, name, value.shape, contents=value)
        for name, value in arguments.items()
    }
    for ids in itertools.product(*map(range, grid)):
        thread.start(ids, meets=block is not None)
        names["generated"](**arguments)
    return thread.findings


class _Thread:
    def __init__(self, sides):
        self.findings, self.sides = Findings(), sides
        self._steps = [math.prod(sides[:axis]) for axis in range(len(sides))]

    def start(self, ids, *, meets):
        self.ids, self.block, self.barriers, self.iterations = ids, ids, 0, []
        if meets:
            self.block, self.local = zip(*map(divmod, ids, self.sides), strict=True)
            self.number = sum(map(int.__mul__, self.local, self._steps))
            scopes = {"block": (self.block,), "warp": (self.block, self.number // _WARP)}
            self.met = {name: self.findings.meetings[scope].setdefault(ids, set()) for name, scope in scopes.items()}

    def counting(self, *bounds):
        self.iterations.append(0)
        try:
            for self.iterations[-1], value in enumerate(range(*bounds)):
                yield value
        finally:
            self.iterations.pop()

    def meet(self, scope, *operands):
        self.met[scope].add(Meeting(tuple(frame.f_lineno for frame in _frames()), tuple(self.iterations)))
        return 0

    def barrier(self):
        self.meet("block")
        self.barriers += 1


def _frames():
    frame = sys._getframe()
    while frame.f_code is not examine.__code__:
        if frame.f_code.co_filename == _FILE:
            yield frame
        frame = frame.f_back


class _Array:
    """One that the kernel allocates has no name until it is used, when it takes that of the variable that holds it."""

    def __init__(self, thread, name, shape, owner=None, contents=None):
        self.shape = shape if isinstance(shape, tuple) else (shape,)
        self._thread, self._name, self._owner, self._contents = thread, name, owner, contents

    def touch(self, kind, index):
        thread, frame, index = self._thread, sys._getframe(2), index if isinstance(index, tuple) else (index,)
        assert all(0 <= i < n for i, n in zip(index, self.shape, strict=True)), f"out of bounds, line {frame.f_lineno}"
        self._name = self._name or next(name for name, value in frame.f_locals.items() if value is self)
        access = Access(thread.ids, thread.block, thread.barriers, frame.f_lineno, kind)
        thread.findings.accesses[Element(self._name, index, self._owner)].append(access)
        return 0 if self._contents is None else self._contents.item(index)

    def __getitem__(self, index):
        return self.touch("read", index)

    def __setitem__(self, index, value):
        self.touch("write", index)


class _Gpu:
    def __init__(self, thread):
        self.global_id = lambda axis: thread.ids[axis]
        self.local_id = lambda axis: thread.local[axis]
        self.block_id = lambda axis: thread.block[axis]
        self.lane_id = lambda: thread.number % _WARP
        self.shared = lambda dtype, shape: _Array(thread, None, shape, owner=thread.block)
        self.local = lambda dtype, shape: _Array(thread, None, shape, owner=object())
        self.barrier = thread.barrier
        self._thread = thread

    def __getattr__(self, name):
        if name.startswith("atomic_"):
            return lambda array, index, *operands: array.touch("atomic", index)
        return functools.partial(self._thread.meet, "block" if name.startswith("block_") else "warp")


def _library(thread):
    """What the kernel's imports find. Integers are Python's own, so they must not be large enough to wrap."""

    def marker(function=None, block=None):
        return function or marker

    unused = dict.fromkeys(["int8", "int16", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64"])
    casts = {"int32": int, "int64": int, "uint8": lambda value: value % 256}
    return SimpleNamespace(Tensor=defaultdict(int), kernel=marker, device=marker, gpu=_Gpu(thread), **casts, **unused)
