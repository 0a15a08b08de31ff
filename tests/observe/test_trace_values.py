"""How values are rendered, and that none of them can fail an event."""

import collections
import dataclasses
import enum
import itertools
import math
from decimal import Decimal
from types import MappingProxyType
from typing import Any

import pytest
from pydantic import BaseModel, Field, RootModel, SecretStr, model_serializer

from grapharc.observe.trace import TraceEvent, TraceRecorder, _jsonable, load_events
from tests.support.copying import nested
from tests.support.processes import run_python
from tests.support.traces import FIELDS, Relaying, emit, strict_json


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Plain(enum.Enum):
    A = "a"


@dataclasses.dataclass
class Point:
    x: Any


class Box(BaseModel):
    content: Any = None


class Login(BaseModel):
    password: SecretStr = SecretStr("hush")
    token: str = Field("hush", exclude=True)


class Undumpable(BaseModel):
    @model_serializer
    def refuse(self):
        raise ValueError


class SelfDumping(BaseModel):
    def model_dump(self):
        return SelfDumping()


class Shown:
    def __init__(self, show):
        self.show = show

    def __repr__(self):
        return self.show()


class BrokenDict(dict):
    def items(self):
        raise ValueError


class BrokenList(list):
    def __iter__(self):
        raise ValueError


def nest(depth, leaf=0):
    return nested(lambda inner: [inner], depth, leaf)


def doubling(depth, leaf=0):
    return nested(lambda inner: [inner, inner], depth, leaf)


def cyclic():
    loop = {"items": [1]}
    loop["items"].append(loop)
    return loop


def reordered():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    return ordered


BROKEN = Shown(lambda: 1 / 0)
SHARED = [1]
CASES = {
    "model": (Box(content=[Point(1), Box()]), {"content": [{"x": 1}, {"content": None}]}),
    "root model": (RootModel[list[int]]([1]), [1]),
    "model secrets": (Login(), {"password": "SecretStr('**********')"}),
    "keys": ({None: 1, (1, 2): 2, "k" * 3000: 3}, {"None": 1, "(1, 2)": 2, "k" * 3000: 3}),
    "key clash": ({1: "a", "b": "b", "1": "c"}, {"1": "c", "b": "b"}),
    "ordered dict": (reordered(), {"b": 2, "a": 1}),
    "sequences": ([(1,), {2}, collections.namedtuple("Pair", "a b")(3, 4)], [[1], [2], [3, 4]]),
    "shared": ([SHARED, SHARED], [[1], [1]]),
    "longest whole string": ("😀" * 2000, "😀" * 2000),
    "long string": ("😀" * 3000, "😀" * 2000 + "…[truncated 1000 chars]"),
    "enums": ([Colour.RED, Level.LOW, Plain.A], ["red", 1, "<Plain.A: 'a'>"]),
    "reprs": (
        [b"x", frozenset(), Decimal(1), Point(1)],
        ["b'x'", "frozenset()", "Decimal('1')", "Point(x=1)"],
    ),
    "mapping": (MappingProxyType({}), "mappingproxy({})"),
    "long repr": (b"x" * 3000, "b'" + "x" * 1998),
    "not finite": ([math.nan, math.inf, -math.inf], ["NaN", "Infinity", "-Infinity"]),
    "surrogates": ({chr(0xD800): 1, chr(0xDFFF): "a\ud83db"}, {"\ufffd": "a\ufffdb"}),
    "surrogate in repr": (Shown(lambda: "\ud800"), "\ufffd"),
    "longest int": (10**4299, 10**4299),
    "huge ints": ([10**4300, 1 << 10**6], ["<int of 14285 bits>", "<int of 1000001 bits>"]),
    "huge key": ({10**5000: 1}, {"<unrenderable int>": 1}),
    "cycle": (cyclic(), {"items": [1, "<cycle>"]}),
    "repr raises": ({BROKEN: BROKEN}, {"<unrenderable Shown>": "<unrenderable Shown>"}),
    "repr is no text": (Shown(lambda: 1), "<unrenderable Shown>"),
    "dump raises": (Undumpable(), "<unrenderable Undumpable>"),
    "dump is a model": (SelfDumping(), "<unrenderable SelfDumping>"),
    "iteration raises": (
        [BrokenDict(), BrokenList()],
        ["<unrenderable BrokenDict>", "<unrenderable BrokenList>"],
    ),
    "deepest whole value": (nest(127), nest(127)),
    "deep": (nest(5000), nest(127, leaf="<too deep>")),
    "deep model": (Box(content=nest(5000)), "<too deep>"),
    "blow-up in a model": (Box(content=doubling(100)), "<too large>"),
    "blow-up in a repr": ([Point(doubling(100)), collections.deque(doubling(100))], ["<too large>"] * 2),
}


@pytest.mark.parametrize("kind", [TraceRecorder, Relaying])
@pytest.mark.parametrize("case", CASES)
def test_value(kind, case, path):
    value, expected = CASES[case]
    emit(kind(path), state_delta={"v": value})
    # Through `repr`, so that order and types count too.
    assert repr(strict_json(path.read_bytes())["state_delta"]) == repr({"v": expected})
    assert load_events(path)[0].state_delta == {"v": expected}


