from functools import partial

import pytest

from grapharc.observe import TraceRecorder
from tests.support.audited import Thread


@pytest.fixture(params=["GraphARC", "StateGraph"])
def kind(request):
    return request.param


@pytest.fixture
def audited(tmp_path):
    return TraceRecorder(tmp_path / "trace.jsonl", audit=True)


@pytest.fixture
def thread_of(engine, kind, either_driver):
    """Makes a thread for each engine and builder, called sync and async."""
    return partial(Thread, kind, either_driver)
