"""Sharing a call's threads among searches that run side by side, however many there are of either."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_RECENTLY = 0.1  # seconds


class Seats:
    """A fair semaphore: a thread works only while it has a seat. The thread that makes these has one already."""

    def __init__(self, count: int) -> None:
        self.count, self.free = count, count - 1
        self._lock, self._waiting, self._lent_at = threading.Lock(), deque[threading.Event](), -_RECENTLY

    def take(self) -> None:
        with self._lock:
            if self.free:
                self.free -= 1
                return
            self._waiting.append(seated := threading.Event())
        seated.wait()

    def leave(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self.free += 1

    @contextmanager
    def borrowed(self) -> Iterator[int]:
        """Take all free seats, for a short while."""
        with self._lock:
            count, self.free, self._lent_at = self.free, 0, time.perf_counter()
        try:
            yield count
        finally:
            for _ in range(count):
                self.leave()

    @property
    def are_wanted(self) -> bool:
        return not self.free or time.perf_counter() < self._lent_at + _RECENTLY
