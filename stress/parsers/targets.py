"""One fuzz case for each parser. A case returns whether its input was accepted, and raises on a fault."""

import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

from grapharc.cli.project import DEFAULT_REGISTRY
from grapharc.examples.plan_incident import build_loop
from grapharc.observe import cost
from grapharc.observe.metrics import summarize, to_mermaid
from grapharc.observe.otel import to_spans
from grapharc.observe.replay import ReplayError, diff_trace, format_diff, format_replay, replay
from grapharc.observe.report import render_report
from grapharc.observe.status import node_states
from grapharc.observe.trace import TailRecorder, TraceReadError, load_events
from grapharc.planner.loop import LoopLimits
from grapharc.runtime.parsing import extract_json
from grapharc.testing import ScriptedChatModel
from stress.parsers import samples
from stress.parsers.commands import command, require
from stress.parsers.mutation import damaged, fuzzed_file, mutated, push_to_extremes, spelled
from stress.parsers.samples import OTHER_RUN, RUN, THREAD

TRACE = Path("trace.jsonl")

_RATES = cost.RateCard(per_model={"m": 0.5})
_WRAPPINGS = ["%s", "```json\n%s\n```", "Here [1] is {the} plan: %s.", '<think>{"a": 1}</think>%s']
_TRACE_COMMANDS = [
    ["trace"],
    *([name, RUN] for name in ("metrics", "viz", "replay", "report")),
    ["report"],
    ["diff", RUN, OTHER_RUN],
]

TRACE_READERS: dict[str, Callable[[], object]] = {
    "events": lambda: node_states(load_events(TRACE)),
    "replay": lambda: format_replay(replay(TRACE, RUN)),
    "summarize": lambda: summarize(TRACE, RUN),
    "mermaid": lambda: to_mermaid(TRACE, RUN),
    "cost": lambda: (
        cost.attribute_thread(TRACE, THREAD, rates=_RATES).cost_usd,
        cost.by_node(TRACE, rates=_RATES),
        cost.tokens_by_model(TRACE),
    ),
    "spans": lambda: to_spans(TRACE, RUN),
    "diff": lambda: format_diff(diff_trace(TRACE, RUN, OTHER_RUN)),
    "report": lambda: render_report(replay(TRACE, RUN)).encode(),
}


def json_in_text(random: Random) -> bool:
    text = _reply(random)
    found = [extract_json(text, salvage=salvage) for salvage in (True, False)]
    with suppress(ValueError, RecursionError):
        expected = json.dumps(json.loads(text))
        require(all(json.dumps(each) == expected for each in found), "valid JSON was read as something else")
    return found[0] is not None


def planner_reply(random: Random) -> bool:
    loop = build_loop(ScriptedChatModel(responses=[_reply(random)]), limits=LoopLimits(max_rounds=1))
    loop.plan_only = True
    return any(record.admitted for record in loop.run("look").rounds)


def trace_file(random: Random) -> bool:
    events = samples.trace(random.choice([1, 2, 3]))
    if random.random() < 0.003:
        events = samples.nested_trace(1100)
    _retie(events, random)
    # Most damage makes a line unreadable, which would keep it from all that is built on the reader.
    match random.randrange(3):
        case 0:
            events = mutated(events, random)
        case 1:
            push_to_extremes(events, random)
        case _:
            for event in random.sample([each for each in events if "state_delta" in each], 3):
                event["state_delta"] = mutated(event["state_delta"], random)
    TRACE.write_bytes(damaged("".join(f"{spelled(event)}\n" for event in events).encode(), random))

    for name, *run_ids in random.sample(_TRACE_COMMANDS, 3):
        flags = ["--skip-bad-lines"] if random.random() < 0.8 else []
        command(name, str(TRACE), *run_ids, *flags, as_json=random.random() < 0.5)
    lenient = TailRecorder(TRACE).read_events()
    try:
        strict = load_events(TRACE)
    except TraceReadError:
        return False
    require(len(lenient) <= len(strict), "the lenient reader made up an event")
    for read in TRACE_READERS.values():
        with suppress(ReplayError):
            read()
    return True


def topology_file(random: Random) -> bool:
    toml = random.random() < 0.5
    path = Path("graph.toml" if toml else "graph.json")
    path.write_bytes(fuzzed_file(samples.topology(3), random, toml=toml))
    return _succeeds(random, "run", str(path), "--check-only", "--trace", _new_trace())


def plan_file(random: Random) -> bool:
    Path("plan.json").write_bytes(_pinned(samples.saved_plan(3), random, toml=False))
    _new_trace()
    return _succeeds(random, "go", "plan.json")


def settings_file(random: Random) -> bool:
    sample = random.choice([samples.settings(), {"grapharc": samples.settings()}])
    Path("graph.json").write_text(spelled(samples.topology(3)))
    arguments = random.choice([["run", "graph.json"], ["plan", "look", "--scripted"]])
    path = Path("grapharc.toml")
    path.write_bytes(_pinned(sample, random, toml=True))
    try:
        return _succeeds(random, *arguments, "--registry", DEFAULT_REGISTRY, "--trace", _new_trace())
    finally:
        path.unlink()


def names_nothing_else(content: bytes, *, toml: bool) -> bool:
    """Whether a file leaves the registry and the model alone. Any other name would be imported or called."""
    try:
        text = content.decode("utf-8-sig")
        document = tomllib.loads(text) if toml else json.loads(text)
    except (ValueError, RecursionError):
        return True
    tables = [document, document.get("grapharc")] if isinstance(document, dict) else []
    return all(
        table.get("registry", DEFAULT_REGISTRY) == DEFAULT_REGISTRY
        and table.get("model") is table.get("reviewer_model") is None
        for table in tables
        if isinstance(table, dict)
    )


def _pinned(sample: samples.Json, random: Random, *, toml: bool) -> bytes:
    while True:
        content = fuzzed_file(sample, random, toml=toml)
        if names_nothing_else(content, toml=toml):
            return content


def _reply(random: Random) -> str:
    text = random.choice(_WRAPPINGS) % spelled(mutated(samples.topology(3), random))
    return damaged(text.encode(), random).decode(errors="surrogateescape")


def _retie(events: list[Any], random: Random) -> None:
    """Point steps and parents at one another, so that they repeat, dangle and form cycles."""
    for event in random.sample(events, random.choice([0, 0, 2, 6])):
        event["step"] = random.randrange(4)
        if event["phase"] == "start":
            event["state_delta"] = {"parent_step": random.randrange(4)}
        elif event["phase"] == "topology":
            event["graph"] = random.choice(["g", "g/n0", "g/n0/x", "g/n1"])
            event["state_delta"]["parent"] = random.choice(["n0", "n0/x", "n1", "__start__"])
    if random.random() < 0.1:
        random.shuffle(events)


def _new_trace() -> str:
    TRACE.unlink(missing_ok=True)
    return str(TRACE)


def _succeeds(random: Random, *arguments: str) -> bool:
    return command(*arguments, as_json=random.random() < 0.5) == 0


# Each case, and how many times a round runs it: the cheap ones more often.
TARGETS: dict[str, tuple[Callable[[Random], bool], int]] = {
    "extract_json": (json_in_text, 5),
    "reply": (planner_reply, 1),
    "trace": (trace_file, 2),
    "topology": (topology_file, 1),
    "plan": (plan_file, 1),
    "settings": (settings_file, 1),
}
