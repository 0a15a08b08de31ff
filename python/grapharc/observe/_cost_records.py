"""The records that say where tokens and money went."""

from pydantic import BaseModel, Field

from grapharc._names import public_module

# Checkpoints of version 0.2.0 name this module for it.
from grapharc.observe._rates import RateCard as RateCard
from grapharc.observe._values import known_total, printable_lines


@public_module("grapharc.observe.cost")
class NodeCost(BaseModel):
    """What a node spent in all. `executions` counts its successes, and `errors` its failures."""

    node: str
    executions: int = 0
    errors: int = 0
    tokens: int = 0
    duration_ms: float = 0.0
    recorded_cost_usd: float | None = None
    estimated_cost_usd: float | None = None
    unpriced_tokens: int = 0
    models: list[str] = Field(default_factory=list)

    @property
    def cost_usd(self) -> float | None:
        """The recorded and the estimated cost together, or `None` if neither is known."""
        return known_total((self.recorded_cost_usd, self.estimated_cost_usd))


@public_module("grapharc.observe.cost")
class ModelCallCost(BaseModel):
    """One `model` event. It is a breakdown of the totals, and is never to be added to them."""

    node: str
    parent_node: str | None = None
    step: int
    tokens: int = 0
    duration_ms: float | None = None
    model: str | None = None
    recorded_cost_usd: float | None = None
    estimated_cost_usd: float | None = None


@public_module("grapharc.observe.cost")
class RunCost(BaseModel):
    """What a run spent.

    `tokens_before_error` stays outside `tokens`: it is what sub-events show beyond the figure
    of a node that failed or never ended.
    """

    run_id: str
    graph: str
    thread_id: str | None = None
    executions: int = 0
    errors: int = 0
    tokens: int = 0
    duration_ms: float = 0.0
    recorded_cost_usd: float | None = None
    estimated_cost_usd: float | None = None
    unpriced_tokens: int = 0
    per_node: list[NodeCost] = Field(default_factory=list)
    model_calls: list[ModelCallCost] = Field(default_factory=list)
    tokens_before_error: int = 0

    @property
    def cost_usd(self) -> float | None:
        """The recorded and the estimated cost together, or `None` if neither is known."""
        return known_total((self.recorded_cost_usd, self.estimated_cost_usd))

    @property
    def complete(self) -> bool:
        """Whether every token has a price, so that `cost_usd` is more than a lower bound."""
        return not self.unpriced_tokens

    def node(self, name: str) -> NodeCost | None:
        """The cost of the node `name`, or `None` if it did not run."""
        return next((entry for entry in self.per_node if entry.node == name), None)

    def format(self) -> str:
        """A table with a row for each node, and one for the total."""
        lines = [f"run {self.run_id} · graph {self.graph}"]
        lines += (_row(entry.node, entry) for entry in self.per_node)
        lines.append(_row("TOTAL", self))
        if self.unpriced_tokens:
            lines.append(
                f"  the total is a lower bound: {self.unpriced_tokens} tokens have no cost and no rate"
            )
        if self.tokens_before_error:
            lines.append(f"  {self.tokens_before_error} more tokens were spent inside nodes that then failed")
        return printable_lines(lines)


def _row(name: str, cost: NodeCost | RunCost) -> str:
    money = "—" if cost.cost_usd is None else f"${cost.cost_usd:.6f}"
    return f"  {name:<24} {cost.executions:>3}x {cost.tokens:>8} tok {cost.duration_ms:>10.1f}ms  {money}"


@public_module("grapharc.observe.cost")
class ThreadCost(BaseModel):
    """What the runs of a thread spent."""

    thread_id: str
    graph: str
    runs: list[RunCost] = Field(default_factory=list)
    per_node: list[NodeCost] = Field(default_factory=list)

    @property
    def tokens(self) -> int:
        """The tokens of all its runs."""
        return sum(run.tokens for run in self.runs)

    @property
    def duration_ms(self) -> float:
        """The sum of the runs' durations."""
        return known_total((run.duration_ms for run in self.runs), 2) or 0.0

    @property
    def unpriced_tokens(self) -> int:
        """Those with neither a recorded cost nor a rate."""
        return sum(run.unpriced_tokens for run in self.runs)

    @property
    def recorded_cost_usd(self) -> float | None:
        """The cost that is on the trace."""
        return known_total(run.recorded_cost_usd for run in self.runs)

    @property
    def estimated_cost_usd(self) -> float | None:
        """What the rate card makes of the tokens with no recorded cost."""
        return known_total(run.estimated_cost_usd for run in self.runs)

    @property
    def cost_usd(self) -> float | None:
        """The recorded and the estimated cost together, or `None` if neither is known."""
        return known_total((self.recorded_cost_usd, self.estimated_cost_usd))
