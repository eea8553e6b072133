"""ROAD: candump logs that `capture_metadata.json` labels.

"max_speedometer_attack_1": {"injection_id": "0xd0", "injection_data_str": "XXXXXXXXXXFFXXXX",
                             "injection_interval": [42.0, 66.4]}
"""

import re
from collections.abc import Iterator

import polars as pl
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from roadsentry.domains.can.reader.labels import attack_in_name
from roadsentry.domains.can.reader.loggers import LOGS
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL, Format, Recording
from roadsentry.reading.sources import Source

METADATA = "capture_metadata.json"
# Intervals are given to the microsecond, and times since 1970 are a little less exact than that.
_SLACK_SECONDS = 1e-6


class Capture(BaseModel):
    """An entry of the metadata. X stands for any hex digit."""

    injection_id: str | None = Field(None, pattern=r"^(0[xX])?[0-9a-fA-FX]{1,8}$")
    injection_data_str: str | None = Field(None, pattern=r"^[0-9a-fA-FX]{0,16}$")
    injection_interval: tuple[float, float] | None = None


def _capture(source: Source) -> Capture | None:
    if not (metadata := source.beside(METADATA)):
        return None
    try:
        entries = TypeAdapter(dict[str, dict]).validate_json(b"".join(metadata.pieces()))
        entry = entries.get(source.path.name.partition(".")[0])
        return None if entry is None else Capture.model_validate(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        raise DataError(
            f"{metadata.name} cannot label {source.path.name}: "
            f"{' '.join([*map(str, fault['loc']), fault['msg']])}. Restore ROAD's own file."
        ) from error


def _is_capture(source: Source) -> bool:
    return LOGS["candump"].recognises(source) and _capture(source) is not None


def _fits(column: str, digits: str) -> pl.Expr:
    mask = int("".join("0" if digit == "X" else "F" for digit in digits), 16)
    value = int(digits.replace("X", "0"), 16)
    return pl.col(column).cast(pl.UInt64) & pl.lit(mask, pl.UInt64) == pl.lit(value, pl.UInt64)


def _injected(capture: Capture, start: float) -> pl.Expr:
    if capture.injection_interval is None:
        return pl.repeat(False, pl.len())
    first, last = capture.injection_interval
    id_digits = re.sub("^0[xX]", "", capture.injection_id or "X" * 8).rjust(8, "0")
    return (
        (pl.col("time") - start).is_between(first - _SLACK_SECONDS, last + _SLACK_SECONDS)
        & _fits("id", id_digits)
        & _fits("data", (capture.injection_data_str or "").ljust(16, "X"))
    )


def _read_capture(recording: Recording) -> Iterator[pl.DataFrame]:
    capture = _capture(recording.source)
    if capture is None:
        raise DataError(
            f"{recording.name} is not named in a {METADATA} beside it. "
            "Put ROAD's own file there, or give --format candump."
        )
    if recording.options.fixed:
        raise DataError(
            f"{recording.name} is labelled by the time since its first frame, so its lines cannot "
            "be read each on its own. Write the labels into the log."
        )
    # The accelerator captures were taken after the attack, and hold no injected frame.
    if capture.injection_interval is None and "attack" in recording.source.path.name:
        recording.warn(f"{METADATA} gives no interval for {recording.name}, so it has no labels.")
        yield from LOGS["candump"].read(recording)
        return
    attack = attack_in_name(recording.source)
    start = None
    for frames in LOGS["candump"].read(recording):
        start = frames["time"].drop_nulls().first() if start is None else start
        injected = _injected(capture, start if isinstance(start, float) else 0.0)
        label = pl.when(injected).then(pl.lit(attack)).otherwise(pl.lit(NORMAL))
        yield frames.with_columns(label=pl.when(pl.col("problem").is_null()).then(label))


CAPTURE = Format("road", _is_capture, _read_capture, companion=METADATA)
