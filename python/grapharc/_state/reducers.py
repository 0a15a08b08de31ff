"""How writes are merged into a reduced field."""

import operator
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import is_dataclass
from functools import lru_cache, partial
from typing import Any, Final
from uuid import uuid4

from langchain_core.messages import BaseMessage, BaseMessageChunk, RemoveMessage, convert_to_messages
from langgraph.channels import DeltaChannel
from langgraph.errors import ErrorCode, InvalidUpdateError, create_error_message
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.types import Overwrite
from pydantic import BaseModel

from grapharc._bytecode import only_combines
from grapharc._core import append_messages, fold
from grapharc._state.isolation import detach
from grapharc._stopwatch import timed

Reducer = Callable[[Any, Any], Any]

# The value of a field that has no start value and was never written.
EMPTY: Final[Any] = object()

_OVERWRITE = "__overwrite__"
_BUILT_IN = frozenset({list, tuple, str, bytes, dict, set, frozenset, int, float, bool})
# On built-in values of one type, each gives what its in-place form gives and changes no operand.
_PURE_FORMS: tuple[tuple[Reducer, Reducer], ...] = (
    (operator.add, operator.add),
    (operator.or_, operator.or_),
    (operator.iadd, operator.add),
    (operator.ior, operator.or_),
)
_OPERATORS = frozenset(
    {f"__{side}{name}__" for name in ("add", "sub", "or", "and") for side in ("", "r")}
    | {"__call__", "__bool__", "__len__", "__iter__", "__getitem__"}
)
_CONFIGURED_ADD_MESSAGES = add_messages().func  # type: ignore[call-arg,union-attr]


def is_add_messages(reducer: object) -> bool:
    return reducer is add_messages or (
        isinstance(reducer, partial) and reducer.func is _CONFIGURED_ADD_MESSAGES
    )


def overwritten(write: object) -> Any:
    """The value that `write` puts in place of the field's, or `EMPTY` if it is an ordinary write."""
    if isinstance(write, Overwrite):
        return write.value
    if isinstance(write, dict):
        if len(write) == 1 and _OVERWRITE in write:
            return write[_OVERWRITE]
        if isinstance(kind := write.get("type"), str) and kind == _OVERWRITE:
            return write.get("value", EMPTY)
    return EMPTY


def merge(reducer: Reducer, current: Any, writes: Sequence[Any]) -> Any:
    """The field's value after one step's writes. Neither `current` nor a write is changed."""
    return timed("merging", _merge)(reducer, current, writes, True)


def merge_shared(reducer: Reducer, current: Any, writes: Sequence[Any]) -> Any:
    """Like `merge`, but as in LangGraph the reducer gets the values themselves."""
    return timed("merging", _merge)(reducer, current, writes, False)


def merge_delta(channel: DeltaChannel[Any], protects: bool, current: Any, writes: Sequence[Any]) -> Any:
    """By the channel's own rules. Its reducer gets deep copies if it `protects`, or else a shallow one."""
    merging = channel.copy()
    merging.value = _expendable(current) if protects else copy(current)
    timed("merging", merging.update)(list(map(_expendable, writes)) if protects else writes)
    return merging.get()


def is_pure(reducer: Reducer) -> bool:
    """Whether it is known to leave built-in operands as they are."""
    return reducer in (operator.add, operator.or_) or is_add_messages(reducer) or only_combines(reducer)


def _merge(reducer: Reducer, current: Any, writes: Sequence[Any], protects: bool) -> Any:
    kinds = set(map(type, writes))
    if dict in kinds or not kinds <= _BUILT_IN:
        replacements = [value for value in map(overwritten, writes) if value is not EMPTY]
        if len(replacements) > 1:
            raise _concurrent_update_error("Can receive only one Overwrite value per super-step.")
        if replacements:
            return replacements[0]
    if current is EMPTY:
        current, writes = writes[0], writes[1:]
    if not (protects or is_add_messages(reducer)):
        return fold(reducer, current, writes)
    kinds.add(type(current))
    if len(kinds) == 1 and kinds <= _BUILT_IN:
        for known, pure in _PURE_FORMS:
            if reducer is known:
                return fold(pure, current, writes)
    if is_add_messages(reducer):
        return _merge_messages(reducer, current, writes, are_lists=kinds == {list})
    if only_combines(reducer) and all(map(_is_inert, kinds - _BUILT_IN)):
        return fold(reducer, current, writes)
    # Any other reducer may work in place, and a router or a saver may be reading these values.
    return fold(reducer, _expendable(current), [_expendable(write) for write in writes])


def _is_inert(kind: type) -> bool:
    """Whether it is a record that has no say in what `only_combines` allows, and so can only be passed on."""
    is_record = issubclass(kind, BaseModel) or is_dataclass(kind)
    return is_record and all(
        _OPERATORS.isdisjoint(vars(base)) for base in kind.__mro__ if base not in (BaseModel, BaseMessage)
    )


def _merge_messages(reducer: Reducer, current: Any, writes: Sequence[Any], *, are_lists: bool) -> Any:
    if are_lists and reducer is add_messages:
        new = [message for write in writes for message in write]
        if (merged := append_messages(current, new, _is_finished_message)) is not None:
            return merged
    if type(current) is list:
        # It gives an id to a stored message that has none, in place.
        current = [copy(one) if isinstance(one, BaseMessage) and one.id is None else one for one in current]
    return fold(reducer, current, _in_batches(writes) if reducer is add_messages else writes)


def _in_batches(writes: Sequence[Any]) -> Sequence[Any]:
    """Fewer writes with the same effect, since each call of `add_messages` goes through the whole list."""
    if len(writes) < 2:
        return writes
    batches: list[list[Any]] = [[]]
    removed: set[str | None] = set()
    for write in writes:
        messages = convert_to_messages(write if isinstance(write, list) else [write])
        removing = {message.id for message in messages if isinstance(message, RemoveMessage)}
        # A removal takes effect only at the end of its call, and that of all messages cuts the call short.
        clears = REMOVE_ALL_MESSAGES in removed or REMOVE_ALL_MESSAGES in removing
        if clears or any(message.id in removed for message in messages):
            batches.append([])
            removed = set()
        batches[-1] += messages
        removed |= removing
    return batches


@lru_cache(maxsize=256)
def _is_finished_message(kind: type) -> bool:
    return issubclass(kind, BaseMessage) and not issubclass(kind, BaseMessageChunk | RemoveMessage)


def only_write(name: str, writes: Sequence[Any]) -> Any:
    """The new value of a field that has no reducer."""
    if len(writes) > 1:
        raise _concurrent_update_error(
            f"At key {name!r}: Can receive only one value per step. "
            "Use an Annotated key to handle multiple values."
        )
    return writes[0]


def _concurrent_update_error(message: str) -> InvalidUpdateError:
    code = ErrorCode.INVALID_CONCURRENT_GRAPH_UPDATE
    return InvalidUpdateError(create_error_message(message=message, error_code=code))


def name_messages(write: object) -> None:
    """Give an id to each message that lacks one, on the writer's own object, as LangGraph does.

    A program may rely on that: sending the same message again replaces it and does not add it.
    """
    if (replacement := overwritten(write)) is not EMPTY:
        write = replacement
    for message in write if isinstance(write, list | tuple) else (write,):
        if isinstance(message, BaseMessage) and message.id is None:
            message.id = f"lc_{uuid4()}"


def _expendable(value: Any) -> Any:
    copied = detach(value)
    return copy(value) if copied is value and type(value) in (list, dict, set) else copied
