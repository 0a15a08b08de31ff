"""Async bodies under `run`, and the choice between `propose` and `apropose`."""

import asyncio
import sys
import threading
from contextvars import ContextVar

import pytest

from grapharc.planner import PlanningOutcome
from tests.support.loops import (
    EMPTY,
    NOTE,
    Script,
    chain,
    later,
    make_loop,
)


def test_async_bodies_run(play):
    result = play(make_loop(chain("later", "note"), EMPTY))
    assert (result.rounds[0].executed, len(result.state.notes)) == (True, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="uvloop does not run on Windows")
def test_run_uses_uvloop_without_installing_it():
    assert make_loop(chain("later"), EMPTY).run("goal").state.notes == ["uvloop"]
    assert asyncio.run(later(None))["notes"][0].startswith("asyncio")


def test_run_works_inside_a_running_loop(run_async):
    user = ContextVar("user")

    async def greet(state):
        return {"notes": [user.get()]}

    async def main():
        user.set("ada")
        return make_loop(chain("greet"), EMPTY, bodies={"greet": greet}).run("goal")

    assert run_async(main()).state.notes == ["ada"]


class Twofold:
    def propose(self, task, ctx=None, *, feedback=""):
        return PlanningOutcome(error="propose", unreachable=True)

    async def apropose(self, task, ctx=None, *, feedback=""):
        return PlanningOutcome(error="apropose", unreachable=True)


class Overriding(Twofold):
    def propose(self, task, ctx=None, *, feedback=""):
        return PlanningOutcome(error=threading.current_thread().name, unreachable=True)


def test_arun_prefers_apropose_unless_propose_is_overridden(run_async):
    loop = make_loop()
    loop.planner = Twofold()
    assert loop.run("goal").rounds[0].planner_error == "propose"
    assert run_async(loop.arun("goal")).rounds[0].planner_error == "apropose"
    loop.planner = Overriding()
    assert run_async(loop.arun("goal")).rounds[0].planner_error.startswith("grapharc-wait")


def test_propose_can_be_replaced_between_rounds(play):
    def first(task, ctx, feedback):
        loop.planner.propose = Script([EMPTY]).propose
        return PlanningOutcome(proposal=NOTE)

    loop = make_loop()
    loop.planner = Twofold()
    loop.planner.propose = first
    result = play(loop)
    assert (result.stop, result.state.notes) == ("no_further_work", ["noted"])


def test_runs_of_one_loop_share_nothing(run_async):
    loop = make_loop(chain("later"), goal_reached=lambda state: len(state.notes) == 2)

    async def main():
        return await asyncio.gather(*(loop.arun("goal") for _ in range(5)))

    assert [(run.stop, run.usage["tokens"]) for run in run_async(main())] == [("goal_met", 20)] * 5
