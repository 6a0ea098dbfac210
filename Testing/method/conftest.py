import os
from hashlib import sha256
from pathlib import Path

import pytest

from CBCTJawSegLib.networks import tissues


@pytest.fixture(scope="session")
def data():
    """The folder of real scans. docs/architecture.md says what it must hold."""
    if not os.environ.get("CBCTJAWSEG_DATA"):
        pytest.skip("CBCTJAWSEG_DATA does not name a folder of real scans")
    return Path(os.environ["CBCTJAWSEG_DATA"])


@pytest.fixture(scope="module")
def tiles():
    """Most tests segment the same scan, or one that differs in a few tiles. Each tile is classified once."""
    real = tissues.classify_block
    known = {}

    def classify_block(network, grey, in_model_mm):
        key = (
            grey.shape,
            sha256(b"".join(array.tobytes() for array in (grey, *in_model_mm.values()))).digest(),
        )
        if key not in known:
            known[key] = real(network, grey, in_model_mm)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tissues, "classify_block", classify_block)
        yield known
