"""A plan as a bare graph: what reaches what, and in which step. Nothing here recurses."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from langgraph.constants import START

from grapharc.planner.proposal import Subgraph

# Following a cycle step by step is quadratic, so it gets this many edge visits and no more.
_CYCLE_VISITS = 500_000


class Shape:
    """One scope's own nodes and the distinct edges between them.

    The entries are the nodes with an edge from START, or from a node that is already `running`.
    """

    def __init__(self, scope: Subgraph, running: Container[str] = ()) -> None:
        # Dicts serve as sets that keep the proposal's order.
        self.successors: dict[str, dict[str, None]] = {node.name: {} for node in scope.nodes}
        self.entries: dict[str, None] = {}
        for edge in scope.edges:
            if edge.target not in self.successors:
                continue
            if edge.source in self.successors:
                self.successors[edge.source][edge.target] = None
            if edge.source == START or edge.source in running:
                self.entries[edge.target] = None

    @cached_property
    def reachable(self) -> set[str]:
        seen, pending = set(self.entries), list(self.entries)
        while pending:
            for successor in self.successors[pending.pop()]:
                if successor not in seen:
                    seen.add(successor)
                    pending.append(successor)
        return seen

    def unreachable(self) -> list[str]:
        return [name for name in self.successors if name not in self.reachable]

    @cached_property
    def steps(self) -> dict[str, int] | None:
        """Each reachable node's longest path from START, in topological order. None if a cycle is reached."""
        waiting = Counter(target for source in self.reachable for target in self.successors[source])
        ready = [name for name in self.entries if not waiting[name]]
        steps = dict.fromkeys(ready, 1)
        # Breadth first, so the predecessor that frees a node is its deepest.
        for name in ready:
            for successor in self.successors[name]:
                waiting[successor] -= 1
                if not waiting[successor]:
                    steps[successor] = steps[name] + 1
                    ready.append(successor)
        return steps if len(steps) == len(self.reachable) else None

    def first_cycle(self) -> list[str] | None:
        """A closed path: the first that a depth-first search in sorted order meets."""
        cleared: set[str] = set()
        for root in sorted(self.successors):
            if root in cleared:
                continue
            path, on_path, ahead = [root], {root}, [iter(sorted(self.successors[root]))]
            while path:
                name = next(ahead[-1], None)
                if name is None:
                    ahead.pop()
                    on_path.remove(path[-1])
                    cleared.add(path.pop())
                elif name in on_path:
                    return [*path[path.index(name) :], name]
                elif name not in cleared:
                    path.append(name)
                    on_path.add(name)
                    ahead.append(iter(sorted(self.successors[name])))
        return None

    def waves(self) -> Iterator[frozenset[str]]:
        """The nodes of each step when no join waits, as in a cyclic plan. An endless plan is cut off."""
        wave, visits = frozenset(self.entries), 0
        while wave and visits < _CYCLE_VISITS:
            yield wave
            following = [target for source in wave for target in self.successors[source]]
            visits += len(following)
            wave = frozenset(following)

    def walk_lengths(self) -> dict[str, int]:
        """For each reachable node, how many lengths of walk lead to it, up to one more than the nodes."""
        return self._cyclic_walk_lengths() if self.steps is None else self._acyclic_walk_lengths(self.steps)

    def _acyclic_walk_lengths(self, steps: dict[str, int]) -> dict[str, int]:
        # Bit i is a walk that is i shorter than the longest, so a chain needs one bit per node.
        shortfalls = {name: 1 << (steps[name] - 1) for name in self.entries}
        counts = {}
        for name, step in steps.items():
            bits = shortfalls.pop(name)
            counts[name] = bits.bit_count()
            for successor in self.successors[name]:
                shortfalls[successor] = shortfalls.get(successor, 0) | bits << (steps[successor] - step - 1)
        return counts

    def _cyclic_walk_lengths(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        unexplored = len(self.successors) + 1
        for wave in self.waves():
            counts.update(wave)
            if not (unexplored := unexplored - 1):
                break
        # Any node might run in a step that was cut off.
        return {name: counts[name] + unexplored for name in self.reachable}

    def concurrent_groups(self) -> Iterator[Iterable[str]]:
        """The sets of nodes that run in one step."""
        if self.steps is not None:
            groups: dict[int, list[str]] = {}
            for name, step in self.steps.items():
                groups.setdefault(step, []).append(name)
            yield from groups.values()
            return
        seen: set[frozenset[str]] = set()
        for wave in self.waves():
            if wave in seen:
                return
            seen.add(wave)
            yield wave
