import numpy as np
import pytest

from roadsentry.domains.can import simulation
from tests.domains.can import bench


@pytest.fixture(scope="session")
def data_set():
    return bench.data_set


@pytest.fixture(scope="session")
def training_drive():
    return simulation.drive(90, np.random.default_rng(1))


@pytest.fixture(scope="session")
def drive():
    """Another drive of the same simulated vehicle, whose clock starts at zero."""
    return simulation.drive(20, np.random.default_rng(2), start=0)


@pytest.fixture(scope="session")
def profile(training_drive):
    return bench.learn(training_drive)


@pytest.fixture(scope="session")
def two_bus_profile(training_drive):
    return bench.learn(training_drive.with_columns(bus=bench.TWO_BUSES))


@pytest.fixture(scope="session")
def small_training():
    return bench.small_car(0, 100)


@pytest.fixture(scope="session")
def small_profile(small_training):
    return bench.learn(small_training)


@pytest.fixture(scope="session")
def small_drive():
    return bench.small_car(1, 40)
