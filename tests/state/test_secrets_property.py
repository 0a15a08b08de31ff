"""Random schemas, with a marked value in a secret place at a random depth."""

import dataclasses
import operator
import random
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, NewType

import pytest
from langgraph.graph import StateGraph
from pydantic import Field, RootModel, Secret, SecretBytes, SecretStr, ValidationError, create_model
from typing_extensions import TypeAliasType, TypedDict

import grapharc
from grapharc import START, GraphARC, Overwrite, Redacted, StateTypeError, TraceRecorder
from tests.support.leaks import MARK, assert_hidden

LEAVES = [
    (SecretStr, MARK, SecretStr(MARK)),
    (SecretBytes, MARK.encode(), SecretBytes(MARK.encode())),
    (Secret[list[str]], [MARK], Secret([MARK])),
    (Annotated[str, Redacted], f"it's\n{MARK}", MARK * 30),
    (Annotated[dict[str, int], Redacted], {MARK: 1}, {MARK: 2}),
    (Annotated[Any, Redacted], [{"k": MARK}], (MARK,)),
]


def wrapped(rng, kind, plain, built):
    """A type around `kind`, with its value as plain data and as instances."""
    match rng.randrange(12):
        case 0:
            return rng.choice([list, Sequence])[kind], [plain], [built]
        case 1:
            return rng.choice([dict, Mapping])[str, kind], {"k": plain}, {"k": built}
        case 2:
            return tuple[int, kind], [1, plain], (1, built)
        case 3:
            return deque[kind], [plain], deque([built])
        case 4:
            return kind | rng.choice([None, float]), plain, built
        case 5:
            return TypeAliasType(f"Alias{rng.random()}", kind), plain, built
        case 6:
            return NewType("New", kind), plain, built
        case 7:
            return TypedDict("Typed", {"n": int, "x": kind}), {"n": 1, "x": plain}, {"n": 1, "x": built}
        case 8:
            record = dataclasses.make_dataclass("Data", [("n", int), ("x", kind)], frozen=True, slots=True)
            return record, {"n": 1, "x": plain}, record(1, built)
        case 9:

            class Pair(NamedTuple):
                n: int
                x: kind

            return Pair, (1, plain), Pair(1, built)
        case 10:
            return RootModel[kind], plain, RootModel[kind].model_construct(built)
    model = create_model("Model", n=int, x=(kind, Field(alias="y")))
    return model, {"n": 1, "y": plain}, model.model_construct(n=1, y=built)


def spoiled(rng, value):
    """`value` with a fault somewhere on the way to the mark."""
    if isinstance(value, dict) and rng.random() < 0.8:
        *_, last = value
        faults = [{last: value[last]}, {"z": value[last]}, value | {"n": "one"}]
        return rng.choice([*faults, value | {last: spoiled(rng, value[last])}])
    if isinstance(value, list | tuple) and rng.random() < 0.8:
        return [*value[:-1], spoiled(rng, value[-1])]
    return rng.choice([MARK, [value, object], {"z": value}])


def build(state, flavor, node, trace):
    if flavor == "stategraph":
        return grapharc.compile(StateGraph(state).add_node("n", node).add_edge(START, "n"), trace=trace)
    graph = GraphARC(state, name="g", strict=flavor == "strict", trace=trace)
    return graph.add_node("n", node, writes={"x", "note"}).add_edge(START, "n").compile()


@pytest.mark.parametrize("flavor", ["plain", "strict", "stategraph"])
@pytest.mark.parametrize("seed", range(15))
def test_the_mark_is_nowhere(seed, flavor, engine, tmp_path):
    rng = random.Random(f"{seed} {flavor} {engine}")
    kind, plain, built = rng.choice(LEAVES)
    for _ in range(rng.randrange(4)):
        kind, plain, built = wrapped(rng, kind, plain, built)
    if is_reduced := rng.random() < 0.3:
        field = Annotated[list[kind], operator.add], []
        plain, built = [plain], [built]
    else:
        field = kind | None, None
    state = create_model("State", x=field, note=(str, ""), needed=int)
    trace, planned = TraceRecorder(tmp_path / "trace.jsonl", audit=True), []

    def node(state):
        if not planned:
            raise KeyError(f"bad {state} {state.x!r}")
        return {"x": planned.pop(), "note": "in clear"}

    graph = build(state, flavor, node, trace)

    def run(given, *write):
        planned[:] = write
        try:
            graph.invoke(given)
        except KeyError:
            assert_hidden(trace)
        except (StateTypeError, ValidationError) as error:
            assert_hidden(trace, error)
            return error
        assert_hidden(trace)
        return None

    assert run({"needed": 1}, plain) is None
    assert "in clear" in trace.path.read_text()
    run({"needed": 1}, built)
    assert run({"needed": 1, "x": plain}) is None
    assert run({"x": plain}, plain) is not None
    assert run({"x": plain, "needed": "one"}, plain) is not None
    if is_reduced:
        assert run({"needed": 1}, Overwrite(plain)) is None
    for _ in range(3):
        fault = [spoiled(rng, plain[0])] if is_reduced else spoiled(rng, plain)
        run({"needed": 1}, fault)
        run({"needed": 1, "x": fault}, plain)
