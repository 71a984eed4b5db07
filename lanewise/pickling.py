"""What the pickles of kernels, modules and compiled kernels share.

Each is a call of `unpickle` on text and bytes alone, so that equal objects give equal pickles. It holds its object's
whole meaning, and names no other part of Lanewise, so that a later version is free to move those.
"""

import json
from collections.abc import Callable
from pkgutil import resolve_name

from lanewise.core.errors import Error
from lanewise.core.plugins import registry
from lanewise.recent import Recent

_FORMAT = 1
_MOST_KEPT = 256
_RESTORERS = {
    "marked": "lanewise.driver.restoring:marked",
    "module": "lanewise.driver.restoring:module",
    "generic": "lanewise.driver.restoring:generic",
    "compiled": "lanewise.runtime.compiled:restored",
}

Reduction = tuple[Callable[..., object], tuple[object, ...]]

_unpickled: Recent[object] = Recent(_MOST_KEPT)


def reduction(kind: str, content: bytes, **settings: object) -> Reduction:
    """What `__reduce__` returns. The restorer of that kind will be given the content and the settings."""
    return unpickle, (_FORMAT, json.dumps([kind, settings], sort_keys=True), content)


def unpickle(format: int, *parts: object) -> object:
    """A worker may be sent a kernel with each task, so equal pickles give the same object, with all it has compiled."""
    match format, parts:
        case _, (str(header), bytes(content)) if format == _FORMAT:
            return _unpickled.get((header, content, registry.revision()), lambda: _restored(header, content))
    raise Error(
        f"this kernel was pickled in format {format} by another version of Lanewise, and this one reads {_FORMAT}; "
        "install the same version in both processes"
    )


def _restored(header: str, content: bytes) -> object:
    kind, settings = json.loads(header)
    return resolve_name(_RESTORERS[kind])(content, **settings)
