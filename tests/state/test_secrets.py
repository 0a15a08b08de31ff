import dataclasses
import operator
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated, Any, Generic, NamedTuple, NotRequired, TypeVar

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import StateGraph
from langgraph.types import CachePolicy
from pydantic import (
    BaseModel,
    Field,
    SecretStr,
    ValidationError,
    computed_field,
    field_serializer,
    field_validator,
    model_validator,
)
from typing_extensions import TypedDict

import grapharc
from grapharc import (
    END,
    START,
    Command,
    GraphARC,
    GraphARCState,
    Overwrite,
    Redacted,
    Send,
    StateTypeError,
    TraceRecorder,
    interrupt,
)
from grapharc.checkpoint import UnstorableValueError, open_saver
from grapharc.observe import replay
from tests.support.leaks import MARK, assert_hidden
from tests.support.loops import chain, make_loop

MASK = "**********"
T = TypeVar("T")


class Login(BaseModel):
    user: str = "gardener"
    token: Annotated[str, Redacted] = ""
    backup: "Login | None" = None


class State(GraphARCState):
    count: int = 0
    token: Annotated[str, Redacted] = ""
    pin: Annotated[int, Redacted] = 0
    password: SecretStr | None = None
    login: Login | None = None
    keys: Annotated[list[str], operator.add, Redacted] = []
    vault: Annotated[dict[str, Any], Redacted] = {}
    anything: Any = None


class Open(GraphARCState):
    count: int = 0
    token: str = ""
    anything: Any = None


def one_node(body, trace, state=State, *, strict=False, **options):
    graph = GraphARC(state, name="g", trace=trace, strict=strict)
    return graph.add_node("n", body, writes=set(state.model_fields), **options).add_edge(START, "n")


def adopted(state, body, **options):
    return grapharc.compile(StateGraph(state).add_node("n", body).add_edge(START, "n"), **options)


def written(trace):
    return [event.state_delta for event in trace.read_events() if event.phase == "end"]


def raised(kind, trace, call, *args, **options):
    with pytest.raises(kind) as caught:
        call(*args, **options)
    assert_hidden(trace, caught.value)
    return caught.value


@pytest.fixture(params=[False, True], ids=["lax", "strict"])
def strict(request):
    return request.param


def test_the_trace_has_masks_and_the_state_has_the_values(engine, either_driver, strict, trace):
    update = {"count": 1, "token": MARK, "login": {"user": "ann", "token": MARK}, "keys": [MARK]}
    graph = one_node(either_driver.node(lambda state: update), trace, strict=strict)
    graph = graph.compile(checkpointer=InMemorySaver())
    result = either_driver.invoke(graph, {"keys": ["first"]}, thread_id="t")
    assert (result["token"], result["login"].token, result["keys"]) == (MARK, MARK, ["first", MARK])
    assert graph.get_state("t").values["token"] == MARK
    [delta] = written(trace)
    assert (delta["count"], delta["token"], delta["keys"]) == (1, MASK, MASK)
    assert (delta["login"]["user"], delta["login"]["token"]) == ("ann", MASK)


def test_a_replay_merges_masked_writes(trace):
    graph = one_node(lambda state: {"keys": Overwrite([MARK])}, trace)
    graph.add_node("m", lambda state: {"keys": [MARK]}, writes={"keys"}).add_edge("n", "m")
    graph.compile().invoke({}, run_id="r")
    assert_hidden(trace)
    assert replay(trace, "r").replay_state(reducers={"keys": operator.or_}) == {"keys": MASK}


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("marks", [(operator.add, Redacted), (Redacted, operator.add)])
def test_a_stategraph_keeps_its_reducer(engine, trace, marks, is_compiled):
    class Typed(TypedDict):
        keys: NotRequired[Annotated[list[str], *marks]]

    builder = StateGraph(Typed).add_edge(START, "n")
    builder.add_node("n", lambda state: [Command(update={"keys": [MARK]}), Command(update={"keys": ["c"]})])
    graph = grapharc.compile(builder.compile() if is_compiled else builder, trace=trace)
    assert graph.invoke({"keys": ["a"]}) == {"keys": ["a", MARK, "c"]}
    assert written(trace) == [{"keys": {"__writes__": [MASK, MASK]}}]


