"""A budget that holds over all the runs of a thread."""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.errors import EmptyInputError
from langgraph.graph import StateGraph

import grapharc
from grapharc import START, Budget, BudgetExceeded, Command, GraphARC, RateCard, interrupt
from grapharc._savers import spend
from grapharc._threads.thread_budget import SpendLedger
from grapharc._waits import drive
from grapharc.checkpoint import open_saver
from grapharc.cli.main import main
from grapharc.observe import summarize
from tests.support import postgres_savers
from tests.support.metered import Reporting, Turns, asks, one_node

ROOMY = Budget(max_tokens=100_000)
CONFIG = {"configurable": {"thread_id": "t"}}


def stored(saver):
    return spend.total_of(saver.get_tuple(spend.address("t")))


def adopted(body, saver, **options):
    return grapharc.compile(StateGraph(Turns).add_node("ask", body).add_edge(START, "ask"), saver, **options)


@pytest.fixture(params=["GraphARC", "StateGraph"])
def build(request):
    if request.param == "StateGraph":
        return adopted
    return lambda body, saver, **options: one_node(body).compile(saver, **options)


def test_the_limit_holds_over_runs_and_for_each_thread_apart(either_driver, engine, saver, build):
    def turn(config=CONFIG):
        graph = build(either_driver.node(asks), saver, thread_budget=Budget(max_tokens=250))
        either_driver.stream(graph, {"turns": 0}, config=config)
        return graph

    assert [turn().last_run.meter.tokens for _ in range(2)] == [100, 100]
    for _ in range(2):
        with pytest.raises(
            BudgetExceeded, match=r"^max_tokens reached \(300/250\) under the thread_budget of 't'"
        ):
            turn()
    assert stored(saver).tokens == 300
    turn({"configurable": {"thread_id": "another"}})


def test_failed_and_paused_runs_count(either_driver, engine, saver, build):
    def node(state):
        asks(state)
        if interrupt("go on?") == "fail":
            raise ValueError("failed")

    graph = build(node, saver, thread_budget=ROOMY)
    either_driver.invoke(graph, {"turns": 0}, config=CONFIG)
    assert stored(saver).tokens == 100
    with pytest.raises(ValueError, match="failed"):
        either_driver.invoke(graph, Command(resume="fail"), config=CONFIG)
    assert (stored(saver).tokens, stored(saver).iterations) == (200, 2)


def test_a_cancelled_run_counts(engine, tmp_path):
    async def scenario():
        asked = asyncio.Event()

        async def node(state):
            await Reporting().ainvoke("hi")
            asked.set()
            await asyncio.Event().wait()

        async with AsyncSqliteSaver.from_conn_string(tmp_path / "threads.db") as saver:
            run = asyncio.create_task(
                one_node(node).compile(saver, thread_budget=ROOMY).ainvoke({}, thread_id="t")
            )
            await asked.wait()
            run.cancel()
            with suppress(asyncio.CancelledError):
                await run
            return spend.total_of(await saver.aget_tuple(spend.address("t")))

    assert asyncio.run(scenario()).tokens == 100


def test_a_stream_that_is_taken_over_counts(engine, saver):
    graph = one_node(asks).compile(saver, thread_budget=ROOMY)
    chunks = graph.stream({}, thread_id="t")
    next(chunks)
    graph.invoke({}, thread_id="t")
    chunks.close()
    assert stored(saver).tokens == 200


def test_history_is_as_without_it_and_no_fork_or_edit_resets_it(engine, saver):
    graph, plain = one_node(asks).compile(saver, thread_budget=ROOMY), one_node(asks).compile(saver)
    graph.invoke({}, thread_id="t")
    plain.invoke({}, thread_id="plain")
    history = list(graph.get_state_history("t"))
    assert len(history) == len(list(plain.get_state_history("plain")))
    assert len(list(graph.inner.get_state_history(CONFIG))) == len(history)
    graph.invoke(None, thread_id="t", checkpoint_id=history[1].config["configurable"]["checkpoint_id"])
    graph.update_state("t", {"turns": 7})
    graph.invoke({}, thread_id="t")
    assert stored(saver).tokens == 300
    saver.delete_thread("t")
    graph.invoke({}, thread_id="t")
    assert stored(saver).tokens == 100


