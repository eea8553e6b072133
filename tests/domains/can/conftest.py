import numpy as np
import polars as pl
import pytest
from roadsentry.domains.can.context.profile import ContextProfile

from roadsentry.domains.can import simulation


@pytest.fixture(scope="session")
def data_set():
    """Makes a data set of recordings, all in the training part."""

    def make(*recordings):
        return pl.concat(
            records.with_columns(
                recording=pl.lit(f"drive {number}"),
                injected=False,
                unit=(pl.int_range(pl.len()) // 2000 + 1000 * number).cast(pl.UInt64),
                part=pl.lit("train"),
                spare=False,
            )
            for number, records in enumerate(recordings)
        )

    return make


@pytest.fixture(scope="session")
def training_drive():
    return simulation.drive(90, np.random.default_rng(1))


@pytest.fixture(scope="session")
def drive():
    """Another drive of the same simulated vehicle, whose clock starts at zero."""
    return simulation.drive(20, np.random.default_rng(2), start=0)


@pytest.fixture(scope="session")
def profile(training_drive, data_set):
    return ContextProfile.learn(data_set(training_drive), None)
