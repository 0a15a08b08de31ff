import collections
import copy
import copyreg
import dataclasses
import datetime
import gc
import threading
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage
from pydantic import BaseModel, PrivateAttr

from grapharc._core import deepcopy
from tests.support.copying import links, nested, on_a_small_stack, outcome, steps
from tests.support.object_graphs import ODD, PLAIN, Hooked, Model, Record, Slotted, build, shape


@pytest.mark.parametrize("makers", [PLAIN, PLAIN + ODD], ids=["plain", "with hooks"])
@settings(max_examples=1000)
@given(steps=steps, links=links)
def test_copy_matches_the_standard_library(makers, steps, links):
    original = build(makers, steps, links)
    assert shape(original, deepcopy(original)) == shape(original, copy.deepcopy(original))


@given(
    st.recursive(st.none() | st.integers() | st.text(), lambda x: st.lists(x) | st.dictionaries(st.text(), x))
)
def test_json_like_data_is_equal_and_unshared(value):
    assert shape(value, deepcopy(value)) == shape(value, copy.deepcopy(value))


def test_a_model_keeps_its_extras_private_attributes_and_fields_set():
    model = Model(first=[1], extra=[2])
    model._private = [3]
    twin = deepcopy(model)
    assert twin == model
    assert twin.model_fields_set == {"first", "extra"}
    twin.first.append(0), twin.extra.append(0), twin._private.append(0)
    twin.second = 1
    assert (model.first, model.extra, model._private) == ([1], [2], [3])
    assert "second" not in model.model_fields_set


def test_a_private_attribute_without_a_value_stays_without():
    class Lazy(BaseModel):
        _later: list = PrivateAttr()

    assert not hasattr(deepcopy(Lazy()), "_later")


def test_messages_are_copied_whole():
    call = {"name": "add", "args": {"terms": [1, 2]}, "id": "1"}
    messages = [AIMessage("", tool_calls=[call]), ToolMessage("3", tool_call_id="1", artifact={"raw": [3]})]
    twins = deepcopy(messages)
    assert twins == messages
    twins[0].tool_calls[0]["args"]["terms"].clear()
    assert messages[0].tool_calls[0]["args"] == {"terms": [1, 2]}


def test_a_hook_shares_a_real_memo_with_the_rest_of_the_copy():
    shared = [1]
    before, hooked, after = deepcopy([shared, Hooked(shared), shared])
    assert hooked.memo_type is dict
    assert before is hooked.first is after is not shared


def test_a_hook_can_exempt_an_object_through_the_memo():
    class Pin:
        def __deepcopy__(self, memo):
            memo[id(pinned)] = pinned
            return self

    pinned = [1]
    assert deepcopy([Pin(), pinned])[1] is pinned


@pytest.mark.parametrize("make", [Record, Model], ids=["dataclass", "model"])
def test_a_hook_on_the_instance_wins(make):
    deepcopy(make())
    original = make()
    vars(original)["__deepcopy__"] = lambda memo: "own"
    assert deepcopy(original) == "own"


@pytest.mark.parametrize(
    ("container", "edit"),
    [
        (list, lambda items: items.append([3])),
        (list, list.clear),
        (list, list.reverse),
        (dict, lambda table: table.update(third=3)),
        (dict, lambda table: table.update(second=[9])),
        (dict, dict.clear),
        (collections.deque, collections.deque.clear),
    ],
)
def test_a_container_edited_mid_copy(container, edit):
    def make():
        class Meddler:
            def __deepcopy__(self, memo):
                edit(held)
                return "meddler"

        members = {"first": Meddler(), "second": [2]}
        held = members if container is dict else container(members.values())
        return held

    assert outcome(deepcopy, make) == outcome(copy.deepcopy, make)


@pytest.mark.parametrize(
    "recipe",
    [
        "a_global",
        (complex, [1, 2]),
        (list, (), None, iter(())),
        (dict, (), None, None, [["k", 1]]),
        (list,),
        7,
        (list, (), None, None, None, None),
        (dict, (), None, None, [(1, 2, 3)]),
        (Slotted, (), (None, {"first": 1})),
    ],
)
def test_every_form_of_reduce(recipe):
    class Custom:
        def __reduce__(self):
            return recipe

        def __repr__(self):
            return "the original"

    assert outcome(deepcopy, Custom) == outcome(copy.deepcopy, Custom)


@pytest.mark.parametrize("base", [object, BaseModel])
def test_a_class_edited_after_its_first_copies(base):
    class Parent(base):
        pass

    class Child(Parent):
        pass

    for _ in range(3):
        assert type(deepcopy(Child())) is Child
    Parent.__deepcopy__ = lambda self, memo: "edited"
    assert deepcopy(Child()) == "edited"


def test_a_class_registered_with_copyreg_after_its_first_copies(monkeypatch):
    for _ in range(3):
        deepcopy(Record())
    monkeypatch.setitem(copyreg.dispatch_table, Record, lambda record: (str, ("registered",)))
    assert deepcopy(Record()) == "registered"


