"""A subgraph's journal on LangGraph, which shows a step's writes, in their order, only to its channels."""

from collections.abc import Callable, Sequence
from copy import copy
from threading import local
from typing import Any, Self

from langgraph.channels import BaseChannel, LastValue
from langgraph.constants import START
from langgraph.errors import EmptyChannelError
from langgraph.graph.state import CompiledStateGraph

from grapharc._engines.langgraph.strict_channels import current_run
from grapharc._langgraph.checkpoints import JOURNAL_HEAD, JOURNAL_TAIL
from grapharc._subgraphs.journal import Journal

Inner = CompiledStateGraph[Any, Any, Any, Any]

# LangGraph makes a state's channels one after the other, with no pause between them.
_making = local()


def with_journal(inner: Inner, journal_of: Callable[[], Journal]) -> Inner:
    """A twin of `inner`. It calls `journal_of` each time that it loads a state, to run it or to edit it."""
    tapped = {START, *journal_of().schema.view.channels}
    channels: dict[str, Any] = {
        name: _Tap(name, channel) if name in tapped and isinstance(channel, BaseChannel) else channel
        for name, channel in inner.channels.items()
    }
    # Last, since LangGraph then tells them of a step after every other channel.
    channels |= {name: _EntryChannel(name, journal_of) for name in (JOURNAL_TAIL, JOURNAL_HEAD)}
    twin = copy(inner)
    twin.channels = channels
    return twin


class _Step:
    """What the channels of one state have been given since the last step ended."""

    journal: Journal

    def __init__(self) -> None:
        self.channels: dict[str, BaseChannel[Any, Any, Any]] = {}
        self.writes: dict[str, Sequence[Any]] = {}
        self.is_of_input = False

    def end(self) -> None:
        journal, writes = self.journal, self.writes
        if self.is_of_input:
            journal.note_input(
                {name: self.channels[name].get() for name in journal.kept_inputs if name in writes}
            )
        else:
            journal.note_step(writes)
        self.writes, self.is_of_input = {}, False


class _Tap:
    """Stands in for a channel of any class. A copy, which only previews a task's writes, is the bare one."""

    def __init__(self, name: str, channel: BaseChannel[Any, Any, Any], step: _Step | None = None) -> None:
        self._name = name
        self._channel = channel
        self._step = step

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._channel)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def from_checkpoint(self, checkpoint: Any) -> "_Tap":
        live = self._channel.from_checkpoint(checkpoint)
        step = vars(_making).setdefault("step", _Step())
        step.channels[self._name] = live
        return _Tap(self._name, live, step)

    def update(self, values: Sequence[Any]) -> bool:
        step, name = self._step, self._name
        # It has no journal yet while LangGraph rebuilds a value from its history.
        if step is None or not hasattr(step, "journal"):
            return self._channel.update(values)
        if name == START:
            # The step that applies the input empties its channel.
            step.is_of_input = not values and self._channel.is_available()
        elif values:
            values = step.writes[name] = [
                one for _, one in step.journal.named([(name, one) for one in values])
            ]
        return self._channel.update(values)


class _EntryChannel(BaseChannel[Any, Any, Any]):
    __slots__ = ("_journal_of", "_step")

    def __init__(self, name: str, journal_of: Callable[[], Journal], step: _Step | None = None) -> None:
        super().__init__(Any, name)
        self._journal_of = journal_of
        self._step = step

    @property
    def ValueType(self) -> Any:
        return self.typ

    UpdateType = ValueType

    def from_checkpoint(self, checkpoint: Any) -> Self:
        step = _making.step
        if self.key == JOURNAL_HEAD:
            del _making.step
            step.journal = self._journal_of()
        return type(self)(self.key, self._journal_of, step)

    def copy(self) -> Self:
        return type(self)(self.key, self._journal_of)

    def update(self, values: Sequence[Any]) -> bool:
        if self._step is None:
            return False
        if self.key == JOURNAL_TAIL:
            self._step.end()
        return self._step.journal.channel == self.key

    def checkpoint(self) -> Any:
        if self._step is None or self._step.journal.channel != self.key:
            # The stock channel knows how LangGraph says 'nothing stored'.
            return LastValue(Any).checkpoint()
        run = current_run.get()
        return self._step.journal.take_entry(run.keeps if run else None)

    def is_available(self) -> bool:
        """LangGraph tells no other channel of a step that did not write it."""
        return True

    def get(self) -> Any:
        raise EmptyChannelError
