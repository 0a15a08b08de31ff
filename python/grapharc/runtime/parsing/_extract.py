"""Choosing the answer among the pieces of JSON in a reply."""

from bisect import bisect_left
from functools import cached_property
from typing import Any

from grapharc.runtime.parsing._decode import UNPARSEABLE, decode
from grapharc.runtime.parsing._reasoning import answer_regions
from grapharc.runtime.parsing._scan import Brackets, Span, find_brackets, find_fences, match_braces, merge


def extract_json(content: object, *, salvage: bool = True) -> Any:
    """Return the JSON value in a model's reply, or `None` if it has none. Never raises.

    The whole reply is tried first, then code fences, then objects and arrays in prose, longest first.
    Reasoning in tags such as `<think>` is searched last. Trailing commas are forgiven.

    A part of a cut-off object is not an answer. With `salvage=False`, neither is a part of an object
    that is malformed in any other way, nor a draft in the reasoning when the answer is broken. Use that
    where a wrong answer is worse than none.

    Its time is near-linear. Content that is no string goes through `str()`, so pass `message.text`. `None` is
    also JSON's `null`. An array of objects in prose gives its longest object, so ask for a fence or an
    enclosing object. JSON that is too deep for Python's decoder is passed over.
    """
    try:
        text = str(content).strip()
    except Exception:
        return None

    if (value := decode(text)) is not UNPARSEABLE:
        return value
    for region in answer_regions(text):
        if region != text and (value := decode(region)) is not UNPARSEABLE:
            return value
        search = _Search(region, salvage)
        if (value := search.in_fences()) is not UNPARSEABLE:
            return value
        if (value := search.in_prose()) is not UNPARSEABLE:
            return value
        if not salvage and "{" in region:
            break  # An answer was begun here, so whatever the reasoning holds is only a draft.
    return None


class _Search:
    """Looks for JSON embedded in one text. The text is scanned only if the result depends on it."""

    def __init__(self, text: str, salvage: bool) -> None:
        self._text = text
        self._salvage = salvage
        self._first_brace = text.find("{")

    def in_fences(self) -> Any:
        for start, end in find_fences(self._text):
            value = decode(self._text[start:end].strip())
            if value is not UNPARSEABLE and not self._is_fragment(start, end):
                return value
        return UNPARSEABLE

    def in_prose(self) -> Any:
        text = self._text

        def objects_first_then_longest(span: Span) -> tuple[bool, int, int]:
            start, end = span
            return text[start] != "{", start - end, start

        # Well-formed JSON can still be too deep to decode, or hold too long a number. Its parts are
        # no more the answer than those of a cut-off object, and trying each would be quadratic.
        undecodable = bytearray(len(text))
        for start, end in sorted(self._brackets.well_formed, key=objects_first_then_longest):
            if undecodable[start] or self._is_fragment(start, end):
                continue
            if (value := decode(text[start:end])) is not UNPARSEABLE:
                return value
            undecodable[start:end] = b"\1" * (end - start)
        return UNPARSEABLE

    @cached_property
    def _brackets(self) -> Brackets:
        return find_brackets(self._text, len(self._text))

    def _is_fragment(self, start: int, end: int) -> bool:
        if not 0 <= self._first_brace < start:
            return False
        preceding = bisect_left(self._off_limits, (start, 0))
        return preceding > 0 and end <= self._off_limits[preceding - 1][1]

    @cached_property
    def _off_limits(self) -> list[Span]:
        """The extent of the broken objects whose parts must not be returned."""
        broken = self._brackets.broken
        if not broken:
            return []
        ends = match_braces(self._text)
        if self._salvage:
            return merge([(start, json_end) for start, _, json_end in broken if start not in ends])
        return merge([(start, ends.get(start, len(self._text))) for start, _, _ in broken])
