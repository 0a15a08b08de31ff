"""How a loop asks for approval, and waits for it."""

import asyncio
import threading
import time

import pytest

from grapharc.planner.approval_file import file_approval, read_request, write_decision
from grapharc.runtime.budget import Budget
from tests.support.loops import (
    EMPTY,
    NOTE,
    make_loop,
)


async def approve_later(proposal, verdict):
    return "approved"


@pytest.mark.parametrize(
    ("approval", "stop", "decision", "detail"),
    [
        (lambda proposal, verdict: "approved", "no_further_work", "approved", ""),
        (approve_later, "no_further_work", "approved", ""),
        (lambda proposal, verdict: "timeout", "approval_timeout", "timeout", ""),
        (lambda proposal, verdict: "no", "approval_denied", "denied", "no"),
        (lambda proposal, verdict: True, "approval_denied", "denied", "True"),
        (lambda proposal, verdict: 1 / 0, "approval_denied", "denied", "division by zero"),
    ],
)
def test_only_approved_runs_a_plan(play, trace, approval, stop, decision, detail):
    result = play(make_loop(NOTE, EMPTY, approval=approval, trace=trace))
    assert result.stop == stop
    assert result.rounds[0].executed == (decision == "approved") == ("not approved" not in result.detail)
    topology, request, response, *_ = trace.read_events()
    assert (topology.phase, request.phase, response.phase) == (
        "topology",
        "approval_request",
        "approval_response",
    )
    assert request.node == response.node == "governed_loop:approval"
    assert request.state_delta == {
        "round": 1,
        "proposal_id": NOTE.proposal_id,
        "fingerprint": NOTE.fingerprint(),
        "nodes": ["note0"],
        "kinds": ["note"],
        "edges": [["__start__", "note0"], ["note0", "__end__"]],
        "rationale": "",
        "worst_case_tokens": 0,
        "worst_case_seconds": 0.0,
        "worst_case_complete": True,
        "goal": "the goal",
    }
    assert response.state_delta["decision"] == decision
    assert detail in response.state_delta["detail"]


def test_a_halt_beats_the_answer(play):
    def approval(proposal, verdict, **options):
        seen.append(options["should_stop"]())
        loop.request_halt()
        seen.append(options["should_stop"]())
        return "approved"

    seen, loop = [], make_loop(NOTE, approval=approval)
    result = play(loop)
    assert (result.stop, result.executed_rounds, seen) == ("human_stopped", (), [False, True])


def test_the_wait_is_not_charged(play, clock):
    def approval(proposal, verdict):
        # The credit is measured in real time.
        time.sleep(0.6)
        clock.advance(0.6)
        return "approved"

    result = play(make_loop(NOTE, EMPTY, approval=approval, budget=Budget(max_seconds=0.5)))
    assert result.rounds[0].executed


def test_the_event_loop_runs_during_a_wait(run_async, tmp_path):
    async def main():
        gate = file_approval(tmp_path, timeout_seconds=60, poll_seconds=0.005)
        run = asyncio.create_task(make_loop(NOTE, EMPTY, approval=gate).arun("goal"))
        while not run.done() and not read_request(tmp_path):
            await asyncio.sleep(0.005)
        assert read_request(tmp_path)["kinds"] == ["note"]
        write_decision(tmp_path, fingerprint=NOTE.fingerprint(), decision="approved")
        return await run

    assert run_async(main()).state.notes == ["noted"]
    assert not list(tmp_path.iterdir())


def test_cancelling_a_run_ends_its_wait(run_async, tmp_path):
    asked, left = threading.Event(), threading.Event()
    gate = file_approval(tmp_path, timeout_seconds=90, poll_seconds=0.005, announce=lambda text: asked.set())

    def approval(proposal, verdict, should_stop):
        gate(proposal, verdict, should_stop)
        left.set()

    async def main():
        run = asyncio.create_task(make_loop(NOTE, approval=approval).arun("goal"))
        await asyncio.to_thread(asked.wait, 30)
        run.cancel()
        await asyncio.wait([run])

    run_async(main())
    assert left.wait(30)
    assert read_request(tmp_path) is None
