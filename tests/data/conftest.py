import pytest

from moebench.data.sources import openml_http
from tests.data.openml_server import OpenMLServer, closed_address


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and no way to the real OpenML."""
    monkeypatch.setenv("MOEBENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(openml_http, "_history", openml_http.History())
    with closed_address() as address:
        monkeypatch.setenv("MOEBENCH_OPENML_SERVER", address)
        yield tmp_path / "cache" / "data-v1"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds between attempts, noted instead of slept."""
    noted = []
    monkeypatch.setattr(openml_http, "sleep", noted.append)
    return noted


@pytest.fixture
def server(cache, monkeypatch):
    with OpenMLServer() as running:
        monkeypatch.setenv("MOEBENCH_OPENML_SERVER", running.address)
        yield running
