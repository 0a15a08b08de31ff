"""Random nests of subgraphs, and the state that folding their nodes' writes by hand gives."""

import operator
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from types import SimpleNamespace
from typing import Annotated

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages, push_message
from langgraph.types import Command, Overwrite, interrupt

from grapharc import START, GraphARC, GraphARCState


def last_four(old, new):
    return (old + new)[-4:]


def by_id(old, new):
    return list({ticket["id"]: ticket for ticket in [*old, *new]}.values())


def doubling(old, new):
    """Neither associative nor commutative."""
    return (2 * old + new) % 1_000_003


REDUCERS = {
    "log": operator.add,
    "recent": last_four,
    "tickets": by_id,
    "digest": doubling,
    "messages": add_messages,
}


class Inner(GraphARCState):
    log: Annotated[list[str], operator.add] = []
    recent: Annotated[list[str], last_four] = []
    tickets: Annotated[list[dict], by_id] = []
    digest: Annotated[int, doubling] = 0
    messages: Annotated[list[AnyMessage], add_messages] = []
    text: str = ""
    # Only the outermost graph reduces the first, and only it does not reduce the second.
    notes: list[str] = []
    steps: Annotated[list[str], operator.add] = []


class Outer(Inner):
    notes: Annotated[list[str], operator.add] = []
    steps: list[str] = []


def given():
    return {
        "log": ["in"],
        "recent": ["1", "2", "3", "4"],
        "tickets": [{"id": name, "by": "in"} for name in "xyz"],
        "digest": 1,
        "messages": [HumanMessage(name, id=name) for name in ("old", "question")],
        "text": "old",
        "notes": ["in"],
        "steps": ["in"],
    }


# By name, the field that a kind of write goes to, and its value for a tag and a state.
# The first kinds may run beside each other.
SHARED = {
    "log": ("log", lambda tag, state: [tag]),
    "same item": ("log", lambda tag, state: ["in"]),
    "recent": ("recent", lambda tag, state: [tag]),
    "ticket": ("tickets", lambda tag, state: [{"id": "xyz"[sum(map(ord, tag)) % 3], "by": tag}]),
    "digest": ("digest", lambda tag, state: sum(map(ord, tag))),
    "message": ("messages", lambda tag, state: [AIMessage(tag)]),
    "edit": ("messages", lambda tag, state: [AIMessage(tag, id="old")]),
    "steps": ("steps", lambda tag, state: [tag]),
}
LONE = {
    "text": ("text", lambda tag, state: tag),
    "same text": ("text", lambda tag, state: state.text),
    "notes": ("notes", lambda tag, state: [*state.notes, tag]),
    "new log": ("log", lambda tag, state: Overwrite([tag])),
    "new digest": ("digest", lambda tag, state: Overwrite(len(tag))),
    "new messages": ("messages", lambda tag, state: Overwrite([AIMessage(tag)])),
    "remove": ("messages", lambda tag, state: [RemoveMessage(id=one.id) for one in state.messages[:1]]),
    "summarise": (
        "messages",
        lambda tag, state: [RemoveMessage(id=REMOVE_ALL_MESSAGES), AIMessage(tag), *state.messages[-1:]],
    ),
}


class Flaky(Exception):
    pass


@dataclass
class Leaf:
    name: str
    kinds: list[str]
    # "ask", "fail", "push" or "command".
    habit: str | None = None
    # With any, it is a fan-out worker.
    workers: int = 0

    def update(self, tag, state):
        return {name: write(tag, state) for name, write in map((SHARED | LONE).get, self.kinds)}

    def tags(self):
        return [f"{self.name}.{number}" for number in range(self.workers)] or [self.name]


@dataclass
class Nest:
    name: str
    # The nodes of each step, by name.
    steps: list[list["Leaf | Nest"]]
    strict: bool
    is_stored: bool = True
    pause_before: list[str] = field(default_factory=list)
    workers = 0


