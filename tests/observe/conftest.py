import pytest

from grapharc.observe.trace import TraceRecorder


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.jsonl"


@pytest.fixture
def recorder(path):
    return TraceRecorder(path)
