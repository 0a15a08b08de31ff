"""The private parts of how a `DeltaChannel` is stored."""

from collections.abc import Mapping
from functools import cache
from inspect import signature
from typing import Any

from langgraph._internal import _config
from langgraph.checkpoint.base import ChannelVersions
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.pregel import _checkpoint


@cache
def has_known_format() -> bool:
    """The format is in beta. A release that marks a snapshot's version otherwise has other rules for it."""
    mark = getattr(_checkpoint, "_mark_bumps_seen", None)
    return mark is not None and list(signature(mark).parameters)[1:] == ["bumped", "trigger_to_nodes"]


def max_steps_between_snapshots() -> int:
    return _config.DELTA_MAX_SUPERSTEPS_SINCE_SNAPSHOT


def as_snapshot(value: Any) -> Any:
    return _DeltaSnapshot(value)


def is_snapshot(stored: object) -> bool:
    return isinstance(stored, _DeltaSnapshot)


def with_bumps_seen(
    seen: dict[str, ChannelVersions], bumps: Mapping[str, tuple[Any, Any]]
) -> dict[str, ChannelVersions]:
    """`bumps` has the old and new version of each field that got one only for its snapshot."""
    return _checkpoint._mark_bumps_seen(seen, bumps, {})