def test_a_state_graphs_history_is_as_without_it(saver):
    graph = adopted(asks, saver, thread_budget=ROOMY)
    graph.invoke({"turns": 0}, CONFIG)
    assert [state.metadata["step"] for state in graph.get_state_history(CONFIG)] == [1, 0, -1]


def test_a_migration_keeps_it(engine, saver):
    one_node(asks).compile(saver, thread_budget=ROOMY).invoke({}, thread_id="t")
    newer = (
        GraphARC(Turns, name="g", version=2).add_node("reply", asks, writes=set()).add_edge(START, "reply")
    )
    options = {"migrate": lambda values, version: values, "renamed_nodes": {"ask": "reply"}}
    newer.compile(saver, thread_budget=ROOMY, **options).invoke({}, thread_id="t")
    assert stored(saver).tokens == 200


def test_many_runs_are_added_up_and_pruning_keeps_their_spend():
    with open_saver(":memory:") as saver:
        graph = one_node(asks).compile(saver, thread_budget=ROOMY)
        for _ in range(35):
            graph.invoke({}, thread_id="t")
        saver.prune(["t"])
        saver.copy_thread("t", "copy")
        assert len(saver.get_tuple(spend.address("t")).pending_writes) == 3
        assert [saver.show_thread(name).spend["tokens"] for name in ("t", "copy")] == [3500, 3500]
        assert (saver.show_thread("t").checkpoints, saver.show_thread("t").status) == (1, "done")


def test_iterations_and_seconds_are_bounded_too(engine, saver):
    graph = one_node(asks).compile(saver, thread_budget=Budget(max_iterations=1))
    graph.invoke({}, thread_id="t")
    with pytest.raises(BudgetExceeded, match=r"max_iterations reached \(1/1\) under the thread_budget"):
        graph.invoke({}, thread_id="t", budget=Budget(max_iterations=9))
    seconds = stored(saver).seconds
    assert seconds > 0
    with pytest.raises(BudgetExceeded, match=r"max_seconds reached .* under the thread_budget"):
        one_node(asks).compile(saver, thread_budget=Budget(max_seconds=seconds)).invoke({}, thread_id="t")


KILLED = """
import os, sys
from grapharc import Budget
from grapharc.checkpoint import open_saver
from tests.support.metered import asks, one_node

graph = one_node(lambda state: asks(state) or os._exit(0))
graph.compile(open_saver(sys.argv[1]), thread_budget=Budget(max_tokens=1000)).invoke({}, thread_id="t")
"""


def test_a_process_that_dies_in_a_node_leaves_its_spend(tmp_path, request):
    patient = "import grapharc._threads.thread_budget as module; module.CLEAN_UP_SECONDS = 60"
    program = [sys.executable, "-c", patient + KILLED, tmp_path / "threads.db"]
    subprocess.run(program, check=True, cwd=request.config.rootpath)
    with open_saver(tmp_path / "threads.db") as saver:
        assert stored(saver).tokens == 100


