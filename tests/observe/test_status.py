import pytest

from grapharc.observe import node_states
from tests.support.events import event


@pytest.mark.parametrize(
    ("phases", "status"),
    [
        ("start", "running"),
        ("start end", "done"),
        ("start end start", "running"),
        ("start error start end", "errored"),
        ("error", "errored"),
        ("start interrupt", "pending"),
        ("start interrupt start", "running"),
        ("start interrupt start end", "done"),
    ],
)
def test_status(phases, status):
    states = node_states([event("other", "model"), *(event("n", phase) for phase in phases.split())])
    assert {name: state.status for name, state in states.items()} == {"n": status}
