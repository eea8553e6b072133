"""The routes. Each runs on the event loop, so the sessions see one request at a time, in order."""

import asyncio
import hmac
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from roadsentry import __version__
from roadsentry.errors import DataError, RoadsentryError
from roadsentry.service import schemas
from roadsentry.service.bodies import MOST_BYTES, MOST_RECORDS, TooLargeError
from roadsentry.service.metrics import Metrics
from roadsentry.service.sessions import IDLE_SECONDS, Sessions, TooManySourcesError

REFRESH_SECONDS = 1.0
BODY_SECONDS = 60.0
SOURCE_NAME = r"^[\w.:@-]{1,64}$"
STATUSES = {TooLargeError: 413, TooManySourcesError: 429}
REFUSALS = {
    401: "The token is missing or wrong.",
    408: f"The body took over {BODY_SECONDS:.0f} seconds to arrive.",
    413: f"The body is over {MOST_BYTES >> 20} MB or {MOST_RECORDS:,} records.",
    422: "The body cannot be read, or lacks columns.",
    429: "There are too many sources.",
}
SECURITY_SCHEMES = {"token": {"type": "http", "scheme": "bearer"}}
SOURCE = {
    "name": "source",
    "in": "query",
    "description": "Who sends: its records are one stream. Without it, the request stands alone.",
    "schema": {"type": "string", "pattern": SOURCE_NAME},
}


def create_app(sessions: Sessions, token: str | None = None) -> FastAPI:
    detector = sessions.champion.current.detector
    # FastAPI's own pages load their scripts from a CDN.
    app = FastAPI(
        title="Roadsentry",
        summary=f"Verdicts and incidents for {detector.domain} records.",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lambda app: _background_tasks(sessions),
    )
    _add_routes(app, Routes(sessions, token))
    if token:
        app.openapi()["components"]["securitySchemes"] = SECURITY_SCHEMES
    return app


def _add_routes(app: FastAPI, routes: "Routes") -> None:
    detector = routes.champion.current.detector
    guarded: dict[str, Any] = {"security": [{"token": []}]} if routes.token else {}
    request = {"parameters": [SOURCE], **schemas.request_body(detector.profile.inputs)}
    refusals: dict[int | str, dict[str, Any]] = {
        status: {"description": why, "model": schemas.Refusal} for status, why in REFUSALS.items()
    }
    add = app.add_api_route
    add(
        "/score",
        routes.score,
        methods=["POST"],
        response_model=schemas.Answer,
        responses=refusals,
        openapi_extra=guarded | request,
    )
    add(
        "/sources/{source}",
        routes.end_source,
        methods=["DELETE"],
        response_model=schemas.SourceSummary,
        openapi_extra=guarded,
    )
    add("/model", routes.model, openapi_extra=guarded)
    add("/health", routes.health)
    add("/metrics", routes.prometheus, response_class=PlainTextResponse, openapi_extra=guarded)
    for path in "/docs", "/":
        add(path, routes.docs, include_in_schema=False)


class Routes:
    """Their names and docstrings are part of the OpenAPI document."""

    def __init__(self, sessions: Sessions, token: str | None) -> None:
        self.sessions = sessions
        self.champion = sessions.champion
        self.metrics = Metrics(sessions)
        self.token = token

    async def score(self, request: Request) -> Response:
        """A verdict for each record, in order, and the incidents that they open or close."""
        started = time.perf_counter()
        status = 500
        try:
            self._check_token(request)
            source = _source(request)
            body = await _body(request)
            answer = self.sessions.score(body, request.headers.get("content-type", ""), source)
            status = 200
            return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        except RoadsentryError as error:
            status = STATUSES.get(type(error), 422)
            raise HTTPException(status, str(error)) from error
        finally:
            self.metrics.requests.labels(status).observe(time.perf_counter() - started)

    async def end_source(self, source: str, request: Request) -> Any:
        """Close a source's incidents, forget its context, and sum up what it sent."""
        self._check_token(request)
        if source not in self.sessions.by_source:
            raise HTTPException(404, "No source has this name. It may have been idle for too long.")
        return self.sessions.end(source)

    async def model(self, request: Request) -> schemas.About:
        """The detector in service, the columns that it takes, and the service's limits."""
        self._check_token(request)
        detector, bundle = self.champion.current
        return schemas.About(
            model=self.champion.model,
            bundle=bundle,
            domain=detector.domain,
            labels=detector.labels,
            inputs=detector.profile.inputs,
            about=detector.about,
            problem=self.champion.problem,
            limits={
                "bytes": MOST_BYTES,
                "records": MOST_RECORDS,
                "sources": self.sessions.most_sources,
                "idle_seconds": IDLE_SECONDS,
            },
        )

    async def health(self) -> schemas.Health:
        """Answers while the service can score. It needs no token."""
        champion = self.champion
        stale = champion.problem is not None
        return schemas.Health(status="stale" if stale else "ok", bundle=champion.current.bundle)

    async def prometheus(self, request: Request) -> Response:
        """Counts and times, for Prometheus."""
        self._check_token(request)
        return Response(self.metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def docs(self) -> HTMLResponse:
        return HTMLResponse(Path(__file__).with_name("docs.html").read_bytes())

    def _check_token(self, request: Request) -> None:
        if not self.token:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(token.encode(), self.token.encode())
        if scheme.lower() != "bearer" or not is_right:
            detail = f"{REFUSALS[401]} Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


@asynccontextmanager
async def _background_tasks(sessions: Sessions) -> AsyncIterator[None]:
    """A new detector loads on another thread, while the old one answers."""

    async def refresh() -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await asyncio.to_thread(sessions.champion.refresh)

    async def expire() -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            sessions.expire()

    tasks = [asyncio.create_task(refresh()), asyncio.create_task(expire())]
    yield
    for task in tasks:
        task.cancel()
    for source in list(sessions.by_source):
        sessions.end(source)


def _source(request: Request) -> str | None:
    source = request.query_params.get("source")
    if source is not None and not re.fullmatch(SOURCE_NAME, source):
        raise DataError("A source's name is 1 to 64 letters, digits and . : @ - _. Choose another.")
    return source


async def _body(request: Request) -> bytes:
    """Counted as it arrives, since a client need not say how long it is."""
    pieces = []
    size = 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                pieces.append(piece)
                size += len(piece)
                if size > MOST_BYTES:
                    raise TooLargeError(
                        f"A request may hold {MOST_BYTES >> 20} MB. Send several smaller ones."
                    )
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, REFUSALS[408]) from error
    return b"".join(pieces)
