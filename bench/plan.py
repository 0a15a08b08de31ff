"""What is measured against whom, and the figures that it must reach."""

from dataclasses import dataclass, replace
from typing import Any

from bench.executors import EMPTY_TASKS
from bench.names import COPIUM, DASK, DELTA, PROCESSES, PYDANTIC_GRAPH, THREADS
from grapharc.bench import rows
from grapharc.bench.names import (
    BASELINE,
    CORE,
    DEEPCOPY,
    DIRECT,
    GOVERNED,
    LEFT_FOLD,
    MODEL_ALONE,
    ON_LANGGRAPH,
    PLAIN_LANGGRAPH,
)
from grapharc.bench.rows import GRAPHS, SERVICES
from grapharc.bench.workloads import CONCURRENT_RUNS

LOOPS = ("asyncio", "uvloop")
MAX_COPY_SHARE = 0.2
# The most that a thread of 1,000 turns may take on disk, against one of 100.
MAX_SIZE_GROWTH = 12
# The most that a task among 10,000 may take on the direct engine, against one among 1,000.
MAX_TASK_TIME_GROWTH = 1.5


@dataclass(frozen=True)
class Target:
    """How many times better than `peer` the contender `ours` must be, and should be."""

    must: float
    goal: float | None = None
    ours: str = DIRECT
    peer: str = BASELINE


@dataclass(frozen=True, kw_only=True)
class Row(rows.Row):
    targets: tuple[Target, ...] = ()
    max_copy_share: float | None = None
    # Set on a row that is shown as runs per second.
    runs: int | None = None
    # Set on a row whose time per task is compared with another's.
    tasks: int | None = None
    shown_per_task: bool = False
    # Set on a row whose figures are the time added to that of this contender.
    floor: str | None = None
    on_postgres: bool = False


def with_targets(row: rows.Row, *targets: Target, **changes: Any) -> Row:
    return Row(**vars(row) | changes, targets=targets)


def on_each_loop(row: Row, *more_contenders: str) -> list[Row]:
    return [replace(row, loop=loop, contenders=(*row.contenders, *more_contenders)) for loop in LOOPS]


def service(workload: str, title: str, must: float, goal: float, **changes: Any) -> Row:
    target = Target(must, goal, peer=PLAIN_LANGGRAPH)
    return replace(Row(workload, title, SERVICES, copy_probes=0, targets=(target,)), **changes)


def own_saver(workload: str, title: str, must: float, goal: float, **changes: Any) -> Row:
    """We have our saver, and plain LangGraph has its own for the same database."""
    changes = {"contenders": (DIRECT, PLAIN_LANGGRAPH)} | changes
    return service(f"saver_{workload}", f"Our saver: {title}", must, goal, **changes)


def compiled(workload: str, title: str, must: float, goal: float, **changes: Any) -> Row:
    """As `own_saver`, but both sides run the same `StateGraph`."""
    changes = {"contenders": (DIRECT, PLAIN_LANGGRAPH), "rounds": 5} | changes
    return service(f"compile_{workload}", f"grapharc.compile: {title}", must, goal, **changes)


WITH_DELTA = (DIRECT, PLAIN_LANGGRAPH, DELTA)
DEPLOYED = (DIRECT, PLAIN_LANGGRAPH, BASELINE)
COPIERS = (CORE, DEEPCOPY, COPIUM)
EXECUTORS = (PROCESSES, DASK, THREADS)
TRACERS = (CORE, BASELINE)

FAN_OUT = with_targets(rows.FAN_OUT, Target(25, 50), copy_probes=15, max_copy_share=MAX_COPY_SHARE)
# Plain LangGraph has no trace and no deadline for a run.
TRACED = replace(
    FAN_OUT,
    workload="fan_out_traced",
    title="200 workers, trace and max_seconds",
    contenders=GOVERNED,
    targets=(Target(15, 30),),
)
MODELS = with_targets(rows.MODELS, Target(12, 30))
NARROW = Row("fan_out_1k", "1,000 workers", GRAPHS, rounds=3, tasks=1000)
# LangGraph's scheduler needs many seconds for one run, so there is one round, and the copy probe does as the
# warm-up. The direct engine's run is too short to even out noise by itself, so it is repeated.
WIDE = Row(
    "fan_out_10k",
    "10,000 workers",
    GRAPHS,
    targets=(Target(30, 60),),
    rounds=1,
    warm_up=False,
    repeats=7,
    tasks=10_000,
)
ROUTED = replace(
    WIDE,
    workload="fan_out_routed",
    title="5,000 workers with a router each",
    contenders=(DIRECT, BASELINE, PLAIN_LANGGRAPH),
    targets=(Target(30, 100),),
    tasks=None,
    copy_probes=0,
)
CONCURRENT = Row(
    "concurrent_runs",
    "500 concurrent 5-node runs",
    GRAPHS,
    targets=(Target(10, 20),),
    rounds=3,
    runs=CONCURRENT_RUNS,
)
MODEL_WAIT = Row("model_wait", "5 waits of 50 ms for a model", GRAPHS, rounds=3)

