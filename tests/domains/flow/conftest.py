import numpy as np
import polars as pl
import pytest

from roadsentry.domains import get_domain, open_recordings
from roadsentry.reading.options import ReadOptions


@pytest.fixture(scope="session")
def flow():
    return get_domain("flow")


@pytest.fixture
def read(tmp_path):
    """The records and the recording of a path, a text or a table."""

    def read(content, label=None, name="flows.csv", **options):
        path = tmp_path / name
        if isinstance(content, pl.DataFrame):
            content.write_csv(path)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path = content
        (recording,) = open_recordings([path], ReadOptions(label, **options))
        return recording.whole().with_columns(recording=pl.lit(name)), recording

    return read


@pytest.fixture
def combine(flow, read):
    def combine(*contents, label=None, **options):
        files = [read(content, label, f"{n}.csv")[0] for n, content in enumerate(contents)]
        records, notes = flow.splitter.combine(files, flow.options(**options))
        records, screened = flow.splitter.screen(records, np.ones(len(records), bool))
        return records, notes + screened

    return combine


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    attack = rng.random(300) < 0.3
    return pl.DataFrame(
        {
            "Bytes": np.where(attack, 50_000, 100) + rng.integers(50, size=300),
            "Packets": rng.integers(1, 9, 300),
            "Retries": rng.integers(3, size=300),
            "Service": rng.choice(["http", "dns", "ssh"], 300, p=[0.6, 0.3, 0.1]),
            "Label": np.where(attack, "flood", "benign"),
        }
    )


@pytest.fixture(scope="session")
def sample(flow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    flow.simulate(folder, 0, 0.25)
    return folder / "simulated_flows.csv"
