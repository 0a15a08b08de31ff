"""A checkpoint as it would be had its nodes always had today's names."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Send

from grapharc._engines.direct import ExecutionPlan
from grapharc._langgraph.checkpoints import (
    PULL,
    PUSH,
    TASKS,
    Write,
    arrivals_in,
    due_nodes,
    edge_channel,
    edge_target,
    is_deferred,
    join_channel,
    join_parts,
    path_text,
    task_id,
    task_path,
)
from grapharc._savers.annex import annex, read_annex


class Renaming:
    def __init__(self, plan: ExecutionPlan, names: Mapping[str, str], saved: CheckpointTuple) -> None:
        self._plan = plan
        self._names = names
        self._saved = saved

    def renamed(self) -> CheckpointTuple:
        """The same object if no old name has a part in what is still to come."""
        saved, checkpoint = self._saved, self._saved.checkpoint
        # An empty join would only be in the way of one that has the new name.
        stored = [
            write
            for write in checkpoint["channel_values"].items()
            if not join_parts(write[0]) or arrivals_in(write[1])
        ]
        pending = saved.pending_writes or []
        if not any(map(self._has_old_name, [*stored, *(write[1:] for write in pending)])):
            return saved
        moved = {old: (new, former) for old, new, former in self._moved_tasks()}
        writes = [write for one in pending for write in self._pending_write(one, moved)]
        has_former = {
            found[0] for write in writes if (found := read_annex(*write[1:])) and found[1] == "former"
        }
        for new, former in moved.values():
            if new not in has_former and former is not None:
                identity, [write] = annex(new, "former", former)
                writes.append((identity, *write))
        updated = checkpoint.get("updated_channels")
        changes: Any = {
            "channel_values": dict(map(self._write, stored)),
            "updated_channels": updated and sorted(map(self._channel, updated)),
        }
        return saved._replace(checkpoint=checkpoint | changes, pending_writes=writes)

    def _name(self, node: str) -> str:
        return self._names.get(node, node)

    def _channel(self, channel: str, names: Mapping[str, str] | None = None) -> str:
        names = self._names if names is None else names
        if (target := edge_target(channel)) is not None:
            return edge_channel(names.get(target, target))
        if join := join_parts(channel):
            return join_channel((names.get(name, name) for name in join[0]), names.get(join[1], join[1]))
        return channel

    def _has_old_name(self, write: Write) -> bool:
        channel, value = write
        if (found := read_annex(channel, value)) and found[1] == "unrouted":
            return any(map(self._has_old_name, found[2]))
        sends = (value if isinstance(value, list) else [value]) if channel == TASKS else ()
        return self._channel(channel) != channel or any(send.node in self._names for send in sends)

    def _write(self, write: Write) -> Write:
        channel, value = write
        if channel == TASKS:
            value = list(map(self._send, value)) if isinstance(value, list) else self._send(value)
        elif join_parts(channel) and is_deferred(value):
            value = set(map(self._name, value[0])), value[1]
        elif join_parts(channel):
            value = self._name(value) if isinstance(value, str) else set(map(self._name, value))
        return self._channel(channel), value

    def _send(self, send: Send) -> Send:
        return Send(self._name(send.node), send.arg, timeout=send.timeout)

    def _pending_write(self, write: Any, moved: Mapping[str, tuple[str, Any]]) -> Iterator[Any]:
        task, channel, value = write
        if (found := read_annex(channel, value)) is None:
            yield moved.get(str(task), (task,))[0], *self._write((channel, value))
            return
        owner, kind, content = found
        content = list(map(self._write, content)) if kind == "unrouted" else content
        identity, [renamed] = annex(moved.get(owner, (owner,))[0], kind, content)
        yield identity, *renamed

    def _moved_tasks(self) -> Iterator[tuple[str, str, dict[str, str] | None]]:
        """The old and the new id of each task that is due, and its former place if it has had a turn."""
        checkpoint, step = self._saved.checkpoint, self._saved.metadata["step"] + 1
        values = checkpoint["channel_values"]
        # Several old names may lead to one node. The thread's own is one that it has a channel for.
        ranked = sorted(self._names, key=lambda old: edge_channel(old) in checkpoint["channel_versions"])
        former_names = {self._names[old]: old for old in ranked}
        addresses: list[tuple[str, int | None, str, str]] = [
            (send.node, place, f"{PUSH}{place}", f"{PUSH}{place}")
            for place, send in enumerate(values.get(TASKS, ()))
        ]
        for old in set(due_nodes({name: value for name, value in values.items() if name != TASKS})):
            if (node := self._plan.nodes.get(self._name(old))) is not None:
                triggers = (self._channel(one, former_names | {node.name: old}) for one in node.triggers)
                addresses.append((old, None, PULL + "".join(sorted(triggers)), PULL + "".join(node.triggers)))
        for old, place, old_address, new_address in addresses:
            before = task_id(checkpoint["id"], "", step, old, old_address)
            after = task_id(checkpoint["id"], "", step, self._name(old), new_address)
            if before != after:
                yield (
                    before,
                    after,
                    {"namespace": f"{old}:{before}", "path": path_text(task_path(old, place))},
                )