@dataclasses.dataclass
class Box(Generic[T]):
    content: T
    inner: "Box[list[T]] | None" = None


@dataclasses.dataclass
class Card:
    holder: str
    number: "Annotated[Unimported, Redacted]"  # noqa: F821


class Pair(NamedTuple):
    name: str
    token: Annotated[str, Redacted]


class Revealing(BaseModel):
    user: str = "gardener"
    password: SecretStr
    token: Annotated[str, Redacted] = MARK

    @field_serializer("password")
    def _reveal(self, value):
        return value.get_secret_value()

    @computed_field
    def header(self) -> str:
        return f"Bearer {self.token}"


class Holder(BaseModel):
    content: Any


@pytest.mark.parametrize(
    "value",
    [
        Login(backup=Login(token=MARK)),
        Holder(content=[{"k": Login(token=MARK)}]),
        Box(Login(token=MARK)),
        Card("gardener", MARK),
        Pair("gardener", MARK),
        Holder(content=Pair("gardener", MARK)),
        {Pair("gardener", MARK): 1},
        frozenset({Pair("gardener", MARK)}),
        Revealing(password=MARK),
        SimpleNamespace(login=Login(token=MARK)),
        Send("n", Login(token=MARK)),
        ValueError(Login(token=MARK)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_instance_is_masked_in_a_field_that_declares_nothing(trace, value):
    one_node(lambda state: {"anything": value}, trace, Open).compile().invoke({})
    assert_hidden(trace)
    assert "gardener" in trace.path.read_text()
    raised(StateTypeError, trace, one_node(lambda state: {"count": value}, trace, Open).compile().invoke, {})


def test_a_generic_class_and_a_cycle(trace):
    class Typed(TypedDict):
        box: Box[SecretStr]
        login: Login

    login = Login(token=MARK)
    login.backup = login
    adopted(Typed, lambda state: {"box": Box(MARK, Box([MARK])), "login": login}, trace=trace).invoke({})
    assert_hidden(trace)
    assert written(trace)[0]["login"]["user"] == "gardener"


def test_text_in_a_secret_field_of_an_instance_causes_no_warning(trace, recwarn):
    class Account(BaseModel):
        password: SecretStr
        age: Annotated[int, Redacted] = 1

    one_node(lambda s: {"anything": Account.model_construct(password=MARK)}, trace, Open).compile().invoke({})
    assert written(trace) == [{"anything": {"password": MASK, "age": MASK}}]
    assert not recwarn.list


@pytest.mark.parametrize("update", [{"pin": MARK}, {"login": {"user": 1, "token": MARK}}, {"login": MARK}])
def test_a_refused_value_is_not_quoted(engine, strict, trace, update):
    graph = one_node(lambda state: update, trace, strict=strict).compile(checkpointer=InMemorySaver())
    [name] = update
    assert name in str(raised(StateTypeError, trace, graph.invoke, {}, thread_id="t"))
    assert name in str(raised(StateTypeError, trace, graph.update_state, "t", update))
    assert raised(ValidationError, trace, graph.invoke, update).errors()[0]["loc"][0] == name
    raised(InvalidUpdateError, trace, graph.invoke, list(update.items()))


def test_a_refused_value_of_another_field_is_still_quoted(strict, trace):
    graph = one_node(lambda state: None, trace, strict=strict).compile()
    error = raised(ValidationError, trace, graph.invoke, {"count": "many", "pin": MARK})
    assert [line["input"] for line in error.errors()] == ["many", MASK]


class Checked(BaseModel):
    token: Annotated[str, Redacted] = Field("", alias="apiToken")
    count: int = 0

    @field_validator("token")
    @classmethod
    def _prefixed(cls, value):
        if value.startswith("old"):
            raise ValueError(f"{value!r} has expired")
        return value

    @model_validator(mode="after")
    def _small(self):
        if self.count > 5:
            raise ValueError(f"too many in {self}")
        return self


@pytest.mark.parametrize(
    ("update", "reason"), [({"token": f"old'\"\\{MARK}"}, "has expired"), ({"count": 6}, "too many")]
)
def test_a_validators_message_is_masked(engine, strict, trace, update, reason):
    graph = one_node(lambda state: update, trace, Checked, strict=strict)
    graph.add_conditional_edge("n", lambda state: END, {END: END})
    kind = StateTypeError if strict else ValidationError
    assert reason in str(raised(kind, trace, graph.compile().invoke, {"apiToken": MARK}))


def test_stored_state_that_fails_a_check(engine, strict, trace):
    saver = InMemorySaver()
    one_node(lambda s: {"token": MARK, "count": 6}, None, Open).compile(checkpointer=saver).invoke(
        {}, thread_id="t"
    )
    graph = one_node(lambda state: None, trace, Checked, strict=strict).compile(checkpointer=saver)
    assert "too many" in str(
        raised((StateTypeError, ValidationError), trace, graph.invoke, {}, thread_id="t")
    )


def test_a_stategraphs_edit_that_its_router_cannot_read(trace):
    class Needy(BaseModel):
        token: Annotated[str, Redacted]
        count: int

    builder = StateGraph(Needy).add_node("n", lambda state: None).add_edge(START, "n")
    graph = grapharc.compile(builder.add_conditional_edges("n", lambda s: END), checkpointer=InMemorySaver())
    raised(
        ValidationError, trace, graph.update_state, {"configurable": {"thread_id": "t"}}, {"token": MARK}, "n"
    )


def test_the_savers_refusal_names_no_key(engine, trace):
    vault = {MARK: lambda: None}
    with open_saver(":memory:") as saver:
        graph = one_node(lambda state: {"vault": vault}, trace).compile(checkpointer=saver)
        assert "vault" in str(raised(UnstorableValueError, trace, graph.invoke, {}, thread_id="a"))
        raised(UnstorableValueError, trace, graph.invoke, {"vault": vault}, thread_id="b")
        raised(UnstorableValueError, trace, graph.update_state, "c", {"vault": vault}, as_node="n")


def test_a_value_that_cannot_be_copied_names_no_key(engine, trace):
    graph = one_node(lambda state: print(state), trace).compile()
    assert "vault" in str(raised(StateTypeError, trace, graph.invoke, {"vault": {MARK: threading.Lock()}}))


def fail(state):
    raise ValueError(f"bad {state} {state.password.get_secret_value()} {state.token[:14]}...")


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_nodes_own_error_is_masked_on_every_trace_but_raised_as_it_is(
    engine, either_driver, trace, is_remote
):
    with ThreadPoolExecutor(1) as pool:
        child = one_node(fail, None, executor=pool if is_remote else None).compile()
        given = {"token": f"{MARK} and more", "password": "quince"}
        parent = GraphARC(Open, name="p", trace=trace)
        parent.add_subgraph("c", child, writes={"count"}, input=lambda state: given).add_edge(START, "c")
        with pytest.raises(ValueError, match=MARK):
            either_driver.invoke(parent.compile(), {})
    assert_hidden(trace)
    assert ["bad count=0" in event.error for event in trace.read_events() if event.error] == [True, True]


def test_an_assignment_that_a_node_gets_wrong(engine, trace):
    graph = one_node(lambda state: setattr(state, "pin", MARK), trace).compile()
    raised(ValidationError, trace, graph.invoke, {})


@pytest.mark.parametrize(("outer", "inner"), [(State, Open), (Open, State)])
def test_a_mark_on_either_side_of_a_subgraph_holds_for_both(engine, trace, outer, inner):
    child = one_node(lambda state: {"token": MARK}, None, inner).compile(checkpointer=False)
    parent = GraphARC(outer, name="p", trace=trace).add_subgraph("c", child, writes={"token"})
    assert parent.add_edge(START, "c").compile().invoke({})["token"] == MARK
    assert written(trace) == [{"token": MASK}] * 2

    plain = StateGraph(inner).add_node("n", lambda state: {"token": MARK}).add_edge(START, "n").compile()
    assert adopted(outer, plain, trace=trace).invoke({})["token"] == MARK
    assert_hidden(trace)


def test_a_cached_write(engine, strict, trace):
    graph = one_node(lambda s: {"token": MARK}, trace, strict=strict, cache_policy=CachePolicy()).compile(
        cache=InMemoryCache()
    )
    assert [graph.invoke({})["token"] for _ in range(2)] == [MARK, MARK]
    assert written(trace) == [{"token": MASK}] * 2
    assert '"cached": true' in trace.path.read_text()


@pytest.mark.parametrize(
    "dispatch",
    [
        lambda state: [("w", {"token": "a quince"})],
        lambda state: [Login(token="a quince")],
        lambda state: Send("w", Login(token="a quince")),
        lambda state: [("w", {"token": state.token}, 3)],
        lambda state: [(state.token, Login())],
    ],
)
def test_a_refused_payload(engine, trace, dispatch):
    graph = one_node(lambda state: None, trace).add_node(
        "w", lambda login: None, writes=(), input_schema=Login
    )
    raised(
        grapharc.GraphARCError,
        trace,
        graph.add_fanout_edge("n", dispatch).compile().invoke,
        {"token": MARK * 20},
    )


def test_a_planners_events(trace):
    loop = make_loop(chain("fail"), schema=State, bodies={"fail": fail}, trace=trace)
    result = loop.run("goal", {"token": f"{MARK} and more", "password": "quince"})
    assert "bad count=0" in result.detail
    assert_hidden(trace, RuntimeError(result.detail))
    raised(ValidationError, trace, loop.run, "goal", {"pin": MARK})


def test_a_result_that_a_stategraph_cannot_read(engine, trace):
    graph = adopted(State, lambda state: [state.token], trace=trace)
    raised(InvalidUpdateError, trace, graph.invoke, {"token": MARK})


def test_a_reducers_own_error_is_masked_on_the_trace(engine, trace):
    def refuse(current, write):
        raise LookupError(f"no room for {write}")

    class Reduced(BaseModel):
        keys: Annotated[list[str], refuse, Redacted] = []

    child = one_node(lambda state: {"keys": [MARK]}, None, Reduced).compile()
    parent = GraphARC(Open, name="p", trace=trace).add_subgraph("c", child, writes=())
    with pytest.raises(LookupError, match=MARK):
        parent.add_edge(START, "c").compile().invoke({})
    assert_hidden(trace)
    assert "no room for" in trace.path.read_text()


def one_at_most(current, write):
    if len(merged := [*current, *write]) > 1:
        raise LookupError(f"no room for {merged}")
    return merged


def one_in_all(current, writes):
    return one_at_most(current, [key for write in writes for key in write])


class Keyring(TypedDict, total=False):
    count: int
    token: Annotated[str, Redacted]
    keys: Annotated[list[str], Redacted, one_at_most]


class DeltaKeyring(TypedDict):
    keys: Annotated[list[str], Redacted, DeltaChannel(one_in_all)]


@pytest.fixture
def audited(tmp_path):
    return TraceRecorder(tmp_path / "audited.jsonl", audit=True)


@pytest.mark.parametrize("state", [Keyring, DeltaKeyring])
@pytest.mark.parametrize(("given", "write"), [([MARK], ["new"]), (["old"], [MARK]), (["old", MARK], [])])
def test_a_stategraphs_reducer_is_masked_on_the_trace(engine, either_driver, audited, state, given, write):
    with pytest.raises(LookupError, match=MARK):
        either_driver.invoke(adopted(state, lambda _: {"keys": write}, trace=audited), {"keys": given})
    assert_hidden(audited)
    assert "no room for" in audited.read_events()[-1].error


def quotes(value):
    raise LookupError(f"no use for {value}")


@pytest.mark.parametrize("then", [quotes, lambda state: {"keys": ["new"]}], ids=["node", "reducer"])
def test_an_error_in_a_child_that_langgraph_runs(engine, either_driver, audited, then):
    child = StateGraph(Keyring).add_sequence([("get", lambda _: {"keys": [MARK]}), ("use", then)])
    parent = GraphARC(Open, name="p", trace=audited)
    parent.add_subgraph("c", child.add_edge(START, "get").compile(), writes=()).add_edge(START, "c")
    with pytest.raises(LookupError, match=MARK):
        either_driver.invoke(parent.compile(), {})
    assert_hidden(audited)


def test_an_error_that_quotes_a_secret_from_outside_the_state(engine, audited):
    def body(state):
        answer = interrupt("Your password?")
        quotes(answer.get_secret_value())

    graph = one_node(body, audited, Open).compile(InMemorySaver())
    graph.invoke({}, thread_id="t")
    with pytest.raises(LookupError, match=MARK):
        graph.invoke(Command(resume=SecretStr(MARK)), thread_id="t")
    assert_hidden(audited)


def test_a_secret_field_is_known_by_its_name_in_a_question_and_an_answer(engine, either_driver, audited):
    body = either_driver.node(lambda state: interrupt({"ask": "Is it right?", "drafts": [state]}))
    graph = adopted(Keyring, body, checkpointer=InMemorySaver(), trace=audited)
    config, given = {"configurable": {"thread_id": "t"}}, {"count": 1, "token": MARK}
    [asked] = either_driver.invoke(graph, given, config=config)["__interrupt__"]
    assert asked.value["drafts"][0]["token"] == MARK
    assert either_driver.invoke(graph, Command(resume=given | {"count": 2}), config=config)["token"] == MARK
    assert_hidden(audited)
    question, answer = (
        entry["value"] for event in audited.read_events() for entry in event.questions or event.answers or ()
    )
    assert question == {"ask": "Is it right?", "drafts": [{"count": 1, "token": MASK, "keys": MASK}]}
    assert answer == {"count": 2, "token": MASK}


def test_a_question_that_holds_itself(trace):
    question = {"token": MARK}
    question["again"] = [question, question]
    one_node(lambda state: interrupt(question), trace).compile().invoke({})
    assert_hidden(trace)


def test_what_a_stategraph_passes_over_or_cannot_read_may_be_a_secret(engine, audited):
    graph = adopted(Keyring, lambda state: {}, checkpointer=InMemorySaver(), trace=audited)
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({"count": 1, "tokn": MARK}, config)
    assert audited.read_events()[1].state_delta == {"count": 1, "tokn": MASK}
    graph.update_state(config, {"tokn": MARK})
    raised(InvalidUpdateError, audited, graph.update_state, config, [{"token": MARK}])


def test_an_audited_input_edit_question_and_answer(engine, strict, tmp_path):
    trace, secret = TraceRecorder(tmp_path / "t.jsonl", audit=True), {"password": MARK, "keys": [MARK]}
    graph = one_node(lambda state: {"login": interrupt(Login(token=MARK))}, trace, strict=strict)
    graph = graph.compile(checkpointer=InMemorySaver())
    graph.invoke(secret, thread_id="t")
    graph.invoke(Command(resume=Login(token=MARK), update=secret), thread_id="t")
    graph.update_state("t", secret)
    assert_hidden(trace)
    masked = [one.phase for one in trace.read_events() if MASK in one.model_dump_json()]
    assert sorted(masked) == ["edit", "edit", "end", "interrupt", "run_start", "start"]


def test_the_mark_is_itself_after_pickling():
    assert pickle.loads(pickle.dumps(Redacted)) is Redacted is grapharc.observe.Redacted
