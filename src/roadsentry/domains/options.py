"""The base of every group of settings."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """Settings that refuse unknown keys. A domain's are under `datasets.NAME.data.options`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
