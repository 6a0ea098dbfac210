import tempfile

import pytest


@pytest.fixture
def temporary_folder(tmp_path_factory, monkeypatch):
    """An empty folder in the place of the system's temporary one."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder
