"""What is stored comes back equal and of the same type, or is refused."""

import dataclasses
import enum
import signal
import sys
import threading
import types
from collections import defaultdict, deque
from datetime import tzinfo
from typing import Generic, NamedTuple, Optional, TypeVar, Union

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AnyMessage
from pydantic import BaseModel, PositiveInt, PrivateAttr, create_model

from grapharc import Command, interrupt
from grapharc._core import BlobMemo
from grapharc.checkpoint import StoredClassError, UnstorableValueError, open_saver
from grapharc.checkpoint._values.classes import Classes
from grapharc.checkpoint._values.codec import KEY_SIZE, Codec
from grapharc.checkpoint._values.forms import _build_array
from tests.support.graphs import chain
from tests.support.savers import on, put, values_of
from tests.support.stored_values import SAMPLES, Box, Frozen, Parcel, Point, anatomy


def test_every_sample_comes_back_as_it_was(target, opened):
    config = put(opened(target), **SAMPLES)
    opened(target).put_writes(config, list(SAMPLES.items()), "task")
    saved = opened(target).get_tuple(on())
    for name, value in SAMPLES.items():
        assert anatomy(saved.checkpoint["channel_values"][name]) == anatomy(value), name
    assert anatomy([write[1:] for write in saved.pending_writes]) == anatomy(list(SAMPLES.items()))


def test_through_a_graph_that_pauses(driver, engine, path, opened):
    values = [sample for name, sample in SAMPLES.items() if name not in ("collections", "arrays", "models")]
    builder = chain(lambda state: {"box": values}, lambda state: {"box": [state.box, interrupt((1, {2}))]})
    driver.invoke(builder.compile(opened(path)), {}, thread_id="t")
    graph = builder.compile(opened(path))
    assert driver.state(graph, "t").interrupts[0].value == (1, {2})
    driver.invoke(graph, Command(resume=2**70), thread_id="t")
    assert anatomy(values_of(opened(path))["box"]) == anatomy([values, 2**70])


HASHABLE = st.recursive(
    st.one_of(
        *(st.none(), st.booleans(), st.integers(), st.integers(-(2**130), 2**130), st.binary()),
        st.text(st.characters(exclude_categories=[]), max_size=300),
        *(st.decimals(allow_nan=False), st.uuids(), st.timedeltas(), st.times(), st.dates()),
        st.datetimes(timezones=st.none() | st.timezones()),
    ),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3) | st.builds(Frozen, inner),
    max_leaves=4,
)
VALUES = st.recursive(
    HASHABLE | st.floats(),
    lambda inner: st.one_of(
        st.lists(inner),
        st.builds(lambda items, times: items * times, st.lists(inner, max_size=5), st.integers(1, 60)),
        st.dictionaries(HASHABLE, inner),
        st.sets(HASHABLE),
        st.lists(inner).map(deque),
        *(st.builds(Box, item=inner), st.builds(Parcel, inner), st.builds(Point, inner)),
    ),
    max_leaves=12,
)


def test_generated_values_come_back_as_they_were():
    with open_saver(":memory:") as saver:

        @settings(max_examples=200)
        @given(VALUES)
        def check(value):
            assert anatomy(values_of(saver, put(saver, value=value))["value"]) == anatomy(value)

        check()


T, U = TypeVar("T"), TypeVar("U")


class Pair(BaseModel, Generic[T, U]):
    pass


class Counted(Box[PositiveInt]):
    pass


def test_a_generic_model_keeps_its_class_however_its_arguments_are_spelled(path, opened):
    optional, either = Optional[Point], Union[Point, int]  # noqa: UP007, UP045
    arguments = [optional, Point | None, either, Point | int, int | Point, None, types.NoneType, list[None]]
    classes = [
        *(Box[argument] for argument in arguments),
        *(Box[Box[argument]] for argument in arguments),
        *(Pair[argument, str | None] for argument in arguments),
        Counted,
    ]
    if sys.version_info < (3, 14):
        classes.append(Box[T | None][bytes])
    put(opened(path), models=[cls.model_construct() for cls in classes])
    assert list(map(type, values_of(opened(path))["models"])) == classes


@pytest.mark.parametrize("argument", [AnyMessage, PositiveInt, list[PositiveInt], tuple[()]])
def test_a_type_argument_without_a_name_asks_for_a_subclass(path, opened, argument):
    with pytest.raises(UnstorableValueError, match=r"Box.*subclass the generic at the top of a module"):
        put(opened(path), box=Box[argument].model_construct())


