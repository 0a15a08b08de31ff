"""Approval through a request file and a decision file."""

import pytest

from grapharc.planner import approval_file
from grapharc.planner.approval_file import file_approval, read_request, write_decision
from tests.support.loops import (
    NOTE,
    make_loop,
)


def ask(directory, announce=None):
    verdict = make_loop().checker.check(NOTE)
    return file_approval(directory, timeout_seconds=0, poll_seconds=600, announce=announce)(NOTE, verdict)


@pytest.mark.parametrize(
    ("said", "answer"), [("approved", "approved"), ("denied", "denied"), ("Yes", "denied")]
)
def test_a_decision_is_used_up(tmp_path, said, answer):
    def decide(text):
        write_decision(tmp_path, fingerprint=NOTE.fingerprint(), decision=said)
        raise OSError("the terminal has gone")

    assert ask(tmp_path, decide) == answer
    assert not list(tmp_path.iterdir())


def test_a_decision_saved_by_an_editor_counts(tmp_path):
    text = f'{{"fingerprint": "{NOTE.fingerprint()}",\r\n"decision": "approved"}}\r\n'
    path = tmp_path / approval_file.DECISION_FILENAME
    assert ask(tmp_path, lambda _: path.write_bytes(text.encode("utf-8-sig"))) == "approved"


def test_an_earlier_decision_does_not_count(tmp_path):
    write_decision(tmp_path, fingerprint=NOTE.fingerprint(), decision="approved")
    assert ask(tmp_path) == "timeout"


@pytest.mark.parametrize(
    "content", [b'{"fingerprint": "other", "decision": "approved"}', b"{", b"[]", b"\xff"]
)
def test_a_foreign_decision_is_left_alone(tmp_path, content):
    path = tmp_path / approval_file.DECISION_FILENAME
    path.write_bytes(content)
    assert ask(tmp_path) == "timeout"
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


def test_only_an_object_is_a_request(tmp_path):
    assert read_request(tmp_path) is None
    path = approval_file.write_request(tmp_path, {"nodes": []})
    assert read_request(tmp_path) == {"nodes": []}
    path.write_text("[]")
    assert read_request(tmp_path) is None


def test_the_description_shows_the_kind_behind_a_name():
    request = {"nodes": ["tidy"], "kinds": ["deploy"], "fingerprint": "f00d", "timeout_seconds": 300.0}
    text = approval_file.describe_request(request, "runs")
    for part in ("1 node ", "tidy (deploy)", "f00d", "300s", "unapproved", "grapharc approve runs", "--deny"):
        assert part in text
