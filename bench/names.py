"""The contenders' names."""

# Ours. The first two are also values of `last_run.engine`.
DIRECT = "direct"
ON_LANGGRAPH = "langgraph"
CORE = "core"
PROCESSES = "2 processes"
DASK = "Dask"

BASELINE = "0.1.7"
PLAIN_LANGGRAPH = "plain LangGraph"
PYDANTIC_GRAPH = "pydantic-graph"
DEEPCOPY = "deepcopy"
COPIUM = "copium"
LEFT_FOLD = "left fold"
THREADS = "threads"

ENGINES = (DIRECT, ON_LANGGRAPH)
OURS = (*ENGINES, CORE, PROCESSES, DASK)
