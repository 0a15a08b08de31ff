"""Separating a reply's answer from the reasoning that some models put in tags around it."""

import re
from bisect import bisect_left
from collections import defaultdict

from grapharc.runtime.parsing._decode import UNPARSEABLE, decode
from grapharc.runtime.parsing._scan import STRING, Span, find_brackets, find_fences, merge

_NAME = "(think|thinking|thought|reasoning|reason)"
_ANY_TAG = re.compile(rf"</?{_NAME}\b", re.IGNORECASE)
_OPENING_TAG = re.compile(rf"<{_NAME}\b", re.IGNORECASE)
_CLOSING_TAG = re.compile(rf"</{_NAME}\s*+>", re.IGNORECASE)
_FINAL_STRING = re.compile(rf"(?i:{_CLOSING_TAG.pattern})\s*+(?P<string>{STRING})\Z")


def answer_regions(text: str) -> list[str]:
    """Return the distinct texts to search for an answer, from the least reasoning to all of `text`."""
    tags = [tag.start() for tag in _ANY_TAG.finditer(text)]
    if not tags:
        return [text]

    # Tags are looked up in a copy that has the JSON blanked out, and both are cut at the same places.
    markup = _blank(text, _json_spans(text, before=tags[-1]))
    kept = _outside_blocks(markup)
    visible = "".join(text[start:end] for start, end in kept)
    markup = "".join(markup[start:end] for start, end in kept)

    unclosed = _OPENING_TAG.search(markup, 0, markup.rfind(">") + 1)
    end = unclosed.start() if unclosed else len(markup)
    # A chat template may supply the opening tag itself, so that the reply holds only the closing one.
    start = max((tag.end() for tag in _CLOSING_TAG.finditer(markup, 0, end)), default=0)

    regions = visible[start:end].strip(), visible[:end].strip(), text
    return [region for region in dict.fromkeys(regions) if region]


def _json_spans(text: str, before: int) -> list[Span]:
    """Find the JSON that starts before `before`. A tag in there is part of a string, not markup."""
    brackets = find_brackets(text, before)
    spans = brackets.well_formed + [(broken.start, broken.members_end) for broken in brackets.broken]
    for start, end in find_fences(text):
        if start < before and decode(text[start:end].strip()) is not UNPARSEABLE:
            spans.append((start, end))
    if final := _FINAL_STRING.search(text):
        spans.append(final.span("string"))
    return spans


def _blank(text: str, spans: list[Span]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in merge(spans):
        pieces += text[position:start], "#" * (end - start)
        position = end
    return "".join(pieces) + text[position:]


def _outside_blocks(markup: str) -> list[Span]:
    """Find what is left when each opening tag is removed up to the nearest closing tag of its name."""
    closing_tags: defaultdict[str, list[Span]] = defaultdict(list)
    for tag in _CLOSING_TAG.finditer(markup):
        closing_tags[tag[1].lower()].append(tag.span())

    kept = []
    position = tag_end = 0
    for tag in _OPENING_TAG.finditer(markup, 0, markup.rfind(">") + 1):
        if tag.start() < position:
            continue
        if tag_end <= tag.start():  # Otherwise it shares its `>` with the tag before.
            tag_end = markup.index(">", tag.end()) + 1
        closers = closing_tags[tag[1].lower()]
        nearest = bisect_left(closers, (tag_end, 0))
        if nearest < len(closers):
            kept.append((position, tag.start()))
            position = closers[nearest][1]
    return [*kept, (position, len(markup))]
