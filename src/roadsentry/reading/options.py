"""What a user says about a file, where its content does not."""

from dataclasses import dataclass, field
from typing import Literal

TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class ReadOptions:
    """`columns` gives a field of a record the name of its column, or its number from 1.

    With `fixed`, nothing is inferred from the records, so that none can change how another is read.
    """

    label: str | None = None
    format: str | None = None
    domain: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    time_unit: TimeUnit | None = None
    id_base: Literal[10, 16] | None = None
    fixed: bool = False