def random_nest(rng):
    """The outermost graph, which has one subgraph between two siblings."""
    numbers = count()

    def leaf(is_lone, is_stored):
        kinds = rng.sample(sorted(SHARED | LONE if is_lone else SHARED), rng.randint(0, 4))
        habit = rng.choice([None, None, "push", "command", *["ask"] * is_stored, *["fail"] * is_lone])
        workers = 0 if is_lone or habit == "ask" else rng.choice([0, 0, 2])
        return Leaf(f"n{next(numbers):03}", kinds, habit, workers)

    def nest(depth, is_lone, is_stored):
        name, steps = f"n{next(numbers):03}", []
        is_stored &= rng.random() < 0.9
        for _ in range(rng.randint(1, 3)):
            width = rng.choice([1, 1, 2, 3])
            lone = is_lone and width == 1
            steps.append(
                [
                    nest(depth + 1, lone, is_stored)
                    if depth < 3 and rng.random() < 0.25
                    else leaf(lone, is_stored)
                    for _ in range(width)
                ]
            )
        pauses = [steps[-1][0].name] if is_stored and is_lone and rng.random() < 0.2 else []
        return Nest(name, steps, rng.random() < 0.3, is_stored, pauses)

    def sibling(name):
        return Leaf(name, rng.sample(["log", "recent", "ticket", "digest", "message"], 3))

    return Nest("top", [[sibling("a"), nest(1, True, True), sibling("z")]], rng.random() < 0.3)


def build(nest, engine_of, failed, saver=None):
    """`engine_of` picks each graph's engine. `failed` has the nodes that have had their one failure."""
    is_top = nest.name == "top"
    graph = GraphARC(Outer if is_top else Inner, name=nest.name, strict=nest.strict)
    source = START
    for number, step in enumerate(nest.steps):
        join = f"join{number}"
        graph.add_node(join, lambda state: None, writes=())
        for node in step:
            if isinstance(node, Nest):
                graph.add_subgraph(node.name, build(node, engine_of, failed), writes=Inner.model_fields)
            else:
                graph.add_node(node.name, _body(node, failed), writes=Inner.model_fields)
            if not node.workers:
                graph.add_edge(source, node.name)
            graph.add_edge(node.name, join)
        if sends := [(node.name, {"tag": tag}) for node in step if node.workers for tag in node.tags()]:
            graph.add_fanout_edge(source, lambda state, *, sends=sends: sends)
        source = join
    saver = saver if is_top else None if nest.is_stored else False
    return graph.compile(saver, engine=engine_of(), interrupt_before=nest.pause_before or None)


def _body(leaf, failed):
    def body(state):
        tag = state["tag"] if leaf.workers else leaf.name
        if leaf.habit == "ask":
            interrupt(tag)
        if leaf.habit == "fail" and tag not in failed:
            failed.add(tag)
            raise Flaky(tag)
        if leaf.habit == "push":
            push_message(_pushed(tag))
        update = leaf.update(tag, state)
        return Command(update=update) if leaf.habit == "command" else update

    return body


def _pushed(tag):
    return AIMessage(f"pushed by {tag}", id=tag)


def expected(top):
    """The final state, by the rules that the manual gives, with no graph run."""
    state = given()
    before, child, after = top.steps[0]
    final, made = _folded(child, state)
    handed = [(name, write) for name, write in made if name in REDUCERS]
    if written := {name for name, _ in made} - REDUCERS.keys():
        final["notes"] = final["notes"][len(state["notes"]) :]
        handed += [(name, final[name]) for name in written]
    reducers = REDUCERS | {"notes": operator.add}
    return _applied(state, [_writes_of(before, state), handed, _writes_of(after, state)], reducers)[0]


def _folded(nest, state):
    """The state that a child ends with, and the writes that took effect."""
    made = []
    for step in nest.steps:
        # Writes land by name, and those of workers last.
        ordered = sorted(step, key=lambda node: (bool(node.workers), node.name))
        tasks = [_writes_of(node, state) for node in ordered]
        state, landed = _applied(state, tasks, REDUCERS | {"steps": operator.add})
        made += landed
    return state, made


def _writes_of(node, state):
    if isinstance(node, Nest):
        return _folded(node, state)[1]
    writes = []
    for tag in node.tags():
        update = node.update(tag, SimpleNamespace(**state))
        if node.habit == "push" and not isinstance(update.get("messages"), Overwrite):
            writes.append(("messages", [_pushed(tag)]))
        writes += update.items()
    return writes


def _applied(state, tasks, reducers):
    """One step. A task that overwrites a field voids what the other tasks write to it."""
    state, landed = dict(state), []
    for name in state:
        by_task = [[write for key, write in task if key == name] for task in tasks]
        overwriting = [writes for writes in by_task if any(isinstance(one, Overwrite) for one in writes)]
        for write in reduce(operator.add, overwriting or by_task, []):
            landed.append((name, write))
            if isinstance(write, Overwrite):
                state[name] = add_messages([], write.value) if name == "messages" else write.value
            else:
                state[name] = reducers[name](state[name], write) if name in reducers else write
    return state, landed