@pytest.mark.parametrize("case", CASES)
def test_no_value_fails_a_ready_made_event(case, recorder):
    recorder.record(TraceEvent(ts="t", **FIELDS, state_delta={"v": CASES[case][0], "after": 1}))
    assert strict_json(recorder.path.read_bytes())["state_delta"]["after"] == 1
    assert len(recorder.read_events()) == 1


def test_jsonable_clips_each_time_it_is_applied():
    assert _jsonable(_jsonable("x" * 3000)) == "x" * 2000 + "…[truncated 23 chars]"


def test_a_delta_that_cannot_be_rendered_at_all_is_still_an_object(recorder):
    emit(recorder, state_delta=BrokenDict(a=1))
    assert recorder.read_events()[0].state_delta == {"<unrenderable BrokenDict>": None}


def test_non_finite_fields_are_valid_json_and_read_back_as_floats(recorder, path):
    emit(recorder, duration_ms=math.nan, cost_usd=-math.inf)
    assert strict_json(path.read_bytes())["duration_ms"] == "NaN"
    (event,) = recorder.read_events()
    assert math.isnan(event.duration_ms)
    assert event.cost_usd == -math.inf


def test_a_model_that_contains_itself(recorder):
    box = Box()
    box.content = [box]
    emit(recorder, state_delta={"box": box})
    assert repr(recorder.read_events()[0].state_delta).count("<") == 1


def test_blow_up_is_cut_alike_on_both_routes_and_spares_the_other_fields(tmp_path):
    delta = {"tree": doubling(100, {"text": "x" * 2000}), "list": [1], "termination_reason": "done"}
    lines = []
    for kind in (TraceRecorder, Relaying):
        path = tmp_path / kind.__name__
        emit(kind(path), state_delta=delta)
        lines.append(path.read_bytes().partition(b",")[2])
        path.unlink()
    assert len(set(lines)) == 1
    assert 64 << 20 < len(lines[0]) < 65 << 20
    assert lines[0].endswith(b'"<too large>"], "list": "<too large>", "termination_reason": "done"}}\n')


def test_an_endless_list_subclass_is_cut():
    class Endless(list):
        def __iter__(self):
            return itertools.repeat(0)

    assert set(_jsonable(Endless())) == {0}


def test_containers_may_change_while_they_are_rendered():
    def meddle():
        entries.clear()
        shrinking.clear()
        growing.append(meddler)
        members.add(len(growing))
        return "meddler"

    meddler = Shown(meddle)
    entries, shrinking, growing, members = {"a": meddler, "b": 2}, [], [], set()
    assert _jsonable(entries) == {"a": "meddler", "b": 2}
    shrinking[:] = [meddler, 2]
    assert _jsonable(shrinking) == ["meddler"]
    growing[:] = [meddler]
    assert _jsonable(growing) == ["meddler"]
    members = {meddler}
    assert _jsonable(members) == ["meddler"]


def test_a_repr_may_use_the_recorder(recorder):
    emit(recorder, step=2, state_delta={"v": Shown(lambda: str(emit(recorder, step=1)))})
    assert [event.step for event in recorder.read_events()] == [1, 2]


def test_an_interrupt_is_not_mistaken_for_a_bad_value(recorder):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        emit(recorder, state_delta={"v": Shown(interrupt)})


def test_no_depth_overflows_a_small_stack(path):
    source = """
        import collections, dataclasses, sys, threading
        from typing import Any
        from pydantic import BaseModel
        from grapharc.observe.trace import TraceEvent, TraceRecorder

        class Box(BaseModel):
            content: Any

        class Link(BaseModel):
            content: "Link | int | None"

        @dataclasses.dataclass
        class Cell:
            content: Any

        def nest(depth, wrap, value=0):
            for _ in range(depth):
                value = wrap(value)
            return value

        wraps = [
            lambda v: [v],
            lambda v: {"k": v},
            lambda v: collections.deque([v]),
            lambda v: Box(content=v),
            lambda v: Link(content=v),
            Cell,
        ]
        # Round each depth at which a limit sets in, and far beyond.
        inner = [nest(depth, wrap) for wrap in wraps for depth in (15, 29, 30, 31, 32, 119, 123, 127, 1000)]
        inner += [Box(content=value) for value in inner]
        values = [nest(depth, wraps[1], value) for value in inner for depth in (0, 60, 126)]

        def work():
            recorder = TraceRecorder(sys.argv[1])
            fields = dict(run_id="r", graph="g", node="n", phase="end", step=1)
            for value in values:
                recorder.event(**fields, state_delta={"v": value})
                recorder.record(TraceEvent(ts="t", **fields, state_delta={"v": value}))
            print(len(recorder.read_events("r")) / len(values), len(recorder.read_events("other")))

        threading.stack_size(512 * 1024)
        threading.Thread(target=work).start()
    """
    assert run_python(source, path) == "2.0 0"
