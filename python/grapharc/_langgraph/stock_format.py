"""The MessagePack extensions in which LangGraph's serializer stores objects."""

from typing import Any

from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send

DELTA_SNAPSHOT = jsonplus.EXT_DELTA_SNAPSHOT
_BY_KEYWORDS = (jsonplus.EXT_CONSTRUCTOR_KW_ARGS, jsonplus.EXT_PYDANTIC_V1, jsonplus.EXT_PYDANTIC_V2)
# Each holds a module, a name and a payload.
OF_A_CLASS = (
    jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG,
    jsonplus.EXT_CONSTRUCTOR_POS_ARGS,
    jsonplus.EXT_METHOD_SINGLE_ARG,
    *_BY_KEYWORDS,
)

_SAFE_SERIALIZER = jsonplus.JsonPlusSerializer(allowed_msgpack_modules=None)

delta_snapshot = _DeltaSnapshot


def always_loads(module: str, name: str) -> bool:
    return (module, name) in SAFE_MSGPACK_TYPES


def loads_safely(kind: str, data: bytes) -> Any:
    return _SAFE_SERIALIZER.loads_typed((kind, data))


def plain_extension(code: int, data: bytes) -> Any:
    """One that holds no further objects, such as an array."""
    return jsonplus._msgpack_ext_hook(code, data)


def construct(code: int, kind: Any, payload: Any) -> Any:
    """An instance of a class that `always_loads`."""
    if kind is Send:
        return Send(*payload[:2], timeout=payload[2] if payload[2:] else None)
    if kind in (set, frozenset):
        return kind(map(_hashable, payload))
    if code == jsonplus.EXT_METHOD_SINGLE_ARG:
        return kind.fromisoformat(payload)
    if code in _BY_KEYWORDS:
        return kind(**payload)
    return kind(*payload) if code == jsonplus.EXT_CONSTRUCTOR_POS_ARGS else kind(payload)


def _hashable(member: Any) -> Any:
    """The serializer writes a tuple as a list."""
    return tuple(map(_hashable, member)) if isinstance(member, list) else member
