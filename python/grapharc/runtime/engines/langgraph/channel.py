"""LangGraph's reducer channel, merging through the core. It stores what the stock one stores."""

from collections.abc import Sequence
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate

from grapharc.runtime.contract.reducers import EMPTY, is_add_messages, merge


class MergingChannel(BinaryOperatorAggregate[Any]):
    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        self.value = merge(self.operator, self.value if self.is_available() else EMPTY, values)
        return True


def with_native_merge(channel: BaseChannel[Any, Any, Any]) -> BaseChannel[Any, Any, Any]:
    # The stock channel keeps an index for `add_messages`, which a fold could not beat.
    if type(channel) is not BinaryOperatorAggregate or (
        is_add_messages(channel.operator) and channel.is_available()
    ):
        return channel
    merging = MergingChannel(channel.typ, channel.operator)
    merging.key = channel.key
    return merging
