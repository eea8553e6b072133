"""Commands on recordings, which need no detector."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Reading, reads_files
from roadsentry.errors import SettingsError

app = Typer()

DRIVE_SECONDS = 60


@app.command()
@reads_files
def inspect(files: Files, reading: Reading, label: Label = None, json: Json = False) -> None:
    """Say what files hold, and how they were understood."""
    from roadsentry.cli.tables import show_contents
    from roadsentry.domains.inspection import inspect_files
    from roadsentry.reading.options import ReadOptions

    show_contents(inspect_files(files, ReadOptions.of(label, reading)), json)


@app.command()
@reads_files
def inject(
    file: Annotated[Path, Argument(help="A recording without attacks.")],
    out: Annotated[Path, Argument(help="Where to write the labelled copy.")],
    reading: Reading,
    attack: Annotated[
        list[str] | None, Option(metavar="KIND", help="Only this kind. May be repeated.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, help="Chooses the victims and times of random attacks.")
    ] = 0,
    id: Annotated[str | None, Option("--id", metavar="0xID", help="Aim at this id.")] = None,
    signal: Annotated[
        str | None, Option(metavar="NAME", help="Aim at this signal of the DBC file.")
    ] = None,
    bits: Annotated[
        str | None, Option(metavar="16|8@1+", help="Or at these bits, as a DBC file states them.")
    ] = None,
    value: Annotated[str | None, Option(metavar="NUMBER", help="The forged value.")] = None,
    ramp: Annotated[
        str | None, Option(metavar="[FROM..]TO", help="Or a ramp, by default from the true value.")
    ] = None,
    data: Annotated[str | None, Option(metavar="HEX", help="Or a whole payload.")] = None,
    rate: Annotated[float | None, Option(help="The frames to add in a second.")] = None,
    start: Annotated[
        float | None, Option(help="When the attack starts, in seconds after the first frame.")
    ] = None,
    length: Annotated[float | None, Option(help="How long it lasts, in seconds.")] = None,
    scenario: Annotated[
        Path | None, Option(metavar="FILE", help="A YAML file of several aimed attacks.")
    ] = None,
    dbc: Annotated[
        Path | None, Option(metavar="FILE", help="A DBC file with the signals to aim at.")
    ] = None,
    model: Annotated[
        str | None,
        Option(help="Keep the counters and checksums that this detector has learned."),
    ] = None,
) -> None:
    """Write a labelled copy of a clean recording, with random or aimed attacks added."""
    from roadsentry import api
    from roadsentry.pipeline.injecting import inject_file, read_scenario
    from roadsentry.reading.options import ReadOptions

    given = {"id": id, "signal": signal, "bits": bits, "value": value, "data": data, "rate": rate}
    aim: dict[str, Any] = given | {
        "ramp": ramp and ramp.split(".."),
        "start": start,
        "length": length,
    }
    aim, kinds = {key: own for key, own in aim.items() if own is not None}, attack or []
    if aim and (scenario or len(kinds) > 1):
        raise SettingsError("Options aim one attack. State several in a --scenario.")
    aims = read_scenario(scenario) if scenario else []
    if aim:
        aims, kinds = [aim | ({"attack": kinds[0].casefold()} if kinds else {})], []
    options, detector = ReadOptions.of(None, reading), api.load(model) if model else None
    counts, notes = inject_file(file, out, kinds, seed, options, aims, dbc, detector)
    print(f"Wrote {out}, with injected attacks:")
    for label, count in counts.items():
        print(f"{count:>12,}  {label}")
    for note in notes:
        print(note)


@app.command()
def simulate(
    kind: Annotated[
        Literal["drive", "flows", "beacons"],
        Argument(help="A CAN drive without attacks, or labelled flows or V2X beacons."),
    ],
    seed: Annotated[int, Option(min=0, help="Each seed gives another recording.")] = 0,
    scale: Annotated[
        float, Option(min=0.05, max=100, help="Multiplies its length: 1 is a minute's drive.")
    ] = 1.0,
) -> None:
    """Write a simulated recording into the current folder, to try the other commands on."""
    import numpy as np
    import polars as pl

    from roadsentry.atomic import replacing
    from roadsentry.domains import get_domain
    from roadsentry.domains.can.simulation import EPOCH, drive

    # The word in its name is what marks every later figure as simulated.
    out = Path(f"simulated-{kind}-{seed}.{'log' if kind == 'drive' else 'csv'}")
    if out.exists():
        raise SettingsError(f"{out} exists. Remove it, or give another --seed.")
    with replacing(out.resolve()) as draft, TemporaryDirectory(dir=draft.parent) as scratch:
        if kind == "drive":
            frames = drive(DRIVE_SECONDS * scale, np.random.default_rng(seed), EPOCH + 86400 * seed)
            frames = frames.with_columns(bus=pl.lit("can0"), label=None)
            get_domain("can").require_injector().write(frames, Path(scratch, out))
        else:
            get_domain("flow" if kind == "flows" else "v2x").simulate(Path(scratch), seed, scale)
        next(Path(scratch).iterdir()).rename(draft)
    print(f"Wrote {out}")
