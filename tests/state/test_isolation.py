"""Stored state changes through declared writes, and in no other way."""

import dataclasses
import operator
import threading
from typing import Annotated, Any

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    create_model,
    field_validator,
    model_validator,
)

from grapharc import START, GraphARC, GraphARCState
from grapharc.checkpoint import open_saver
from grapharc.runtime.graph import END, StateTypeError
from tests.support.graphs import chain, endings, fan_out, idle

pytestmark = pytest.mark.usefixtures("engine")


def scribble(value):
    """Empty every dict named `secret` that can be reached from `value`."""
    if isinstance(value, dict):
        value.get("secret", {}).clear()
        value = list(value.values())
    if isinstance(value, list | tuple):
        for part in value:
            scribble(part)
    elif hasattr(value, "box"):
        scribble(value.box)


def secret():
    return {"secret": {"kept": True}}


def test_a_node_changes_neither_state_nor_the_callers_input(driver):
    given = {"box": secret()}
    assert driver.invoke(chain(driver.node(scribble), idle).compile(), given)["box"] == secret()
    assert given == {"box": secret()}


def test_the_caller_cannot_change_state_through_its_input(driver):
    given = {"box": secret()}
    assert driver.invoke(chain(lambda state: scribble(given)).compile(), given)["box"] == secret()


def test_a_node_cannot_change_state_through_what_it_returned(driver):
    held = secret()
    graph = chain(driver.node(lambda state: {"box": held}), lambda state: scribble(held)).compile()
    assert driver.invoke(graph, {})["box"] == secret()


@pytest.mark.parametrize(
    ("annotation", "make"),
    [
        (list[int], lambda: [1]),
        (set[str] | None, lambda: {"a"}),
        (dict[str, float], lambda: {"a": 1.0}),
        (list[Any], lambda: [[1]]),
        (dict[str, Any], lambda: {"a": [1]}),
        *((scalar, lambda scalar=scalar: type("Sub", (scalar,), {})(1)) for scalar in (int, float, str)),
    ],
)
def test_no_write_is_stored_as_the_object_that_was_returned(annotation, make):
    held = make()
    schema = create_model("Flat", value=(annotation, None))
    stored = chain(lambda state: {"value": held}, schema=schema).compile().invoke({})["value"]
    assert stored == held
    assert stored is not held
    if isinstance(held, list | dict):
        inner = 0 if isinstance(held, list) else "a"
        assert not isinstance(held[inner], list) or stored[inner] is not held[inner]


def test_routers_and_dispatchers_get_copies(driver):
    graph = chain(idle).add_conditional_edge("a", driver.node(lambda state: scribble(state)), {None: END})
    graph.add_fanout_edge("a", lambda state: scribble(state) or [])
    assert driver.invoke(graph.compile(), {"box": secret()})["box"] == secret()


@pytest.mark.parametrize(
    ("options", "checkpointed"),
    [
        ({"stream_mode": "updates"}, False),
        ({"stream_mode": "values"}, False),
        ({"stream_mode": ["updates", "values"]}, False),
        ({"stream_mode": ("tasks", "checkpoints", "debug")}, True),
        ({"stream_mode": ["checkpoints", "debug"], "subgraphs": True}, True),
        ({"stream_mode": "values", "version": "v2"}, True),
    ],
)
def test_a_streamed_chunk_is_a_copy(driver, options, checkpointed):
    seen = []
    graph = chain(lambda state: {"box": secret()}, idle, lambda state: seen.append(state.box))
    assert driver.stream(graph.compile(InMemorySaver() if checkpointed else None), {}, scribble, **options)
    assert seen == [secret()]


def test_a_streamed_event_is_a_copy(run_async):
    seen = []

    async def consume():
        graph = chain(
            lambda state: {"box": secret()}, idle, idle, lambda state: seen.append(state.box)
        ).compile()
        async for event in graph.astream_events({}):
            scribble(event["data"])

    run_async(consume())
    assert seen == [secret()]


def extend_first(old, new):
    if old:
        old[0].extend(new[0])
        return old
    return new


@pytest.mark.parametrize(
    ("reducer", "expected"), [(operator.iadd, [["in"], ["a"]]), (extend_first, [["in", "a"]])]
)
def test_an_in_place_reducer_applies_once(driver, reducer, expected):
    class Logged(GraphARCState):
        log: Annotated[list[list[str]], reducer] = []

    graph = chain(lambda state: {"log": [["a"]]}, schema=Logged).add_conditional_edge("a", idle, {None: END})
    given = [["in"]]
    chunks = driver.stream(graph.compile(), {"log": given}, stream_mode="values")
    assert chunks == [{"log": [["in"]]}, {"log": expected}]
    assert given == [["in"]]


def test_a_reducer_recognises_its_sentinel():
    clear = object()

    class Clearable(GraphARCState):
        items: Annotated[list[Any], lambda old, new: [] if new is clear else old + new] = []

    assert chain(lambda state: {"items": clear}, schema=Clearable).compile().invoke({"items": [1]}) == {
        "items": []
    }


def test_what_cannot_be_copied_can_be_stored_routed_on_and_streamed(driver):
    lock = threading.Lock()
    graph = chain(lambda state: {"box": lock, "log": ["a"]})
    graph.add_conditional_edge("a", lambda state: state.box is lock, {True: END})
    assert driver.stream(graph.compile(), {}, stream_mode="values")[-1] == {"box": lock, "log": ["a"]}


