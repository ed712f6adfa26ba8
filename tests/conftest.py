import os
from pathlib import Path

import pytest

# Google's client libraries would otherwise probe for a cloud metadata server.
os.environ["NO_GCE_CHECK"] = "true"

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The reference vectors, photographs and raw files that lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the repository")
    return SHARED


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("JAXRAW_CACHE", str(tmp_path_factory.mktemp("cache")))
