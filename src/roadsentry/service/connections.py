"""Connections that send nothing are closed, and never keep a caller out."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.auto import AutoHTTPProtocol

# Half of the files that a process may usually have open.
MOST_CONNECTIONS = 512
FIRST_SECONDS = 10  # the longest wait for a connection's first bytes
QUIET_SECONDS = 75  # the longest wait for later ones, which is what nginx allows


class Connection(AutoHTTPProtocol):  # type: ignore[misc,valid-type]
    """Uvicorn only times a connection out after an answer, and at its limit refuses new ones.

    Here the one that has been quiet for longest makes room.
    """

    timers: ClassVar[dict[Any, asyncio.TimerHandle]] = {}  # by transport, the quietest first

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.timers) >= MOST_CONNECTIONS:
            quietest = next(iter(self.timers))
            self.timers.pop(quietest).cancel()
            quietest.abort()
        self._timed_transport = transport
        self._close_after(FIRST_SECONDS)

    def data_received(self, data: bytes) -> None:
        self._close_after(QUIET_SECONDS)
        super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(error)

    def _close_after(self, seconds: float) -> None:
        self._cancel_timer()
        transport = self._timed_transport
        self.timers[transport] = asyncio.get_running_loop().call_later(seconds, transport.abort)

    def _cancel_timer(self) -> None:
        if timer := self.timers.pop(self._timed_transport, None):
            timer.cancel()
