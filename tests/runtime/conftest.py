import pytest


@pytest.fixture(params=["auto", "langgraph"])
def engine(request, monkeypatch):
    """Runs a test on the direct engine, wherever that applies, and again on LangGraph."""
    monkeypatch.setenv("GRAPHARC_ENGINE", request.param)
    return "direct" if request.param == "auto" else "langgraph"
