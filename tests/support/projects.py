"""Projects and graph files, for the tests of the planning commands."""

import json
from itertools import pairwise
from pathlib import Path

from langgraph.constants import END, START

PLAN = ("plan", "look around", "--scripted")

# A project of the user's own: postponed annotations, a plain model, and no loop or conflict check.
REGISTRY = """
from __future__ import annotations

import asyncio, operator, time
from typing import Annotated

from pydantic import BaseModel

from grapharc.planner import CostEstimate, NodeRegistry, NodeSpec

class State(BaseModel):
    goal: str = ""
    notes: Annotated[list[str], operator.add] = []
    verdict: str = ""

async def wait(state):
    await asyncio.sleep(0)
    return {"notes": ["waited"]}

def spend(state, ctx):
    ctx.meter.charge_tokens(5000)

def boom(state):
    raise OSError("the disk is gone")

running = []

def crowd(state):
    running.append(1)
    time.sleep(0.02)
    seen = len(running)
    running.pop()
    return {"notes": [str(seen)]}

BODIES = {
    "note": lambda state: {"notes": ["noted"]},
    "judge": lambda state: {"verdict": "fine"},
    "sleep": lambda state: time.sleep(30),
    "chat": lambda state: print("hello"),
    "apply_change": lambda state: None,
    "wait": wait, "spend": spend, "boom": boom, "crowd": crowd,
}
STATE_SCHEMA = State
WRITES = {**dict.fromkeys(BODIES, {"notes"}), "judge": {"verdict"}}

def build_registry(model=None):
    cost = CostEstimate(iterations=1)
    specs = [NodeSpec(name=k, worst_case=cost, factory=lambda build: BODIES[build.kind]) for k in BODIES]
    return NodeRegistry([*specs, NodeSpec(name="hollow")])
"""


def chain(*kinds):
    edges = [{"source": source, "target": target} for source, target in pairwise([START, *kinds, END])]
    return {"nodes": [{"name": kind} for kind in kinds], "edges": edges}


def side_by_side(*kinds):
    nodes = [{"name": f"n{number}", "kind": kind} for number, kind in enumerate(kinds)]
    return {"nodes": nodes, "edges": [{"source": START, "target": node["name"]} for node in nodes]}


def script(*proposals):
    return f"\ndef scripted_planner_replies():\n    return {[json.dumps(each) for each in proposals]!r}\n"


def write_project(extra="", base=REGISTRY):
    Path("registry.py").write_text(base + extra, encoding="utf-8")
    Path("grapharc.toml").write_text('registry = "registry.py:build_registry"\n')


def write_graph(graph):
    Path("graph.json").write_text(json.dumps(graph))
    return "graph.json"
