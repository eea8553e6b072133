"""Commands that run a detector."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Eve, Model, Mute, Reading, expand_groups
from roadsentry.cli.detect_options import Alerting, Inputs, Outputs

app = Typer()


@app.command()
@expand_groups
def detect(
    model: Model, inputs: Inputs, outputs: Outputs, alerting: Alerting, reading: Reading
) -> None:
    """Find attacks. Incidents are a table on a terminal, and JSON lines in a pipe."""
    from roadsentry import api
    from roadsentry.cli.watching import DetectCommand
    from roadsentry.reading.options import ReadOptions

    options = ReadOptions.of(reading=reading.as_dict())
    inputs.check(has_options_for_files=bool(options.given))
    detector = api.load(model)
    outputs.check(inputs.paths)
    DetectCommand(detector, inputs, outputs, alerting).run(options)


@app.command()
def serve(
    model: Model,
    *,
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
    from roadsentry.cli.alerts import AlertPrinter
    from roadsentry.service import server
    from roadsentry.service.app import create_app
    from roadsentry.service.champion import Champion
    from roadsentry.service.sessions import Sessions
    from roadsentry.workspace.configured_mutes import with_stated_mutes

    token = server.find_token(host)
    champion = Champion(model)
    muted = [*(mute or []), *with_stated_mutes(champion.current.detector).mutes]
    alert = AlertPrinter("eve", live=True) if eve else lambda incident: None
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
