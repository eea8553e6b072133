"""Recognises the domain and the format of each file, and opens files as recordings."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from roadsentry.domains.catalogue import DOMAINS, get_domain
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.columns import plain_name
from roadsentry.reading.options import LAYOUT, ReadOptions
from roadsentry.reading.recordings import INJECTED, Format, Recording
from roadsentry.reading.sources import Source, find_sources

# Files that users bring and no format reads, by their first bytes.
_UNREAD = {
    rb"\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": (
        "is packed, but not as zip, tar or gzip. Unpack it first."
    ),
    rb"(?s)PK\x03\x04.*\[Content_Types\]|PK\x03\x04.{26}(xl|docProps)/": (
        "is an Office file. Save its sheet as CSV."
    ),
    rb'\s*\[\s*\{\s*"': "is a JSON array. Save it as CSV, or with one object on each line.",
}


def open_source(source: Source, options: ReadOptions) -> Recording:
    """A source as a recording, in the format that its content or the `options` give it."""
    if options.taken_for and not _is_like_training(source, options):
        options = options.without_layout()
    domain, format = _chosen_format(source, options) if options.layout else recognise(source)
    name = format.group(source) if format.group else source.name
    recording = Recording(name, domain, format, [source], options)
    if options.taken_for:
        flags = ", ".join(LAYOUT[key] for key in options.layout)
        recording.warn(f"{name} is read as the training files were, with their {flags}.")
    return recording


def taken_for(source: Source) -> str:
    """The name of the format that its content suggests, or "" if there is none."""
    try:
        return recognise(source)[1].name
    except DataError:
        return ""


def check_options(recordings: list[Recording], options: ReadOptions) -> None:
    """An option that no recording's format heeds would pass for one that worked."""
    heeded = {key for recording in recordings for key in recording.format.takes}
    heeded |= {"format", "domain"}
    if idle := [key for key in options.given if key not in heeded]:
        raise SettingsError(
            f"{LAYOUT.get(idle[0], '--label')} has no effect on {recordings[0].name}, since its "
            f"format ({recordings[0].format.name}) settles that. Leave it out."
        )


def recognise(source: Source) -> tuple[str, Format]:
    """The domain and the format of a source, by its content."""
    if not source.head.strip():
        raise DataError(f"{source.name} is empty. Give a recording that holds records.")
    for name, format in _formats():
        if format.recognises(source):
            return name, format
    for start_bytes, cause in _UNREAD.items():
        if re.match(start_bytes, source.head):
            raise DataError(f"{source.name} {cause}")
    if b"\0" in source.head:
        line = source.head.partition(b"\0")[0].count(b"\n") + 1
        raise DataError(
            f"{source.name} is UTF-16 text, or a binary format that Roadsentry does not read: "
            f"line {line} has a NUL byte. Save it as UTF-8 text, such as CSV or a candump log."
        )
    start = next(line for line in source.head_lines if line.strip())[:60]
    raise DataError(
        f"{source.name} is in no known format: it starts with {start!r}. "
        "Give a CAN log, VeReMi messages, Parquet, or CSV with a header and two columns or more. "
        "For another logger's frames, name the columns by their numbers, as in: "
        "--column time=1 --column id=2 --column data=3 --time-unit ms. "
        "For flows without a header, give --domain flow."
    )


def open_recordings(
    paths: Iterable[Path | str], options: ReadOptions | None = None
) -> list[Recording]:
    """The recordings at `paths`. Other files in a folder or an archive are named in a warning."""
    paths = list(paths)
    options = options or ReadOptions()
    recordings, refusals = _open_sources(find_sources(paths), options)
    label_files = {path for recording in recordings for path in recording.label_files}
    passed_over = [source for source in refusals if source.path not in label_files]
    for source in passed_over:
        if source.named:
            raise refusals[source]
    if not recordings:
        raise DataError(
            f"{', '.join(map(str, paths))} holds no recording in a known format. "
            "Run `roadsentry inspect` on one of its files to see why."
        )
    recordings = [recording for recording in recordings if recording.source.path not in label_files]
    check_options(recordings, options)
    if names := [source.name for source in passed_over if not source.consulted]:
        recordings[0].warn(f"Passed over, as in no known format: {', '.join(names[:10])}")
    return recordings


def _open_sources(
    sources: list[Source], options: ReadOptions
) -> tuple[list[Recording], dict[Source, DataError]]:
    """The recordings that the sources make up, and why each other source is none."""
    recordings: dict[str, Recording] = {}
    refusals: dict[Source, DataError] = {}
    for source in sources:
        try:
            recording = open_source(source, options)
        except DataError as error:
            if error.__cause__:  # a damaged file may be a recording, so it is not passed over
                raise
            refusals[source] = error
            continue
        if recording.name in recordings:
            recordings[recording.name].sources.append(source)
            source.forget_head()
        else:
            recordings[recording.name] = recording
    return list(recordings.values()), refusals


def companions() -> set[str]:
    """The names of files that are no recordings, and belong with those beside them."""
    return {format.companion for _, format in _formats() if format.companion}


def _is_like_training(source: Source, options: ReadOptions) -> bool:
    """Whether remembered options are about this file. What `inject` wrote needs none."""
    head = f"_{plain_name(' '.join(source.head_lines))}_"
    named = (name for name in options.columns.values() if not re.fullmatch(r"[\d-]+", name))
    has_columns = all(f"_{plain_name(end)}_" in head for name in named for end in name.split("-"))
    return (
        has_columns
        and INJECTED.encode() not in source.head
        and taken_for(source) in options.taken_for
    )


def _chosen_format(source: Source, options: ReadOptions) -> tuple[str, Format]:
    """The format that is named. Otherwise the recognised one if it fits, or a domain's table."""
    if options.format:
        return _named_format(options.format, options.domain)
    fields = options.columns.keys()
    domain = options.domain or next(
        (name for name in DOMAINS if fields & get_domain(name).reader.exclusive_fields), None
    )
    if not domain:
        return recognise(source)
    for format in get_domain(domain).reader.formats:
        with suppress(DataError):
            if ("columns" in format.takes or not fields) and format.recognises(source):
                return domain, format
    return domain, get_domain(domain).reader.table_format


def _named_format(name: str, only_domain: str | None) -> tuple[str, Format]:
    choices = [(domain, format) for domain, format in _formats() if only_domain in (None, domain)]
    for domain, format in choices:
        if format.name == name.casefold():
            return domain, format
    names = ", ".join(format.name for _, format in choices)
    raise SettingsError(f"--format: there is no {name!r}. Choose from: {names}.")


def _formats() -> Iterator[tuple[str, Format]]:
    for name in DOMAINS:
        for format in get_domain(name).reader.formats:
            yield name, format
