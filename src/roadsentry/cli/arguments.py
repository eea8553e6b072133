"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from roadsentry.errors import SettingsError

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files, archives or folders.")]
Model = Annotated[
    str, Argument(help="NAME (its champion), NAME@ALIAS, NAME@VERSION, or a bundle's path.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the labels.")]
Reading = dict[str, Any]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]


def _reading(
    format: Annotated[
        str | None, Option(metavar="NAME", help="The files' format, if it is not recognised.")
    ] = None,
    domain: Annotated[
        Literal["can", "flow", "v2x"] | None,
        Option(help="What a table holds, if that is not recognised."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=COLUMN",
            help="A field's column, by name or number: id=2. May be repeated.",
        ),
    ] = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None, Option(help="The unit of a table's times.")
    ] = None,
    id_base: Annotated[
        Literal["10", "16"] | None, Option(help="The base of a table's CAN ids.")
    ] = None,
) -> Reading:
    pairs = [text.partition("=")[::2] for text in column or ()]
    if not all(field and place for field, place in pairs):
        raise SettingsError("--column takes a field and its column, as in --column id=CAN_ID.")
    columns = {field.strip().lower(): place for field, place in pairs}
    given = {"format": format, "domain": domain, "columns": columns, "time_unit": time_unit}
    return given | {"id_base": id_base and int(id_base)}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_reading` in place of its parameter `reading`."""
    options, own = inspect.signature(_reading).parameters, inspect.signature(command).parameters

    @wraps(command)
    def with_options(*arguments: Any, **given: Any) -> None:
        reading = _reading(**{name: given.pop(name, None) for name in options})
        command(*arguments, **given, reading=reading)

    parameters = [*(p for p in own.values() if p.name != "reading"), *options.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options
