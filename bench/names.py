"""The contenders that only the full suite has."""

from grapharc.bench.names import CORE, ENGINES

PROCESSES = "2 processes"
DASK = "Dask"
THREADS = "threads"
PYDANTIC_GRAPH = "pydantic-graph"
COPIUM = "copium"
DELTA = "DeltaChannel"

OURS = (*ENGINES, CORE, PROCESSES, DASK)