def test_a_node_is_refused_what_cannot_be_copied(driver, trace):
    with pytest.raises(StateTypeError, match=r"node 'a' .* box\.pool\.1:") as caught:
        driver.invoke(
            chain(driver.node(lambda state: {"n": len(state.box)}), trace=trace).compile(),
            {"box": {"pool": [0, threading.Lock()]}},
        )
    assert isinstance(caught.value.__cause__, TypeError)
    assert [event.error for event in endings(trace)] == [str(caught.value)]
    with pytest.raises(StateTypeError, match=r"node 'w' .*its input"):
        driver.invoke(fan_out(idle, [threading.Lock()]).compile(), {})


def test_a_routers_edit_stays_its_own_beside_what_cannot_be_copied(driver):
    class Job(GraphARCState):
        todo: list[str] = []
        handle: Any = None

    def route(job):
        job.todo[0] = repr(job)

    seen, todo = [], [str(number) for number in range(40)]
    graph = chain(lambda job: {"handle": threading.Lock()}, lambda job: seen.extend(job.todo), schema=Job)
    driver.invoke(graph.add_conditional_edge("a", route, {None: END}).compile(), {"todo": todo})
    assert seen == todo


def marked(value):
    """Edits whatever a validator is handed."""
    lines = value["lines"] if isinstance(value, dict) else getattr(value, "lines", value)
    lines[0]["marks"].append("validated")
    return value


Lines = list[dict[str, Any]]


class ByModelValidator(GraphARCState):
    lines: Lines = []
    mark = model_validator(mode="after")(marked)


class ByEarlyModelValidator(GraphARCState):
    lines: Lines = []
    mark = model_validator(mode="before")(marked)


class ByPostInit(GraphARCState):
    lines: Lines = []

    def model_post_init(self, context):
        marked(self)


class ByInit(GraphARCState):
    lines: Lines = []

    def __init__(self, **values):
        super().__init__(**marked(values))


class ByFieldValidator(GraphARCState):
    lines: Annotated[Lines, BeforeValidator(marked)] = []


class ByItemValidator(GraphARCState):
    lines: list[Annotated[dict[str, Any], AfterValidator(lambda line: marked([line])[0])]] = []


class ByAnotherFieldsValidator(GraphARCState):
    lines: Lines = []
    n: int = 0

    @field_validator("n")
    @classmethod
    def mark(cls, n, info):
        marked(info.data)
        return n


class MarkedLine(BaseModel):
    marks: Any

    def model_post_init(self, context):
        self.marks.append("validated")

    def __getitem__(self, name):
        return getattr(self, name)


class ByNestedModel(GraphARCState):
    lines: list[MarkedLine] = []


@dataclasses.dataclass
class ByDataclass:
    lines: Lines

    def __post_init__(self):
        marked(self)


class Unmarked(GraphARCState):
    lines: Lines = []


@pytest.mark.parametrize("length", [1, 20])
@pytest.mark.parametrize(
    "view",
    [
        *(ByModelValidator, ByEarlyModelValidator, ByPostInit, ByInit, ByFieldValidator),
        *(ByItemValidator, ByAnotherFieldsValidator, ByNestedModel, ByDataclass),
    ],
)
def test_the_code_of_a_class_runs_on_copies(view, length):
    class Stored(Unmarked):
        n: int = 0

    def by_field(state):
        seen.append(state.lines[0]["marks"])

    seen, graph = [], GraphARC(Stored, name="g").add_edge(START, "a").add_edge("a", "b").add_edge("b", "c")
    for name, node in zip("abc", (by_field, lambda state: by_field(state), idle), strict=True):
        graph.add_node(name, node, writes=(), input_schema=view).add_conditional_edge(
            name, by_field, {None: END}
        )
    given = {"lines": [{"marks": []} for _ in range(length)], "n": 1}
    assert graph.compile().invoke(given)["lines"] == [{"marks": []}] * length
    assert seen == [["validated"]] * 5


def test_strict_states_post_init_runs_on_copies():
    def stored_after(*nodes):
        return chain(*nodes, schema=ByPostInit, strict=True).compile().invoke({"lines": [{"marks": []}]})

    assert stored_after(idle, idle, idle) == stored_after(idle)


def test_what_a_validator_hands_out_is_copied_too():
    usual = ["search"]

    class Agent(GraphARCState):
        tools: Annotated[list[str], AfterValidator(lambda tools: tools or usual)] = []

    chain(lambda agent: agent.tools.append("edit"), schema=Agent).compile().invoke({"tools": []})
    assert usual == ["search"]


def test_deep_input_runs():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert chain(lambda state: {"n": len(state.box)}).compile().invoke({"box": deep})["n"] == 1


class Drafts(GraphARCState):
    drafts: list[dict[str, list[str]]] = []


@pytest.mark.parametrize("reads_by_name", [True, False])
def test_the_copy_that_a_stored_run_leaves_shows_the_next_run_nothing_of_it(driver, reads_by_name):
    def scribble(drafts):
        seen.append(repr(drafts))
        drafts[0]["lines"].append("scribbled")
        drafts[0]["added"] = []
        kept.append(drafts[1])

    def drafts_of(user):
        return [{"lines": [f"{user} {number}"]} for number in range(2)]

    seen, kept, users = [], [], ["ada", "bob", "cy"]
    node = (lambda state: scribble(state.drafts)) if reads_by_name else lambda s: scribble(dict(s)["drafts"])
    builder = GraphARC(Drafts, name="g").add_node("a", node, writes=set()).add_edge(START, "a")
    with open_saver(":memory:") as saver:
        graph = builder.compile(saver)
        for user in users:
            assert driver.invoke(graph, {"drafts": drafts_of(user)}, thread_id=user)["drafts"] == drafts_of(
                user
            )
    assert seen == [repr(drafts_of(user)) for user in users]
    assert kept == [drafts_of(user)[1] for user in users]
