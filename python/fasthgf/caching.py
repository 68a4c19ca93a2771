"""A bounded memo for things that are slow to make, such as compiled scans."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Made = TypeVar("Made")


class Memo:
    """Keeps the latest `size` entries. Threads may share it; a copy or a pickle starts empty."""

    def __init__(self, size: int = 32) -> None:
        self._size = size
        self._entries: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Made]) -> Made:
        made = self._entries.get(key)
        if made is None:
            made = self._entries[key] = make()
            for old in list(self._entries)[: -self._size]:
                self._entries.pop(old, None)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._size,)
