from datetime import UTC, datetime
from uuid import UUID

import pytest
from langgraph.checkpoint.base.id import uuid6

from grapharc._core import new_checkpoint_id, timestamp


def test_ids_are_uuids_that_sort_by_time():
    before, *ours = str(uuid6())[:13], *(new_checkpoint_id(None) for _ in range(1000))
    assert before <= ours[0][:13] <= str(uuid6())[:13]
    assert ours == sorted(set(ours))
    assert {(UUID(one).version, str(UUID(one)) == one) for one in ours} == {(6, True)}


def test_an_id_sorts_after_one_from_a_clock_that_is_ahead():
    ahead = "2fffffff-ffff-6fff-bfff-ffffffffffff"
    assert new_checkpoint_id(ahead) > ahead > new_checkpoint_id(None)


@pytest.mark.parametrize("other", ["", "1", "é" * 40, "ffffffff-ffff-4fff-bfff-ffffffffffff"])
def test_an_id_of_another_kind_sets_no_bound(other):
    assert new_checkpoint_id(other) < "2"


def test_the_time():
    before, now = datetime.now(UTC), timestamp()
    assert now.endswith("+00:00")
    assert before <= datetime.fromisoformat(now) <= datetime.now(UTC)
