"""How many runs each engine has served in this process."""

from grapharc._core import Tally

_RUNS = {"direct": Tally(), "langgraph": Tally()}


def count_run(engine: str) -> None:
    _RUNS[engine].add(1)


def engine_counts() -> dict[str, int]:
    """This process's runs of graphs that grapharc compiled, nested ones included, by engine."""
    return {engine: runs.value for engine, runs in _RUNS.items()}
