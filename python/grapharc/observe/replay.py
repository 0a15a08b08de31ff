"""Rebuilding a run from its trace, and comparing two runs."""

from typing import TYPE_CHECKING

from grapharc._lazy import lazy_exports
from grapharc.observe._formatting import format_diff, format_replay
from grapharc.observe._pairing import ENDING_PHASES, NODE_PHASES, TERMINAL_PHASES
from grapharc.observe._replay import (
    NodeExecution,
    ReplayedRun,
    ReplayError,
    replay,
    replay_events,
    replay_thread,
)

__all__ = [
    "ENDING_PHASES",
    "NODE_PHASES",
    "TERMINAL_PHASES",
    "NodeDiff",
    "NodeExecution",
    "PathOp",
    "ReplayError",
    "ReplayedRun",
    "RunDiff",
    "diff_runs",
    "diff_trace",
    "format_diff",
    "format_replay",
    "replay",
    "replay_events",
    "replay_thread",
]

if TYPE_CHECKING:
    from grapharc.observe._diff import NodeDiff, PathOp, RunDiff, diff_runs, diff_trace
else:
    _DIFF_NAMES = ("NodeDiff", "PathOp", "RunDiff", "diff_runs", "diff_trace")
    __getattr__ = lazy_exports(__name__, dict.fromkeys(_DIFF_NAMES, "grapharc.observe._diff"))
