"""Commands that run a detector."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Json, Model, Reading, reads_files
from roadsentry.errors import SettingsError

app = Typer()

Eve = Annotated[bool, Option("--eve", help="Print incidents as Suricata's EVE lines.")]
Mute = Annotated[
    list[str] | None,
    Option(metavar="ID[:CHECK]", help="Count this id's alerts, or one check's, and raise none."),
]


@app.command()
@reads_files
def detect(
    model: Model,
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SOURCE]...", help="Files, folders, or - for standard input."),
    ] = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on reading the file as it grows.")
    ] = False,
    can: Annotated[
        list[str] | None,
        Option(
            metavar="INTERFACE",
            help="Listen to [BUS=][DRIVER:]CHANNEL, such as can0 or body=pcan:PCAN_USBBUS1. "
            "BUS is its name in the training logs. May be repeated.",
        ),
    ] = None,
    bitrate: Annotated[
        list[str] | None,
        Option(metavar="[BUS=]RATE", help="Bits a second, of one bus or all. May be repeated."),
    ] = None,
    verdicts: Annotated[
        Path | None,
        Option(metavar="OUT.csv", help="Also write record,label,score for each record."),
    ] = None,
    fields: Annotated[
        bool, Option("--fields", help="Add each record's own fields to --verdicts.")
    ] = False,
    report: Annotated[
        Path | None,
        Option(metavar="OUT.html", help="Also write a page with each incident's evidence."),
    ] = None,
    clips: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the records around each incident.")
    ] = None,
    clips_limit: Annotated[
        float, Option(min=0.01, metavar="MB", help="The most that the folder of clips may hold.")
    ] = 1000,
    source: Annotated[
        str | None, Option(metavar="NAME", help="The vehicle or site, for the incidents to name.")
    ] = None,
    dbc: Annotated[
        Path | None, Option(metavar="FILE", help="Name messages and signals from a DBC file.")
    ] = None,
    mute: Mute = None,
    eve: Eve = False,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Find attacks. Incidents are a table on a terminal, and JSON lines in a pipe."""
    from roadsentry import api
    from roadsentry.cli.watching import Alerts, Input, Outputs, watch
    from roadsentry.reading.options import ReadOptions

    if eve and json:
        raise SettingsError("--eve and --json both take standard output. Give one of them.")
    given = Input(
        sources or [], follow, can or [], bitrate or [], ReadOptions.of(None, reading), source
    )
    style = "eve" if eve else "json" if json else "table" if sys.stdout.isatty() else "lines"
    alerts = Alerts(style, given.is_live, keep=bool(report))
    outputs = Outputs(verdicts, fields, report, clips, clips_limit)
    watch(api.load(model), given, alerts, outputs, mute or [], dbc)


@app.command()
def serve(
    model: Model,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs ROADSENTRY_TOKEN.")
    ] = "127.0.0.1",
    most_sources: Annotated[
        int, Option(min=1, help="The most sources whose earlier records are remembered.")
    ] = 256,
    mute: Mute = None,
    eve: Eve = False,
) -> None:
    """Score records over HTTP, with whichever detector MODEL names at the time."""
    from roadsentry.cli.watching import Alerts
    from roadsentry.service import server
    from roadsentry.service.app import create_app
    from roadsentry.service.champion import Champion
    from roadsentry.service.sessions import Sessions
    from roadsentry.workspace.configured_mutes import with_stated_mutes

    token = server.find_token(host)
    champion = Champion(model)
    muted = [*(mute or []), *with_stated_mutes(champion.current.detector).mutes]
    alert = Alerts("eve", live=True) if eve else lambda incident: None
    sessions = Sessions(champion, alert, muted, most_sources)
    server.run(create_app(sessions, token), server.listen(host, port))


@app.command()
def export(
    model: Model, path: Annotated[Path, Argument(help="The folder to make or to renew.")]
) -> None:
    """Write a bundle, with the few packages that a gateway needs to run it."""
    from roadsentry import api
    from roadsentry.detection.export import REQUIREMENTS, export_bundle
    from roadsentry.registry.lookup import find_bundle

    detector = api.load(model)
    export_bundle(find_bundle(model).path, path, detector.mutes, detector.version)
    print(f"Wrote {path}. On the gateway:")
    print(f"  pip install -r {path / REQUIREMENTS}")
    print(f"  roadsentry compile {path}")
    print(f"  roadsentry detect {path} SOURCE")
