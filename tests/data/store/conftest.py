import pytest

from icon_stats.data.store import writer as store_writer


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Several record batches even in a small store."""
    monkeypatch.setattr(store_writer, "_BUFFER_BYTES", 50_000)
