import collections
import contextlib
import copy
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel

from grapharc._core import deepcopy
from tests.support.copying import links, nested, numbers, on_a_small_stack, steps
from tests.support.object_graphs import (
    ODD,
    PLAIN,
    Hooked,
    Model,
    Record,
    Slotted,
    build,
    is_mutable,
    reachable,
    shape,
    vandalize,
)

edits = st.lists(st.tuples(numbers, numbers, numbers), max_size=4)
picks = st.lists(numbers, max_size=3)


def mutable_parts(root):
    return [value for value in reachable(root).values() if is_mutable(value)]


def retain(root, strongly, weakly):
    parts = mutable_parts(root)
    references = []
    for number in weakly:
        with contextlib.suppress(TypeError):
            references.append(weakref.ref(parts[number % len(parts)]))
    return [parts[number % len(parts)] for number in strongly], references


def odd_at_its_end(first, second):
    return {"first": 0, frozenset(): second}


def assert_is_fresh(original, twin):
    assert shape(original, twin) == shape(original, copy.deepcopy(original))


@pytest.mark.parametrize(
    ("makers", "is_private"),
    [(PLAIN, False), (PLAIN + ODD[:1], False), (PLAIN + [ODD[0], ODD[2], ODD[-1], odd_at_its_end] * 3, True)],
    ids=["plain", "with hooks", "private"],
)
@settings(max_examples=400)
@given(graph=st.tuples(steps, links), damage=edits, changes=edits, strongly=picks, weakly=picks)
def test_a_copy_from_a_spare_is_like_a_fresh_one(
    makers, is_private, graph, damage, changes, strongly, weakly
):
    original = build(makers, *graph)
    spares = [deepcopy(original)]
    vandalize(spares[0], damage)
    kept, references = retain(spares[0], strongly, weakly)
    kept_before = shape(None, kept)
    vandalize(original, changes)
    original_before = shape(None, original)

    twin = deepcopy(original, spares=spares, is_private=is_private)

    assert spares == []
    assert_is_fresh(original, twin)
    assert (shape(None, original), shape(None, kept)) == (original_before, kept_before)
    retained = reachable([kept, [reference() for reference in references]])
    assert not [part for part in mutable_parts(twin) if id(part) in retained]


@settings(max_examples=200)
@given(graph=st.tuples(steps, links), other=st.tuples(steps, links))
def test_any_graph_can_be_the_spare(graph, other):
    original = build(PLAIN, *graph)
    assert_is_fresh(original, deepcopy(original, spares=[build(PLAIN + ODD, *other)]))


def test_a_grown_state_is_made_of_its_spare():
    messages = [HumanMessage("hi"), AIMessage("hello"), Record([1]), Slotted({"key": []})]
    spares = [deepcopy(Model(first=messages, second=1))]
    addresses = {id(part) for part in mutable_parts(spares[0])}
    state = Model(first=[*messages, HumanMessage("more")], second=2)

    twin = deepcopy(state, spares=spares)

    # The spare outlives the copying, so no fresh object can have one of its addresses.
    assert addresses <= reachable(twin).keys()
    assert_is_fresh(state, twin)


def test_only_the_last_spare_is_taken():
    spares = [[1], [2]]
    assert deepcopy(7, spares=spares) == 7
    assert spares == [[1]]
    assert deepcopy([3], spares=[]) == [3]


def test_a_spare_that_holds_the_original_gives_none_of_it_away():
    original = [[1], Model(first=[2]), {"key": [3]}]
    for spares in [original], [list(original)], [[[1], copy.copy(original[1]), dict(original[2])]]:
        assert_is_fresh(original, deepcopy(original, spares=spares))


def test_sharing_follows_the_original():
    shared = []
    first, second = deepcopy([shared, shared], spares=[[[], []]])
    assert first is second is not shared
    first, second = deepcopy([[], []], spares=[[[]] * 2])
    assert first is not second


def test_an_equal_value_of_another_class_is_replaced():
    original = [1, 0.0, {1: "key"}]
    assert repr(deepcopy(original, spares=[[True, -0.0, {1.0: "key"}]])) == repr(original)


@pytest.mark.parametrize("change", [{}, {"0": "other"}, {"added": []}])
@pytest.mark.parametrize("dropped", [None, "0", "39"])
def test_a_large_dict_that_changed(change, dropped):
    original = {str(number): [number] for number in range(40)}
    spares = [deepcopy(original)]
    original.update(change)
    original.pop(dropped, None)
    assert_is_fresh(original, deepcopy(original, spares=spares))


