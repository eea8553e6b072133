import numpy as np
import polars as pl
import pytest

from roadsentry.federation.exchange import Exchange
from roadsentry.federation.gradients import new_network
from roadsentry.federation.ledger import Ledger
from roadsentry.federation.model import make_start
from roadsentry.pipeline.training import load_data

ATTACKS = ("flood", "scan", "tunnel", "worm")


@pytest.fixture(scope="session")
def write_flows():
    """Each attack raises a column of its own, so that no other attack teaches it."""

    def write(path, rows, seed, attacks=ATTACKS):
        rng = np.random.default_rng(seed)
        labels = np.where(rng.random(rows) < 0.6, "normal", rng.choice(attacks, rows))
        columns = {f"{a}_level": rng.normal(6.0 * (labels == a)).round(3) for a in ATTACKS}
        pl.DataFrame({**columns, "label": labels}).write_csv(path)
        return path

    return write


@pytest.fixture(scope="session")
def flows(write_flows, tmp_path_factory):
    return write_flows(tmp_path_factory.mktemp("flows") / "flows.csv", 8000, seed=0)


@pytest.fixture(scope="session")
def detector(flows):
    return make_start(*load_data([flows]), "default").fitted.detector


@pytest.fixture
def network():
    return new_network([6, 8, 5, 3], np.random.default_rng(0))


@pytest.fixture
def exchange(tmp_path):
    (tmp_path / "shared").mkdir()
    return Exchange(str(tmp_path / "shared"), "trial")


@pytest.fixture
def ledger(tmp_path):
    return Ledger(path=tmp_path / "site" / "ledger.json", epsilon=3, delta=2e-5)
