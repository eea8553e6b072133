"""Reading ahead in other threads, so that a source that blocks does not block its reader."""

import queue
from collections.abc import Generator, Iterable
from contextlib import suppress
from threading import Thread
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

TICK_SECONDS = 0.1  # the longest wait before a look at the clock, or at whether to stop


class _End(NamedTuple):
    error: BaseException | None


class Prefetcher(Generic[T]):
    """Draws on each of `sources` in a thread of its own, at most `room` items ahead."""

    def __init__(self, *sources: Iterable[T], room: int) -> None:
        self._items: queue.Queue[Any] = queue.Queue(room)
        self._open_sources = len(sources)
        self._error: BaseException | None = None
        self._closed = False
        self._threads = [
            Thread(target=self._draw, args=[source], daemon=True) for source in sources
        ]
        for thread in self._threads:
            thread.start()

    @property
    def ended(self) -> bool:
        """Whether all has been taken. A source's error is raised here, after its last item."""
        if self._error:
            raise self._error
        return not self._open_sources

    def take(self, most: int, seconds: float = TICK_SECONDS) -> list[T]:
        """What has arrived, after a wait of up to `seconds` for the first item."""
        items: list[T] = []
        with suppress(queue.Empty):
            while self._open_sources and not self._error and len(items) < most:
                item = self._items.get(block=not items, timeout=seconds)
                if type(item) is _End:
                    self._open_sources -= 1
                    self._error = item.error
                else:
                    items.append(item)
        return items

    def close(self, wait_seconds: float = 0) -> None:
        """Let the threads go, whatever they still have to send."""
        self._closed = True
        for thread in self._threads:
            thread.join(wait_seconds)

    def _draw(self, source: Iterable[T]) -> None:
        try:
            if all(map(self._put, source)):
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


def prefetch(items: Iterable[T]) -> Generator[T | None, None, None]:
    """Make the next item on another core while this one is used. None means a wait."""
    prefetcher = Prefetcher(items, room=1)
    try:
        while not prefetcher.ended:
            if arrived := prefetcher.take(1):
                yield from arrived
            else:
                yield None
    finally:
        # A thread that is inside Polars when Python exits can abort the process.
        prefetcher.close(wait_seconds=1)
