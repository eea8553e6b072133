"""The options of `detect`: what it reads, what it writes, and what it prints."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from roadsentry.cli.arguments import Eve, Json, Mute, option_group
from roadsentry.errors import DataError, SettingsError

STANDARD_INPUT = Path("-")


@option_group
class Inputs:
    """Files, or else one live source: a pipe, a file to follow, or CAN interfaces."""

    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SOURCE]...", help="Files, folders, or - for standard input."),
    ] = None
    follow: Annotated[
        bool, Option("--follow", "-f", help="Go on reading the file as it grows.")
    ] = False
    can: Annotated[
        list[str] | None,
        Option(
            metavar="INTERFACE",
            help="Listen to [BUS=][DRIVER:]CHANNEL, such as can0 or body=pcan:PCAN_USBBUS1. "
            "BUS is its name in the training logs. May be repeated.",
        ),
    ] = None
    bitrate: Annotated[
        list[str] | None,
        Option(metavar="[BUS=]RATE", help="Bits a second, of one bus or all. May be repeated."),
    ] = None

    def __post_init__(self) -> None:
        self.paths = self.sources or []
        self.is_live = self.follow or bool(self.can) or any(map(is_pipe, self.paths))

    def check(self, has_options_for_files: bool) -> None:
        if bool(self.paths) == bool(self.can) or (self.follow and not self.paths):
            raise SettingsError("Give one kind of source: files, - for standard input, or --can.")
        if self.bitrate and not self.can:
            raise SettingsError("--bitrate is for the interfaces of --can. Leave it out.")
        if self.can and has_options_for_files:
            raise SettingsError(
                "--can has no format and no columns. Leave out the options for files."
            )
        if self.is_live and len(self.paths) > 1:
            raise SettingsError("A pipe or a growing file is watched alone. Give one source.")
        if self.follow and not (self.paths[0].is_file() or is_pipe(self.paths[0])):
            raise DataError(f"{self.paths[0]} is not a file. Give --follow the file that grows.")


@option_group
class Outputs:
    """The files to write, beside what is printed."""

    verdicts: Annotated[
        Path | None,
        Option(metavar="OUT.csv", help="Also write record,label,score for each record."),
    ] = None
    fields: Annotated[
        bool, Option("--fields", help="Add each record's own fields to --verdicts.")
    ] = False
    report: Annotated[
        Path | None,
        Option(metavar="OUT.html", help="Also write a page with each incident's evidence."),
    ] = None
    clips: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the records around each incident.")
    ] = None
    clips_limit: Annotated[
        float, Option(min=0.01, metavar="MB", help="The most that the folder of clips may hold.")
    ] = 1000

    def check(self, inputs: Sequence[Path]) -> None:
        from roadsentry.atomic import check_replaceable

        if self.fields and not self.verdicts:
            raise SettingsError("--fields adds to the file of verdicts. Give --verdicts too.")
        for output in filter(None, (self.verdicts, self.report)):
            if output.resolve() in map(Path.resolve, inputs):
                raise SettingsError(f"{output} is one of the inputs. Name a new file.")
        if self.verdicts:
            check_replaceable(self.verdicts, b"record,label,score")
        if self.report:
            from roadsentry.reports.page import check_page

            check_page(self.report)


@option_group
class Alerting:
    """Which incidents are raised, what they name, and how they are printed."""

    source: Annotated[
        str | None, Option(metavar="NAME", help="The vehicle or site, for the incidents to name.")
    ] = None
    dbc: Annotated[
        Path | None, Option(metavar="FILE", help="Name messages and signals from a DBC file.")
    ] = None
    mute: Mute = None
    eve: Eve = False
    json: Json = False

    def __post_init__(self) -> None:
        if self.eve and self.json:
            raise SettingsError("--eve and --json both take standard output. Give one of them.")

    @property
    def style(self) -> str:
        if self.eve:
            return "eve"
        if self.json:
            return "json"
        return "table" if sys.stdout.isatty() else "lines"


def is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo()
