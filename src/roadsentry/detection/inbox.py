"""Waiting on sources that may block for ever, without being unable to do anything else."""

import queue
from collections.abc import Iterable
from contextlib import suppress
from threading import Thread
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

TICK_SECONDS = 0.1  # the longest wait before a look at the clock, or at whether to stop


class _End(NamedTuple):
    error: BaseException | None


class Inbox(Generic[T]):
    """Draws on each of `senders` in a thread of its own, at most `room` items ahead."""

    def __init__(self, *senders: Iterable[T], room: int) -> None:
        self._items: queue.Queue[Any] = queue.Queue(room)
        self._sending = len(senders)
        self._error: BaseException | None = None
        self._closed = False
        self._threads = [Thread(target=self._draw, args=[s], daemon=True) for s in senders]
        for thread in self._threads:
            thread.start()

    @property
    def ended(self) -> bool:
        """Whether all has been taken. A sender's error is raised here, after its last item."""
        if self._error:
            raise self._error
        return not self._sending

    def take(self, most: int, seconds: float = TICK_SECONDS) -> list[T]:
        """What has arrived, after a wait of up to `seconds` for the first item."""
        items: list[T] = []
        with suppress(queue.Empty):
            while self._sending and not self._error and len(items) < most:
                item = self._items.get(not items, seconds)
                if type(item) is _End:
                    self._sending, self._error = self._sending - 1, item.error
                else:
                    items.append(item)
        return items

    def close(self, wait_seconds: float = 0) -> None:
        """Let the threads go, whatever they still have to send."""
        self._closed = True
        for thread in self._threads:
            thread.join(wait_seconds)

    def _draw(self, sender: Iterable[T]) -> None:
        try:
            if all(map(self._put, sender)):
                self._put(_End(None))
        except BaseException as error:  # Polars' panics are not Exceptions
            self._put(_End(error))

    def _put(self, item: Any) -> bool:
        while not self._closed:
            try:
                self._items.put(item, timeout=TICK_SECONDS)
            except queue.Full:
                continue
            return True
        return False
