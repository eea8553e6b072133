import numpy as np
import polars as pl
import pytest

from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.v2x.options import V2xOptions
from roadsentry.domains.v2x.profiles.features import Plausibility
from roadsentry.domains.v2x.simulation import honest_traffic


@pytest.fixture(scope="session")
def v2x():
    return get_domain("v2x")


@pytest.fixture(scope="session")
def honest():
    return honest_traffic(150, np.random.default_rng(1))


@pytest.fixture(scope="session")
def town(v2x, tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    v2x.simulate(folder, 0, 1.0)
    return folder


@pytest.fixture(scope="session")
def beacons(town):
    return pl.concat(open_recordings([town])[0].chunks())


@pytest.fixture(scope="session")
def profile(beacons):
    return Plausibility.learn(beacons, V2xOptions())
