"""The checks that look at one scope of a proposal: its own nodes, and the edges between them."""

from collections.abc import Collection, Iterator, Mapping

from langgraph.constants import END, START
from pydantic import ValidationError

from grapharc._decision import Decision
from grapharc.planner.admission.policies import EdgePolicy, NodePolicy, with_reason
from grapharc.planner.admission.registry import NodeRegistry
from grapharc.planner.admission.verdict import Check, Rejection
from grapharc.planner.proposal import ProposedEdge, Subgraph
from grapharc.planner.shape import Shape

_SENTINELS = (START, END)


class ScopeChecks:
    """Each public method yields its objections to the scope at `path`."""

    def __init__(
        self, path: str, scope: Subgraph, known_nodes: Collection[str], known_kinds: Mapping[str, str]
    ) -> None:
        self._prefix = f"{path}/" if path else ""
        self._scope = scope
        self._known_nodes = known_nodes
        self._known_kinds = known_kinds
        self._kinds = {START: START, END: END} | {node.name: node.kind for node in scope.nodes}
        self._shape = Shape(scope, through={edge.source for edge in scope.edges}.difference(_SENTINELS))

    def _reject(self, check: Check, code: str, subject: str, detail: str, remedy: str) -> Rejection:
        return Rejection(check=check, code=code, subject=self._prefix + subject, detail=detail, remedy=remedy)

    def registration(self, registry: NodeRegistry) -> Iterator[Rejection]:
        for node in self._scope.nodes:
            if node.kind not in registry:
                yield self._reject(
                    Check.REGISTRY,
                    "unregistered_node",
                    node.name,
                    f"the kind {node.kind!r} is not registered",
                    f"Use one of the registered kinds: {', '.join(registry.names()) or '(none)'}.",
                )
            if node.name in self._known_nodes:
                yield self._reject(
                    Check.REGISTRY,
                    "name_collides_with_existing_node",
                    node.name,
                    f"the running graph already has a node named {node.name!r}",
                    "Choose another name.",
                )

    def endpoints(self) -> Iterator[Rejection]:
        for edge in self._scope.edges:
            for role, name, misplaced in (("source", edge.source, END), ("target", edge.target, START)):
                if name == misplaced:
                    yield self._reject(
                        Check.REGISTRY,
                        "sentinel_wrong_direction",
                        edge.render(),
                        f"{name} cannot be the {role} of an edge",
                        f"Edges only leave {START} and only enter {END}.",
                    )
                elif name not in self._kinds and name not in self._known_nodes:
                    yield self._reject(
                        Check.REGISTRY,
                        "unknown_edge_endpoint",
                        edge.render(),
                        f"the {role} {name!r} is no node of this plan",
                        "Add that node, or drop the edge.",
                    )

    def arguments(self, registry: NodeRegistry) -> Iterator[Rejection]:
        for node in self._scope.nodes:
            spec = registry.get(node.kind)
            if spec is None or (schema := spec.args_schema) is None:
                continue
            try:
                schema.model_validate(node.args)
            except ValidationError as invalid:
                for error in invalid.errors():
                    place = ".".join(map(str, error["loc"])) or "args"
                    yield self._reject(
                        Check.ARGS,
                        "args_schema_violation",
                        node.name,
                        f"the args do not fit the kind {node.kind!r}: {place}: {error['msg']}",
                        f"Give args that fit {schema.__name__} ({', '.join(schema.model_fields)}).",
                    )

    def node_policy(self, policy: NodePolicy) -> Iterator[Rejection]:
        for node in self._scope.nodes:
            if (decision := policy.decide(node.kind)) != Decision.ALLOW:
                described = with_reason(self._describe(node.name), policy.rule_for(node.kind))
                yield self._forbid("node", decision, node.name, described)

    def edge_policy(self, policy: EdgePolicy) -> Iterator[Rejection]:
        for edge in self._scope.edges:
            source, target = self._kind_of(edge.source), self._kind_of(edge.target)
            if source is None or target is None:
                yield from self._unresolved(edge)
            elif (decision := policy.decide(source, target)) != Decision.ALLOW:
                described = f"{self._describe(edge.source)} -> {self._describe(edge.target)}"
                rule = policy.rule_for(source, target)
                yield self._forbid("edge", decision, edge.render(), with_reason(described, rule))

    def _kind_of(self, name: str) -> str | None:
        return self._kinds.get(name) or self._known_kinds.get(name)

    def _describe(self, name: str) -> str:
        return name if name in _SENTINELS else f"kind {self._kind_of(name)!r} (proposed as {name!r})"

    def _forbid(self, part: str, decision: Decision, subject: str, described: str) -> Rejection:
        if decision == Decision.ASK:
            code, verb, remedy = "needs_approval", "wants approval for", "Get approval, or plan without it."
        else:
            code, verb, remedy = (
                "denied",
                "denies",
                "Plan without it: rules go by kind, so renaming is no use.",
            )
        detail = f"the {part} policy {verb} {described}"
        return self._reject(Check.POLICY, f"{part}_{code}", subject, detail, remedy)

    def _unresolved(self, edge: ProposedEdge) -> Iterator[Rejection]:
        for name in (edge.source, edge.target):
            if self._kind_of(name) is None:
                yield self._reject(
                    Check.POLICY,
                    "unresolved_endpoint_kind",
                    edge.render(),
                    f"{name!r} has no known kind, so the policy cannot judge this edge",
                    "Give the checker known_nodes as {name: kind}."
                    if name in self._known_nodes
                    else "Add that node, or drop the edge.",
                )

    def acyclicity(self) -> Iterator[Rejection]:
        if cycle := self._shape.first_cycle():
            yield self._reject(
                Check.ACYCLICITY,
                "cycle",
                " -> ".join(cycle),
                "these edges form a cycle",
                "Remove one of them. To repeat work, add another node of the same kind.",
            )

    def reachability(self) -> Iterator[Rejection]:
        if self._scope.nodes and not any(edge.source == START for edge in self._scope.edges):
            yield self._reject(
                Check.REACHABILITY,
                "no_entry_edge",
                START,
                f"no edge leaves {START}, so nothing would run",
                f"Add an edge from {START} to the first node.",
            )
            return
        for name in self._shape.unreachable():
            yield self._reject(
                Check.REACHABILITY,
                "unreachable_node",
                name,
                f"no path leads from {START} to {name!r}",
                "Add an edge that leads to it, or drop the node.",
            )
