"""Names for messages and signals, from a DBC file if there is one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from roadsentry.domains.can.traffic import EXTENDED, REMOTE, name_of
from roadsentry.errors import DataError


@dataclass(frozen=True)
class Glossary:
    """By key: each message's name, and its signals' bits in the first eight bytes."""

    messages: dict[int, str] = field(default_factory=dict)
    signals: dict[int, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        import cantools

        try:
            database: Any = cantools.database.load_file(path, "dbc", strict=False)
        except (OSError, cantools.database.UnsupportedDatabaseFormatError) as error:
            raise DataError(
                f"{path} cannot be read as a DBC file ({str(error)[:200]}). "
                "Check the path, or export the file again."
            ) from error
        by_key = {m.frame_id | EXTENDED * m.is_extended_frame: m for m in database.messages}
        return cls(
            {key: message.name for key, message in by_key.items()},
            {key: {s.name: _bits(s) for s in message.signals} for key, message in by_key.items()},
        )

    def message(self, key: int) -> str:
        name = self.messages.get(key & ~REMOTE)
        described = f"{name_of(key)} ({name})" if name else name_of(key)
        return f"a remote request for {described}" if key & REMOTE else described

    def place(self, key: int, bits: int) -> str:
        """The signals that hold most of these bits of a payload, or else their bytes, from 0."""
        shared = {name: (own & bits).bit_count() for name, own in self.signals.get(key, {}).items()}
        most = max(shared.values(), default=0)
        if most:
            return ", ".join([name for name, count in shared.items() if count * 2 > most][:3])
        places = [str(place) for place in range(8) if bits >> 56 - 8 * place & 0xFF]
        return f"byte{'s' * (len(places) > 1)} {', '.join(places)}"


def _bits(signal: Any) -> int:
    """A DBC counts bits from each byte's low end, and starts a big-endian signal at its top bit."""

    def from_top(bit: int) -> int:
        return bit // 8 * 8 + 7 - bit % 8

    if signal.byte_order == "big_endian":
        places = [from_top(signal.start) + step for step in range(signal.length)]
    else:
        places = [from_top(signal.start + step) for step in range(signal.length)]
    return sum(1 << 63 - place for place in places if place < 64)
