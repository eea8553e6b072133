"""The kinds of value that settings have."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
)
from ruamel.yaml.scalarint import HexCapsInt, HexInt

Share = Annotated[float, Field(gt=0, lt=1)]
Factor = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]  # the most that every learning library takes


def _plain_name(name: str) -> str:
    """Names become folders, DVC stages and MLflow models."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError("use up to 64 letters, digits, - and _, starting with a letter or a digit")
    return name


def _budget(budget: float | str) -> float | str:
    try:
        hourly = str(budget).endswith("/h")
        rate = float(str(budget).removesuffix("/h"))
    except ValueError:
        rate = -1
    if not 0 <= rate < (1e6 if hourly else 1):
        raise ValueError("give a share of normal records such as 0.01, or incidents such as 0.1/h")
    return f"{rate:g}/h" if hourly else rate


def _without_point(count: Any) -> Any:
    """YAML reads 400.000 as four hundred."""
    if isinstance(count, float):
        raise ValueError("write a whole number in digits alone, such as 400000")
    return count


def keeping_hex(value: Any) -> Any:
    """YAML makes 790 of 0x316, and then nobody can tell it from a 790 that was meant as hex."""
    if isinstance(value, Mapping):
        return {key: keeping_hex(item) for key, item in value.items()}
    if isinstance(value, list):
        return [keeping_hex(item) for item in value]
    return f"0x{value:X}" if isinstance(value, HexInt | HexCapsInt) else value


def _mute(mute: Any) -> Any:
    """As on the command line: `ID`, or `ID:CHECK`."""
    mute = keeping_hex(mute)
    if isinstance(mute, Mapping):
        if mute.keys() != {"id", "check"}:
            raise ValueError("give an id, or both as in {id: 0x316, check: silence}")
        return f"{mute['id']}:{mute['check']}"
    return str(mute) if isinstance(mute, int) else mute


Name = Annotated[str, AfterValidator(_plain_name)]
Rows = Annotated[PositiveInt, BeforeValidator(_without_point)]
Budget = Annotated[float | str, AfterValidator(_budget)]
Mute = Annotated[str, BeforeValidator(_mute)]