class Text(str):
    pass


@dataclasses.dataclass
class Failure(Exception):
    code: int


def local_model():
    class Local(BaseModel):
        pass

    return Local()


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (threading.Lock, "lock is no standard type"),
        (Text, "Text is no standard type"),
        (lambda: ValueError("x"), "ValueError is no standard type"),
        (lambda: len, "builtin_function"),
        (lambda: Box, "ModelMetaclass"),
        (tzinfo, "tzinfo"),
        (lambda: Failure(1), "built-in base class"),
        (local_model, r"<locals>\.Local could not be found again"),
        (lambda: defaultdict(lambda: 1), "factory"),
        (cycle, "contains itself"),
    ],
)
def test_what_would_not_come_back_is_refused_with_its_path(path, opened, make, reason):
    saver = opened(path)
    value = [0, AIMessage("", additional_kwargs={"raw data": Parcel((make(),))})]
    place = r"cannot store history\[1\]\.additional_kwargs\['raw data'\]\.content\[0\]\[0\]"
    with pytest.raises(UnstorableValueError, match=f"{place}.*{reason}"):
        put(saver, fine=1, history=value)
    assert saver.get_tuple(on()) is None


def test_a_run_that_writes_such_a_value_keeps_its_earlier_steps(driver, engine, path, opened):
    values = [Text("x"), "x"]
    graph = chain(lambda state: {"n": 1}, lambda state: {"box": [values.pop(0)]}).compile(opened(path))
    with pytest.raises(UnstorableValueError, match=r"box\[0\]"):
        driver.invoke(graph, {}, thread_id="t")
    assert driver.state(graph, "t").next == ("b",)
    assert driver.invoke(graph, None, thread_id="t") == {"n": 1, "box": ["x"], "log": []}


@pytest.mark.parametrize(
    "wrap", [lambda x: [x], lambda x: {"k": x}, lambda x: (x,), lambda x: Box(item=x), lambda x: deque([x])]
)
def test_the_deepest_value_that_is_stored_loads_on_a_small_stack(path, opened, wrap):
    saver, depths = opened(path), []

    def search():
        value = None
        for depth in range(1, 1000):
            value = wrap(value)
            if depth % 66 == 0 or depth > 395:
                try:
                    values_of(saver, put(saver, value=value))
                except UnstorableValueError:
                    return
                depths.append(depth)

    previous = threading.stack_size(512 * 1024)
    try:
        (thread := threading.Thread(target=search)).start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert 190 < depths[-1] < 400


@pytest.fixture
def codec():
    return Codec(bytes(KEY_SIZE), Classes(), None)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("leaf", ["x" * 6400, b"x" * 6400, [0] * 100], ids=["text", "bytes", "list"])
def test_a_shared_part_weighs_each_time_that_it_occurs(codec, leaf, is_loaded):
    blobs, memo, part = {}, BlobMemo(), [leaf] * 81
    if is_loaded:
        [part] = codec.decode(codec.encode(None, ["v"], [part], blobs, None), blobs, memo)[1]
    most = 2**26 // (81 * 101 + 1)
    codec.encode(None, ["v"], [[part] * most], blobs, memo)
    with pytest.raises(UnstorableValueError, match=rf"cannot store v\[{most}\].*67,108,864 values"):
        codec.encode(None, ["v"], [[part] * (most + 1)], blobs, memo)


