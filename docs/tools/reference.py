"""The manual's reference tables, made from the code. `make reference` writes them into the pages.

A table stands between `<!-- generated: FUNCTION ARGUMENTS -->` and `<!-- end -->`. Meanings come
from help texts, the tables of checks, and the sections `Parameters` and `Attributes` of docstrings.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from typer.main import get_command

import roadsentry
from roadsentry.cli import app
from roadsentry.domains import DOMAINS, get_domain
from roadsentry.domains.can.profiles.checks import table as can
from roadsentry.domains.can.profiles.checks.excuses import EXCUSES
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.v2x.profiles import checks as v2x
from roadsentry.models import MODELS
from roadsentry.preparation import STEPS
from roadsentry.reading.options import LAYOUT
from roadsentry.settings import read_params

DOCS = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
SECTION = re.compile(r"^(\w+)\n-+\n", re.MULTILINE)
# Roadsentry gives a step or a model these itself.
NOT_SETTINGS = ("balancers", "n_jobs", "random_state")


def _cell(text: str) -> str:
    """Markdown's dialects disagree on how a bar is escaped between backticks."""
    return (
        re.sub("`(.*?)`", r"<code>\1</code>", text).replace("|", "&#124;") if "|" in text else text
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(map(_cell, row)) for row in (header, *rows)]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "\n".join(f"| {line} |" for line in lines)


def code(value: Any) -> str:
    """As it is written in params.yaml."""
    return f"`{json.dumps(value).replace(chr(34), '')}`"


def sections(owner: Any) -> dict[str, str]:
    """A docstring's sections by their titles. What precedes them has the title ""."""
    pieces = ["", *SECTION.split(inspect.cleandoc(owner.__doc__ or ""))]
    return {title: text.strip() for title, text in zip(pieces[::2], pieces[1::2], strict=True)}


def meanings(owner: Any, title: str = "Parameters") -> dict[str, str]:
    """What each name in a section means. A class inherits these from our other classes."""
    texts: dict[str, str] = {}
    for ancestor in reversed(getattr(owner, "__mro__", [owner])):
        if ancestor.__module__.startswith("roadsentry"):
            for names, text in re.findall(
                r"(\S.*)\n((?: +.*\n?)+)", sections(ancestor).get(title, "")
            ):
                texts |= dict.fromkeys(names.split(", "), " ".join(text.split()))
    return texts


def meaning(owner: Any, name: str, kind: Any = None, title: str = "Parameters") -> str:
    if name not in (known := meanings(owner, title)):
        raise LookupError(f"Describe {name} under {title} in the docstring of {owner.__name__}.")
    literals = [member for member in (kind, *get_args(kind)) if get_origin(member) is Literal]
    words = [word for literal in literals for word in get_args(literal) if isinstance(word, str)]
    if all(f"`{word}`" in known[name] for word in words):
        return known[name]
    return f"{known[name]} The choices are {', '.join(map(code, words))}."


def settings(path: str, place: str = "", *names: str) -> str:
    """A class's fields. Defaults are those under the key `place` of params.yaml, unless it is -."""
    kind: type[BaseModel] = resolve_name(f"roadsentry.{path}")
    params = read_params(DOCS.parent / "params.yaml")
    shipped = params if isinstance(params, kind) else getattr(params, place, None)
    rows = []
    for name in names or kind.model_fields:
        field = kind.model_fields[name]
        if isinstance(field.default, BaseModel):
            continue  # it has a table of its own
        value = getattr(shipped, name, field.default)
        default = "required" if field.is_required() and not shipped else code(value)
        key = f"{place}.{name}" if shipped and place != "-" else name
        rows.append([f"`{key}`", default, meaning(kind, name, field.annotation)])
    return table(["Key", "Default", "Meaning"], rows)


def components(group: str) -> str:
    kinds: dict[str, Any] = {**STEPS} if group == "steps" else {**MODELS}
    paragraphs = []
    for name, kind in kinds.items():
        paragraphs += [f"### `{name}`", sections(kind)[""].partition("\n")[0]]
        if rows := [
            [f"`{key}`", code(parameter.default), meaning(kind, key, parameter.annotation)]
            for key, parameter in inspect.signature(kind).parameters.items()
            if key not in NOT_SETTINGS
        ]:
            paragraphs.append(table(["Key", "Default", "Meaning"], rows))
    return "\n\n".join(paragraphs)


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")
        elif not command.hidden:
            yield prefix + name, command


