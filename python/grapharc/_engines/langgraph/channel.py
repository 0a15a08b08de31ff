"""LangGraph's reducer channel, merging through the core. It stores what the stock one stores."""

from collections.abc import Sequence
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate

from grapharc._state.reducers import EMPTY, is_add_messages, merge
from grapharc._stopwatch import timed


class MergingChannel(BinaryOperatorAggregate[Any]):
    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        self.value = merge(self.operator, self.value if self.is_available() else EMPTY, values)
        return True


class MessagesChannel(BinaryOperatorAggregate[Any]):
    """The stock channel keeps an index for `add_messages`, which a fold could not beat."""

    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        return timed("merging", super().update)(values)


def with_native_merge(channel: BaseChannel[Any, Any, Any]) -> BaseChannel[Any, Any, Any]:
    if type(channel) is not BinaryOperatorAggregate:
        return channel
    is_indexed = is_add_messages(channel.operator) and channel.is_available()
    ours = (MessagesChannel if is_indexed else MergingChannel)(channel.typ, channel.operator)
    ours.key = channel.key
    return ours