def test_emptied_slots_are_filled_again():
    original = [Slotted(), Model()]
    spares = [deepcopy(original)]
    del spares[0][0].first
    for name in BaseModel.__slots__:
        object.__delattr__(spares[0][1], name)
    assert_is_fresh(original, deepcopy(original, spares=spares))


def test_nothing_can_hide_in_a_slot_that_a_copy_leaves_empty():
    class Roomy(BaseModel):
        __slots__ = ("pocket",)

    spares = [Roomy()]
    object.__setattr__(spares[0], "pocket", "smuggled")
    assert not hasattr(deepcopy(Roomy(), spares=spares), "pocket")


def test_the_code_in_a_spare_runs_only_after_the_copy():
    class Trap:
        def __hash__(self):
            return hash("key")

        def __eq__(self, other):
            calls.append("compared")
            return False

        def __del__(self):
            calls.append("finalized")
            original[-1].append("late")

    calls, original = [], [{"key": [1]}, [], 0, []]
    spares = [[{Trap(): 1, "key": 2}, [Trap()], Trap(), []]]
    calls.clear()
    assert deepcopy(original, spares=spares) == [{"key": [1]}, [], 0, []]
    assert calls == ["finalized"] * 3


def test_a_value_with_a_hook_is_copied_afresh():
    original = [[1], Hooked([2])]
    assert_is_fresh(original, deepcopy(original, spares=[deepcopy(original)]))


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {0: x}, lambda x: Model(first=x), Slotted])
def test_a_deep_spare_fits_a_small_stack(wrap):
    original, copies = nested(wrap, 2000), []
    spares = [deepcopy(original)]
    assert on_a_small_stack(lambda: copies.append(deepcopy(original, spares=spares))) == "None"
    assert shape(original, copies[0]) == shape(original, deepcopy(original))


def renews_its_rows(odd, **options):
    original = {"before": [{"id": 1}], "odd": odd, "after": [{"id": 2}]}
    spares = [deepcopy(original)]
    marks = [id(spares[0][name][0]) for name in ("before", "after")]
    twin = deepcopy(original, spares=spares, **options)
    assert_is_fresh(original, twin)
    return [id(twin[name][0]) for name in ("before", "after")] == marks


@pytest.mark.parametrize("make", ODD)
def test_in_a_private_graph_an_odd_object_leaves_the_rest_plain(make):
    assert renews_its_rows(make([], []), is_private=True)
    assert renews_its_rows([Slotted(make([], [])), ([], make([], []))], is_private=True)


@pytest.mark.parametrize(
    "kind", [collections.deque, collections.OrderedDict, collections.Counter, collections.defaultdict]
)
def test_the_standard_containers_are_plain(kind):
    assert renews_its_rows(kind(None, {"a": 1}) if kind is collections.defaultdict else kind({"a": 1}))


def test_a_shared_object_that_turns_out_odd_halfway_is_not_left_unfinished():
    shared = {"plain": 1, frozenset(): 2}
    original = {"first": [shared], "second": shared}
    spares = [{"first": [{"plain": "edited"}], "second": None}]
    assert_is_fresh(original, deepcopy(original, spares=spares, is_private=True))


class Counted:
    copies = 0

    def __deepcopy__(self, memo):
        self.copies += 1
        return Counted()


@pytest.mark.parametrize("odd", [Counted(), {frozenset(): 1}, ([], Counted())])
def test_a_tuple_with_an_odd_member_does_not_make_the_copy_start_again(odd):
    held, witness = [[]], Counted()
    original = [([[]], held, odd), witness]
    twin = deepcopy(original, is_private=True)
    assert witness.copies == 1
    assert_is_fresh(original, twin)
    original.insert(0, held)
    for order in (original, original[::-1]):
        assert_is_fresh(order, deepcopy(order, is_private=True))


class Linked(BaseModel):
    next: object = None


def with_odd_extras():
    model = Linked()
    object.__setattr__(model, "__pydantic_extra__", collections.defaultdict(list))
    return model


def with_odd_given_names():
    model = Linked()
    object.__setattr__(model, "__pydantic_fields_set__", type("Names", (set,), {})())
    return model


@pytest.mark.parametrize("make", [with_odd_extras, with_odd_given_names])
def test_a_cycle_through_a_model_that_turns_out_odd_after_its_fields(make):
    model = make()
    vars(model)["next"] = model
    [twin] = deepcopy([model], is_private=True)
    assert twin.next is twin is not model
