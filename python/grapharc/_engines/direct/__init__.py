"""The direct engine: LangGraph's semantics for runs that store nothing, without its scheduler.

`steps` decides what runs next and does no I/O. `work` performs one task. `threaded` and `aio`
are the two drivers, which only decide where and when tasks are performed.
"""

from grapharc._engines.direct.engine import DirectEngine
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.scheduler import ExecutionPlan

__all__ = ["DirectEngine", "ExecutionPlan", "InheritedConfig"]