SPEED_ROWS = [
    FAN_OUT,
    *on_each_loop(replace(FAN_OUT, targets=(Target(20, 50),)), PYDANTIC_GRAPH),
    TRACED,
    *on_each_loop(TRACED),
    MODELS,
    *on_each_loop(MODELS),
    *on_each_loop(NARROW),
    *on_each_loop(WIDE),
    ROUTED,
    with_targets(rows.TINY_LOOP, Target(12, 25), contenders=(*GRAPHS, PYDANTIC_GRAPH)),
    with_targets(rows.CHAT_LOOP, Target(30, 60), Target(3, ours=ON_LANGGRAPH)),
    Row("chat_loop_deque", "The same with a deque in the state", GOVERNED, targets=(Target(20, 60),)),
    Row("fan_out_200_strict", "200 workers, small dicts, strict", GOVERNED),
    Row("tiny_loop_strict", "1,000 steps, tiny state, strict", GOVERNED, targets=(Target(15, 30),)),
    Row("chat_loop_strict", "50 steps over 1,000 messages, strict", GOVERNED, rounds=3),
    *on_each_loop(CONCURRENT),
    *on_each_loop(MODEL_WAIT),
    with_targets(rows.STORED_CHAT_LOOP, Target(1.8, ours=ON_LANGGRAPH)),
    Row(
        "tiny_loop_sqlite",
        "200 steps, tiny state, SQLite",
        GRAPHS,
        targets=(Target(1, ours=ON_LANGGRAPH),),
        rounds=9,
    ),
    with_targets(rows.STORED_LOOP, Target(5, 12, peer=PLAIN_LANGGRAPH)),
    service("stored_loop_sqlite", "400 steps, tiny state, SQLite", 1.3, 2, rounds=9),
    service("long_thread", "100 turns of a model and a tool, SQLite", 1.2, 2, rounds=3),
    service("approvals", "60 threads that pause and resume, SQLite", 1.3, 2),
    service("concurrent_threads", "100 concurrent threads of 3 turns, SQLite", 1.3, 2, loop="asyncio"),
    service("callback_loop", "400 steps, tiny state, a callback handler", 3, 6, rounds=9),
    service("token_streams_sqlite", "50 streams of 100 tokens, SQLite", 1.3, 2, loop="asyncio"),
    # A difference is noisier than a time, so it gets more rounds.
    service(
        "token_streams",
        "Time added to 50 streams of 100 tokens",
        2,
        5,
        loop="asyncio",
        contenders=(*SERVICES, MODEL_ALONE),
        floor=MODEL_ALONE,
        rounds=15,
    ),
    own_saver(
        "long_thread", "100 turns of a model and a tool", 5, 15, contenders=(*DEPLOYED, DELTA), rounds=7
    ),
    own_saver("approvals", "60 threads that pause and resume", 4, 10, contenders=DEPLOYED, rounds=9),
    own_saver(
        "concurrent_threads",
        "100 concurrent threads of 3 turns",
        4,
        10,
        contenders=DEPLOYED,
        loop="asyncio",
    ),
    own_saver("postgres", "the same on PostgreSQL", 3, 8, loop="asyncio", rounds=3, on_postgres=True),
    own_saver("loop", "400 steps, tiny state", 8, 25),
    own_saver("fan_out", "600 workers", 8, 25, loop="asyncio"),
    own_saver(
        "token_streams", "50 streams of 100 tokens", 1.8, 3, contenders=DEPLOYED, loop="asyncio", rounds=9
    ),
    compiled("long_thread", "100 turns of a model and a tool", 4, 12),
    compiled("concurrent_threads", "100 concurrent threads of 3 turns", 4, 10, loop="asyncio"),
    compiled("approvals", "60 threads that pause and resume", 4, 10, rounds=9),
    compiled("loop", "400 steps, tiny state", 8, 25),
    compiled("fan_out", "600 workers", 8, 25, loop="asyncio"),
    compiled("agent", "create_agent with two tools, 50 turns", 2, 5),
    # 0.1.7 needs a minute or more for one run.
    Row(
        "planned_chain",
        "Admit, build and run a 5,000-node plan",
        (DIRECT, BASELINE),
        targets=(Target(10),),
        rounds=1,
        warm_up=False,
        copy_probes=0,
    ),
    Row(
        "cpu_fan_out", "16 CPU-bound workers", EXECUTORS, targets=(Target(1.6, ours=PROCESSES, peer=THREADS),)
    ),
    Row("empty_fan_out", "Overhead of one empty task", EXECUTORS, tasks=EMPTY_TASKS, shown_per_task=True),
    with_targets(
        rows.COPY_DICTS,
        Target(10, ours=CORE, peer=DEEPCOPY),
        Target(1, ours=CORE, peer=COPIUM),
        contenders=COPIERS,
    ),
    with_targets(
        rows.COPY_MESSAGES,
        Target(10, ours=CORE, peer=DEEPCOPY),
        Target(10, ours=CORE, peer=COPIUM),
        contenders=COPIERS,
    ),
    with_targets(rows.MERGE, Target(50, ours=CORE, peer=LEFT_FOLD)),
    Row("write_events", "Write 10,000 events", TRACERS, targets=(Target(8, ours=CORE),), copy_probes=0),
    Row(
        "metrics_command",
        "grapharc metrics, whole process",
        TRACERS,
        targets=(Target(4, ours=CORE),),
        rounds=3,
        copy_probes=0,
    ),
]

# 0.1.7 needs many seconds for it, so one run gives both the time and the memory.
SUMMARIZE_ROW = Row(
    "summarize", "Summarize one run in 200 MB", TRACERS, targets=(Target(5, ours=CORE),), rounds=1
)
SUMMARIZE_MEMORY_ROW = replace(SUMMARIZE_ROW, title="Peak memory above idle, one run in 200 MB", targets=())

SIZE_ROW = own_saver("long_thread", "size on disk after 100 turns", 30, 100, contenders=WITH_DELTA)
# Plain LangGraph would need gigabytes.
GROWTH_ROW = Row("saver_longer_thread", "Our saver: size on disk after 1,000 turns", (DIRECT,))

MEMORY_ROW = Row(
    WIDE.workload,
    "Peak memory above idle, 10,000 workers",
    GRAPHS,
    targets=(Target(2, 5),),
    loop="asyncio",
    rounds=1,
)
