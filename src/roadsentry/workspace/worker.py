"""One process runs the flows of all of DVC's stages, so that the libraries are imported once.

DVC still decides what must run, and starts each stage's command. That command finds the worker in
its environment, and hands its flow over. Under a bare `dvc repro` there is none.
"""

import gc
import json
import os
import secrets
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from multiprocessing.connection import Client, Listener
from threading import Thread

from roadsentry.environment import environment

WORKER = "ROADSENTRY_WORKER"


def serve(drive: Callable[[], object], run: Callable[[str, Sequence[str]], int]) -> None:
    """Call `drive` in a thread. Until it ends, `run` each flow here, where Ctrl-C can reach it."""
    key, outcome = secrets.token_hex(), Future[object]()

    def drive_and_stop() -> None:
        try:
            outcome.set_result(drive())
        except BaseException as error:
            outcome.set_exception(error)
        with Client(address, authkey=key.encode()) as connection:
            connection.send_bytes(b"null")

    with Listener(authkey=key.encode()) as listener:
        address = listener.address
        with environment(**{WORKER: json.dumps([address, key])}):
            Thread(target=drive_and_stop, daemon=True).start()
            while _answer(listener, run):
                pass
    outcome.result()


def hand_over(flow: str, arguments: Sequence[str]) -> int | None:
    """The flow's exit code, or None if there is no worker to run it."""
    if not (worker := os.environ.pop(WORKER, None)):
        return None
    address, key = json.loads(worker)
    with Client(address, authkey=key.encode()) as connection:
        connection.send_bytes(json.dumps([flow, list(arguments), dict(os.environ)]).encode())
        return int(connection.recv_bytes())


def _answer(listener: Listener, run: Callable[[str, Sequence[str]], int]) -> bool:
    with listener.accept() as connection:
        if not (request := json.loads(connection.recv_bytes())):
            return False
        flow, arguments, variables = request
        with environment(**variables):
            del os.environ[WORKER]  # a flow that starts another must not wait for itself
            code = run(flow, arguments)
        connection.send_bytes(str(code).encode())
    gc.collect()  # one stage's data must not weigh on the next
    return True
