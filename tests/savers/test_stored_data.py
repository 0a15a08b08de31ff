"""Threads move between grapharc 0.1.7 and this runtime."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.support import stored_thread


@pytest.fixture
def theirs(tmp_path):
    """Written by 0.1.7, with `stored_thread.py DATABASE start`."""
    return shutil.copy(Path(__file__).parent / "fixtures" / "half_finished_0.1.7.sqlite", tmp_path)


def test_a_half_finished_thread_of_theirs_resumes(theirs):
    assert stored_thread.resume(theirs) == stored_thread.RESUMED


def layout(database):
    with closing(sqlite3.connect(database)) as connection:
        return [
            (
                stored.metadata["step"],
                {name: type(value) for name, value in stored.checkpoint["channel_values"].items()},
                sorted(channel for _, channel, _ in stored.pending_writes),
            )
            for stored in SqliteSaver(connection).list(None)
        ]


def test_ours_has_the_same_checkpoints_channels_and_pending_writes(theirs, tmp_path):
    stored_thread.start(ours := tmp_path / "ours.sqlite")
    assert layout(ours) == layout(theirs)
