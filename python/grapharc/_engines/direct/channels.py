"""The channels that are more than a value: those that expire, gather, wait, or are never stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.channels import (
    AnyValue,
    BaseChannel,
    EphemeralValue,
    LastValueAfterFinish,
    NamedBarrierValue,
    NamedBarrierValueAfterFinish,
    Topic,
    UntrackedValue,
)

from grapharc._langgraph.checkpoints import restored_channel, stored_values

Channel = BaseChannel[Any, Any, Any]

_AFTER_FINISH = (LastValueAfterFinish, NamedBarrierValueAfterFinish)
# Their `copy` is known to be independent of the original. That of a subclass is not.
LIVE_CLASSES = frozenset({AnyValue, EphemeralValue, NamedBarrierValue, Topic, UntrackedValue, *_AFTER_FINISH})


class LiveChannels:
    """LangGraph's own objects, so the rules and the stored form are its own.

    It is a value. A change is made to a copy, since tasks and a pending save may still read this one.
    """

    __slots__ = ("_channels", "changed")

    def __init__(self, channels: Mapping[str, Channel], changed: Iterable[str] = ()) -> None:
        self._channels = channels
        # Since the value that this one was made from.
        self.changed = frozenset(changed)

    @classmethod
    def restore(cls, declared: Mapping[str, Channel], stored: Mapping[str, Any]) -> "LiveChannels":
        return cls({name: restored_channel(channel, stored, name) for name, channel in declared.items()})

    def stored(self) -> dict[str, Any]:
        return stored_values(self._channels)

    def available(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._channels[name].is_available()]

    def shown_in(self, values: dict[str, Any], fields: Iterable[str]) -> dict[str, Any]:
        """`values`, with what these channels now hold for `fields`."""
        if fields := list(fields):
            values = values.copy()
        for name in fields:
            if (channel := self._channels[name]).is_available():
                values[name] = channel.get()
            else:
                values.pop(name, None)
        return values

    def after(
        self,
        writes: Mapping[str, Sequence[Any]],
        *,
        consumed: Iterable[str] = (),
        ends_step: bool = True,
        is_finished: bool = False,
    ) -> "LiveChannels":
        """`consumed` are the triggers of the step's tasks. A step `is_finished` if it triggers no node."""
        channels, changed = dict(self._channels), set()

        def change(name: str, method: str, *arguments: Any) -> None:
            if getattr(channel := channels[name].copy(), method)(*arguments):
                channels[name] = channel
                changed.add(name)

        for name in channels.keys() & consumed:
            change(name, "consume")
        for name, channel in self._channels.items():
            if name in writes:
                change(name, "update", writes[name])
            elif ends_step and _expires(channel) and channel.is_available():
                change(name, "update", ())
            if is_finished and type(channel) in _AFTER_FINISH:
                change(name, "finish")
        return LiveChannels(channels, changed)


def _expires(channel: Channel) -> bool:
    return not channel.accumulate if type(channel) is Topic else type(channel) in (AnyValue, EphemeralValue)