def test_a_run_cannot_store_what_could_never_be_loaded(path, opened):
    value = ["leaf"]
    for _ in range(40):
        value = [value, value]
    graph = chain(lambda state: {"box": value}).compile(opened(path))
    with pytest.raises(UnstorableValueError, match=r"box.*67,108,864 values"):
        graph.invoke({}, thread_id="t")


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
@pytest.mark.parametrize("direction", ["encode", "decode"])
def test_signals_are_handled_within_a_large_value(codec, direction):
    blobs, handled, values = {}, [], [[[0] * 2000] * 4000]
    row = codec.encode(None, ["v"], values, blobs, BlobMemo())
    arguments = (None, ["v"], values, blobs, None) if direction == "encode" else (row, blobs)

    def stop_at_the_third(*_):
        # Signals that are left waiting until the call returns count as one.
        handled.append(True)
        if len(handled) == 3:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, stop_at_the_third)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.002, 0.002)
    try:
        with pytest.raises(KeyboardInterrupt):
            _kept = getattr(codec, direction)(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.fixture
def module(monkeypatch):
    """Defines a class in a module that lasts as long as the test."""
    home = types.ModuleType("deployed")
    monkeypatch.setitem(sys.modules, "deployed", home)

    def define(cls, name="Thing"):
        cls.__module__, cls.__qualname__ = "deployed", name
        setattr(home, name, cls)
        return cls

    define.home = home
    return define


def kinds(**fields):
    """The same fields as a model, as a dataclass with slots, and as a named tuple."""
    named = NamedTuple("Thing", [(name, int) for name in fields])
    named._field_defaults = {name: value for name, value in fields.items() if value is not ...}
    specs = [(name, int) if value is ... else (name, int, value) for name, value in fields.items()]
    model = create_model("Thing", **{name: (int, value) for name, value in fields.items()})
    return [model, dataclasses.make_dataclass("Thing", specs, slots=True), named]


@pytest.mark.parametrize("kind", range(3))
def test_a_class_that_has_changed(path, opened, module, kind):
    put(saver := opened(path), thing=module(kinds(a=..., b=...)[kind])(a=1, b=2))

    newer = module(kinds(b=..., a=..., c=3)[kind])
    assert values_of(saver)["thing"] == newer(a=1, b=2, c=3)
    newer = module(kinds(a=...)[kind])
    with pytest.warns(UserWarning, match=r"deployed\.Thing has the fields \['b'\]"):
        assert values_of(saver)["thing"] == newer(a=1)
    module(kinds(a=..., b=..., c=...)[kind])
    with pytest.raises(StoredClassError, match=r"deployed\.Thing lacks the field 'c'"):
        values_of(saver)
    module(kinds(a=..., b=...)[kind - 1])
    with pytest.raises(StoredClassError, match=r"deployed\.Thing is now another kind"):
        values_of(saver)
    del module.home.Thing
    with pytest.raises(StoredClassError, match=r"deployed\.Thing is gone"):
        values_of(saver)


def test_a_model_that_has_gained_a_private_attribute(path, opened, module):
    put(saver := opened(path), thing=module(create_model("Thing"))())

    class Newer(BaseModel):
        _seen: list = PrivateAttr(default_factory=list)

    module(Newer)
    assert values_of(saver)["thing"]._seen == []


def test_an_enum_that_has_lost_its_member(path, opened, module):
    put(saver := opened(path), thing=module(enum.Enum("Thing", "A B")).B)
    module(enum.Enum("Thing", "A"))
    with pytest.raises(StoredClassError, match=r"deployed\.Thing no longer has the member 'B'"):
        values_of(saver)


@pytest.mark.parametrize("replacement", ["function", "class", "lazy"])
def test_loading_never_calls_a_stored_name(path, opened, module, replacement):
    calls = []
    put(saver := opened(path), thing=module(dataclasses.make_dataclass("Thing", ["a"]))(1))

    def spy(*arguments, **keywords):
        calls.append(arguments)

    del module.home.Thing
    name = "__getattr__" if replacement == "lazy" else "Thing"
    setattr(module.home, name, type("Thing", (), {"__new__": spy}) if replacement == "class" else spy)
    with pytest.raises(StoredClassError, match=r"deployed\.Thing"):
        values_of(saver)
    assert [call for call in calls if call[0] == "Thing" or replacement != "lazy"] == []


@pytest.mark.parametrize("allow", ["shop", ["shop.orders"]])
def test_a_module_is_imported_only_if_it_is_allowed(tmp_path, path, opened, monkeypatch, allow):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/orders.py").write_text("import enum\nSize = enum.Enum('Size', 'BIG')\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        put(opened(path), size=__import__("shop.orders").orders.Size.BIG)
        del sys.modules["shop.orders"]
        with pytest.raises(StoredClassError, match=r"shop\.orders\.Size.*allow=\['shop\.orders'\]"):
            values_of(opened(path, allow="sho"))
        assert "shop.orders" not in sys.modules
        assert values_of(opened(path, allow=allow))["size"].name == "BIG"
    finally:
        for name in ("shop", "shop.orders"):
            sys.modules.pop(name, None)


def test_a_number_in_place_of_an_arrays_bytes_is_not_taken_for_a_size():
    with pytest.raises(ValueError, match="no bytes"):
        _build_array("<f8", (1,), 8)
