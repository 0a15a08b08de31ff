"""Holds a stored thread against today's graph, and has an older one brought forward."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from langgraph.checkpoint.base import CheckpointTuple

from grapharc._callables import is_async
from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._engines.outdated import check_due_nodes, warn_of_gone_fields
from grapharc._errors import ThreadVersionError, listing, quote
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.checkpoints import VERSION_KEY
from grapharc._langgraph.stock_format import delta_snapshot
from grapharc._limits.budget import BudgetMeter
from grapharc._savers.reading import read_checkpoint
from grapharc._state.fields import DeltaField
from grapharc._threads.migration import Migration, migrated_id
from grapharc._threads.renaming import Renaming
from grapharc._waits import Waits

Migrate = Callable[[dict[str, Any], int], dict[str, Any]]


class Found(NamedTuple):
    """The checkpoint that a call would go on from."""

    saver: Any
    thread_id: str
    saved: CheckpointTuple
    is_addressed: bool
    # Whether this very call has made it.
    is_migrated: bool
    meter: BudgetMeter | None = None

    def read(self, checkpoint_id: str | None) -> Waits[CheckpointTuple | None]:
        return read_checkpoint(self.saver, self.thread_id, checkpoint_id, self.meter)


class Upgrade(NamedTuple):
    """The keywords that the graph was compiled with."""

    migrate: Migrate | None = None
    renamed_nodes: Mapping[str, str] = {}

    def check_against(self, spec: GraphSpec) -> None:
        if self.migrate is not None and not callable(self.migrate):
            raise TypeError(
                f"migrate must be a function of the values and their version, got {quote(self.migrate)}"
            )
        if is_async(self.migrate):
            raise TypeError(
                "migrate cannot be async, since sync calls run it too; define it with a plain def"
            )
        if self.migrate is not None and not spec.version:
            raise ValueError(
                "migrate needs a graph with a version, as in GraphARC(State, name=..., version=1)"
            )
        if unknown := set(self.renamed_nodes.values()) - spec.nodes.keys():
            raise ValueError(f"renamed_nodes maps old names to new ones, and {listing(unknown)} are no nodes")

    def apply(self, graph: CompiledSpec, found: Found, *, resumes: bool) -> Waits[str | None]:
        """The id of the checkpoint to go on from, if that is a new one. A refusal writes nothing."""
        spec, saved, current = graph.spec, found.saved, graph.spec.version or 0
        if found.is_addressed and (head := (yield from found.read(None))) is not None:
            yield from _version_of(head, found, current)
        version = yield from _version_of(saved, found, current)
        if graph.is_changed_by_hand():
            return None
        migrate = self.migrate if version < current else None
        if migrate is None and _has_deltas_to_fold(spec, saved):
            migrate = _unchanged
        # A name that is in use again belongs to the old node only in an older thread.
        names = {
            old: new for old, new in self.renamed_nodes.items() if version < current or old not in spec.nodes
        }
        renamed = Renaming(graph.plan, names, saved).renamed() if names else saved
        if resumes:
            check_due_nodes(spec, renamed, found.thread_id)
        if found.is_migrated or (migrate is None and renamed is saved):
            warn_of_gone_fields(spec, saved)
            return None
        identity = migrated_id(saved)
        if not (found.is_addressed and (yield from found.read(identity))):
            migration = Migration(graph, found.saver, renamed)
            yield from migration.store(migrate and (lambda values: migrate(values, version)))
        stored = yield from found.read(identity if found.is_addressed else None)
        if (
            stored is None
            or stored.checkpoint["id"] != identity
            or spec.stamp.keys() - stored.metadata.keys()
        ):
            raise ThreadVersionError(
                f"the checkpointer has not kept the migrated checkpoint {quote(identity)}"
            )
        return identity


def _has_deltas_to_fold(spec: GraphSpec, saved: CheckpointTuple) -> bool:
    """Strict state stores whole values, and a `DeltaChannel` without it has stored a history of writes."""
    values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
    return spec.schema.is_strict and any(
        name in versions and (name not in values or type(values[name]) is delta_snapshot)
        for name, field in spec.schema.fields.items()
        if isinstance(field, DeltaField)
    )


def _unchanged(values: dict[str, Any], version: int) -> dict[str, Any]:
    return values


def _version_of(saved: CheckpointTuple | None, found: Found, current: int) -> Waits[int]:
    """An edit that was made through `inner` has the version of what it edited."""
    while (
        current and saved and VERSION_KEY not in saved.metadata and saved.metadata.get("source") == "update"
    ):
        parent = saved.parent_config
        saved = (yield from found.read(parent["configurable"]["checkpoint_id"])) if parent else None
    version: Any = saved.metadata.get(VERSION_KEY, 0) if saved else 0
    if version > current:
        raise ThreadVersionError(
            f"thread {quote(found.thread_id)} was written by version {version} of its graph, and this is "
            f"{f'version {current}' if current else 'a graph with no version'}; it is left as it is"
        )
    return int(version)
