"""The shapes in the OpenAPI document. Answers are written without them, for speed."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from roadsentry.detection.summary import Summary


class Records(BaseModel):
    records: list[dict[str, float | str | None]] = Field(description="One object for each record.")


class ColumnsAndRows(BaseModel, title="Table"):
    columns: list[str]
    data: list[list[float | str | None]] = Field(description="One list for each record.")


class Incident(BaseModel, extra="allow"):
    id: str = Field(description="The same for the same records and model.")
    source: str
    status: Literal["open", "closed"]
    label: str = Field(alias="class", description="An attack's class, or unknown.")
    confidence: float = Field(description="The mean score of its records.")
    reason: str
    subjects: list[str] = Field(description="Ids, addresses or pseudonyms, commonest first.")
    start: float | None = Field(description="In the records' own seconds.")
    opened: float | None = Field(description="When there was enough to alert.")
    end: float | None
    records: int
    first_record: int | None = Field(description="Counted from 1 over the source's requests.")
    last_record: int | None
    opened_record: int | None
    checks: list[str] = Field(description="The names of the checks that fired.")
    evidence: list[dict[str, Any]] = Field(description="Observed and expected values.")
    model: dict[str, Any] = Field(description="Its name, version and hash.")


class Answer(BaseModel):
    bundle: str = Field(description="The hash of the detector that answered.")
    labels: list[str] = Field(description="normal, an attack's class, unknown or unreadable.")
    scores: list[float | None] = Field(description="Each record's probability of an attack.")
    incidents: list[Incident] = Field(description="Opened or closed since the last answer.")
    notices: list[dict[str, Any]] = Field(description="New since the last answer.")
    problems: list[str] = Field(description="The first unreadable records, with their causes.")
    warnings: list[str] = Field(
        description="Says when the input is unlike the training data, or lacks context."
    )


class SourceSummary(BaseModel):
    summary: Summary
    incidents: list[Incident]


class Health(BaseModel):
    status: Literal["ok", "stale"] = Field(description="stale: a newer detector did not load.")
    bundle: str


class About(BaseModel):
    model: str
    bundle: str
    domain: str
    labels: list[str]
    inputs: dict[str, Literal["number", "text"]] = Field(description="The columns of a record.")
    about: dict[str, Any] = Field(description="Where the detector came from.")
    problem: str | None = Field(description="Why a newer detector did not load.")
    limits: dict[str, float]


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the fix.")


def request_body(inputs: dict[str, Literal["number", "text"]]) -> dict[str, Any]:
    example = {name: 0 if kind == "number" else "00" for name, kind in inputs.items()}
    tables = {"anyOf": [Records.model_json_schema(), ColumnsAndRows.model_json_schema()]}
    content = {
        "application/json": {"schema": tables, "example": {"records": [example]}},
        "text/plain": {"schema": {"type": "string", "description": "Lines of a log, or CSV."}},
    }
    return {"requestBody": {"required": True, "content": content}}
