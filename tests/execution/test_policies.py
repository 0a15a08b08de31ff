import asyncio
import time

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.types import Command, RetryPolicy, interrupt

from grapharc import Budget, BudgetExceeded, GraphARC, WritePermissionError
from grapharc.runtime import NodeDeadlineExceeded, StateTypeError
from grapharc.runtime.graph import START
from tests.support.graphs import State, assert_every_start_ends_once, endings, fail, idle, spend, spin

pytestmark = pytest.mark.usefixtures("engine")

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


def workers(fn, payloads=({},), graph=None, **policies):
    builder = GraphARC(State, name="g", **(graph or {})).add_node("w", fn, writes=["log"], **policies)
    return builder.add_fanout_edge(START, lambda state: [("w", dict(payload)) for payload in payloads])


def test_each_attempt_gets_a_fresh_copy_and_is_traced_and_charged(driver, trace):
    seen = []

    def flaky(payload):
        seen.append(len(payload))
        payload["scribble"] = spend(10)
        if len(seen) < 3:
            raise ConnectionError
        return {"log": ["done"]}

    graph = workers(driver.node(flaky), graph={"trace": trace}, retry_policy=AT_ONCE).compile()
    assert (driver.invoke(graph, {}), seen) == ({"log": ["done"]}, [0, 0, 0])
    assert [(e.phase, e.step, e.tokens) for e in endings(trace)] == [
        ("error", 1, 10),
        ("error", 2, 10),
        ("end", 3, 10),
    ]
    assert (graph.last_run.meter.iterations, graph.last_run.meter.tokens) == (3, 30)


@pytest.mark.parametrize(
    ("policy", "error", "attempts"),
    [
        (AT_ONCE._replace(max_attempts=4), KeyError, 4),
        (RetryPolicy(initial_interval=0, jitter=False), ValueError, 1),
        (AT_ONCE._replace(retry_on=[OSError, KeyError]), KeyError, 3),
        ([AT_ONCE._replace(retry_on=OSError), AT_ONCE._replace(max_attempts=2)], KeyError, 2),
    ],
)
def test_the_first_matching_policy_decides(policy, error, attempts):
    graph = workers(fail(error()), retry_policy=policy).compile()
    with pytest.raises(error):
        graph.invoke({})
    assert graph.last_run.meter.iterations == attempts


def test_the_waits_grow_up_to_their_limit(driver):
    times, policy = (
        [],
        AT_ONCE._replace(initial_interval=0.02, backoff_factor=3, max_interval=0.07, max_attempts=4),
    )
    with pytest.raises(ZeroDivisionError):
        driver.invoke(
            workers(
                driver.node(lambda p: times.append(time.monotonic()) or 1 / 0), retry_policy=policy
            ).compile(),
            {},
        )
    assert all(b - a >= least for a, b, least in zip(times, times[1:], [0.018, 0.058, 0.068], strict=False))


@pytest.mark.parametrize(
    ("fn", "error"),
    [
        (lambda payload: spend(99), BudgetExceeded),
        (fail(ExceptionGroup("of tasks", [BudgetExceeded("over")])), ExceptionGroup),
        (lambda payload: {"n": 1}, WritePermissionError),
        (lambda payload: {"log": 1}, StateTypeError),
        (fail(KeyboardInterrupt()), KeyboardInterrupt),
    ],
)
def test_what_is_never_retried_or_handled(fn, error):
    handled = []
    graph = workers(fn, retry_policy=AT_ONCE, error_handler=lambda *args: handled.append(args)).compile()
    with pytest.raises(error):
        graph.invoke({}, budget=Budget(max_tokens=50))
    assert (graph.last_run.meter.iterations, handled) == (1, [])


def test_an_interrupt_is_not_retried_and_a_retry_keeps_its_answer(driver):
    answers = []

    def node(payload):
        answers.append(interrupt("?"))
        if len(answers) == 1:
            raise ConnectionError
        return {"log": answers}

    graph = workers(driver.node(node), retry_policy=AT_ONCE).compile(InMemorySaver())
    assert "__interrupt__" in driver.invoke(graph, {}, thread_id="t")
    assert driver.invoke(graph, Command(resume="yes"), thread_id="t") == {"log": ["yes", "yes"]}


