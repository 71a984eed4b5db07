"""A bounded cache whose hits cost no more than a dictionary's."""

import threading
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_lock = threading.RLock()


def remember(cache: dict[K, V], key: K, value: V, limit: int) -> V:
    """Adds an entry, and forgets the oldest once there are more than `limit`."""
    with _lock:
        cache[key] = value
        if len(cache) > limit:
            del cache[next(iter(cache))]
    return value