def test_the_commands_give_the_same_figures(tmp_path, trace, capsys):
    def printed(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        document = json.loads(capsys.readouterr().out)
        return document["tokens"], document["cost_usd"]

    budget = Budget(max_usd=1, rates=RateCard(per_model={"gpt-4o": 0.0012345}))
    with open_saver(tmp_path / "threads.db") as saver:
        one_node(asks, trace=trace).compile(saver, thread_budget=budget).invoke({}, thread_id="t", run_id="r")
    assert summarize(trace, "r").cost_usd == 0.00012345
    assert printed("threads", "show", tmp_path / "threads.db", "t") == (100, 0.00012345)
    assert printed("metrics", trace.path, "r") == (100, 0.00012345)
    main(["threads", "show", str(tmp_path / "threads.db"), "t"])
    assert "0.00012345" in capsys.readouterr().out
    main(["report", str(trace.path), "r", "-o", str(tmp_path / "report.html")])
    assert re.findall(r"0\.000123\d*", (tmp_path / "report.html").read_text(encoding="utf-8")) == 2 * [
        "0.00012345"
    ]


def test_a_spend_that_cannot_be_stored_fails_the_run(either_driver):
    class Full(InMemorySaver):
        def put_writes(self, config, *args):
            if config["configurable"]["checkpoint_ns"]:
                raise OSError("the disk is full")
            super().put_writes(config, *args)

    with pytest.raises(OSError, match="spend could not be stored"):
        either_driver.invoke(one_node(asks).compile(Full(), thread_budget=ROOMY), {}, thread_id="t")


def test_a_thread_budget_that_could_not_hold_is_refused(build):
    with pytest.raises(ValueError, match="needs a checkpointer"):
        build(asks, None, thread_budget=ROOMY)
    with pytest.raises(TypeError, match="must be a Budget"):
        build(asks, InMemorySaver(), thread_budget=1000)
    with pytest.raises(ValueError, match="max_concurrency"):
        build(asks, InMemorySaver(), thread_budget=Budget(max_concurrency=2))
    child = build(asks, InMemorySaver(), thread_budget=ROOMY)
    parent = GraphARC(Turns, name="parent").add_subgraph("child", child, writes={"turns"})
    with pytest.raises(ValueError, match="outermost graph"):
        parent.add_edge(START, "child").compile().invoke({})


def test_it_holds_in_postgres(either_driver, postgres_url):
    with postgres_savers.open_saver(either_driver, postgres_url) as stock, open_saver(postgres_url) as ours:
        for saver in (stock, ours):
            graph = one_node(asks).compile(saver, thread_budget=Budget(max_tokens=150))
            either_driver.invoke(graph, {}, thread_id="t")
            either_driver.finish(getattr(saver, f"{either_driver.prefix}prune")(["t"]))
            with pytest.raises(BudgetExceeded, match="200/150"):
                either_driver.invoke(graph, {}, thread_id="t")


def test_runs_that_overlap_lose_nothing(saver):
    """Two processes take no common lock on someone else's saver."""
    ledgers = [SpendLedger(ROOMY, "t", Budget()) for _ in range(2)]
    for ledger in ledgers:
        drive(ledger.load(saver))
    for ledger in ledgers:
        drive(ledger.begin(None))
        ledger.meter.charge_tokens(100)
        drive(ledger.end(None))
    assert stored(saver).tokens == 200


def test_a_run_that_is_under_way_when_the_figures_are_added_up_loses_nothing(saver):
    def begun():
        ledger = SpendLedger(ROOMY, "t", Budget())
        drive(ledger.load(saver))
        drive(ledger.begin(None))
        ledger.meter.charge_tokens(100)
        return ledger

    slow = begun()
    for _ in range(70):
        drive(begun().end(None))
    slow.meter.charge_tokens(5)
    drive(slow.end(None))
    assert stored(saver).tokens == 7105


def test_a_resume_of_no_thread_leaves_none(engine, build, tmp_path):
    with open_saver(tmp_path / "threads.db") as saver:
        with pytest.raises(EmptyInputError):
            build(asks, saver, thread_budget=ROOMY).invoke(None, config=CONFIG)
        assert saver.list_threads() == []


def test_a_thread_that_has_only_its_spend_left_is_shown(tmp_path, capsys):
    with open_saver(tmp_path / "threads.db") as saver:
        graph = one_node(asks).compile(saver, thread_budget=ROOMY)
        graph.invoke({}, thread_id="t", run_id="r")
        saver.delete_for_runs(["r"])
        assert [thread.thread_id for thread in saver.list_threads()] == ["t"]
    assert main(["threads", "show", str(tmp_path / "threads.db"), "t"]) == 0
    assert re.search(r"checkpoint: none\ntokens +: 100\n", capsys.readouterr().out)
