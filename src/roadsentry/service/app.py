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
SOURCE = {
    "name": "source",
    "in": "query",
    "description": "Who sends: its records are one stream. Without it, the request stands alone.",
    "schema": {"type": "string", "pattern": SOURCE_NAME},
}


def create_app(sessions: Sessions, token: str | None = None) -> FastAPI:
    champion, metrics = sessions.champion, Metrics(sessions)
    # FastAPI's own pages load their scripts from a CDN.
    app = FastAPI(
        title="Roadsentry",
        summary=f"Verdicts and incidents for {champion.current.detector.domain} records.",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lambda app: _background_tasks(sessions),
    )
    guarded: dict[str, Any] = {"security": [{"token": []}]} if token else {}

    def admit(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())
        ):
            detail = f"{REFUSALS[401]} Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    @app.post(
        "/score",
        response_model=schemas.Answer,
        responses={
            c: {"description": why, "model": schemas.Refusal} for c, why in REFUSALS.items()
        },
        openapi_extra={
            **guarded,
            "parameters": [SOURCE],
            **schemas.request_body(champion.current.detector.profile.inputs),
        },
    )
    async def score(request: Request) -> Response:
        """A verdict for each record, in order, and the incidents that they open or close."""
        started, status = time.perf_counter(), 500
        try:
            admit(request)
            source, body = _source(request), await _body(request)
            answer = sessions.score(body, request.headers.get("content-type", ""), source)
            status = 200
            return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        except RoadsentryError as error:
            status = STATUSES.get(type(error), 422)
            raise HTTPException(status, str(error)) from error
        finally:
            metrics.requests.labels(status).observe(time.perf_counter() - started)

    @app.delete("/sources/{source}", response_model=schemas.SourceSummary, openapi_extra=guarded)
    async def end_source(source: str, request: Request) -> Any:
        """Close a source's incidents, forget its context, and sum up what it sent."""
        admit(request)
        if source not in sessions.by_source:
            raise HTTPException(404, "No source has this name. It may have been idle for too long.")
        return sessions.end(source)

    @app.get("/model", openapi_extra=guarded)
    async def model(request: Request) -> schemas.About:
        """The detector in service, the columns that it takes, and the service's limits."""
        admit(request)
        detector, bundle = champion.current
        return schemas.About(
            model=champion.model,
            bundle=bundle,
            domain=detector.domain,
            labels=detector.labels,
            inputs=detector.profile.inputs,
            about=detector.about,
            problem=champion.problem,
            limits={
                "bytes": MOST_BYTES,
                "records": MOST_RECORDS,
                "sources": sessions.most_sources,
                "idle_seconds": IDLE_SECONDS,
            },
        )

    @app.get("/health")
    async def health() -> schemas.Health:
        """Answers while the service can score. It needs no token."""
        stale = champion.problem is not None
        return schemas.Health(status="stale" if stale else "ok", bundle=champion.current.bundle)

    @app.get("/metrics", response_class=PlainTextResponse, openapi_extra=guarded)
    async def prometheus(request: Request) -> Response:
        """Counts and times, for Prometheus."""
        admit(request)
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(Path(__file__).with_name("docs.html").read_bytes())

    if token:
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["components"]["securitySchemes"] = schemes
    return app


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
    pieces, size = [], 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                pieces.append(piece)
                if (size := size + len(piece)) > MOST_BYTES:
                    raise TooLargeError(
                        f"A request may hold {MOST_BYTES >> 20} MB. Send several smaller ones."
                    )
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, REFUSALS[408]) from error
    return b"".join(pieces)
