import pytest

from polymrf.solvers.marginals import api, stages


@pytest.fixture
def wide(monkeypatch):
    """Treat every model as too wide to eliminate, so that small ones reach the later stages."""
    monkeypatch.setattr(stages, "_eliminate", lambda *_: False)


@pytest.fixture
def no_search(wide, monkeypatch):
    monkeypatch.setattr(api, "search", lambda *_: None)
