"""What is measured against whom, and the speed-up that it must reach."""

from dataclasses import dataclass

from bench.contenders import BASELINE


@dataclass(frozen=True)
class Row:
    workload: str
    title: str
    # Ours comes first.
    contenders: tuple[str, ...]
    targets: dict[str, float]
    rounds: int = 9


COPIERS = ("core", "deepcopy", "copium")
GRAPHS = ("langgraph", BASELINE)

ROWS = [
    Row("copy_dicts", "Copy 200 small nested dicts", COPIERS, {"deepcopy": 10, "copium": 1}),
    Row("copy_messages", "Copy 1,000 messages", COPIERS, {"deepcopy": 10, "copium": 10}),
    Row("merge_lists", "Merge 10,000 list writes", ("core", "left fold"), {"left fold": 50}),
    Row("chat_loop", "50 steps over 1,000 messages", GRAPHS, {BASELINE: 3}, rounds=5),
    Row("chat_loop_sqlite", "50 steps over 1,000 messages, SQLite", GRAPHS, {BASELINE: 1.8}, rounds=5),
    Row("tiny_loop_sqlite", "200 steps, tiny state, SQLite", GRAPHS, {BASELINE: 1}),
]
