"""What an analyst is shown of flagged flows: who talked to whom, and what made the verdict."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadsentry.domains.contracts.findings import MODEL
from roadsentry.domains.evidence import (
    Bar,
    Description,
    Figure,
    IncidentContext,
    Measurement,
    Table,
    measurement,
    spell_value,
    spread,
)
from roadsentry.domains.flow.endpoints import endpoint_columns, eve_fields

if TYPE_CHECKING:
    from roadsentry.domains.flow.profiles.tabular import ColumnProfile

TITLES = {
    "src_ip": "<Source",
    "dest_ip": "<Destination",
    "proto": "<Protocol",
    "src_port": "<From port",
    "dest_port": "<Port",
}
FEATURES_SHOWN = 8
VALUES_NAMED = 3
NEW_VALUE = "a new value"


def usual_row(profile: "ColumnProfile") -> np.ndarray:
    """Normal traffic's medians and commonest words."""
    row = profile.usual[1].copy()
    for name, shares in profile.normal_shares.items():
        row[profile.names.index(name)] = np.argmax(shares)
    return row


def measure(profile: "ColumnProfile", index: int, values: np.ndarray) -> Measurement:
    """The middle one of a feature's values, beside normal traffic's."""
    name = profile.names[index]
    values = np.sort(values[~np.isnan(values)])
    if name not in profile.vocabularies:
        middle = values[len(values) // 2] if len(values) else None
        low, _, high = profile.usual[:, index].tolist()
        return measurement(MODEL, "", name, middle, [low, high])
    words = profile.vocabularies[name]
    shares = np.array(profile.normal_shares[name])
    code = int(Counter(values.tolist()).most_common(1)[0][0])
    common = (-shares).argsort()[:VALUES_NAMED]
    usual = ", ".join(f"{words[i]} ({shares[i]:.0%})" for i in common if shares[i])
    return measurement(MODEL, "", name, words[code] if code >= 0 else NEW_VALUE, usual)


def describe(profile: "ColumnProfile") -> Description:
    medians = [measure(profile, i, value) for i, value in enumerate(usual_row(profile)[:, None])]
    features = [
        {"name": median["what"], "usual": median["observed"], "range": median["expected"]}
        for median in medians
    ]
    rows = [[median["what"], *_in_words(median)] for median in medians]
    note = "Nine in ten normal flows of training lay within a range."
    table = Table("The features", ["<Feature", "Usual value", "<In normal flows"], rows, note)
    sentence = f"It judges a flow by {len(rows):,} features, and sees nothing else of it."
    return Description({"features": features}, [sentence], [table])


def show(case: IncidentContext, profile: "ColumnProfile") -> Iterator[Figure]:
    flows = case.records.filter(case.flagged)
    if flows.is_empty():
        return
    yield from _conversations(flows, case.rows // 2)
    sample = spread(np.arange(len(flows)), case.rows // 3)
    contributions = case.explain(case.features[sample], usual_row(profile))
    yield _leading_features(profile, case.features, contributions)
    yield _sampled_flows(profile, flows[sample], case.features[sample], contributions)


def _leading_features(
    profile: "ColumnProfile", features: np.ndarray, contributions: np.ndarray
) -> Table:
    mean = contributions.mean(axis=0)
    leading = (-np.abs(mean)).argsort()[: min(FEATURES_SHOWN, np.count_nonzero(mean))]
    rows: list[list[str | Bar]] = []
    for index in leading[(-mean[leading]).argsort()]:
        bar = Bar(f"{mean[index]:+.2f}", mean[index] / np.abs(mean).max())
        value, usual = _in_words(measure(profile, index, features[:, index]))
        rows.append([profile.names[index], bar, value, usual])
    return Table(
        "What made the verdict",
        ["<Feature", "<Contribution", "In these flows", "In normal flows"],
        rows,
        f"A contribution is a Shapley value in log-odds, as the mean over {len(contributions):,} "
        "of the flows. A positive one speaks for an attack. Values are medians, and nine in ten "
        "normal flows of training lay within the range.",
    )


def _sampled_flows(
    profile: "ColumnProfile", flows: pl.DataFrame, features: np.ndarray, contributions: np.ndarray
) -> Table:
    keys = list(endpoint_columns(flows))
    rows = []
    for row, line in enumerate(flows["line"]):
        fields = eve_fields(flows, row)
        cells = [str(fields.get(key, "")) for key in keys]
        best = int(contributions[row].argmax())
        value, usual = _in_words(measure(profile, best, features[row : row + 1, best]))
        rows.append([f"{line:,}", *cells, f"{profile.names[best]} is {value} (normally {usual})"])
    headers = ["Line", *(TITLES[key] for key in keys), "<What speaks most for an attack"]
    return Table(f"{len(flows):,} of the flows", headers, rows)


def _conversations(flows: pl.DataFrame, most: int) -> Iterator[Table]:
    """Flows are grouped by their addresses where there are any, with a count of the ports."""
    endpoints = pl.DataFrame(endpoint_columns(flows)).drop("src_port", strict=False)
    if not endpoints.width:
        return
    keys = [key for key in endpoints.columns if key != "dest_port" or "dest_ip" not in endpoints]
    port = pl.col("dest_port") if "dest_port" in endpoints else pl.lit(0)
    groups = endpoints.with_row_index().group_by(keys, maintain_order=True)
    counts = groups.agg(pl.first("index"), pl.len(), ports=port.n_unique())
    busiest = counts.sort("len", descending=True, maintain_order=True).head(most)
    rows: list[list[str | Bar]] = []
    for group in busiest.to_dicts():
        fields = eve_fields(flows, group["index"])
        if group["ports"] > 1:
            fields["dest_port"] = f"{group['ports']:,} ports"
        share = Bar(f"{group['len']:,}", group["len"] / len(flows))
        rows.append([*(str(fields.get(key, "")) for key in endpoints.columns), share])
    headers = [TITLES[key] for key in endpoints.columns]
    notes = []
    if len(counts) > len(rows):
        notes.append(f"These are the {len(rows)} busiest of {len(counts):,}.")
    if "src_ip" not in endpoints and "dest_ip" not in endpoints:
        notes.append("The file has no addresses.")
    yield Table("Sources and destinations", [*headers, "<Flows"], rows, " ".join(notes))


def _in_words(measured: Measurement) -> tuple[str, str]:
    return spell_value(measured["observed"]), spell_value(measured["expected"])
