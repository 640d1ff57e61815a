import pytest

from gfnoma_baselines.open_loop import selection


@pytest.fixture
def small_search(monkeypatch):
    """Use an eighth of the samples, for searches in which the best candidate has a clear lead."""
    monkeypatch.setattr(selection, "ROUND_AGENT_SLOTS", 1 << 22)
