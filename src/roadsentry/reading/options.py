"""What a user says about a file, where its content does not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from roadsentry.errors import SettingsError

TimeUnit = Literal["s", "ms", "us", "ns"]
DomainName = Literal["can", "flow", "v2x"]
# The fields that describe a file's layout, each with its option.
LAYOUT = {
    "format": "--format",
    "domain": "--domain",
    "columns": "--column",
    "time_unit": "--time-unit",
    "id_base": "--id-base",
}


@dataclass(frozen=True)
class ReadOptions:
    """`columns` gives a field of a record the name of its column, or its number from 1.

    A data set and its models remember these. `taken_for` then lists the formats that its files
    seemed to have without them ("" for none), and they apply to such files alone. `given` has the
    fields that were not remembered but given now, and so must have an effect.

    With `fixed`, nothing is inferred from the records, so that none can change how another is read.
    `meter` has the data set's time-outs for making flows of packets.
    """

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    label: str | None = None
    format: str | None = None
    domain: DomainName | None = None
    columns: dict[str, str] = field(default_factory=dict)
    time_unit: TimeUnit | None = None
    id_base: Literal[10, 16] | None = None
    taken_for: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    fixed: bool = False
    meter: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, label: str | None = None, reading: Mapping[str, Any] | None = None) -> Self:
        """The options that a user gives with this command or call."""
        fields = {key: value for key, value in {"label": label, **(reading or {})}.items() if value}
        return cls._checked(fields | {"given": tuple(fields)})

    @classmethod
    def remembered(cls, facts: Mapping[str, Any]) -> Self:
        """From a data set's `data` in params.yaml, or from a detector's `about`."""
        options = facts.get("options", {})
        meter = {key: value for key, value in options.items() if key.endswith("_timeout")}
        known = cls._checked({"label": facts.get("label"), **facts.get("reading", {})})
        return replace(known, meter=meter)

    @property
    def layout(self) -> dict[str, Any]:
        return {key: value for key in LAYOUT if (value := getattr(self, key))}

    @property
    def chosen_columns(self) -> dict[str, str]:
        """The column of each field that the user has named, by --column or by --label."""
        return self.columns | ({"label": self.label} if self.label else {})

    def over(self, remembered: Self) -> Self:
        """A layout that is given now takes the place of the whole remembered one."""
        chosen = self if self.layout else remembered
        label = self.label or remembered.label
        return replace(chosen, label=label, given=self.given, meter=remembered.meter)

    def without_layout(self) -> Self:
        return type(self)(self.label, given=self.given, fixed=self.fixed, meter=self.meter)

    @classmethod
    def _checked(cls, fields: dict[str, Any]) -> Self:
        if not any(value for key, value in fields.items() if key not in ("label", "given")):
            # There is nothing to check, and building Pydantic's validator takes 20 ms.
            return cls(fields.get("label"), given=fields.get("given", ()))
        try:
            return TypeAdapter(cls).validate_python(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            raise SettingsError(
                f"reading.{fault['loc'][0]}: {fault['msg']}. The keys are {', '.join(LAYOUT)}."
            ) from error
