"""Arguments that several commands share, and groups of options.

An `option_group` is a dataclass whose fields are options. A command with `expand_groups`
takes a group as one parameter, and its users see the group's options in that place.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, dataclass_transform

from typer import Argument, Option

from roadsentry.errors import SettingsError

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files, archives or folders.")]
Model = Annotated[
    str, Argument(help="NAME (its champion), NAME@ALIAS, NAME@VERSION, or a bundle's path.")
]
Name = Annotated[str, Argument(help="The data set.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the labels.")]
Mute = Annotated[
    list[str] | None,
    Option(metavar="ID[:CHECK]", help="Count this id's alerts, or one check's, and raise none."),
]
Eve = Annotated[bool, Option("--eve", help="Print incidents as Suricata's EVE lines.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]


Group = TypeVar("Group")


@dataclass_transform()
def option_group(cls: type[Group]) -> type[Group]:
    """Make a dataclass without the methods that no group needs, since each delays `--help`."""
    return dataclass(cls, repr=False, eq=False)


@option_group
class Reading:
    """The options for files that are not recognised."""

    format: Annotated[
        str | None, Option(metavar="NAME", help="The files' format, if it is not recognised.")
    ] = None
    domain: Annotated[
        Literal["can", "flow", "v2x"] | None,
        Option(help="What a table holds, if that is not recognised."),
    ] = None
    column: Annotated[
        list[str] | None,
        Option(
            metavar="FIELD=COLUMN",
            help="A field's column, by name or number: id=2. May be repeated.",
        ),
    ] = None
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None, Option(help="The unit of a table's times.")
    ] = None
    id_base: Annotated[
        Literal["10", "16"] | None, Option(help="The base of a table's CAN ids.")
    ] = None

    def __post_init__(self) -> None:
        self.columns = {}
        for text in self.column or ():
            field, _, column = text.partition("=")
            if not (field and column):
                raise SettingsError(
                    "--column takes a field and its column, as in --column id=CAN_ID."
                )
            self.columns[field.strip().lower()] = column

    def as_dict(self) -> dict[str, Any]:
        """As the API takes them."""
        return {
            "format": self.format,
            "domain": self.domain,
            "columns": self.columns,
            "time_unit": self.time_unit,
            "id_base": int(self.id_base) if self.id_base else None,
        }


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a dataclass, in that parameter's place."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD))
    signature = inspect.Signature(parameters)

    @wraps(command)
    def expanded(*positional: Any, **named: Any) -> None:
        bound = signature.bind(*positional, **named)
        bound.apply_defaults()
        values = bound.arguments
        made = {
            name: group(**{field.name: values.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **made)

    expanded.__signature__ = signature  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
