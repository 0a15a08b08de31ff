"""One run's part of the trace. It sees to it that every `start` gets one ending."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from langgraph.constants import END, START

from grapharc._errors import safe_repr
from grapharc._execution.context import RunContext
from grapharc._execution.outcome import RunOutcome
from grapharc._execution.resumption import Resumption
from grapharc._state.secrets import Secrets
from grapharc.observe._audit import ANSWER, EDIT, RUN_END, RUN_START
from grapharc.observe._recorder import EventValues, event_writer
from grapharc.observe.trace import TailRecorder, TraceRecorder

ABANDONED = "abandoned when the run stopped"

# By phase, the key under which an event has questions or answers.
_EXCHANGES = {"interrupt": "questions", "start": "answers", ANSWER: "answers"}


class Span(Protocol):
    def end(self, phase: str, *, error: str) -> None: ...


class RunTrace:
    actor: str | None = None
    # Set if the call has answers or an edit, and from an audited run's `run_start` to its `run_end`.
    resumption: Resumption | None = None
    outcome: RunOutcome | None = None

    def __init__(self, ctx: RunContext, recorder: TraceRecorder, secrets: Secrets) -> None:
        self.ctx = ctx
        self.recorder = recorder
        self.secrets = secrets
        self._write = event_writer(recorder)
        if secrets.fields:
            self._write = partial(_write_masked, self._write, secrets)
        self.closed = False
        # Whoever takes a span out writes its ending, so that is written once.
        self.unfinished: dict[Span, bool] = {}
        # The subgraphs whose topology is on the trace. One of many workers writes it.
        self.drawn: set[str] = set()

    def listen(self, listener: Callable[[tuple[Any, ...]], None]) -> None:
        """It gets the values of each event, before they are written."""
        write = self._write

        def tell_and_write(values: tuple[Any, ...]) -> None:
            listener(values)
            write(values)

        self._write = tell_and_write

    def label(self, node: str) -> str:
        return node

    def draw(self, topology: Callable[[], dict[str, Any]]) -> None:
        details = None if self.actor is None else {"actor": self.actor}
        self.emit("topology", "topology", 0, topology(), details=details)

    def start_run(self, given: dict[str, Any] | None, details: dict[str, Any]) -> None:
        self.emit("run", RUN_START, 0, given, details={"actor": self.actor, **details})
        self.outcome = RunOutcome()

    def end_run(self, cause: BaseException | None) -> None:
        """From any thread. Whoever takes the outcome out writes the event, so that is written once."""
        if (outcome := vars(self).pop("outcome", None)) is not None:
            error, details = outcome.details(cause)
            self.emit("run", RUN_END, 0, error=error, details=details)

    def start_resumed(self, node: str, step: int, resumption: Resumption) -> None:
        answers = resumption.take_answers()
        self.emit(node, "start", step, details={"answers": answers, "actor": self.actor} if answers else None)

    def emit(
        self,
        node: str,
        phase: str,
        step: int,
        delta: dict[str, Any] | None = None,
        duration_ms: float | None = None,
        tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
        error: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        """`details` are the fields of `TraceEvent` that follow `error`."""
        ctx = self.ctx
        values = (
            ctx.run_id,
            ctx.thread_id,
            ctx.attempt,
            ctx.graph,
            node,
            phase,
            step,
            delta,
            duration_ms,
            tokens,
            cost_usd,
            model,
            error,
        )
        if details:
            details = {name: value for name, value in details.items() if value is not None}
        self._write((*values, details) if details else values)

    def lacks_ending(self, step: int) -> bool:
        """After an interrupted write, only the file can say whether it went through. A pipe cannot."""
        ctx, trace = self.ctx, self.recorder
        if not (isinstance(trace, TraceRecorder) and trace.path.is_file()):
            return False
        ours = (ctx.thread_id, ctx.attempt, step)
        events = TailRecorder(trace.path).read_events(ctx.run_id)
        return all(e.phase == "start" for e in events if (e.thread_id, e.attempt, e.step) == ours)

    def close(self, cause: BaseException | None) -> None:
        """End the nodes that the run leaves behind on their threads."""
        self.closed = True
        for span in list(self.unfinished):
            span.end("error", error=f"{ABANDONED}: {safe_repr(cause)}")
        # It refers to this trace, and a run is to be freed without the cycle collector.
        resumption, self.resumption = self.resumption, None
        if resumption is not None and (answers := resumption.left_over()):
            self.emit("Command", ANSWER, 0, details={"answers": answers, "actor": self.actor})
        if self.outcome is not None:
            self.end_run(cause)


def _write_masked(write: Callable[[EventValues], None], secrets: Secrets, values: EventValues) -> None:
    """The one place where a state's fields are masked. Every delta has them, but for the runtime's own."""
    phase, step, delta = values[5:8]
    if delta and phase not in ("topology", "start"):
        shown = secrets.traced_from_caller(delta) if phase in (RUN_START, EDIT) else secrets.traced(delta)
        values = (*values[:5], phase, step, shown, *values[8:])
    if type(details := values[-1]) is dict and (key := _EXCHANGES.get(phase)) in details:
        entries = [entry | {"value": secrets.traced_within(entry["value"])} for entry in details[key]]
        values = (*values[:-1], details | {key: entries})
    write(values)


class SubgraphTrace(RunTrace):
    """A child's run on its parent's trace. Its nodes are named `parent/child`, and each `start` gives
    the step of the parent's node. Their tokens are on their own events, and not again on the parent's.
    """

    def __init__(self, ctx: RunContext, parent: RunTrace, node: str, step: int, secrets: Secrets) -> None:
        super().__init__(ctx, parent.recorder, secrets.joined(parent.secrets))
        self.drawn = parent.drawn
        self.actor = parent.actor
        self._parent_step = step
        self._prefix = f"{parent.label(node)}/"

    def draw(self, topology: Callable[[], dict[str, Any]]) -> None:
        if self.ctx.graph not in self.drawn:
            self.drawn.add(self.ctx.graph)
            super().emit("topology", "topology", 0, self._labelled(topology()))

    def label(self, node: str) -> str:
        return self._prefix + node

    def _labelled(self, topology: dict[str, Any]) -> dict[str, Any]:
        def label(names: Any) -> Any:
            if isinstance(names, list):
                return list(map(label, names))
            return names if names in (START, END) else self.label(names)

        edges = [[label(source), label(target), kind] for source, target, kind in topology.pop("edges")]
        return {key: label(names) for key, names in topology.items()} | {
            "edges": edges,
            "parent": self._prefix[:-1],
        }

    def emit(
        self, node: str, phase: str, step: int, delta: dict[str, Any] | None = None, *args: Any, **fields: Any
    ) -> None:
        link = {**(delta or {}), "parent_step": self._parent_step} if phase == "start" else delta
        super().emit(self.label(node), phase, step, link, *args, **fields)
