"""Tells a table of frames from other tables, by its header or else by its cells."""

import re
from functools import lru_cache
from itertools import chain

from roadsentry.domains.can.reader.table_header import (
    BYTE,
    CAN_ID,
    Header,
    filled_columns,
    find_header,
    is_hex,
    mostly,
    name_key,
    shows,
)
from roadsentry.errors import DataError
from roadsentry.reading.delimited import find_layout
from roadsentry.reading.sources import Source

_SPACED_BYTES = r"((0x)?[\da-f]{2} ){2,}\w+"


@lru_cache(maxsize=1)  # each kind of table asks in turn
def frames_header(source: Source) -> Header | None:
    """Other tables have an id too, but it numbers their rows, or they have many more columns."""
    if not (header := find_header(source, {}, fixed=False)):
        return None
    if re.fullmatch(CAN_ID, header.name("id")) or "dlc" in header.names:
        return header
    if not header.coding():
        return None
    ids, data = header.cells_of("id"), header.cells_of("data")
    read = len(header.byte_places) + len(header.places)
    is_wide = sum(map(bool, header.names)) > 2 * read
    if header.ids_number_rows or (is_wide and not is_hex(data)):
        return None
    has_ids = mostly(ids, r"(0x)?[\da-f]{1,9}(\.0|h|x)?")
    return header if has_ids or shows(data, _SPACED_BYTES) else None


def may_hold_frames(source: Source) -> bool:
    """Whether a table has ids that repeat and payloads, whatever it calls them."""
    if not (layout := find_layout(source)) or len(layout.cells) > 40:
        return False
    names = layout.names
    if "id" in names and {"signal1", "signal1ofid"} & set(map(name_key, names)):
        raise DataError(
            f"{source.name} holds signals that were decoded from CAN frames, as in SynCAN and "
            "ROAD's signal files. Roadsentry needs the frames' bytes, so give the raw log. "
            "To learn from its rows as from any table, give --domain flow."
        )
    lines = source.head_lines[layout.title_lines + 1 :]
    columns = list(filter(None, filled_columns(lines, layout.separator)[: len(names)]))
    if "info" in names and any(mostly(cells, "can(fd)?") for cells in columns):
        raise DataError(
            f"{source.name} is Wireshark's list of CAN packets. Save the capture itself, as "
            "pcap or pcapng, and give that."
        )
    if len(lines) > 20 and _has_counted_bytes(columns):
        return True
    ids = next(filter(_may_be_ids, columns), None)
    return ids is not None and _has_payloads(columns, ids)


def _has_counted_bytes(columns: list[list[str]]) -> bool:
    """Whether a narrow table has a length that is mostly 8, and then eight bytes in decimal."""
    spans = (columns[place : place + 9] for place in range(1, len(columns) - 8))
    return len(columns) <= 16 and any(
        mostly(length, "8") and all(re.fullmatch(BYTE, cell) for cell in chain(*data))
        for length, *data in spans
    )


def _may_be_ids(cells: list[str]) -> bool:
    repeats = len(set(cells)) < len(cells)
    return repeats and mostly(cells, r"(0x)?([\da-f]{3,4}|[01][\da-f]{7})") and is_hex(cells)


def _has_payloads(columns: list[list[str]], ids: list[str]) -> bool:
    """Whether there are bytes in hex: in one cell, with or without spaces, or in a cell each."""
    for cells in columns:
        is_packed = cells is not ids and mostly(cells, r"(0x)?([\da-f]{2}){3,8}") and is_hex(cells)
        if is_packed or mostly(cells, _SPACED_BYTES):
            return True
    single = [cells for cells in columns if mostly(cells, r"(0x)?[\da-f]{1,2}")]
    return len(single) >= 8 and any(shows(cells, r"0x\w+|\d[a-f]|[a-f]\d") for cells in single)
