"""Seeded damage to a valid document: first to its structure, then to its bytes."""

import copy
import json
from codecs import BOM_UTF8
from dataclasses import dataclass
from math import inf, nan
from random import Random
from typing import Any


@dataclass(frozen=True)
class Raw:
    """Text that goes into a document as it is, for values that no encoder would write."""

    text: str


_NUMBERS = [0, -1, 1, 2, 2**31, 2**63, -(2**63), 2**64, 10**30, 10**308, 10**400, -(10**400), 10**4299]
_FLOATS = [0.5, -0.0, -1e9, 1e-320, 1e300, 1.7e308, -1.7e308]
_RAW_NUMBERS = ["NaN", "Infinity", "-Infinity", "nan", "inf", "1e999", "9" * 4300, "9" * 5000]
_RAW_NUMBERS += ["0x" + "f" * 5000, "1979-05-27T07:32:00Z"]
_TEXTS = [
    *["", " ", "/", "a/b/", ":", "a" * 5000, "a/" * 300, "__start__", "__end__", "end", "start", "error"],
    *["topology", "late", "interrupt", "model", "conditional", "deploy", "é😀", "\ud800", "x\udfff", "\0"],
    *["\x1b[2J", "\u202e", "a\nb", "\r", "\u2028", '"]-->x', "</script>", "${x}", "{0}%s"],
    *["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-01-01"],
]
_OTHERS: list[Any] = [None, True, False, [], {}, [[]], [None], {"": {}}, [[[], [], []]], [[["a"], {}, 1]]]
_KEYS = ["parent_step", "parent", "subgraph", "args", "nodes", "edges", "fanout_sources", "round", "tokens"]
_KEYS += ["termination_reason", "cost_usd", "duration_ms", "error", "executed_run_id", "executed_run_ids"]
_DEPTHS = [20, 90, 190, 250, 400, 700, 1200, 20_000]
_BYTES = [BOM_UTF8, b"\0", b"\xff", b"\xed\xa0\x80", b"\r", b"\r\n", b"\n", b"\\ud800", b"\\", b"```"]
_BYTES += [b"<think>", b"</think>", *(bytes([byte]) for byte in b"{}[]\",:='-e.9")]


def mutated(document: Any, random: Random, *, toml: bool = False) -> Any:
    """A copy of `document` with a few members replaced, added, dropped, repeated or moved."""
    document = copy.deepcopy(document)
    for _ in range(random.choice([0, 1, 1, 1, 2, 3, 8])):
        if not (places := _places(document)):
            break
        holder, key = random.choice(places)
        other, other_key = random.choice(places)
        match random.randrange(8):
            case 0:
                del holder[key]
            case 1 if isinstance(holder, list):
                holder.insert(random.randrange(len(holder)), copy.deepcopy(holder[key]))
            case 2 if isinstance(holder, dict):
                holder[random.choice(_KEYS + _TEXTS[:1])] = _odd_value(random, toml)
            case 3 if isinstance(holder, dict):
                holder[random.choice(_TEXTS)] = holder.pop(key)
            case 4:
                # Another member of the same type, which makes loops, twins and dangling references.
                alike = [each[at] for each, at in places if type(each[at]) is type(holder[key])]
                holder[key] = copy.deepcopy(random.choice(alike))
            case 5:
                holder[key] = copy.deepcopy(other[other_key])
            case 6:
                holder[key] = _odd_value(random, toml)
            case _:
                holder[key] = random.choice(_TEXTS) if isinstance(holder[key], str) else _odd_number(random)
    return document


def push_to_extremes(records: list[dict[str, Any]], random: Random) -> None:
    """Give one field extreme values of its own type in many records, so that sums overflow too."""
    pools: dict[type, list[Any]] = {int: [*_NUMBERS, 10**4300 - 1], float: [*_FLOATS, inf, nan], str: _TEXTS}
    numeric = sorted({key for record in records for key in record if type(record[key]) in (int, float)})
    key = random.choice(numeric if random.random() < 0.7 else list(random.choice(records)))
    holders = [record for record in records if type(record.get(key)) in pools]
    for record in random.sample(holders, random.randint(0, len(holders))):
        record[key] = random.choice(pools[type(record[key])])


def damaged(content: bytes, random: Random) -> bytes:
    """`content`, one time in four with bytes flipped, inserted, cut or repeated."""
    data = bytearray(content)
    for _ in range(random.choice([1, 2, 6]) if random.random() < 0.25 else 0):
        start = random.randrange(len(data) + 1)
        end = start + random.choice([1, 4, 60])
        match random.randrange(5):
            case 0:
                data[start : start + 1] = random.randbytes(1)
            case 1:
                data[start:start] = random.choice(_BYTES) * random.choice([1, 1, 300])
            case 2:
                del data[start:end]
            case 3:
                del data[start:]
            case _:
                data[start:start] = data[start:end] * random.choice([1, 50])
    return bytes(data)


def spelled(value: Any, *, toml: bool = False) -> str:
    """`value` on one line, as JSON or as an inline TOML value."""
    if isinstance(value, Raw):
        return value.text
    if isinstance(value, list):
        return f"[{', '.join(spelled(item, toml=toml) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(_members(value, toml))}}}"
    return json.dumps(value)


def fuzzed_file(document: dict[str, Any], random: Random, *, toml: bool = False) -> bytes:
    document = mutated(document, random, toml=toml)
    return damaged((as_toml(document) if toml else spelled(document)).encode(), random)


def as_toml(document: dict[str, Any]) -> str:
    return "\n".join(_members(document, toml=True))


def _members(table: dict[str, Any], toml: bool) -> list[str]:
    return [
        f"{json.dumps(key)}{' =' if toml else ':'} {spelled(value, toml=toml)}"
        for key, value in table.items()
        if not (toml and value is None)
    ]


def _places(document: Any) -> list[tuple[Any, Any]]:
    places, pending = [], [document]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    return places


def _odd_number(random: Random) -> Any:
    return random.choice([*_NUMBERS, *_FLOATS, *map(Raw, _RAW_NUMBERS)])


def _odd_value(random: Random, toml: bool) -> Any:
    match random.randrange(4):
        case 0:
            return _odd_number(random)
        case 1:
            return random.choice(_TEXTS)
        case 2:
            return copy.deepcopy(random.choice(_OTHERS))
    opening, closing = random.choice(
        [("[", "]"), ('{"a": ', "}"), ('{"nodes": [{"name": "triage", "subgraph": ', "}]}")]
    )
    depth = random.choice(_DEPTHS)
    return Raw((opening.replace(":", " =") if toml else opening) * depth + "{}" + closing * depth)
