"""What a field's channel does with a write."""

from functools import partial
from typing import Any

from langgraph.channels import (
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    EphemeralValue,
    LastValue,
    LastValueAfterFinish,
    UntrackedValue,
)

from grapharc._state.reducers import EMPTY, Reducer

_PLAIN = (LastValue, LastValueAfterFinish, AnyValue, EphemeralValue, UntrackedValue)


def reducer_of(channel: object) -> Reducer | None:
    """None if a write takes the place of the value."""
    if isinstance(channel, BinaryOperatorAggregate):
        return channel.operator
    if isinstance(channel, BaseChannel) and not isinstance(channel, _PLAIN):
        return partial(_updated, channel)
    return None


def _updated(channel: BaseChannel[Any, Any, Any], value: Any, write: Any) -> Any:
    live = channel.from_checkpoint(value)
    live.update([write])
    return live.get()


def start_of(channel: object) -> Any:
    """The value of a field that nothing has written, or `EMPTY`."""
    return channel.get() if isinstance(channel, BinaryOperatorAggregate) and channel.is_available() else EMPTY
