"""What holds around a cache: it shares nothing with the state, and its hits are on the trace."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from langgraph.types import CachePolicy

from grapharc._execution.run import Run
from grapharc._execution.write_series import traced
from grapharc._graph.nodes import GraphNode
from grapharc._langgraph.checkpoints import Write, is_field
from grapharc._state.isolation import detach


def with_copied_input(policy: CachePolicy[Any] | None) -> CachePolicy[Any] | None:
    """The default key function only pickles its input. Any other might edit it."""
    if not isinstance(policy, CachePolicy) or policy.key_func is CachePolicy().key_func:
        return policy
    return replace(policy, key_func=lambda given: policy.key_func(detach(given)))


def detach_writes(writes: Iterable[Write]) -> list[Write]:
    """A cache may keep the very objects that it is given, and hand them out again."""
    return [(channel, detach(value)) for channel, value in writes]


def record_hit(run: Run, node: GraphNode, writes: Iterable[Write]) -> None:
    """As an execution that cost nothing, so that a replay of the trace has its writes."""
    if (trace := run.trace) is None:
        return
    fields: dict[str, list[Any]] = {}
    for channel, value in writes:
        if is_field(channel):
            fields.setdefault(channel, []).append(value)
    step = run.ctx.next_step()
    trace.emit(node.name, "start", step, {"cached": True})
    trace.emit(node.name, "end", step, {name: traced(each) for name, each in fields.items()} or None, 0.0, 0)
