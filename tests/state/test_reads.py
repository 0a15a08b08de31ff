"""A function is given copies of the fields that it reads, and cannot tell that the others are missing."""

import functools
import operator
import pickle
import sys
import threading
from typing import Any

import pytest
from pydantic import Field

from grapharc import END, START, GraphARC, GraphARCState
from grapharc._bytecode import attributes_read, only_combines
from tests.support.graphs import State, chain, fail, fan_out, idle


def in_a_closure(state):
    return [state.a + n for n in state.b if any(state.c for _ in range(n))]


async def awaiting(state, ctx):
    await ctx.wait(ctx, state.a)
    return state.b.method()


def generating(state):
    yield from state.a


def shadowed(state):
    return state.a, lambda state: state


class Agent:
    def __call__(self, state):
        return self.other(state.a)

    def method(self, extra, state):
        return extra, state.b


def passed_on_in_a_closure(state):
    return lambda: [print(state) for _ in state.a]


def aliased(state):
    other = state
    return other.a


def rebound(state):
    state = state.a
    return state.b


def assigned(state):
    state.a += 1


def in_a_class_body(state):
    class Holder:
        held = state

    return Holder


def rebound_within(state):
    def inner():
        nonlocal state
        state = None

    return inner


@functools.wraps(generating)
def decorated(*args):
    return generating(*args)


MANY = [f"a{number}" for number in range(300)]


@pytest.mark.parametrize(
    ("fn", "names"),
    [
        (idle, ""),
        (lambda state, n: (n, state.a, state.b[n]), "ab"),
        (in_a_closure, "abc"),
        (awaiting, "ab"),
        (generating, "a"),
        (shadowed, "a"),
        (Agent(), "a"),
        (functools.partial(Agent().method, 1), "b"),
        (eval(f"lambda state: [{', '.join(f'state.{name}' for name in MANY)}]"), MANY),
    ],
)
def test_named_attributes_are_found(fn, names):
    assert attributes_read(fn) == frozenset(names)


@pytest.mark.parametrize(
    "fn",
    [
        *(passed_on_in_a_closure, aliased, rebound, assigned, in_a_class_body, rebound_within, decorated),
        *(print, State, functools.lru_cache(idle)),
        lambda state: state,
        lambda state, other: (state, other.a),
        lambda state, other: (state, state.a),
        lambda state, other: (state if other else other).a + f"{state}",
        lambda state: state["a"],
        lambda state: "{state.a}".format(**locals()),
        lambda state: eval("state.a"),
    ],
)
def test_any_other_use_counts_as_reading_everything(fn):
    assert attributes_read(fn) is None


def in_place(old, new):
    old += new
    return old


def test_a_reducer_is_harmless_only_if_it_stores_nothing_and_calls_only_built_ins():
    harmless = [
        lambda a, b: (a or []) + b,
        lambda a, b: {**a, **b},
        lambda a, b: [*a, *b][-9:],
        lambda a, b: b,
        lambda a, b: list(a) + (b if isinstance(b, (list, tuple)) and len(b) else [b]),
    ]
    others = [
        *(in_place, max),
        lambda a, b: a.extend(b) or a,
        lambda a, b: [a[0] + b[0]],
        lambda a, b: idle(a),
        lambda a, b: list.extend(a, b) or a,
        lambda a, b, join=operator.iadd: join(a, b),
        lambda a, b, *, join=operator.iadd: join(a, b),
        eval("lambda a, b: list(a, b)", {"list": operator.iadd}),
    ]
    assert all(map(only_combines, harmless))
    assert not any(map(only_combines, others))


class Counted:
    def __init__(self, copies):
        self.copies = copies

    def __deepcopy__(self, memo):
        self.copies.append(self)
        return Counted(self.copies)


