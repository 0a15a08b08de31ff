"""The direct engine: LangGraph's semantics for runs that store nothing, without its scheduler.

`steps` decides what runs next and does no I/O. `work` performs one task. `threaded` and `aio`
are the two drivers, which only decide where and when tasks are performed.
"""

from grapharc.runtime.engines.direct.engine import DirectEngine
from grapharc.runtime.engines.direct.steps import Network
from grapharc.runtime.engines.direct.surroundings import Surroundings

__all__ = ["DirectEngine", "Network", "Surroundings"]
