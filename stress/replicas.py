"""Four processes share the threads of one store, and are killed with SIGKILL at random moments.

Each turn adds an order, or approves one, which two processes often do at once. In the end no acknowledged
turn may be missing, and no order may be paid twice or on another order's approval.
"""

import multiprocessing
import operator
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from grapharc import START, Command, CompiledGraphARC, GraphARC, GraphARCState, ThreadBusyError, interrupt
from grapharc.checkpoint import Saver, open_saver
from stress.options import seeded_parser

_PROCESSES = 4
_THREADS = [f"desk {number}" for number in range(6)]
_LEASE_SECONDS = 0.4


class Desk(GraphARCState):
    orders: Annotated[list[str], operator.add] = []
    # Each is an order, and the order that its approval was meant for.
    payments: Annotated[list[tuple[str, str]], operator.add] = []


def _pay(desk: Desk) -> dict[str, Any]:
    order = desk.orders[-1]
    approved = interrupt(order)
    time.sleep(0.002)
    return {"payments": [(order, approved)]}


def _build(saver: Saver, engine: Any) -> CompiledGraphARC:
    graph = GraphARC(Desk, name="desk").add_node("check", lambda desk: time.sleep(0.001), writes=())
    graph.add_node("pay", _pay, writes={"payments"}).add_edge(START, "check").add_edge("check", "pay")
    return graph.compile(saver, engine=engine)


def _take_turn(graph: CompiledGraphARC, thread: str, order: str) -> str | None:
    """What it may tell its client has been done."""
    if questions := graph.get_state(thread).interrupts:
        order = questions[0].value
        payments = graph.invoke(Command(resume={questions[0].id: order}), thread_id=thread)["payments"]
        return f"paid {order}" if (order, order) in payments else None
    graph.invoke({"orders": [order]}, thread_id=thread)
    return f"ordered {order}"


def _serve(target: str, log: Path, seed: int) -> None:
    # An answer that comes after its twin has ended names no open question.
    warnings.filterwarnings("ignore", ".* names no open question")
    chance = random.Random(seed)
    with open_saver(target, lease_seconds=_LEASE_SECONDS) as saver, log.open("ab", buffering=0) as told:
        graph = _build(saver, "langgraph" if seed % 4 == 0 else "direct")
        for number in count():
            thread = chance.choice(_THREADS)
            try:
                with suppress(ThreadBusyError):
                    if chance.random() < 0.01:
                        saver.prune([thread], keep=3)
                    if done := _take_turn(graph, thread, f"{seed}/{number}"):
                        told.write(f"{thread}: {done}\n".encode())
            except Exception as error:
                told.write(f"fault: {error!r}\n".encode())


def _run(target: str, log: Path, seed: int, turns: int) -> int:
    """Gives the number of kills."""
    chance, seeds = random.Random(seed), count(seed * 1_000_000)

    def start() -> Any:
        process = multiprocessing.get_context("fork").Process(target=_serve, args=[target, log, next(seeds)])
        process.start()
        return process

    log.touch()
    processes, kills = [start() for _ in range(_PROCESSES)], 0
    try:
        while log.read_bytes().count(b"\n") < turns:
            time.sleep(chance.uniform(0.05, 0.3))
            place = chance.randrange(_PROCESSES)
            if not processes[place].is_alive():
                raise SystemExit("a process has ended by itself")
            processes[place].kill()
            processes[place].join()
            processes[place], kills = start(), kills + 1
    finally:
        for process in processes:
            process.kill()
            process.join()
    return kills


def _faults(target: str, log: Path) -> list[str]:
    stored, faults = set(), []
    with open_saver(target) as saver:
        graph = _build(saver, "direct")
        for thread in _THREADS:
            values = graph.get_state(thread).values
            orders, payments = values.get("orders", []), values.get("payments", [])
            stored |= {f"{thread}: ordered {order}" for order in orders}
            stored |= {f"{thread}: paid {order}" for order, _ in payments}
            for what, names in (("ordered", orders), ("paid", [order for order, _ in payments])):
                faults += [
                    f"{thread}: {name} was {what} twice" for name, n in Counter(names).items() if n > 1
                ]
            faults += [f"{thread}: {one} was paid for {other}" for one, other in payments if one != other]
            # All that pruning has kept must load too.
            list(graph.get_state_history(thread))
    return [*faults, *(f"lost: {line}" for line in log.read_text().splitlines() if line not in stored)]


def main() -> int:
    parser = seeded_parser(__doc__, 2000, "acknowledged turns")
    parser.add_argument("--postgres", action="store_true", help="on a server of its own, and not SQLite")
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        target, log = str(folder / "threads.db"), folder / "acknowledged.log"
        if args.postgres:
            from tests.support.postgres import running_server

            target = stack.enter_context(running_server(fsync=True)).new_database()
        kills = _run(target, log, args.seed, args.count)
        faults, turns = _faults(target, log), log.read_bytes().count(b"\n")
    print(
        *faults,
        f"replicas: {turns} turns, {kills} kills, from seed {args.seed}, {len(faults)} faults",
        sep="\n",
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
