import copy
import operator
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grapharc._core import fold

small = st.integers(0, 5) | st.booleans()
OPERANDS = [
    (operator.add, st.lists(small)),
    (operator.add, st.lists(small).map(tuple)),
    (operator.add, st.text(st.characters(), max_size=4)),
    (operator.add, st.integers()),
    (operator.or_, st.dictionaries(small, st.integers())),
    (operator.or_, st.sets(small)),
    (operator.or_, st.sets(small) | st.frozensets(small)),
    (operator.sub, st.integers()),
]


@pytest.mark.parametrize(("reducer", "operands"), OPERANDS)
@given(data=st.data())
def test_fold_is_the_left_fold_and_changes_no_operand(reducer, operands, data):
    start, *writes = everything = data.draw(st.lists(operands, min_size=1, max_size=6))
    before = copy.deepcopy(everything)
    merged, expected = fold(reducer, start, writes), reduce(reducer, writes, start)
    assert (type(merged), merged) == (type(expected), expected)
    if isinstance(merged, dict):
        assert repr(merged) == repr(expected)
    assert everything == before


def test_a_subclass_keeps_its_own_operator():
    class Newest(list):
        def __radd__(self, other):
            return list(self)

    assert fold(operator.add, [1], [[2], Newest([3]), [4]]) == [3, 4]


def test_operands_that_do_not_add_raise_as_they_would_alone():
    with pytest.raises(TypeError, match="can only concatenate list"):
        fold(operator.add, [1], [[2], (3,)])


def test_any_other_reducer_is_called_in_order():
    assert fold(lambda old, new: f"({old}{new})", "a", ["b", "c"]) == "((ab)c)"
