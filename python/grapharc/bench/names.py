"""The contenders' names."""

# Ours. The first two are also values of `last_run.engine`.
DIRECT = "direct"
ON_LANGGRAPH = "langgraph"
CORE = "core"

BASELINE = "0.1.7"
PLAIN_LANGGRAPH = "plain LangGraph"
MODEL_ALONE = "model alone"
DEEPCOPY = "deepcopy"
LEFT_FOLD = "left fold"

ENGINES = (DIRECT, ON_LANGGRAPH)
# Those that isolate state.
GOVERNED = (*ENGINES, BASELINE)
