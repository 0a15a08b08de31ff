"""Locating the fences, objects and arrays in free text, in linear time.

Any `{` or `[` may begin the answer, and decoding from each in turn is quadratic. Instead a walk
checks the grammar from one opener and settles every opener nested in it on the way: those that close
are well formed, and those still open when the walk fails would fail at the same place.

Only openers inside the walk's strings need another walk. That one sees the quotes the other way
round, and the two can never fall into step: it would take a backslash outside a string, which ends a
walk. So at most two walks cover any character.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

Span = tuple[int, int]
"""The start and end of a slice."""


class BrokenObject(NamedTuple):
    """Text that begins like an object, with a key and a colon, and then stops being JSON."""

    start: int
    members_end: int
    """The end of its last complete member."""
    json_end: int
    """The end of the incomplete member after that."""


class Brackets(NamedTuple):
    well_formed: list[Span]
    broken: list[BrokenObject]


# The grammar of `json.loads`, plus one comma before a closing bracket.
_SPACE = r"[ \t\n\r]*+"
_PLAIN = r'[^"\\\x00-\x1f]*+'
_OPEN_STRING = rf'"{_PLAIN}(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{{4}}){_PLAIN})*'
STRING = rf'{_OPEN_STRING}"'
_NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
_SCALAR = rf"(?:{STRING}|{_NUMBER}|true|false|null|NaN|-?Infinity)(?={_SPACE}[,\]}}])"
_KEY = rf"{STRING}{_SPACE}:{_SPACE}"


def _step(before_value: str, closer: str) -> re.Pattern[str]:
    """Match what may come next in a container: one member, up to its opener if it has one, or the end."""
    member = rf"{before_value}(?:{_SCALAR}|(?P<open>[\[{{]))"
    return re.compile(rf"{_SPACE}(?:{member}|,?{_SPACE}(?P<close>{closer}))")


_FIRST_STEP = {"[": _step("", r"\]"), "{": _step(_KEY, r"\}")}
_LATER_STEP = {"[": _step(f",{_SPACE}", r"\]"), "{": _step(f",{_SPACE}{_KEY}", r"\}")}
_INCOMPLETE_MEMBER = re.compile(rf'{_SPACE},?{_SPACE}(?:{_KEY})?(?:{_OPEN_STRING}"?)?')
_OBJECT_HEAD = re.compile(rf"\{{{_SPACE}{_KEY}")
_OPENER = re.compile(r"[\[{]")
_BRACE_OR_QUOTE = re.compile(r'[{}"]|\\[\\"]')
_FENCE = re.compile(r"```(?:json|JSON)?(.*?)```", re.DOTALL)


def find_fences(text: str) -> Iterator[Span]:
    """Yield what lies between each pair of triple backticks, less a `json` label."""
    return (fence.span(1) for fence in _FENCE.finditer(text))


def find_brackets(text: str, before: int) -> Brackets:
    """Find the objects and arrays that open before the index `before`, nested and quoted ones too."""
    found = Brackets([], [])
    settled: set[int] = set()
    for opener in _OPENER.finditer(text, 0, before):
        if opener.start() not in settled:
            _walk(text, opener.start(), found, settled)
    return found


def _walk(text: str, start: int, found: Brackets, settled: set[int]) -> None:
    open_at = [start]
    position = start + 1
    steps = _FIRST_STEP
    while open_at and (step := steps[text[open_at[-1]]].match(text, position)):
        position = step.end()
        steps = _LATER_STEP
        if step.lastgroup == "open":
            open_at.append(position - 1)
            settled.add(position - 1)
            steps = _FIRST_STEP
        elif step.lastgroup == "close":
            found.well_formed.append((open_at.pop(), position))

    if objects := [at for at in open_at if _OBJECT_HEAD.match(text, at)]:
        rest = _INCOMPLETE_MEMBER.match(text, position)
        json_end = rest.end() if rest else position
        found.broken.extend(BrokenObject(at, position, json_end) for at in objects)


def match_braces(text: str) -> dict[int, int]:
    """Map each `{` that is ever closed to the end of its `}`, whatever lies between them.

    Braces in strings do not count, and each `{` judges what is a string from its own position.
    """
    marks = list(_BRACE_OR_QUOTE.finditer(text))
    never = len(marks)
    # For a reader that starts outside a string at each mark: the first `}` that it did not see opened.
    # Filled from the right, so that a reader can skip a string or a nested object in one look-up.
    closer_from = [never] * (never + 2)
    next_quote = never
    ends = {}
    for index in reversed(range(never)):
        mark = marks[index][0]
        if mark == "}":
            closer_from[index] = index
        elif mark == "{":
            closer = closer_from[index + 1]
            closer_from[index] = closer_from[closer + 1]
            if closer != never:
                ends[marks[index].start()] = marks[closer].end()
        elif mark == "\\\\":
            closer_from[index] = closer_from[index + 1]
        else:  # Outside a string a backslash escapes nothing, so `\"` opens one but never closes it.
            closer_from[index] = closer_from[next_quote + 1]
            if mark == '"':
                next_quote = index
    return ends


def merge(spans: list[Span]) -> list[Span]:
    """Return sorted, disjoint spans that cover the same text."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if not merged or start >= merged[-1][1]:
            merged.append((start, end))
        elif end > merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
    return merged
