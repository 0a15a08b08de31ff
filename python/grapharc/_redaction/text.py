"""Finds known secrets in a text that someone else has written, such as an exception's."""

import dataclasses
import json
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from grapharc._redaction.marker import MASK
from grapharc._redaction.rules import SECRET_TYPES

# A shorter text counts only as a whole word, and not at all as the rest of one that was cut short.
_DISTINCTIVE = 4
_ELLIPSIS = re.compile(r"…|\.\.\.")


def texts_of(secrets: Iterable[Any]) -> set[str]:
    """Each way in which a part of these values may be printed."""
    texts: set[str] = set()
    for leaf in _leaves(secrets):
        # One that cannot be printed is in no text.
        with suppress(Exception):
            if isinstance(leaf, bytes | bytearray):
                texts |= {repr(bytes(leaf))[2:-1], leaf.decode(errors="replace")}
            else:
                texts |= (
                    {str.__str__(leaf), leaf.strip()} if isinstance(leaf, str) else {str(leaf), repr(leaf)}
                )
    # A message may quote a value, and is quoted in its turn, once more for each error that wraps it.
    for _ in range(3):
        texts |= {
            form for text in texts if not text.isalnum() or not text.isascii() for form in _escaped(text)
        }
    return {text for text in texts if text.strip("* ")}


def _escaped(text: str) -> tuple[str, ...]:
    quoted = repr(text + '"')[1:-2]
    return quoted, "'".join(repr(part + '"')[1:-2] for part in text.split("'")), json.dumps(text)[1:-1]


def _tells_nothing(value: Any) -> bool:
    return value is None or type(value) is bool or (type(value) in (int, float) and not value)


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(values), {}
    while pending:
        if id(value := pending.pop()) in seen or _tells_nothing(value):
            continue
        seen[id(value)] = value
        if isinstance(value, SECRET_TYPES):
            pending.append(value.get_secret_value())
        elif isinstance(value, Mapping):
            pending += [*value.keys(), *value.values()]
        elif isinstance(value, list | tuple | set | frozenset | deque):
            pending += value
        elif isinstance(value, BaseModel):
            pending += [*vars(value).values(), value.__pydantic_extra__]
        elif dataclasses.is_dataclass(type(value)):
            pending += [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        else:
            yield value


def scrubbed(text: str, secrets: Collection[str]) -> str:
    """`text` with a mask over each of `secrets`, and over what an ellipsis has left of one."""
    cuts = [found.span() for found in _ELLIPSIS.finditer(text)]
    parts: list[str] = []
    end = 0
    for start, stop in sorted(span for secret in secrets for span in _spans(text, secret, cuts)):
        if start > end or not parts:
            parts += [text[end:start], MASK]
        end = max(end, stop)
    return "".join(parts) + text[end:]


def _spans(text: str, secret: str, cuts: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    if secret in text:
        pattern = re.escape(secret) if len(secret) >= _DISTINCTIVE else rf"(?<!\w){re.escape(secret)}(?!\w)"
        yield from (found.span() for found in re.finditer(pattern, text))
    if len(secret) <= _DISTINCTIVE:
        return
    head, tail = secret[:_DISTINCTIVE], secret[-_DISTINCTIVE:]
    for before, after in cuts:
        start = text.find(head, max(0, before - len(secret)), before)
        while start >= 0 and not secret.startswith(text[start:before]):
            start = text.find(head, start + 1, before)
        if start >= 0:
            yield start, before
        last = text.rfind(tail, after, after + len(secret))
        while last >= 0 and not secret.endswith(text[after : last + _DISTINCTIVE]):
            last = text.rfind(tail, after, last + _DISTINCTIVE - 1)
        if last >= 0:
            yield after, last + _DISTINCTIVE
