import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Tests that use it are skipped without one."""
    if not os.environ.get("ROADSENTRY_DATA"):
        pytest.skip("ROADSENTRY_DATA is not set")
    return Path(os.environ["ROADSENTRY_DATA"])
