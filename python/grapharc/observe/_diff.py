"""How two runs of one graph differ."""

from collections.abc import Mapping
from math import isnan
from typing import Any

from pydantic import BaseModel, Field

from grapharc._names import public_module
from grapharc.observe._alignment import PathMatcher
from grapharc.observe._replay import NodeExecution, Reducer, ReplayedRun, ReplayError, Source, replay


@public_module("grapharc.observe.replay")
class PathOp(BaseModel):
    """A stretch of the aligned paths. `op` is `equal`, `replace`, `delete` or `insert`."""

    op: str
    a_nodes: list[str] = Field(default_factory=list)
    b_nodes: list[str] = Field(default_factory=list)


@public_module("grapharc.observe.replay")
class NodeDiff(BaseModel):
    """Two executions that the alignment put side by side. The keys are those of their deltas."""

    node: str
    step_a: int
    step_b: int
    changed_keys: list[str] = Field(default_factory=list)
    only_in_a_keys: list[str] = Field(default_factory=list)
    only_in_b_keys: list[str] = Field(default_factory=list)
    tokens_a: int = 0
    tokens_b: int = 0
    duration_ms_a: float | None = None
    duration_ms_b: float | None = None
    error_a: str | None = None
    error_b: str | None = None

    @property
    def duration_delta_ms(self) -> float | None:
        """How much longer the second took, if both times are known."""
        if self.duration_ms_a is None or self.duration_ms_b is None:
            return None
        return round(self.duration_ms_b - self.duration_ms_a, 2)

    @property
    def differs(self) -> bool:
        """Whether the two wrote or failed differently."""
        wrote_otherwise = bool(self.changed_keys or self.only_in_a_keys or self.only_in_b_keys)
        return wrote_otherwise or self.error_a != self.error_b


@public_module("grapharc.observe.replay")
class RunDiff(BaseModel):
    """Two runs compared. `state_changes` maps a key of the final state to its two values."""

    graph: str
    run_a: str
    run_b: str
    path_a: list[str] = Field(default_factory=list)
    path_b: list[str] = Field(default_factory=list)
    path_ops: list[PathOp] = Field(default_factory=list)
    node_diffs: list[NodeDiff] = Field(default_factory=list)
    state_changes: dict[str, list[Any]] = Field(default_factory=dict)
    tokens_a: int = 0
    tokens_b: int = 0
    node_ms_a: float = 0.0
    node_ms_b: float = 0.0
    termination_a: str | None = None
    termination_b: str | None = None

    @property
    def same_path(self) -> bool:
        """Whether the same nodes ran, in the same order."""
        return self.path_a == self.path_b

    @property
    def changed_nodes(self) -> list[NodeDiff]:
        """The pairs of executions that differ."""
        return [pair for pair in self.node_diffs if pair.differs]

    @property
    def identical(self) -> bool:
        """Whether the runs did the same. Time and tokens play no part."""
        return not self._differences()

    def summary(self) -> str:
        """The verdict, in one line."""
        if differences := self._differences():
            return f"{self.run_a} != {self.run_b}: {'; '.join(differences)}"
        return f"{self.run_a} == {self.run_b}: same path ({len(self.path_a)} nodes), same state"

    def _differences(self) -> list[str]:
        found = []
        if not self.same_path:
            found.append(f"path {len(self.path_a)} -> {len(self.path_b)} nodes")
        if changed := self.changed_nodes:
            found.append(f"{len(changed)} node(s) wrote different deltas")
        if self.state_changes:
            found.append(f"{len(self.state_changes)} state field(s) differ")
        if self.termination_a != self.termination_b:
            found.append(f"termination {self.termination_a} -> {self.termination_b}")
        return found


def diff_trace(
    source: Source, run_a: str, run_b: str, *, reducers: Mapping[str, Reducer] | None = None
) -> RunDiff:
    """Compare two runs of one trace."""
    # A read for each run needs memory for those two, where a single read would hold the whole file.
    return diff_runs(replay(source, run_a), replay(source, run_b), reducers=reducers)


def diff_runs(a: ReplayedRun, b: ReplayedRun, *, reducers: Mapping[str, Reducer] | None = None) -> RunDiff:
    """Compare two runs. Raises `ReplayError` unless they are of one graph.

    Paths are aligned as `difflib` aligns them, which is slow only if they differ in thousands of places.
    """
    if a.graph != b.graph:
        raise ReplayError(f"cannot compare runs of different graphs: {a.graph!r} and {b.graph!r}")
    path_a, path_b = a.path, b.path
    ended_a, ended_b = ([each for each in run.executions if each.completed] for run in (a, b))
    path_ops: list[PathOp] = []
    node_diffs: list[NodeDiff] = []
    for op, from_a, to_a, from_b, to_b in PathMatcher(path_a, path_b).get_opcodes():
        path_ops.append(PathOp(op=op, a_nodes=path_a[from_a:to_a], b_nodes=path_b[from_b:to_b]))
        if op == "equal":
            node_diffs += map(_compare, ended_a[from_a:to_a], ended_b[from_b:to_b])
    state_a, state_b = a.replay_state(reducers=reducers), b.replay_state(reducers=reducers)
    return RunDiff(
        graph=a.graph,
        run_a=a.run_id,
        run_b=b.run_id,
        path_a=path_a,
        path_b=path_b,
        path_ops=path_ops,
        node_diffs=node_diffs,
        state_changes={
            key: [state_a.get(key), state_b.get(key)]
            for key in sorted(state_a.keys() | state_b.keys())
            if not _same(state_a.get(key), state_b.get(key))
        },
        tokens_a=a.tokens,
        tokens_b=b.tokens,
        node_ms_a=a.node_ms,
        node_ms_b=b.node_ms,
        termination_a=a.termination_reason,
        termination_b=b.termination_reason,
    )


def _compare(a: NodeExecution, b: NodeExecution) -> NodeDiff:
    keys_a, keys_b = a.state_delta.keys(), b.state_delta.keys()
    return NodeDiff(
        node=a.node,
        step_a=a.step,
        step_b=b.step,
        changed_keys=sorted(
            key for key in keys_a & keys_b if not _same(a.state_delta[key], b.state_delta[key])
        ),
        only_in_a_keys=sorted(keys_a - keys_b),
        only_in_b_keys=sorted(keys_b - keys_a),
        tokens_a=a.tokens,
        tokens_b=b.tokens,
        duration_ms_a=a.duration_ms,
        duration_ms_b=b.duration_ms,
        error_a=a.error,
        error_b=b.error,
    )


def _same(a: object, b: object) -> bool:
    """Equality, except that NaN equals NaN at any depth."""
    if a == b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(value, b[key]) for key, value in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, float) and isinstance(b, float) and isnan(a) and isnan(b)
