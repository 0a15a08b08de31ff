"""The direct engine: LangGraph's semantics without its scheduler.

`loop` is the one step loop, and does no I/O. It yields what it needs done to one of two drivers.
`scheduler` says what runs next, `task_runner` performs one task, and all else is a `Listener`.
"""

from grapharc._engines.direct.engine import DirectEngine, obstacle_in_call
from grapharc._engines.direct.inherited_config import InheritedConfig, Nesting
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.storage.checkpoints import obstacle_in
from grapharc._engines.direct.storage.pending import PendingWrites
from grapharc._engines.direct.storage.thread import StoredThread

__all__ = [
    "DirectEngine",
    "ExecutionPlan",
    "InheritedConfig",
    "Nesting",
    "PendingWrites",
    "StoredThread",
    "obstacle_in",
    "obstacle_in_call",
]
