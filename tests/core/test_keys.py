import enum

from hypothesis import given
from hypothesis import strategies as st

from grapharc._core import unknown_keys

names = st.text("abc", max_size=2)


@given(st.dictionaries(names | st.integers() | st.none(), st.none()), st.frozensets(names))
def test_unknown_keys_are_those_not_allowed(values, allowed):
    assert unknown_keys(values, allowed) == [key for key in values if key not in allowed]


def test_a_string_enum_member_is_its_name():
    field = enum.StrEnum("Field", ["count"])
    assert unknown_keys({field.count: 1}, frozenset({"count"})) == []


def test_a_key_that_edits_its_dict_is_harmless():
    class Meddler(str):
        def __hash__(self):
            values.clear()
            return 0

    values = {}
    values.update({Meddler("a"): 1, "b": 2})
    assert unknown_keys(values, frozenset()) == ["a", "b"]
