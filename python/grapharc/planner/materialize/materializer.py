"""Checks that a proposal is the one that was admitted, and builds it from the registry's factories."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langgraph.constants import END, START
from langgraph.types import Checkpointer
from pydantic import BaseModel, ConfigDict

from grapharc._api.builder import GraphARC
from grapharc._api.compiled import CompiledGraphARC
from grapharc._errors import listing, quote, safe_repr
from grapharc._limits.budget import Budget
from grapharc._names import public_module
from grapharc.observe.trace import TraceRecorder
from grapharc.planner.admission import AdmissionResult, NodeRegistry, NodeSpec
from grapharc.planner.materialize.confinement import confined
from grapharc.planner.materialize.errors import MaterializationError, NotAdmitted
from grapharc.planner.materialize.names import engine_name
from grapharc.planner.materialize.wiring import wire
from grapharc.planner.proposal import ProposedNode, Subgraph
from grapharc.planner.shape import Shape


@public_module("grapharc.planner.materialize")
class NodeBuild(BaseModel):
    """What a factory is told about the instance that it is to make a body for."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: str
    args: dict[str, Any] = {}
    note: str = ""
    proposal_id: str = ""
    fingerprint: str = ""


@public_module("grapharc.planner.materialize")
class Materializer:
    """Builds admitted proposals over `state_schema`.

    `writes` gives the fields that each kind may write. A kind that it lacks may write those in its
    body's `writes` attribute. Args that no `args_schema` has checked reach a factory only with
    `forward_args`.
    """

    def __init__(
        self,
        *,
        registry: NodeRegistry,
        state_schema: type[BaseModel],
        name: str = "plan",
        writes: Mapping[str, Iterable[str]] | None = None,
        trace: TraceRecorder | None = None,
        budget: Budget | None = None,
        dag: bool = False,
        forward_args: bool = False,
    ) -> None:
        self.registry = registry
        self.state_schema = state_schema
        self.name = name
        self.writes = {kind: frozenset(fields) for kind, fields in (writes or {}).items()}
        self.trace = trace
        self.budget = budget
        self.dag = dag
        self.forward_args = forward_args

    def materialize(
        self, admitted: AdmissionResult, proposal: Subgraph, *, checkpointer: Checkpointer = None
    ) -> CompiledGraphARC:
        """Build `proposal`. No factory is called for a plan that was not admitted or cannot run.

        It raises `NotAdmitted` unless the verdict admits this very proposal. It raises `MaterializationError`
        for a plan that is empty, nested, attached to `known_nodes` or not all reachable from START, and when
        a factory fails.

        - `factory(build)` is called once for each node, and returns `fn(state)` or `fn(state, ctx)`, sync or
          async. Such a body gets none of LangGraph's objects.
        - In an acyclic plan a node runs once, after all its predecessors. In a cyclic one it runs after each.
        - A `goto` may name END or a declared successor, and skips no edge. A `Send` may address a declared
          successor, which then runs besides its own turn. Anything else raises `UnadmittedTransition`.
        - A node with a name that LangGraph reserves, such as `configurable`, has a `~` after it in streams,
          drawings and checkpoints.
        """
        _require_admission(admitted, proposal)
        shape = _runnable_shape(proposal)
        self._check_writes_table(proposal)
        try:
            graph = GraphARC(
                self.state_schema,
                name=f"{self.name}:{proposal.proposal_id}",
                dag=self.dag,
                budget=self.budget,
                trace=self.trace,
            )
            for node in proposal.nodes:
                body = self._body(node, admitted)
                guarded = confined(node.name, body, shape.successors[node.name])
                graph.add_node(engine_name(node.name), guarded, writes=self._writes_of(node, body))
            wire(graph, proposal, shape)
            return graph.compile(checkpointer)
        except MaterializationError:
            raise
        except Exception as error:
            raise MaterializationError(
                f"proposal {proposal.proposal_id} could not be assembled into a graph: {safe_repr(error)}"
            ) from error

    def _check_writes_table(self, proposal: Subgraph) -> None:
        for kind in dict.fromkeys(node.kind for node in proposal.nodes):
            if unknown := self.writes.get(kind, frozenset()).difference(self.state_schema.model_fields):
                raise MaterializationError(
                    f"the kind {kind!r} is to write {listing(unknown)}, "
                    f"which {self.state_schema.__name__} has no field for"
                )

    def _body(self, node: ProposedNode, admitted: AdmissionResult) -> Callable[..., Any]:
        if (spec := self.registry.get(node.kind)) is None:
            raise MaterializationError(f"{_label(node)} is not in the node registry of this materializer")
        if spec.factory is None:
            raise MaterializationError(f"{_label(node)} cannot be built: its NodeSpec carries no factory")
        build = NodeBuild(
            name=node.name,
            kind=node.kind,
            args=self._args(node, spec),
            note=node.note,
            proposal_id=admitted.proposal_id,
            fingerprint=admitted.fingerprint,
        )
        try:
            body: object = spec.factory(build)
        except Exception as error:
            raise MaterializationError(f"the factory for {_label(node)} raised {safe_repr(error)}") from error
        if not callable(body):
            raise MaterializationError(
                f"the factory for {_label(node)} must return the node's callable body, got {quote(body)}"
            )
        return body

    def _args(self, node: ProposedNode, spec: NodeSpec) -> dict[str, Any]:
        if (schema := spec.args_schema) is None:
            return dict(node.args) if self.forward_args else {}
        try:
            return schema.model_validate(node.args).model_dump()
        except ValueError as error:
            raise MaterializationError(
                f"the args of {_label(node)} do not fit {schema.__name__}: {error}"
            ) from error

    def _writes_of(self, node: ProposedNode, body: object) -> Iterable[str]:
        if node.kind in self.writes:
            return self.writes[node.kind]
        declared = getattr(body, "writes", None)
        if declared is None:
            return ()
        if isinstance(declared, set | frozenset | list | tuple) and all(isinstance(f, str) for f in declared):
            return declared
        raise MaterializationError(
            f"the body of {_label(node)} must give its writes as a set of field names, got {quote(declared)}"
        )


