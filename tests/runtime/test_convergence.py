import json

import pytest

from grapharc.runtime.convergence import ProgressGuard, StopReason


@pytest.mark.parametrize(
    ("round", "total_findings", "empty_rounds", "expected"),
    [
        (3, 4, 1, None),
        (3, 5, 1, StopReason.TARGET_MET),
        (3, 4, 2, StopReason.NO_PROGRESS),
        (4, 4, 1, StopReason.MAX_ITERATIONS),
        (4, 5, 2, StopReason.TARGET_MET),
        (4, 4, 2, StopReason.NO_PROGRESS),
    ],
)
def test_the_target_outranks_a_stall_which_outranks_the_cap(round, total_findings, empty_rounds, expected):
    guard = ProgressGuard(target=5, max_rounds=4, max_empty_rounds=2)
    assert guard.assess(round=round, total_findings=total_findings, empty_rounds=empty_rounds) is expected


def test_by_default_only_rounds_stop_a_loop():
    guard = ProgressGuard()
    assert guard.assess(round=9, total_findings=10**6, empty_rounds=1) is None
    assert guard.assess(round=10, total_findings=0, empty_rounds=0) is StopReason.MAX_ITERATIONS
    assert guard.assess(round=0, total_findings=0, empty_rounds=2) is StopReason.NO_PROGRESS


def test_a_target_of_zero_is_met_at_once():
    assert ProgressGuard(target=0).assess(round=0, total_findings=0, empty_rounds=0) is StopReason.TARGET_MET


@pytest.mark.parametrize("reason", StopReason)
def test_a_reason_is_written_as_its_lower_case_name(reason):
    assert json.loads(json.dumps(reason)) == str(reason) == reason.name.lower()
