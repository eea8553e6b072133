"""Where the service listens, and on what terms."""

import gc
import ipaddress
import os
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from roadsentry.errors import SettingsError
from roadsentry.progress import say
from roadsentry.service.connections import MOST_CONNECTIONS, QUIET_SECONDS, Connection

TOKEN = "ROADSENTRY_TOKEN"
SHORTEST_TOKEN = 16


def find_token(host: str) -> str | None:
    """It comes from the environment, since every user of a machine can read a command line."""
    token = os.environ.get(TOKEN, "").strip()
    if not _is_loopback(host) and len(token) < SHORTEST_TOKEN:
        raise SettingsError(
            f"Other machines can reach {host or 'this address'}, so the service needs a token. "
            f"Set {TOKEN} to a secret of at least {SHORTEST_TOKEN} characters, or leave out --host."
        )
    return token or None


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(
            f"The service cannot listen on {host}, port {port} ({error}). "
            "Choose another with --host or --port."
        ) from error
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    say(f"Serving at {address}. The interface is described at {address}/docs.")
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        http=Connection,
        backlog=MOST_CONNECTIONS // 4,  # so many are accepted at once, before any can be closed
        timeout_keep_alive=QUIET_SECONDS,
        timeout_graceful_shutdown=10,
    )
    # Each large request sets off the collector, which need not walk the libraries again.
    gc.freeze()
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
