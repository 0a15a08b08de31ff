import json
import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grapharc.runtime.parsing import extract_json
from grapharc.runtime.parsing._scan import find_brackets, match_braces

both_modes = pytest.mark.parametrize("salvage", [True, False])


@both_modes
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("", None),
        ("no JSON here", None),
        (" 5\n", 5),
        ('"[1]"', "[1]"),
        ("-Infinity", -math.inf),
        ('{"a": 1, "a": 2}', {"a": 2}),
        (b'{"a": 1}', {"a": 1}),
        ([{"type": "text", "text": '{"a": 1}'}], {"a": 1}),
        # Fences come before anything in the prose.
        ('{"longer": 1} ```json\n[2]\n```', [2]),
        ("```python\nx``` 6 ```JSON7```", 7),
        ("```null``` [1]", None),
        # In prose: objects before arrays, then the longest, then the leftmost.
        ('see [1, 2, 3, 4, 5] and {"a": 1}', {"a": 1}),
        ('so [{"a":1},{"b":22}]', {"b": 22}),
        ("[1] or [2]", [1]),
        ('a 5" nail, {"a": "}\\""}', {"a": '}"'}),
        ('{ opens {"a": 1}', {"a": 1}),
        ('[{"a": 1}, {"b', {"a": 1}),
        # One trailing comma is forgiven, and nothing else.
        ('so {"a": [1, ], "b": ",]",\n}', {"a": [1], "b": ",]"}),
        ("[,]", []),
        ("[1,,]", None),
        ("{'a': 1}", None),
    ],
)
def test_the_first_candidate_that_parses_wins(reply, expected, salvage):
    assert extract_json(reply, salvage=salvage) == expected


@both_modes
@pytest.mark.parametrize(
    "reply",
    [
        '<think>{"draft": 1}</think>[2]',
        '<Reasoning effort="high">{"draft": 1}</REASONING\n>[2]',
        '<thought>{"draft": 1}</think>{"draft": 1}</thought>[2]',
        '<reason>{"draft": 1}</reason>[2]<thinking>{"draft": 1}</thinking>',
        '[2]<think>{"draft": 1}',
        '{"draft": 1}</think>[2]',
        '{"draft": 1}</think>{"draft": 1}</think>[2]',
        '<think>{"draft": 1}</think>[2]</think>',
        '<think>{"draft": "unfinished</think>[2]',
        "<thinker>[2]</thinker>[3]",
        "<think>[2]</think>That is all.",
    ],
)
def test_reasoning_is_searched_last(reply, salvage):
    assert extract_json(reply, salvage=salvage) == [2]


@pytest.mark.parametrize("string", ["a <think>b</think> c", "a <think> [1]", "a </think> [1]"])
@pytest.mark.parametrize("wrapper", ["```json\n%s\n```", "<think>hm</think>%s", "hm</think>\n%s"])
def test_tags_in_the_answers_strings_are_kept(string, wrapper):
    for answer in (string, {"n": string}):
        assert extract_json(wrapper % json.dumps(answer)) == answer
    assert extract_json(f"Here: {json.dumps([string])}, done </thinker>") == [string]


@both_modes
@pytest.mark.parametrize("wrapper", ["%s", "Here: %s", "```json\n%s\n```", "<think>hm</think>%s"])
def test_no_part_of_a_cut_off_object_is_returned(wrapper, salvage):
    whole = json.dumps({"a": {"b": {}}, "tag": "</think>", "c": [[1], {"d": 2}], "e": "[3] {} ```4``` x"})
    for length in range(len(whole)):
        assert extract_json(wrapper % whole[:length], salvage=salvage) is None, whole[:length]


def test_an_answer_beside_a_cut_off_object_is_returned():
    assert extract_json('{"a": 1} then {"b": {"longer": 2}, "c') == {"a": 1}


