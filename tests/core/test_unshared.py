import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from grapharc._core import unshared_items
from tests.support.copying import numbers
from tests.support.object_graphs import ODD, PLAIN, Hooked, Model, Slotted, build, shape


def test_only_plain_values_that_nothing_else_leads_to():
    kept = [1]
    items = [{"a": [Model(first=Slotted([1]))]}, 7, [kept], Hooked(), [[]] * 2]
    copy.deepcopy(items)
    assert unshared_items(items) == [True, True, False, False, False]


@settings(max_examples=500)
@given(
    st.lists(st.tuples(numbers, numbers, numbers), min_size=2, max_size=8),
    st.lists(st.tuples(numbers, numbers), max_size=3),
)
def test_an_unshared_item_stands_to_the_others_as_its_copy_would(steps, links):
    items = build(PLAIN + ODD, steps, links)
    for index, unshared in enumerate(unshared_items(items)):
        if unshared:
            others = items[:index] + items[index + 1 :]
            # The original is among the known objects of neither, so only sharing with the others shows.
            assert shape(others, items[index]) == shape(others, copy.deepcopy(items[index]))
