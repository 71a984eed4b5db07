"""Values that are slow to make, and likely to be asked for again."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """A value that one thread makes while the others wait for it. If that fails, the next one tries."""

    def __init__(self) -> None:
        self.value: T | None = None
        self._lock = threading.RLock()

    def get(self, make: Callable[[], T]) -> T:
        if self.value is None:
            with self._lock:
                if self.value is None:
                    self.value = make()
        return self.value


class Recent(Generic[T]):
    """Keeps the values of the latest `limit` keys. No thread waits while the value of another key is made."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: OrderedDict[Hashable, Once[T]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            entry = self._entries.get(key) or self._entries.setdefault(key, Once())
            self._entries.move_to_end(key)
            if len(self._entries) > self._limit:
                self._entries.popitem(last=False)
        return entry.get(make)