@pytest.mark.parametrize(
    "reply",
    [
        '{"outer": {"a": 1}, oops}',
        '{"a": no, let me start again: {"a": 1}',
        '{"outer": oops, "inner": {"a": 1}, "cut',
        '<think>{"a": 1}</think>{"a": 2, "cut',
    ],
)
def test_salvage_can_be_turned_off(reply):
    assert extract_json(reply) == {"a": 1}
    assert extract_json(reply, salvage=False) is None


@pytest.mark.parametrize(
    "undecodable", ["[" * 200_000 + "]" * 200_000, f"[[1], {'9' * 5000}]"], ids=["deep", "long number"]
)
def test_json_past_the_decoders_limits_is_passed_over(undecodable):
    assert extract_json(undecodable) is None
    assert extract_json(f"{undecodable} or [2]") == [2]


def test_content_without_a_text_form_has_no_json():
    class Unprintable:
        def __str__(self):
            raise TypeError

    assert extract_json(Unprintable()) is None


@pytest.mark.parametrize(
    "noise", ["{", "[", "]", '"', '"[', '["{",', '[\\"', "[1,", ", ", "`", "<think>", "<think ", "</think>"]
)
def test_the_answer_is_found_after_a_flood_of_noise(noise):
    assert extract_json(noise * 30_000 + '\n{"a": 1}') == {"a": 1}


def unquoted(text, start):
    """Yield the index and character of all that is outside strings, reading from `start`."""
    in_string = escaped = False
    for index, char in enumerate(text[start:], start):
        if escaped:
            escaped = False
        elif char == '"':
            in_string = not in_string
        elif in_string:
            escaped = char == "\\"
        else:
            yield index, char


def balanced_spans(text, opener, closer):
    for start in (index for index, char in enumerate(text) if char == opener):
        depth = 0
        for index, char in unquoted(text, start):
            depth += (char == opener) - (char == closer)
            if depth == 0:
                yield start, index + 1
                break


def parses(candidate):
    """A list of the value of `candidate`, empty if it has none."""
    trailing = {
        index
        for index, char in unquoted(candidate, 0)
        if char == "," and candidate[index + 1 :].lstrip().startswith(("]", "}"))
    }
    with suppress(ValueError):
        return [json.loads("".join(char for index, char in enumerate(candidate) if index not in trailing))]
    return []


def brute_force(text):
    candidates = [text.strip(), *(fence.removeprefix("json").strip() for fence in text.split("```")[1:-1:2])]
    for pair in ("{}", "[]"):
        spans = [text[start:end] for start, end in balanced_spans(text, *pair)]
        candidates += sorted(spans, key=len, reverse=True)
    return next((value for candidate in candidates for value in parses(candidate)), None)


values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text('a{}[],"\\\n\xe9', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("a{]", max_size=2), inner, max_size=3)
    ),
    max_leaves=5,
)
scraps = st.sampled_from([*'{}[]",:\\ \n\x0c01-.ex', '\\"', '"a":', '{"a":', ",]", ",}", "```", "```json"])
replies = st.lists(scraps | values.map(json.dumps), max_size=12).map("".join)
quick = settings(max_examples=300)


@quick
@given(replies)
def test_the_scan_finds_exactly_the_spans_that_parse(reply):
    spans = [*balanced_spans(reply, "{", "}"), *balanced_spans(reply, "[", "]")]
    expected = [(start, end) for start, end in spans if parses(reply[start:end])]
    assert sorted(find_brackets(reply, len(reply)).well_formed) == sorted(expected)


@quick
@given(st.text('{}"\\x', max_size=30))
def test_braces_match_as_if_counted_from_each_one(text):
    assert match_braces(text) == dict(balanced_spans(text, "{", "}"))


@quick
@given(replies)
def test_the_answer_is_the_one_brute_force_finds(reply):
    # Close every object, whichever side of a quote it is on: brute force knows nothing of cut-off ones.
    closers = "}" * reply.count("{")
    reply += f' {closers}"{closers}'
    assert repr(extract_json(reply)) == repr(brute_force(reply))
