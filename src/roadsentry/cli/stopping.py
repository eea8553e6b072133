"""Ending a command in good order on Ctrl-C or SIGTERM."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any


class Stop(Event):
    """Set by the first signal, so that work ends between two chunks. A second one ends it now."""

    signal_number = 0

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        def handle(number: int, frame: Any) -> None:
            self.signal_number = number
            signal.signal(number, signal.SIG_DFL)
            self.set()

        numbers = signal.SIGINT, signal.SIGTERM
        earlier_handlers = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)
            self.set()