def test_a_long_wait_ends_at_the_deadline_and_when_a_sibling_fails(driver, clock):
    patient = AT_ONCE._replace(initial_interval=600, retry_on=ConnectionError)

    def worker(payload):
        clock.start()
        time.sleep(payload.get("sleep", 0))
        raise KeyError if payload else ConnectionError

    with pytest.raises(BudgetExceeded, match="max_seconds"):
        driver.invoke(workers(worker, retry_policy=patient).compile(), {}, budget=Budget(max_seconds=0.1))
    with pytest.raises(KeyError):
        driver.invoke(workers(worker, [{}, {"sleep": 0.05}], retry_policy=patient).compile(), {})


async def hang(payload):
    await asyncio.Event().wait()


@pytest.mark.parametrize("budget", [None, Budget(max_seconds=60)])
@pytest.mark.parametrize("width", [1, 2])
def test_a_timeout_is_an_ordinary_failure(driver, trace, budget, width):
    def handler(payload, error):
        return {"log": [type(error).__name__]}

    options = {"timeout": 0.03, "retry_policy": AT_ONCE._replace(max_attempts=2), "error_handler": handler}
    graph = workers(hang if driver.is_async else spin, [{}] * width, {"trace": trace}, **options).compile()
    assert driver.invoke(graph, {}, budget=budget) == {"log": ["NodeTimeoutError"] * width}
    assert sorted(event.phase for event in endings(trace)) == ["end"] * width + ["error"] * 2 * width


def test_the_earlier_of_timeout_and_deadline_is_the_one_raised(driver, clock):
    def late(payload):
        clock.overrun(0.1)

    with pytest.raises(NodeTimeoutError, match="'w' exceeded its run timeout"):
        driver.invoke(workers(late, timeout=0.03).compile(), {}, budget=Budget(max_seconds=60))
    with pytest.raises(NodeDeadlineExceeded):
        driver.invoke(workers(late, timeout=60).compile(), {}, budget=Budget(max_seconds=0.1))


def test_one_bad_worker_does_not_discard_the_rest(driver, trace):
    def worker(payload):
        return {"log": [str(1 // (payload.pop("n") - 7))]}

    def handler(payload, error):
        return {"log": [f"{payload['n']}: {type(error).__name__}"]}

    graph = workers(
        driver.node(worker), [{"n": n} for n in range(200)], {"trace": trace}, error_handler=handler
    )
    log = driver.invoke(graph.compile(), {}, budget=Budget(max_iterations=200))["log"]
    assert (len(log), log[7]) == (200, "7: ZeroDivisionError")
    assert [event.error.partition("(")[0] for event in endings(trace) if event.error] == ["ZeroDivisionError"]
    assert_every_start_ends_once(trace)


def test_a_handler_is_checked_and_may_be_async_route_or_fail(run_async):
    async def reroute(payload, error):
        return Command(goto="z")

    graph = workers(fail(KeyError()), error_handler=reroute).add_node(
        "z", lambda state: {"n": 1}, writes=["n"]
    )
    assert run_async(graph.compile().ainvoke({}))["n"] == 1
    with pytest.raises(WritePermissionError):
        workers(fail(KeyError()), error_handler=lambda payload, error: {"n": 1}).compile().invoke({})
    with pytest.raises(ZeroDivisionError) as caught:
        workers(fail(KeyError()), error_handler=lambda payload, error: 1 / 0).compile().invoke({})
    assert isinstance(caught.value.__context__, KeyError)


@pytest.mark.parametrize(
    "policies", [{"timeout": 0}, {"timeout": float("nan")}, {"retry_policy": [3]}, {"error_handler": "skip"}]
)
def test_a_policy_that_makes_no_sense_is_refused(policies):
    with pytest.raises((TypeError, ValueError), match="node 'w'"):
        workers(idle, **policies)
