"""What an analyst is shown of flagged flows: who talked to whom, and what made the verdict."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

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
from roadsentry.domains.flow.endpoints import COLUMNS, end_columns, endpoints

if TYPE_CHECKING:
    from roadsentry.domains.flow.profiles.tabular import ColumnProfile

TITLES = dict(
    zip(COLUMNS, ("<Source", "<Destination", "<Protocol", "<From port", "<Port"), strict=True)
)
FEATURES_SHOWN, VALUES_NAMED = 8, 3
NEW_VALUE = "a new value"


def usual_row(profile: "ColumnProfile") -> np.ndarray:
    """Normal traffic's medians and commonest words."""
    row = profile.usual[1].copy()
    for name, shares in profile.normal_shares.items():
        row[profile.names.index(name)] = np.argmax(shares)
    return row


def measure(profile: "ColumnProfile", index: int, values: np.ndarray) -> Measurement:
    """The middle one of a feature's values, beside normal traffic's."""
    name, values = profile.names[index], np.sort(values[~np.isnan(values)])
    if name not in profile.vocabularies:
        middle = values[len(values) // 2] if len(values) else None
        return measurement("model", "", name, middle, profile.usual[::2, index].tolist())
    words, shares = profile.vocabularies[name], np.array(profile.normal_shares[name])
    code = int(Counter(values.tolist()).most_common(1)[0][0])
    common = (-shares).argsort()[:VALUES_NAMED]
    usual = ", ".join(f"{words[i]} ({shares[i]:.0%})" for i in common if shares[i])
    return measurement("model", "", name, words[code] if code >= 0 else NEW_VALUE, usual)


def describe(profile: "ColumnProfile") -> Description:
    medians = [measure(profile, i, value) for i, value in enumerate(usual_row(profile)[:, None])]
    features = [
        {"name": m["what"], "usual": m["observed"], "range": m["expected"]} for m in medians
    ]
    rows = [[measured["what"], *_in_words(measured)] for measured in medians]
    note = "Nine in ten normal flows of training lay within a range."
    table = Table("The features", ["<Feature", "Usual value", "<In normal flows"], rows, note)
    said = f"It judges a flow by {len(rows):,} features, and sees nothing else of it."
    return Description({"features": features}, [said], [table])


def show(case: IncidentContext, profile: "ColumnProfile") -> Iterator[Figure]:
    flows = case.records.filter(case.flagged)
    if flows.is_empty():
        return
    yield from _conversations(flows, case.rows)
    sample = spread(np.arange(len(flows)), case.rows // 3)
    shares = case.explain(case.features[sample], usual_row(profile))
    mean = shares.mean(axis=0)
    leading = (-np.abs(mean)).argsort()[: min(FEATURES_SHOWN, np.count_nonzero(mean))]
    yield Table(
        "What made the verdict",
        ["<Feature", "<Contribution", "In these flows", "In normal flows"],
        [
            [
                profile.names[i],
                Bar(f"{mean[i]:+.2f}", mean[i] / np.abs(mean).max()),
                *_in_words(measure(profile, i, case.features[:, i])),
            ]
            for i in leading[(-mean[leading]).argsort()]
        ],
        f"A contribution is a Shapley value in log-odds, as the mean over {len(sample):,} of the "
        "flows. A positive one speaks for an attack. Values are medians, and nine in ten normal "
        "flows of training lay within the range.",
    )
    rows = []
    for row, share in zip(sample.tolist(), shares, strict=True):
        ends, best = endpoints(flows, row), int(share.argmax())
        value, usual = _in_words(measure(profile, best, case.features[row : row + 1, best]))
        cells = [str(ends.get(key, "")) for key in end_columns(flows)]
        rows.append(
            [
                f"{flows['line'][row]:,}",
                *cells,
                f"{profile.names[best]} is {value} (normally {usual})",
            ]
        )
    headers = [
        "Line",
        *(TITLES[key] for key in end_columns(flows)),
        "<What speaks most for an attack",
    ]
    yield Table(f"{len(sample):,} of the flows", headers, rows)


def _conversations(flows: pl.DataFrame, most: int) -> Iterator[Table]:
    """By the addresses where there are any, with the ports that were called."""
    ends = pl.DataFrame(end_columns(flows)).drop("src_port", strict=False)
    if not ends.width:
        return
    keys = [key for key in ends.columns if key != "dest_port" or "dest_ip" not in ends]
    port = pl.col("dest_port") if "dest_port" in ends else pl.lit(0)
    groups = ends.with_row_index().group_by(keys, maintain_order=True)
    counts = groups.agg(pl.first("index"), pl.len(), ports=port.n_unique())
    rows: list[list[str | Bar]] = []
    for group in (
        counts.sort("len", descending=True, maintain_order=True).head(most // 2).to_dicts()
    ):
        cells = endpoints(flows, group["index"])
        cells |= {"dest_port": f"{group['ports']:,} ports"} if group["ports"] > 1 else {}
        share = Bar(f"{group['len']:,}", group["len"] / len(flows))
        rows.append([*(str(cells.get(key, "")) for key in ends.columns), share])
    headers = [TITLES[key] for key in ends.columns]
    notes = [f"These are the {len(rows)} busiest of {len(counts):,}."] * (len(counts) > len(rows))
    notes += ["The file has no addresses."] * ("src_ip" not in ends and "dest_ip" not in ends)
    yield Table("Sources and destinations", [*headers, "<Flows"], rows, " ".join(notes))


def _in_words(measured: Measurement) -> tuple[str, str]:
    return spell_value(measured["observed"]), spell_value(measured["expected"])