def test_no_half_made_object_is_finalized():
    finalized = []

    @dataclasses.dataclass
    class Resource:
        name: str

        def __del__(self):
            finalized.append(self.name)

    original = [Resource("r"), Hooked()]
    copies = [deepcopy(original) for _ in range(3)]
    assert len(copies) == 3
    assert finalized == []


def test_a_date_is_shared_unless_its_zone_could_change():
    class Zone(datetime.tzinfo):
        pass

    fixed, loose = (
        datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC),
        datetime.datetime(2026, 1, 1, tzinfo=Zone()),
    )
    assert deepcopy(fixed) is fixed
    assert deepcopy(loose).tzinfo is not loose.tzinfo


def test_a_sentinel_keeps_its_identity_only_on_request():
    sentinel = object()
    assert deepcopy([sentinel])[0] is not sentinel
    assert deepcopy([sentinel], keep_sentinels=True)[0] is sentinel


def test_a_failure_gives_the_path_and_the_original_error():
    path = []
    with pytest.raises(TypeError, match="lock"):
        deepcopy({"ok": [1], "jobs": [0, Model(first=Record(threading.Lock()))]}, path)
    assert path == ["jobs", 1, "first", "first"]


@pytest.mark.parametrize("core", [None, Hooked()], ids=["plain", "with a hook"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: [x],
        lambda x: {0: x},
        lambda x: (x, []),
        lambda x: Model(first=x),
        Record,
        Slotted,
        lambda x: collections.deque([x]),
    ],
)
def test_a_thousand_levels_copy_on_a_small_stack(wrap, core):
    original, copies = nested(wrap, 1000, core), []
    assert on_a_small_stack(lambda: copies.append(deepcopy(original))) == "None"
    twin = copies[0]
    for _ in range(1000):
        assert type(twin) is type(original)
        assert twin is not original
        twin, original = (level.first if hasattr(level, "first") else level[0] for level in (twin, original))
    assert type(twin) is type(core)


def test_endless_nesting_is_refused_on_a_small_stack():
    class Endless:
        def __reduce__(self):
            return list, ([Endless()],)

    assert on_a_small_stack(lambda: deepcopy(Endless())) is RecursionError


def test_a_copy_keeps_nothing_alive():
    class Local(Record):
        pass

    member = Local()
    references = [weakref.ref(member), weakref.ref(Local)]
    references += [weakref.ref(deepcopy([member])[0]) for _ in range(3)]
    with pytest.raises(TypeError):
        deepcopy([member, threading.Lock()])
    del member, Local
    gc.collect()
    assert [reference() for reference in references] == [None] * 5


def test_a_slot_declared_twice_is_copied_once():
    class Base:
        __slots__ = ("first",)

    class Again(Base):
        __slots__ = ("first",)

    shared, record = [1], Again()
    record.first = shared
    for _ in range(3):
        twin, member = deepcopy([record, shared])
        assert twin.first is member is not shared


def test_a_slot_borrowed_from_another_class_is_refused():
    class Thief(Model):
        __pydantic_extra__ = None

    original = Thief()
    type.__setattr__(Thief, "__pydantic_extra__", Slotted.second)
    assert outcome(deepcopy, lambda: original) is outcome(copy.deepcopy, lambda: original) is TypeError


def test_colliding_keys_are_never_compared_as_originals():
    compared = []

    class Key:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            compared.append(id(self))
            return self is other

    # A dict with many deleted entries is cloned by insertion.
    table = dict.fromkeys([*range(1, 20), Key(), Key()])
    for number in range(1, 20):
        del table[number]
    compared.clear()
    assert len(deepcopy(table)) == 2
    assert not set(compared) & {id(key) for key in table}


@pytest.mark.parametrize("make", [Record, Model], ids=["dataclass", "model"])
def test_the_attributes_of_a_copy_are_those_in_its_dict(make):
    for _ in range(3):
        twin = deepcopy(make(first=[1]))
        assert twin.first is vars(twin)["first"]
        object.__setattr__(twin, "first", 2)
        assert vars(twin)["first"] == 2


def test_an_ordered_dict_keeps_its_own_order():
    original = collections.OrderedDict(a=[1], b=[2])
    original.move_to_end("a")
    assert list(deepcopy(original).items()) == [("b", [2]), ("a", [1])]


def test_an_ordered_dict_whose_table_was_edited_behind_its_back():
    def make():
        broken = collections.OrderedDict({Record(): [], "a": []})
        dict.__delitem__(broken, next(iter(broken)))
        return [Model(), broken, Model()]

    assert outcome(deepcopy, make) == outcome(copy.deepcopy, make)


def test_the_standard_containers_nest_without_a_stack():
    deep = nested(lambda core: collections.deque([collections.OrderedDict(a=core)]), 1500)
    assert on_a_small_stack(lambda: len(deepcopy(deep))) == "1"
