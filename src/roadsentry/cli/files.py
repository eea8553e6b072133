"""Commands on recordings, which need no detector."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Reading, expand_groups, option_group
from roadsentry.errors import SettingsError

app = Typer()

# For each kind of recording that `simulate` writes, its domain and its file's suffix.
SIMULATED = {"drive": ("can", ".log"), "flows": ("flow", ".csv"), "beacons": ("v2x", ".csv")}


@app.command()
@expand_groups
def inspect(files: Files, label: Label = None, json: Json = False, *, reading: Reading) -> None:
    """Say what files hold, and how they were understood."""
    from roadsentry import api
    from roadsentry.cli.tables import show_contents, warnings_left_to_the_result

    with warnings_left_to_the_result():
        contents = api.inspect(files, label, reading.as_dict())
    show_contents(contents, json)


@option_group
class Aim:
    """One aimed attack, or a scenario of several."""

    id: Annotated[str | None, Option("--id", metavar="0xID", help="Aim at this id.")] = None
    signal: Annotated[
        str | None, Option(metavar="NAME", help="Aim at this signal of the DBC file.")
    ] = None
    bits: Annotated[
        str | None, Option(metavar="16|8@1+", help="Or at these bits, as a DBC file states them.")
    ] = None
    value: Annotated[str | None, Option(metavar="NUMBER", help="The forged value.")] = None
    ramp: Annotated[
        str | None, Option(metavar="[FROM..]TO", help="Or a ramp, by default from the true value.")
    ] = None
    data: Annotated[str | None, Option(metavar="HEX", help="Or a whole payload.")] = None
    rate: Annotated[float | None, Option(help="The frames to add in a second.")] = None
    start: Annotated[
        float | None, Option(help="When the attack starts, in seconds after the first frame.")
    ] = None
    length: Annotated[float | None, Option(help="How long it lasts, in seconds.")] = None
    scenario: Annotated[
        Path | None, Option(metavar="FILE", help="A YAML file of several aimed attacks.")
    ] = None

    def plan(self, kinds: list[str]) -> tuple[list[str], list[Any]]:
        """The kinds of the random attacks, and the scenario of the aimed ones."""
        from roadsentry.pipeline.injecting import read_scenario

        attack = self._as_attack()
        if not attack:
            return kinds, read_scenario(self.scenario) if self.scenario else []
        if self.scenario or len(kinds) > 1:
            raise SettingsError("Options aim one attack. State several in a --scenario.")
        if kinds:
            attack["attack"] = kinds[0].casefold()
        return [], [attack]

    def _as_attack(self) -> dict[str, Any]:
        """The options that are given, as a scenario states an attack."""
        values = {
            "id": self.id,
            "signal": self.signal,
            "bits": self.bits,
            "value": self.value,
            "data": self.data,
            "rate": self.rate,
            "ramp": self.ramp.split("..") if self.ramp else self.ramp,
            "start": self.start,
            "length": self.length,
        }
        return {key: value for key, value in values.items() if value is not None}


@option_group
class Knowledge:
    """What the attacker knows of the vehicle."""

    dbc: Annotated[
        Path | None, Option(metavar="FILE", help="A DBC file with the signals to aim at.")
    ] = None
    model: Annotated[
        str | None,
        Option(help="Keep the counters and checksums that this detector has learned."),
    ] = None


@app.command()
@expand_groups
def inject(
    file: Annotated[Path, Argument(help="A recording without attacks.")],
    out: Annotated[Path, Argument(help="Where to write the labelled copy.")],
    *,
    attack: Annotated[
        list[str] | None, Option(metavar="KIND", help="Only this kind. May be repeated.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, help="Chooses the victims and times of random attacks.")
    ] = 0,
    aim: Aim,
    knowledge: Knowledge,
    reading: Reading,
) -> None:
    """Write a labelled copy of a clean recording, with random or aimed attacks added."""
    from roadsentry import api

    kinds, scenario = aim.plan(attack or [])
    counts = api.inject(
        file,
        out,
        attacks=kinds,
        seed=seed,
        reading=reading.as_dict(),
        scenario=scenario,
        dbc=knowledge.dbc,
        model=knowledge.model,
    )
    print(f"Wrote {out}, with injected attacks:")
    for label, count in counts.items():
        print(f"{count:>12,}  {label}")
    for note in counts.notes:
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
    from roadsentry.atomic import replacing
    from roadsentry.domains import get_domain

    name, suffix = SIMULATED[kind]
    # The word in its name is what labels every later figure as simulated.
    out = Path(f"simulated-{kind}-{seed}{suffix}")
    if out.exists():
        raise SettingsError(f"{out} exists. Remove it, or give another --seed.")
    with replacing(out.resolve()) as draft, TemporaryDirectory(dir=draft.parent) as scratch:
        domain = get_domain(name)
        write = domain.simulate_example or domain.simulate
        write(Path(scratch), seed, scale)
        next(Path(scratch).iterdir()).rename(draft)
    print(f"Wrote {out}")
