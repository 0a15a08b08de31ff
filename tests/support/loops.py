"""A small registry and a scripted planner for the tests of the loop."""

import asyncio
import operator
from typing import Annotated

from pydantic import BaseModel

from grapharc.planner import (
    AdmissionChecker,
    EdgePolicy,
    GovernedLoop,
    Materializer,
    NodeRegistry,
    NodeSpec,
    PlanningOutcome,
    Subgraph,
)
from tests.support.plans import plan


class State(BaseModel):
    notes: Annotated[list[str], operator.add] = []
    count: int = 0


async def later(state):
    await asyncio.sleep(0)
    return {"notes": [type(asyncio.get_running_loop()).__module__]}


def fail(state):
    raise RuntimeError("it broke")


BODIES = {
    "note": lambda state: {"notes": ["noted"]},
    "tally": lambda state: {"count": state.count + 1},
    "idle": lambda state: {},
    "spend": lambda state, ctx: ctx.meter.charge_tokens(100),
    "later": later,
    "fail": fail,
}


def chain(*kinds):
    names = [f"{kind}{index}" for index, kind in enumerate(kinds)]
    return plan(" ".join(["START", *names, "END"]), **dict(zip(names, kinds, strict=True)))


NOTE, IDLE, FAIL, REFUSED, EMPTY = chain("note"), chain("idle"), chain("fail"), chain("unknown"), Subgraph()
UNUSABLE = PlanningOutcome(error="no JSON", raw="prose")


class Script:
    """Gives its answers in turn, the last one for ever, at 10 tokens each."""

    def __init__(self, answers):
        self.answers = answers
        self.tasks, self.feedback = [], []

    def propose(self, task, ctx=None, *, feedback=""):
        answer = self.answers[min(len(self.tasks), len(self.answers) - 1)]
        self.tasks.append(task)
        self.feedback.append(feedback)
        ctx.meter.charge_tokens(10)
        if isinstance(answer, Exception):
            raise answer
        return PlanningOutcome(proposal=answer, tokens=10) if isinstance(answer, Subgraph) else answer


def make_loop(*answers, schema=State, bodies=None, edge_policy=None, **options):
    bodies = {**BODIES, **(bodies or {})}
    specs = [NodeSpec(name=kind, factory=lambda build: bodies[build.kind]) for kind in bodies]
    registry = NodeRegistry([*specs, NodeSpec(name="unbuildable")])
    return GovernedLoop(
        planner=Script(answers),
        checker=AdmissionChecker(registry=registry, edge_policy=edge_policy or EdgePolicy(default="allow")),
        materializer=Materializer(
            registry=registry,
            state_schema=schema,
            writes=dict.fromkeys(bodies, frozenset(schema.model_fields)),
        ),
        **options,
    )
