"""LangGraph's reducer channel, merging through the core. It stores what the stock one stores."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel

from grapharc._engines.langgraph.strict_channels import current_run
from grapharc._state.fields import DeltaField, Field, ReducedField
from grapharc._state.reducers import EMPTY, is_add_messages, merge
from grapharc._stopwatch import timed


class MergingChannel(BinaryOperatorAggregate[Any]):
    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        self.value = merge(self.operator, self.value if self.is_available() else EMPTY, values)
        return True


class CheckingChannel(BinaryOperatorAggregate[Any]):
    """Its operator takes all of a step's writes. LangGraph passes that on to each copy of the channel."""

    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        self.value = self.operator(self.value if self.is_available() else EMPTY, values)
        return True


class MessagesChannel(BinaryOperatorAggregate[Any]):
    """The stock channel keeps an index for `add_messages`, which a fold could not beat."""

    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        return timed("merging", super().update)(values)


def _merge(field: ReducedField, current: Any, writes: Sequence[Any]) -> Any:
    """Outside a run it refuses nothing, so that a thread can be read and repaired."""
    return (field.merge if current_run.get() is None else field.merge_checked)(current, writes)


def with_native_merge(channel: BaseChannel[Any, Any, Any], field: Field | None) -> BaseChannel[Any, Any, Any]:
    """`field` is None for a channel that only a node's own schema has."""
    ours: BaseChannel[Any, Any, Any]
    if type(channel) is DeltaChannel and isinstance(field, DeltaField) and field.has_custom_reducer:
        ours = DeltaChannel(
            partial(_merge, field), channel.typ, snapshot_frequency=channel.snapshot_frequency
        )
    elif type(channel) is not BinaryOperatorAggregate:
        return channel
    elif isinstance(field, ReducedField) and field.has_custom_reducer:
        ours = CheckingChannel(channel.typ, partial(_merge, field))
    else:
        is_indexed = is_add_messages(channel.operator) and channel.is_available()
        ours = (MessagesChannel if is_indexed else MergingChannel)(channel.typ, channel.operator)
    ours.key = channel.key
    return ours