@pytest.mark.usefixtures("engine")
class TestRuns:
    @pytest.mark.parametrize("strict", [False, True])
    def test_more_steps_make_no_more_copies_of_an_unread_field(self, strict):
        def copies_in(steps):
            copies, graph = [], chain(lambda state: {"n": state.n + 1}, strict=strict)
            graph.add_conditional_edge("a", lambda state: state.n < steps, {True: "a", False: END})
            assert graph.compile().invoke({"box": Counted(copies)})["n"] == steps
            return len(copies)

        assert copies_in(1) == copies_in(6)

    @pytest.mark.parametrize("strict", [False, True])
    @pytest.mark.parametrize("mapper", [None, lambda state: {"n": state.n}])
    def test_nor_does_a_subgraph_that_is_not_given_it(self, strict, mapper):
        class Count(GraphARCState):
            n: int = 0

        def copies_in(steps):
            copies, graph = [], GraphARC(State, name="g", strict=strict).add_edge(START, "a")
            child = chain(lambda state: {"n": state.n + 1}, schema=Count).compile()
            graph.add_subgraph("a", child, writes={"n"}, input=mapper)
            graph.add_conditional_edge("a", lambda state: state.n < steps, {True: "a", False: END})
            assert graph.compile().invoke({"box": Counted(copies)})["n"] == steps
            return len(copies)

        assert copies_in(1) == copies_in(4)

    @pytest.mark.parametrize("given", [{}, {"box": None}])
    @pytest.mark.parametrize("is_worker", [False, True])
    def test_a_subgraph_is_given_a_none_only_if_that_was_set(self, given, is_worker):
        class Boxed(GraphARCState):
            box: Any = "its own"

        seen, graph, payload = [], GraphARC(State, name="g"), State(**given)
        graph.add_subgraph(
            "a", chain(lambda state: seen.append(state.box), schema=Boxed).compile(), writes=()
        )
        graph.add_fanout_edge(START, lambda _: [("a", payload)]) if is_worker else graph.add_edge(START, "a")
        graph.compile().invoke(given)
        assert seen == [given.get("box", "its own")]

    def test_nor_of_one_in_a_payload(self):
        copies = []
        payloads = [State(n=1, box=Counted(copies))] * 3
        result = fan_out(lambda state: {"log": [str(state.n)]}, payloads).compile().invoke({})
        assert (result["log"], copies) == (["1"] * 3, [])

    def test_an_unread_field_need_not_be_copyable(self):
        assert chain(lambda state: {"n": state.n + 1}).compile().invoke({"box": threading.Lock()})["n"] == 1

    def test_each_read_is_of_a_copy_of_its_own(self):
        def edit(state):
            seen.append(repr(state.box))
            kept.append(state.box[len(kept) % 2])
            state.box[0]["n"] += 1
            state.box[1].clear()

        seen, kept, box = [], [], [{"n": 0}, {"n": 0}]
        assert chain(edit, edit, edit, edit).compile().invoke({"box": box})["box"] == box
        assert seen == [repr(box)] * 4
        assert kept == [{"n": 1}, {}] * 2

    def test_fields_share_what_they_shared_in_the_state(self):
        class Pair(GraphARCState):
            left: Any = None
            right: Any = None

        shared, seen = [], []
        graph = chain(lambda pair: seen.append(pair.left is pair.right is not shared), schema=Pair)
        graph.compile().invoke({"left": shared, "right": shared})
        assert seen == [True]

    def test_code_that_looks_into_the_frame_gets_a_complete_copy(self):
        def look():
            state = sys._getframe(1).f_locals["state"]
            state.box.append("edited")
            seen.extend([repr(state), state.model_dump(), pickle.loads(pickle.dumps(state))])

        seen = []
        assert chain(lambda state: look()).compile().invoke({"box": []})["box"] == []
        whole = State(box=["edited"])
        assert seen == [repr(whole), whole.model_dump(), whole]

    def test_an_error_handler_gets_the_whole_state(self):
        seen, graph = [], GraphARC(State, name="g").add_edge(START, "a")
        graph.add_node("a", fail(OSError()), writes=(), error_handler=lambda state, _: seen.append(state))
        graph.compile().invoke({"n": 3})
        assert seen == [State(n=3)]

    def test_a_class_keeps_its_say_in_reads_and_copies(self):
        class Sharing(GraphARCState):
            client: Any = None

            def __deepcopy__(self, memo):
                return Sharing(client="shared")

        class Doubling(GraphARCState):
            n: int = 1
            old: int = Field(0, deprecated="use n")

            @property
            def twice(self):
                return 2 * self.n

        assert chain(lambda state: {"client": state.client}, schema=Sharing).compile().invoke({}) == {
            "client": "shared"
        }
        assert chain(lambda state: {"n": state.twice}, schema=Doubling).compile().invoke({"n": 2})["n"] == 4
        with pytest.warns(DeprecationWarning, match="use n"):
            chain(lambda state: {"n": state.old}, schema=Doubling).compile().invoke({"n": 2})
