"""What a line of a trace holds."""

from typing import Any

from pydantic import BaseModel, Field
from pydantic_core import from_json

from grapharc import _core
from grapharc._names import public_module


def _detail() -> Any:
    """A key that 0.1.7 lacks. An event without it dumps and prints as it does there."""
    return Field(default=None, exclude_if=lambda value: value is None, repr=False)


@public_module("grapharc.observe.trace")
class TraceEvent(BaseModel):
    """One thing that happened in a run. The fields are in line order.

    An `interrupt` has its `questions`, and the `start` that resumes it the `answers`, each with an `id`
    and a `value`. `actor` is who made the call. A `run_end` has the `outcome`, and after a pause the nodes
    that are `next`. An `edit` may have a `goto`, the `checkpoint_id` that it made, and the `checkpoint_ns`
    of the subgraph that it changed. The `checkpoint_id` of a `run_start` is the one that it goes on from.

    An outcome is `completed`, `paused`, `failed`, `budget`, `cancelled` or `drained`.

    `calls` has an entry for each model call behind `tokens`, with its `model`, `input_tokens`,
    `output_tokens` and `tokens`. Where they apply, it also has `cached_tokens`, `cache_write_tokens`,
    `reasoning_tokens`, `cost_usd`, `estimated` and `cache_hit`. A `late` event corrects an entry by repeating
    it with negative figures.
    """

    ts: str
    run_id: str
    thread_id: str | None = None
    attempt: int = 1
    graph: str
    node: str
    phase: str
    step: int
    state_delta: dict[str, Any] | None = None
    duration_ms: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    model: str | None = None
    error: str | None = None
    calls: list[dict[str, Any]] | None = _detail()
    questions: list[dict[str, Any]] | None = _detail()
    answers: list[dict[str, Any]] | None = _detail()
    actor: str | None = _detail()
    outcome: str | None = _detail()
    next: list[str] | None = _detail()
    goto: list[str] | None = _detail()
    checkpoint_id: str | None = _detail()
    checkpoint_ns: str | None = _detail()


def _jsonable(value: object) -> Any:
    """`value` as a reader of the trace would get it back."""
    return from_json(_core.render_json(value))


def rendered_delta(delta: object) -> Any:
    """`delta` rendered, and still a dict if all of it had to give way to a placeholder."""
    rendered = _jsonable(delta)
    if isinstance(rendered, str) and isinstance(delta, dict | BaseModel):
        return {rendered: None}
    return rendered
