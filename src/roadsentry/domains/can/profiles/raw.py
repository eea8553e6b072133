"""The profile that the papers use: its features are a frame's id and bytes, and no more."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import bytes_of, keys_of, name_of, spell_id
from roadsentry.domains.can.reader.frames import TABLE_COLUMNS
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Explanation, measurement


@dataclass
class RawProfile(Profile, kind="can-raw"):
    uses_context: ClassVar[bool] = False

    @classmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Self:
        return cls()

    @property
    def names(self) -> list[str]:
        return ["id", *(f"byte_{place}" for place in range(8))]

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        return dict(TABLE_COLUMNS)

    def tracker(self) -> Tracker:
        return RawTracker()

    def subject(self, text: str | int) -> str:
        """The mute of one check stays as it is, and means nothing here."""
        return text if isinstance(text, str) and ":" in text else spell_id(text, known=set())


class RawTracker(Tracker):
    def update(self, records: pl.DataFrame) -> np.ndarray:
        features = np.empty((len(records), 9), np.float32)
        features[:, 0] = records["id"].to_numpy()
        features[:, 1:] = bytes_of(records["data"].to_numpy())
        return features

    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        payload = f"{records['data'][0]:016X}"[: 2 * records["length"][0]]
        name = name_of(int(keys_of(records)[0]))
        measured = measurement("model", name, "payload", payload, "unlike the attacks of training")
        reason = f"{name} with the payload {payload} is like the attacks seen in training"
        return Explanation(reason, [measured])
