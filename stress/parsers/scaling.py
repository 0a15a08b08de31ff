"""How much more CPU time each parser takes for ten times the input."""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from grapharc.cli import config
from grapharc.planner.proposal import PlannerNode
from grapharc.runtime.parsing import extract_json
from grapharc.testing import ScriptedChatModel
from stress.parsers import samples
from stress.parsers.commands import command, require
from stress.parsers.mutation import as_toml, spelled
from stress.parsers.targets import TRACE, TRACE_READERS

USUAL_NODES = 20

Job = Callable[[], object]


def ratios(size: int = USUAL_NODES) -> dict[str, float]:
    usual, large = ({name: _seconds(job) for name, job in jobs(nodes)} for nodes in (size, 10 * size))
    return {name: large[name] / usual[name] for name in usual}


def _seconds(job: Job) -> float:
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=3))


def jobs(size: int) -> Iterator[tuple[str, Job]]:
    """Each job must be run before the next is asked for, since they share files."""
    plan = spelled(samples.topology(size))
    yield "extract_json, in prose", partial(extract_json, f"The [1] plan: {plan}.")
    yield "extract_json, cut off", partial(extract_json, plan[:-20])
    yield "extract_json, stray openers", partial(extract_json, '{"a": [<think>```' * 10 * size)
    yield "reply", lambda: PlannerNode(ScriptedChatModel(responses=[plan])).propose("look")

    TRACE.write_text("".join(f"{spelled(event)}\n" for event in samples.trace(size)))
    for name, read in TRACE_READERS.items():
        yield f"trace, {name}", read

    slashes = samples.trace(1)
    slashes[3]["graph"] = "g/" * 200 * size
    TRACE.write_text("".join(f"{spelled(event)}\n" for event in slashes))
    yield "trace, a name full of slashes", TRACE_READERS["mermaid"]

    for path, text in (("graph.json", plan), ("graph.toml", as_toml(samples.topology(size)))):
        Path(path).write_text(text)
        yield path, partial(_succeed, "run", path, "--check-only", "--trace", str(TRACE))
    Path("plan.json").write_text(spelled(samples.saved_plan(size)))
    yield "plan.json", partial(_succeed, "go", "plan.json", "--again", "--max-tokens", str(10**9))
    Path("settings.toml").write_text("# a comment\n" * 10 * size + as_toml(samples.settings()))
    yield "grapharc.toml", partial(config.load, "settings.toml")


def _succeed(*arguments: str) -> None:
    require(command(*arguments, as_json=True) == 0, f"{arguments[0]} refused a valid file")
