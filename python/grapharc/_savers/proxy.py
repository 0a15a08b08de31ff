"""Stand-ins for a saver. None is a subclass of it, so that they hide none of its own methods."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial, wraps
from typing import Any, Self

from langgraph.constants import START

from grapharc import _pool
from grapharc._langgraph.checkpoints import TASKS

_ASYNC_CALLS = frozenset(
    {"aget_tuple", "aput", "aput_writes", "aget_delta_channel_history", "aget_transcript"}
)


class SaverProxy:
    def __init__(self, saver: Any) -> None:
        self.__wrapped__ = saver

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kind: type = self.__wrapped__.__class__
        return kind

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def with_allowlist(self, allowlist: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), __wrapped__=self.__wrapped__.with_allowlist(allowlist))
        return twin


class ThreadedSaver(SaverProxy):
    """Serves the async methods that a saver lacks with its sync ones, on a thread."""

    was_needed = False

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        return self._with_sync_twin(found, name[1:]) if name in _ASYNC_CALLS else found

    def _with_sync_twin(self, method: Callable[..., Any], twin: str) -> Callable[..., Any]:
        sync_method = getattr(self.__wrapped__, twin)

        # Callers read the signature, to learn whether it takes a task's path.
        @wraps(sync_method if self.was_needed else method)
        async def call(*args: Any, **kwargs: Any) -> Any:
            if not self.was_needed:
                try:
                    return await method(*args, **kwargs)
                except NotImplementedError:
                    self.was_needed = True
            return await asyncio.wrap_future(_pool.start(partial(sync_method, *args, **kwargs)))

        return call

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        saver = self.__wrapped__
        found: Sequence[Any]
        try:
            found = [saved async for saved in saver.alist(*args, **kwargs)]
        except NotImplementedError:
            found = await asyncio.wrap_future(_pool.start(lambda: list(saver.list(*args, **kwargs))))
        for saved in found:
            yield saved


class EncodingSaver(SaverProxy):
    """Puts the input, payloads and writes into their stored form. Channels do that for themselves."""

    def __init__(
        self, saver: Any, encode: Callable[[str, Any], Any], decode: Callable[[str, Any], Any]
    ) -> None:
        super().__init__(saver)
        self._encode = encode
        self._decode = decode

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name not in ("put", "aput", "put_writes", "aput_writes"):
            return found
        stored = self._stored_writes if name.endswith("writes") else self._stored_checkpoint
        return wraps(found)(lambda config, data, *rest, **named: found(config, stored(data), *rest, **named))

    def _stored_writes(self, writes: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return [(channel, self._encode(channel, value)) for channel, value in writes]

    def _stored_checkpoint(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        return _with_changed(checkpoint, (START, TASKS), self._encode)

    def get_tuple(self, config: Any) -> Any:
        return self._with_payloads(self.__wrapped__.get_tuple(config))

    async def aget_tuple(self, config: Any) -> Any:
        return self._with_payloads(await self.__wrapped__.aget_tuple(config))

    def _with_payloads(self, saved: Any) -> Any:
        return saved and saved._replace(
            checkpoint=_with_changed(saved.checkpoint, (TASKS,), self._decode),
            pending_writes=[
                (task, channel, self._decode(TASKS, value) if channel == TASKS else value)
                for task, channel, value in saved.pending_writes or ()
            ],
        )


class StampingSaver(SaverProxy):
    """Adds to a thread's own checkpoints the graph's version, and the fields that the graph no longer has."""

    def __init__(self, saver: Any, stamp: dict[str, Any], carried: dict[str, Any]) -> None:
        super().__init__(saver)
        self._stamp = stamp
        self._carried = carried

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name not in ("put", "aput"):
            return found

        def put(config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
            if not config["configurable"].get("checkpoint_ns"):
                values = self._carried | checkpoint["channel_values"]
                checkpoint, metadata = checkpoint | {"channel_values": values}, metadata | self._stamp
            return found(config, checkpoint, metadata, new_versions)

        return put


def stamping(saver: Any, stamp: dict[str, Any], carried: dict[str, Any]) -> Any:
    return StampingSaver(saver, stamp, carried) if stamp or carried else saver


def _with_changed(
    checkpoint: dict[str, Any], channels: Sequence[str], change: Callable[[str, Any], Any]
) -> dict[str, Any]:
    values = checkpoint["channel_values"]
    changed = {name: change(name, values[name]) for name in channels if name in values}
    return {**checkpoint, "channel_values": values | changed}


def unwrapped(saver: Any) -> Any:
    while issubclass(type(saver), SaverProxy):
        saver = saver.__wrapped__
    return saver


def as_lent(saver: Any) -> Any:
    """What a node hands on to its subgraphs: the user's own saver, unless that needs threads."""
    while issubclass(type(saver), SaverProxy) and not (type(saver) is ThreadedSaver and saver.was_needed):
        saver = saver.__wrapped__
    return saver
