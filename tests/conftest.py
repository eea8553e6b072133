import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from roadsentry.environment import set_defaults

set_defaults()  # many tests do a command's work in this process
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Tests that use it are skipped without one."""
    if not os.environ.get("ROADSENTRY_DATA"):
        pytest.skip("ROADSENTRY_DATA is not set")
    return Path(os.environ["ROADSENTRY_DATA"])


@pytest.fixture(scope="session")
def flow_table():
    """A small labelled table: overlapping classes, a category, a gap, and a class of three rows."""
    rng = np.random.default_rng(0)
    labels = rng.choice(["normal", "flood", "scan"], 1500, p=[0.7, 0.2, 0.1]).astype(object)
    labels[:3] = "rare"
    table = pd.DataFrame(
        {
            "packets": rng.normal(10, 2, 1500) + 9 * (labels == "flood"),
            "ports": rng.normal(3, 1, 1500) + 5 * (labels == "scan"),
            "size": rng.normal(500, 80, 1500) + 900 * (labels == "rare"),
            "service": rng.choice(["web", "dns", "mail"], 1500),
            "label": labels,
        }
    )
    table.loc[5::97, "size"] = np.nan
    return table


@pytest.fixture(scope="session")
def flow_file(flow_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "flows.csv"
    flow_table.to_csv(path, index=False)
    return path
