"""What the short suite measures, and against whom."""

from dataclasses import dataclass, replace

from grapharc.bench.names import CORE, DEEPCOPY, ENGINES, GOVERNED, LEFT_FOLD, PLAIN_LANGGRAPH


@dataclass(frozen=True)
class Row:
    workload: str
    title: str
    # Ours come first.
    contenders: tuple[str, ...]
    # Without an event loop, nodes are sync.
    loop: str | None = None
    rounds: int = 5
    warm_up: bool = True
    # A turn of the first contender is the mean of this many runs.
    repeats: int = 1
    # Further runs, outside the rounds, in which the copies are timed.
    copy_probes: int = 1

    @property
    def id(self) -> str:
        return f"{self.workload}-{self.loop}" if self.loop else self.workload

    @property
    def label(self) -> str:
        return f"{self.title}, {self.loop}" if self.loop else self.title


GRAPHS = (*GOVERNED, PLAIN_LANGGRAPH)
SERVICES = (*ENGINES, PLAIN_LANGGRAPH)

FAN_OUT = Row("fan_out_200", "200 workers, small dicts", GRAPHS, rounds=9, copy_probes=5)
MODELS = Row("fan_out_models", "200 workers, 100 models each", GRAPHS)
TINY_LOOP = Row("tiny_loop", "1,000 steps, tiny state", GRAPHS)
CHAT_LOOP = Row("chat_loop", "50 steps over 1,000 messages", GRAPHS)
STORED_CHAT_LOOP = Row("chat_loop_sqlite", "50 steps over 1,000 messages, SQLite", GRAPHS)
STORED_LOOP = Row(
    "stored_loop_memory", "400 steps, tiny state, InMemorySaver", SERVICES, rounds=9, copy_probes=0
)
COPY_DICTS = Row("copy_dicts", "Copy 200 small nested dicts", (CORE, DEEPCOPY), rounds=9)
COPY_MESSAGES = Row("copy_messages", "Copy 1,000 messages", (CORE, DEEPCOPY), rounds=9)
MERGE = Row("merge_lists", "Merge 10,000 list writes", (CORE, LEFT_FOLD), rounds=9)

SHORT_SUITE = [
    FAN_OUT,
    replace(FAN_OUT, loop="asyncio"),
    MODELS,
    TINY_LOOP,
    CHAT_LOOP,
    replace(STORED_CHAT_LOOP, rounds=3),
    replace(STORED_LOOP, rounds=5),
    COPY_DICTS,
    COPY_MESSAGES,
    MERGE,
]
