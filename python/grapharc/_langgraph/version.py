"""The releases that the direct engine imitates. It leaves any other to LangGraph itself."""

from langgraph.version import __version__

TESTED_SERIES = ("1.3",)
LANGGRAPH_VERSION = __version__


def is_tested_series() -> bool:
    return ".".join(LANGGRAPH_VERSION.split(".")[:2]) in TESTED_SERIES