def _spelling(parameter: Any) -> str:
    kind = parameter.type_descriptor.annotation
    choices = "|".join(get_args(kind)) if get_origin(kind) is Literal else None
    value = choices or parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value if parameter.required or "[" in value else f"[{value}]"
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _option(parameter: Any) -> list[str]:
    if not parameter.help:
        raise LookupError(f"Give {_spelling(parameter)} a help text.")
    default = parameter.default
    shown = "" if default in (None, "") or default is False else f"`{default}`"
    return [
        f"`{_spelling(parameter)}`",
        "required" if parameter.required else shown,
        parameter.help,
    ]


def _reads(parameter: Any, command: Any) -> bool:
    """Whether it is one of the options that every command which reads files has."""
    flags = {other.opts[0] for other in command.params}
    return parameter.opts[0] in LAYOUT.values() and flags >= {*LAYOUT.values()}


def commands() -> str:
    by_name = dict(_commands(get_command(app)))
    links = [
        [f"[`{name}`](#{name.replace(' ', '-')})", " ".join(command.help.split("\n\n")[0].split())]
        for name, command in by_name.items()
    ]
    paragraphs = [table(["Command", "What it does"], links)]
    for name, command in by_name.items():
        specific = [parameter for parameter in command.params if not _reads(parameter, command)]
        paragraphs += [f"### `{name}`", inspect.cleandoc(command.help)]
        paragraphs.append(
            table(["Argument or option", "Default", "Meaning"], map(_option, specific))
        )
        if len(specific) < len(command.params):
            paragraphs.append(
                "It also takes the [options for reading](#files-that-are-not-recognised)."
            )
    return "\n\n".join(paragraphs)


def functions() -> str:
    paragraphs = []
    for name in roadsentry.__all__:
        texts = sections(function := getattr(roadsentry, name))
        paragraphs += [f"### `{name}`", texts[""]]
        rows = [
            [
                f"`{key}`",
                "required" if parameter.default is parameter.empty else f"`{parameter.default!r}`",
                meaning(function, key),
            ]
            for key, parameter in inspect.signature(function).parameters.items()
        ]
        paragraphs.append(table(["Parameter", "Default", "Meaning"], rows))
        if "Examples" in texts:
            paragraphs.append(f"```pycon\n{texts['Examples']}\n```")
    return "\n\n".join(paragraphs)


def attributes(path: str) -> str:
    texts = meanings(resolve_name(f"roadsentry.{path}"), "Attributes")
    return table(["Attribute", "Holds"], ([f"`{name}`", text] for name, text in texts.items()))


def can_checks(first: str, last: str) -> str:
    names = list(can.BY_NAME)
    rows = (
        [
            f"`{check.name}`",
            check.strength,
            check.about,
            f"{check.limit:g}" + (f" to {check.ceiling:g}" if check.ceiling > check.limit else ""),
            f"`{check.classes[0]}`",
        ]
        for check in can.CHECKS[names.index(first) : names.index(last) + 1]
    )
    return table(["Check", "Strength", "What it measures", "Limit", "Class"], rows)


def can_excuses() -> str:
    rows = (
        [
            excuse.about,
            ", ".join(
                f"`{check.name}`" for check in can.CHECKS if check.excused_by & excuse.condition
            ),
            f"`{excuse.bounded_by}`" + (", which also ends the excuse" if excuse.lapses else ""),
        ]
        for excuse in EXCUSES
    )
    return table(["When", "These pass over it", "It is bounded by"], rows)


def can_features() -> str:
    rows = (
        [f"`{feature.name.lower()}`", meaning(F, feature.name, title="Attributes")] for feature in F
    )
    return table(["Feature", "Meaning"], rows)


def v2x_checks() -> str:
    rows = (
        [
            f"`{check.name}`",
            check.measures,
            ", ".join(kind for kind in ("peak", "mean") if f"{kind}_{check.name}" in v2x.NAMES),
        ]
        for check in v2x.CHECKS
    )
    return table(["Check", "What it measures", "Further features"], rows)


def formats() -> str:
    options = LAYOUT | {"label": "--label"}
    rows = (
        [f"`{format.name}`", f"`{name}`", ", ".join(f"`{options[key]}`" for key in format.takes)]
        for name in DOMAINS
        for format in get_domain(name).reader.formats
    )
    return table(["Format", "Domain", "Options that it takes"], rows)


MAKERS: list[Callable[..., str]] = [
    settings, components, commands, functions, attributes,
    can_checks, can_excuses, can_features, v2x_checks, formats,
]  # fmt: skip


def up_to_date(page: str) -> str:
    def fill(block: re.Match[str]) -> str:
        name, *arguments = block[2].split()
        make = {maker.__name__: maker for maker in MAKERS}[name]
        return f"{block[1]}\n{make(*arguments)}\n\n{block[3]}"

    return BLOCK.sub(fill, page)


if __name__ == "__main__":
    for file in DOCS.rglob("*.md"):
        file.write_text(up_to_date(file.read_text("utf-8")), "utf-8")
