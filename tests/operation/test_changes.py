import numpy as np
import polars as pl

from roadsentry.domains import get_domain
from roadsentry.domains.can.frame_arrays import name_of
from roadsentry.domains.can.simulation import drive
from roadsentry.operation.drift import Baseline
from roadsentry.operation.retraining import profile_changes
from tests.registry.workshop import flows

DATA_SET_COLUMNS = {"recording": pl.lit("a"), "injected": False, "unit": 0, "context_only": False}


def learn(domain, records):
    return (
        get_domain(domain).profiles["default"].learn(records.with_columns(**DATA_SET_COLUMNS), None)
    )


def updated(frames):
    """New firmware: one id is renumbered, and another is sent half as often."""
    moved, slowed = frames["id"].value_counts().sort("count", "id", descending=True)["id"][:2]
    second = pl.int_range(pl.len()).over("id") % 2 == 1
    frames = frames.filter(~((pl.col("id") == slowed) & second))
    return frames.with_columns(pl.col("id").replace(moved, 0x6F1)), name_of(moved), name_of(slowed)


def test_a_firmware_update_shows_in_the_profile_and_as_drift():
    before, held_out, again = (drive(60, np.random.default_rng(seed)) for seed in range(3))
    after, moved, slowed = updated(again)
    old = learn("can", before)
    changes = profile_changes(old, learn("can", after))
    assert changes[:2] == ["New ids: 0x6F1", f"No longer among the ids: {moved}"]
    assert [change.split()[0] for change in changes if "is sent every" in change] == [slowed]
    assert profile_changes(old, old) == []

    baseline = Baseline.of(
        old, held_out.with_columns(**DATA_SET_COLUMNS, part=pl.lit("validation"))
    )
    calm, changed = (
        baseline.drift(frames.with_columns(**DATA_SET_COLUMNS)) for frames in (again, after)
    )
    # Each drive starts its senders anew, so the order of ids drifts between any two.
    assert {feature for feature, index in calm.items() if index > 0.25} <= {"order"}
    assert min(changed["unknown_id"], changed["recent_suspects"]) > 0.25


def test_flows_show_new_columns_and_moved_values():
    old, new = flows(0), flows(1, shift=5).rename({"size": "bytes"})
    changes = profile_changes(learn("flow", old), learn("flow", new))
    assert changes[:2] == ["New columns: bytes", "No longer among the columns: size"]
    assert [change.split()[0] for change in changes[2:]] == ["rate"]
