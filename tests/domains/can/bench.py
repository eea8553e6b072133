"""Frames to try the checks on, and a detector that has nothing but the checks."""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.summary import Summary
from roadsentry.detection.watch import Watch
from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.profiles.vehicle import VehicleProfile
from roadsentry.domains.can.reader.frames import from_table
from roadsentry.scoring.contract import Scorer

ID, TIME, DATA = pl.col("id"), pl.col("time"), pl.col("data")
TWO_BUSES = pl.when(ID < 0x300).then(pl.lit("can0")).otherwise(pl.lit("can1")).cast(pl.Categorical)


class Blind(Scorer):
    """A model that has learned that everything is normal."""

    work = 0

    def probabilities(self, features):
        return np.tile([1.0, 0.0], (len(features), 1))


class Seen(NamedTuple):
    incidents: list
    summary: Summary
    flagged: np.ndarray

    @property
    def notices(self):
        return [(notice["checks"], notice["subjects"]) for notice in self.summary.notices]

    def only(self, check, subject=None):
        """The one incident, which that check raised."""
        (incident,) = self.incidents
        assert check in incident.checks and subject in (None, *incident.subjects[:1])
        return incident

    @property
    def is_quiet(self):
        return not self.incidents and not self.summary.notices


def data_set(*recordings):
    """All in the training part."""
    return pl.concat(
        records.with_columns(
            recording=pl.lit(f"drive {number}"),
            injected=False,
            unit=(pl.int_range(pl.len()) // 2000 + 1000 * number).cast(pl.UInt64),
            part=pl.lit("train"),
            context_only=False,
        )
        for number, records in enumerate(recordings)
    )


def learn(*recordings, **options):
    return VehicleProfile.learn(data_set(*recordings), CanOptions(**options))


def checks_alone(profile, mutes=()):
    about = {"injected": True, "classes": "raw"}
    return Detector("can", ["normal", "attack"], profile, [], Blind(), about=about, mutes=[*mutes])


def watch(profile, records, mute=(), chunk=100_000):
    alerts = []
    watching = Watch(checks_alone(profile), "bus", alerts.append, WatchOptions(mute=mute))
    labels = pl.concat(map(watching.feed, records.iter_slices(chunk)))["label"]
    summary = watching.finish()
    closed = [alert for alert in alerts if alert.status == "closed"]
    return Seen(closed, summary, (labels == "unknown").to_numpy())


def frames(times, ids, payloads, bus=""):
    """Ids and payloads are hex, one for all frames or one for each."""
    table = pl.DataFrame({"time": np.array(times, float)})
    columns = {"id": ids, "data": payloads, "bus": bus or "-"}
    table = table.with_columns(
        pl.lit(value).alias(name) if isinstance(value, str) else pl.Series(name, list(value))
        for name, value in columns.items()
    )
    records = from_table(table)
    assert records["problem"].is_null().all()
    return records.with_columns(label=pl.lit("normal"))


def sent(payloads, ids="7E0", gap=0.05, start=10):
    return frames(start + gap * np.arange(len(payloads)), ids, payloads)


def joined(*pieces):
    records = pl.concat(piece.cast(pieces[0].schema) for piece in pieces)
    return records.sort("time", maintain_order=True).with_columns(line=pl.int_range(pl.len()) + 1)


def added(records, *extra):
    return joined(records, *(piece.with_columns(label=pl.lit("attack")) for piece in extra))


def changed(records, key, data, start=8, end=14):
    """With the payloads of one id made by the expression `data` for a while."""
    during = (key == ID) & TIME.is_between(start, end)
    return records.with_columns(
        data=pl.when(during).then(data).otherwise(DATA).cast(pl.UInt64),
        label=pl.when(during).then(pl.lit("attack")).otherwise("label"),
    )


def forged(records, key, bits, start=8, end=14):
    return changed(records, key, DATA | pl.lit(bits, pl.UInt64), start, end)


def without(records, keys, start, end):
    return records.filter(~(ID.is_in(list(keys)) & TIME.is_between(start, end)))


def attack(records):
    return (records["label"] != "normal").to_numpy()


def small_car(seed, seconds=60, bus=""):
    """Request and answer of a torque, a noisy sensor, a gear and its echo, a switch and CAN FD."""
    rng = np.random.default_rng(seed)
    phase = rng.uniform(0, 6)

    def message(key, period, payload):
        times = np.arange(rng.uniform(0, period), seconds, period)
        stamps = times + rng.exponential(0.0001, len(times))
        return frames(stamps, key, [payload(t, i) for i, t in enumerate(times)], bus)

    def torque(t):
        return int(2000 + 900 * np.sin(t / 2 + phase) + 400 * np.sin(t * 1.3))

    def sensor(t):
        return int(5000 + 300 * np.sin(t / 3) + rng.normal(0, 6))

    def gear(t):
        return int(t % 20 > 15)

    return joined(
        message("100", 0.01, lambda t, i: f"{torque(t):04X}0000000000{i % 16:02X}"),
        message("110", 0.01, lambda t, i: f"0000{torque(t - 0.01) // 2:04X}00000000"),
        message("120", 0.02, lambda t, i: f"{sensor(t):04X}000000000000"),
        message("130", 0.02, lambda t, i: f"{0x40 + gear(t):02X}00000000000000"),
        message("140", 0.02, lambda t, i: f"000000{0x10 * gear(t - 0.05):02X}00000000"),
        message("200", 0.1, lambda t, i: "1200000000890000"),
        message("210", 1.0, lambda t, i: "0000000000000000"),
        message("300", 0.02, lambda t, i: "00" * 20 + f"{sensor(2.3 * t):04X}" + "00" * 42),
    )
