import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real scans. docs/architecture.md says what it must hold."""
    if not os.environ.get("CBCTJAWSEG_DATA"):
        pytest.skip("CBCTJAWSEG_DATA does not name a folder of real scans")
    return Path(os.environ["CBCTJAWSEG_DATA"])
