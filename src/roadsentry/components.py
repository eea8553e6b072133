"""Fitted things as plain data, so that a bundle needs no pickle."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, cast

import numpy as np


class Component:
    """A dataclass whose fields are arrays, JSON values, components, or lists and dicts of those.

    `kind` names the class in bundles, so it and the field names belong to the bundle format.
    A component whose arrays index each other checks them in `__post_init__` and raises
    `ValueError`: compiled loops do not check bounds, and a bundle may come from anywhere.
    """

    kinds: ClassVar[dict[str, type["Component"]]] = {}
    # What makes a current component from the fields of an older format. A kind may be in both.
    former_kinds: ClassVar[dict[str, Callable[..., "Component"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls.kind = kind
            Component.kinds[kind] = cls

    def bundled_fields(self) -> dict[str, Any]:
        """The values that a bundle holds of this component, by name."""
        fields = dataclasses.fields(cast(Any, self))
        return {field.name: getattr(self, field.name) for field in fields}


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON, with its arrays moved into `arrays`.

    The bundle format has a component's kind under the key "part".
    """
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Component):
        fields = {name: pack(item, arrays) for name, item in value.bundled_fields().items()}
        return {"part": value.kind, "fields": fields}
    if isinstance(value, dict):
        return {"fields": {key: pack(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def unpack(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        array = arrays[value["array"]]
        if array.dtype.kind not in "biufV":
            raise ValueError(f"it has an array of {array.dtype}")
        return array
    fields = {key: unpack(item, arrays) for key, item in value["fields"].items()}
    if "part" not in value:
        return fields
    make_component = (Component.kinds | Component.former_kinds)[value["part"]]
    return make_component(**fields)
