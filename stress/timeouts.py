"""Times nodes out at a random moment while they log, use queues and import. No lock may be left held."""

import _imp
import importlib
import logging
import queue
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from langgraph.errors import NodeTimeoutError

from grapharc import Budget, BudgetExceeded, GraphARC, GraphARCState
from grapharc._engines.choice import EngineName
from grapharc.runtime.graph import START
from stress.leftovers import lasting
from stress.options import ENGINES, seeded_parser

_LATEST_TIMEOUT_SECONDS = 0.01
# A node that is still going by then has missed its timeout, and a lock that is still held has leaked.
_PATIENCE_SECONDS = 10.0
_MODULE = "grapharc_stress_module"
_SOURCE = f"from {__name__} import shared\nshared.write_slowly()\n"


class State(GraphARCState):
    n: int = 0


class Disk(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        shared.write_slowly()


class Shared:
    """What the nodes use. Each `use_*` method is one thing that a node can do."""

    def __init__(self) -> None:
        # Has an item for each record being written and each module being run.
        self.begun: list[int] = []
        self.handler = Disk()
        self.log = logging.Logger("stress")
        self.log.addHandler(self.handler)
        self.queue: queue.Queue[int] = queue.Queue()
        self.condition = threading.Condition(threading.Lock())
        self.semaphore = threading.Semaphore(100)
        self.event = threading.Event()
        self.pool = ThreadPoolExecutor(2)

    def write_slowly(self) -> None:
        self.begun.append(1)
        time.sleep(0.0002)
        self.begun.pop()

    def use_log(self) -> None:
        self.log.warning("item %s", 1)

    def use_loggers(self) -> None:
        logging.getLogger("stress.child").setLevel(logging.INFO)

    def use_queue(self) -> None:
        self.queue.put(1)
        self.queue.get()

    def use_condition(self) -> None:
        with self.condition:
            self.use_log()

    def use_semaphore(self) -> None:
        with self.semaphore:
            self.use_queue()

    def use_event(self) -> None:
        self.event.wait(0.0002)

    def use_future(self) -> None:
        self.pool.submit(int).result()

    def use_import(self) -> None:
        if not getattr(getattr(sys.modules.get(_MODULE), "__spec__", None), "_initializing", False):
            sys.modules.pop(_MODULE, None)
        # Another node may have removed it again.
        with suppress(KeyError):
            importlib.import_module(_MODULE)

    def fault(self) -> str | None:
        """Uses everything once more, on a thread that owns none of the locks."""
        if self.begun:
            return "a record or a module was cut short"
        if self.semaphore._value != 100:
            return "a semaphore was not released"
        if _imp.lock_held():
            return "the import lock was left held"
        for use in USES:
            prober = threading.Thread(target=getattr(self, use), daemon=True)
            prober.start()
            prober.join(_PATIENCE_SECONDS)
            if prober.is_alive():
                return f"{use} waits for a lock that was left held"
        return None


USES = [name for name in vars(Shared) if name.startswith("use_")]
shared = Shared()


class Trial(NamedTuple):
    engine: EngineName
    limit: str
    # One runs on the main thread, which is interrupted by a signal. More run on threads.
    workers: int
    uses: list[str]
    seconds: float


def draw(engine: EngineName, seed: int) -> Trial:
    rng = random.Random(seed)
    limit, workers = rng.choice(["timeout", "max_seconds"]), rng.choice([1, 3])
    uses = [USES[seed % len(USES)], *rng.sample(USES, rng.choice([0, 0, 2]))]
    return Trial(engine, limit, workers, uses, rng.uniform(0.002, _LATEST_TIMEOUT_SECONDS))


def check(trial: Trial) -> str | None:
    uses: list[Callable[[], None]] = [getattr(shared, name) for name in trial.uses]
    give_up = time.monotonic() + _PATIENCE_SECONDS
    missed: list[int] = []

    def work(number: int) -> None:
        for turn in count():
            uses[turn % len(uses)]()
            if time.monotonic() > give_up:
                missed.append(number)
                break

    def is_at_work() -> str | None:
        for top in sys._current_frames().values():
            frame: Any = top
            while frame is not None and frame.f_code is not work.__code__:
                frame = frame.f_back
            if frame is not None:
                return "a node never ended"
        return None

    graph = GraphARC(State, name="timeouts")
    graph.add_node("work", work, writes=(), timeout=trial.seconds if trial.limit == "timeout" else None)
    graph.add_fanout_edge(START, lambda state: [("work", number) for number in range(trial.workers)])
    compiled = graph.compile(engine=trial.engine)
    if trial.engine == "langgraph":
        # Built now, so that the time runs out in the node.
        compiled.get_graph()
    with suppress(NodeTimeoutError, BudgetExceeded):
        compiled.invoke(
            {}, budget=Budget(max_seconds=trial.seconds if trial.limit == "max_seconds" else None)
        )
        return "the run did not time out"
    # The direct engine does not wait for threads past `max_seconds`.
    fault = lasting(is_at_work, 2 * _PATIENCE_SECONDS)
    return fault or ("a node missed its timeout" if missed else lasting(shared.fault, _PATIENCE_SECONDS))


def search(seed: int, trials: int) -> str | None:
    """The first fault. A lock that has leaked would spoil the later trials."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, f"{_MODULE}.py").write_text(_SOURCE)
        sys.path.insert(0, directory)
        for engine in ENGINES:
            for number in range(seed, seed + trials):
                if fault := check(trial := draw(engine, number)):
                    return f"seed {number}, {trial}: {fault}"
    return None


def main() -> int:
    args = seeded_parser(__doc__, 1000, "runs per engine").parse_args()
    # The thread that throws should not have to wait for a quiet moment.
    sys.setswitchinterval(1e-4)
    if fault := search(args.seed, args.count):
        print(fault, flush=True)
    print(f"timeouts: {args.count} runs per engine from seed {args.seed}, {int(bool(fault))} faults")
    return 1 if fault else 0


if __name__ == "__main__":
    sys.exit(main())
