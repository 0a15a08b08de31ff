"""What is measured against whom, and the figures that it must reach."""

from dataclasses import dataclass, replace

from bench.executors import EMPTY_TASKS
from bench.names import (
    BASELINE,
    COPIUM,
    CORE,
    DASK,
    DEEPCOPY,
    DIRECT,
    ENGINES,
    LEFT_FOLD,
    ON_LANGGRAPH,
    PLAIN_LANGGRAPH,
    PROCESSES,
    PYDANTIC_GRAPH,
    THREADS,
)
from bench.workloads import CONCURRENT_RUNS

LOOPS = ("asyncio", "uvloop")
MAX_COPY_SHARE = 0.2
# The most that a task among 10,000 may take on the direct engine, against one among 1,000.
MAX_TASK_TIME_GROWTH = 1.5


@dataclass(frozen=True)
class Target:
    """How many times better than `peer` the contender `ours` must be, and should be."""

    must: float
    goal: float | None = None
    ours: str = DIRECT
    peer: str = BASELINE


@dataclass(frozen=True)
class Row:
    workload: str
    title: str
    # Ours come first.
    contenders: tuple[str, ...]
    targets: tuple[Target, ...] = ()
    # Without an event loop, nodes are sync.
    loop: str | None = None
    rounds: int = 5
    warm_up: bool = True
    # A turn of the first contender is the mean of this many runs.
    repeats: int = 1
    # Further runs, outside the rounds, in which the copies are timed.
    copy_probes: int = 1
    max_copy_share: float | None = None
    # Set on a row that is shown as runs per second.
    runs: int | None = None
    # Set on a row whose time per task is compared with another's.
    tasks: int | None = None
    shown_per_task: bool = False

    @property
    def id(self) -> str:
        return f"{self.workload}-{self.loop}" if self.loop else self.workload

    @property
    def label(self) -> str:
        return f"{self.title}, {self.loop}" if self.loop else self.title


def on_each_loop(row: Row, *more_contenders: str) -> list[Row]:
    return [replace(row, loop=loop, contenders=(*row.contenders, *more_contenders)) for loop in LOOPS]


COPIERS = (CORE, DEEPCOPY, COPIUM)
EXECUTORS = (PROCESSES, DASK, THREADS)
TRACERS = (CORE, BASELINE)
GOVERNED = (*ENGINES, BASELINE)
GRAPHS = (*GOVERNED, PLAIN_LANGGRAPH)
CHECKPOINTED = (ON_LANGGRAPH, BASELINE, PLAIN_LANGGRAPH)

FAN_OUT = Row(
    "fan_out_200",
    "200 workers, small dicts",
    GRAPHS,
    (Target(15, 30),),
    rounds=9,
    copy_probes=15,
    max_copy_share=MAX_COPY_SHARE,
)
# Plain LangGraph has no trace and no deadline for a run.
TRACED = replace(
    FAN_OUT, workload="fan_out_traced", title="200 workers, trace and max_seconds", contenders=GOVERNED
)
MODELS = Row("fan_out_models", "200 workers, 100 models each", GRAPHS, (Target(8, 15),), rounds=3)
NARROW = Row("fan_out_1k", "1,000 workers", GRAPHS, rounds=3, tasks=1000)
# LangGraph's scheduler needs many seconds for one run, so there is one round, and the copy probe does as the
# warm-up. The direct engine's run is too short to even out noise by itself, so it is repeated.
WIDE = Row(
    "fan_out_10k",
    "10,000 workers",
    GRAPHS,
    (Target(30, 60),),
    rounds=1,
    warm_up=False,
    repeats=7,
    tasks=10_000,
)
CONCURRENT = Row(
    "concurrent_runs", "500 concurrent 5-node runs", GRAPHS, (Target(10, 20),), rounds=3, runs=CONCURRENT_RUNS
)
MODEL_WAIT = Row("model_wait", "5 waits of 50 ms for a model", GRAPHS, rounds=3)

SPEED_ROWS = [
    FAN_OUT,
    *on_each_loop(FAN_OUT, PYDANTIC_GRAPH),
    TRACED,
    *on_each_loop(TRACED),
    MODELS,
    *on_each_loop(MODELS),
    *on_each_loop(NARROW),
    *on_each_loop(WIDE),
    Row("tiny_loop", "1,000 steps, tiny state", (*GRAPHS, PYDANTIC_GRAPH), (Target(12, 25),)),
    Row("chat_loop", "50 steps over 1,000 messages", GRAPHS, (Target(6, 20), Target(3, ours=ON_LANGGRAPH))),
    Row("fan_out_200_strict", "200 workers, small dicts, strict", GOVERNED),
    Row("tiny_loop_strict", "1,000 steps, tiny state, strict", GOVERNED, rounds=3),
    Row("chat_loop_strict", "50 steps over 1,000 messages, strict", GOVERNED, rounds=3),
    *on_each_loop(CONCURRENT),
    *on_each_loop(MODEL_WAIT),
    Row(
        "chat_loop_sqlite",
        "50 steps over 1,000 messages, SQLite",
        CHECKPOINTED,
        (Target(1.8, ours=ON_LANGGRAPH),),
    ),
    Row(
        "tiny_loop_sqlite",
        "200 steps, tiny state, SQLite",
        CHECKPOINTED,
        (Target(1, ours=ON_LANGGRAPH),),
        rounds=9,
    ),
    # 0.1.7 needs a minute or more for one run.
    Row(
        "planned_chain",
        "Admit, build and run a 5,000-node plan",
        (DIRECT, BASELINE),
        (Target(10),),
        rounds=1,
        warm_up=False,
        copy_probes=0,
    ),
    Row("cpu_fan_out", "16 CPU-bound workers", EXECUTORS, (Target(1.6, ours=PROCESSES, peer=THREADS),)),
    Row("empty_fan_out", "Overhead of one empty task", EXECUTORS, tasks=EMPTY_TASKS, shown_per_task=True),
    Row(
        "copy_dicts",
        "Copy 200 small nested dicts",
        COPIERS,
        (Target(10, ours=CORE, peer=DEEPCOPY), Target(1, ours=CORE, peer=COPIUM)),
        rounds=9,
    ),
    Row(
        "copy_messages",
        "Copy 1,000 messages",
        COPIERS,
        (Target(10, ours=CORE, peer=DEEPCOPY), Target(10, ours=CORE, peer=COPIUM)),
        rounds=9,
    ),
    Row(
        "merge_lists",
        "Merge 10,000 list writes",
        (CORE, LEFT_FOLD),
        (Target(50, ours=CORE, peer=LEFT_FOLD),),
        rounds=9,
    ),
    Row("write_events", "Write 10,000 events", TRACERS, (Target(8, ours=CORE),), copy_probes=0),
    Row(
        "metrics_command",
        "grapharc metrics, whole process",
        TRACERS,
        (Target(4, ours=CORE),),
        rounds=3,
        copy_probes=0,
    ),
]

# 0.1.7 needs many seconds for it, so one run gives both the time and the memory.
SUMMARIZE_ROW = Row("summarize", "Summarize one run in 200 MB", TRACERS, (Target(5, ours=CORE),), rounds=1)
SUMMARIZE_MEMORY_ROW = replace(SUMMARIZE_ROW, title="Peak memory above idle, one run in 200 MB", targets=())

MEMORY_ROW = Row(
    WIDE.workload, "Peak memory above idle, 10,000 workers", GRAPHS, (Target(2, 5),), "asyncio", rounds=1
)