def _label(node: ProposedNode) -> str:
    return f"node {node.name!r} of kind {node.kind!r}"


def _require_admission(admitted: object, proposal: Subgraph) -> None:
    if not isinstance(admitted, AdmissionResult):
        raise NotAdmitted(f"materialize takes the AdmissionResult first, got {type(admitted).__name__}")
    if type(proposal) is not Subgraph:
        raise NotAdmitted(
            f"the proposal must be a Subgraph, got {type(proposal).__name__}. "
            "A subclass is refused rather than trusted, since it could misstate its fingerprint"
        )
    if not admitted.admitted:
        raise NotAdmitted(f"proposal {admitted.proposal_id} was not admitted.\n{admitted.feedback()}")
    fingerprint = proposal.fingerprint()
    if (admitted.proposal_id, admitted.fingerprint) != (proposal.proposal_id, fingerprint):
        raise NotAdmitted(
            f"the verdict is for proposal {admitted.proposal_id} ({admitted.fingerprint}), and this is "
            f"{proposal.proposal_id} ({fingerprint}): what runs must be what was admitted"
        )


def _runnable_shape(proposal: Subgraph) -> Shape:
    who = f"proposal {proposal.proposal_id}"
    if not proposal.nodes:
        raise MaterializationError(f"{who} declares no nodes, so there is nothing to build")
    if nesting := [node.name for node in proposal.nodes if node.subgraph is not None]:
        raise MaterializationError(f"{who} has a nested subgraph in {listing(nesting)}; only flat plans run")
    endpoints = {name for edge in proposal.edges for name in (edge.source, edge.target)}
    if outside := endpoints - proposal.node_names() - {START, END}:
        raise MaterializationError(f"{who} has edges at {listing(outside)}, which it does not declare")
    if not any(edge.source == START for edge in proposal.edges):
        raise MaterializationError(f"{who} has no edge out of START")
    shape = Shape(proposal)
    if stranded := shape.unreachable():
        raise MaterializationError(f"in {who}, {listing(stranded)} cannot be reached from START")
    return shape
