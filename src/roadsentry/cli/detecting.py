"""Commands that run a detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Json, Model

app = Typer()


@app.command()
def detect(
    model: Model,
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Files or folders.")],
    verdicts: Annotated[
        Path | None,
        Option(metavar="OUT.csv", help="Also write record,label,score for each record."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Also draw the incidents on a timeline.")
    ] = None,
    mute: Annotated[
        list[str] | None, Option(metavar="ID", help="Count this id's alerts, and raise none.")
    ] = None,
    json: Json = False,
) -> None:
    """Find attacks. Incidents are a table on a terminal, and JSON lines in a pipe."""
    from roadsentry import api
    from roadsentry.cli.watching import watch
    from roadsentry.detection.files import open_for

    detector = api.load(model)
    watch(detector, open_for(detector, sources), verdicts, report, mute or [], json)


@app.command()
def serve(
    model: Model,
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[str, Option(help="Off loopback, set ROADSENTRY_TOKEN.")] = "127.0.0.1",
    most_sources: Annotated[int, Option(min=1, help="How many may keep context.")] = 256,
) -> None:
    """Score records over HTTP, with whichever detector MODEL names at the time."""
    from roadsentry.service import server
    from roadsentry.service.app import create_app
    from roadsentry.service.champion import Champion
    from roadsentry.service.desk import Desk

    token = server.find_token(host)
    desk = Desk(Champion(model), lambda incident: None, [], most_sources)
    server.run(create_app(desk, token), server.listen(host, port))
