"""A queue between threads that can be closed, so that nothing is accepted and then left unread."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Inbox(Generic[Item]):
    """Any thread may put, and one takes. After `close`, one more `taken` gives all that was accepted."""

    def __init__(self) -> None:
        self._items: deque[Item] = deque()
        self._lock, self._is_open = threading.Lock(), True

    def put(self, item: Item) -> bool:
        """False if it comes too late."""
        with self._lock:
            if self._is_open:
                self._items.append(item)
            return self._is_open

    def close(self) -> None:
        with self._lock:
            self._is_open = False

    def taken(self) -> Iterator[Item]:
        while self._items:
            yield self._items.popleft()
