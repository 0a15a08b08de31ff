"""The objects through which LangGraph runs a task."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count
from types import FrameType
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.runtime import Runtime
from langgraph.types import Interrupt, PregelExecutableTask

from grapharc._langgraph import keys
from grapharc._langgraph.checkpoints import task_triggers
from grapharc._langgraph.version import is_tested_series


def is_worker(config: RunnableConfig) -> bool:
    return bool(config["metadata"]["langgraph_triggers"] == task_triggers("", 0))


def two_way_node(call: Callable[..., Any], acall: Callable[..., Any], name: str) -> Any:
    """A node for both kinds of entry point, which adds no run of its own to a LangChain trace."""
    from langgraph._internal._runnable import RunnableCallable

    return RunnableCallable(call, acall, name=name, trace=False)


class Counters(Protocol):
    """What `interrupt()`, `@task` and nested graphs ask their task for."""

    answers: list[Any]

    def next_question(self) -> int: ...

    def next_call(self) -> int: ...

    def next_subgraph(self) -> int: ...

    def unaddressed_answer(self, consume: bool = False) -> Any: ...


class PlainCounters:
    """Those of a task that is not stored. It has no answers but what an enclosing task may have."""

    def __init__(self, enclosing: Any = None) -> None:
        self.answers: list[Any] = []
        self.next_question = count().__next__
        self.next_call = count().__next__
        self.next_subgraph = count().__next__
        self._enclosing = enclosing

    def unaddressed_answer(self, consume: bool = False) -> Any:
        return self._enclosing and self._enclosing.get_null_resume(consume)


def task_keys(
    *,
    task_id: str,
    step: int,
    last_step: int,
    counters: Counters | PlainCounters,
    runtime: Runtime[Any],
    read: Callable[..., Any],
    send: Callable[[Sequence[tuple[str, Any]]], None],
    call: Callable[..., Any],
) -> dict[str, Any]:
    """What `interrupt()`, `@task`, `get_runtime()` and a nested graph look for in a task's config."""
    scratchpad = PregelScratchpad(
        step=step,
        stop=last_step,
        call_counter=counters.next_call,
        interrupt_counter=counters.next_question,
        get_null_resume=counters.unaddressed_answer,
        resume=counters.answers,
        subgraph_counter=counters.next_subgraph,
    )
    return {
        keys.TASK_ID: task_id,
        keys.RUNTIME: runtime,
        keys.SCRATCHPAD: scratchpad,
        keys.READ: read,
        keys.SEND: send,
        keys.CALL: call,
        keys.CHECKPOINTER: None,
    }


def counters_of(scratchpad: Any) -> Any:
    """The `Counters` that a scratchpad of ours was made from."""
    return getattr(scratchpad.interrupt_counter, "__self__", None)


def with_subgraph_number(scratchpad: Any, number: int) -> Any:
    """For a subgraph that has drawn its number already."""
    return replace(scratchpad, subgraph_counter=lambda: number)


def question_in(frame: FrameType) -> Interrupt:
    """What the call of `interrupt()` in `frame` asks. Its scratchpad is not told."""
    arguments = frame.f_locals
    adapter, schema = arguments.get("adapter"), arguments.get("response_schema")
    return Interrupt(arguments.get("value"), response_schema=adapter.json_schema() if adapter else schema)


def ask_interrupts_again() -> None:
    """Before a retry: the node's `interrupt()` calls get the answers that they have had already."""
    config = var_child_runnable_config.get()
    if config and (scratchpad := config["configurable"].get(keys.SCRATCHPAD)):
        if restart := getattr(counters_of(scratchpad), "restart", None):
            restart()
            return
        again = replace(scratchpad, interrupt_counter=count().__next__)
        var_child_runnable_config.set(
            {**config, "configurable": {**config["configurable"], keys.SCRATCHPAD: again}}
        )


def loop_of_task(submitted: dict[str, Any]) -> Any:
    """The LangGraph loop that submits a task with these keywords."""
    return submitted["configurable"][keys.CALL].keywords["schedule_task"].__self__


def new_executor(config: RunnableConfig, *, is_async: bool) -> Any:
    """What a LangGraph loop runs its tasks on. Leaving it waits for them."""
    from langgraph.pregel._executor import AsyncBackgroundExecutor, BackgroundExecutor

    return AsyncBackgroundExecutor(config) if is_async else BackgroundExecutor(config)


def with_task_submit(config: RunnableConfig, submit: Callable[..., Any]) -> RunnableConfig:
    """`config`, under which a graph starts its tasks through `submit`, on a tested series."""
    if not is_tested_series():
        return config
    return {**config, "configurable": {**config["configurable"], keys.RUNNER_SUBMIT: lambda: submit}}


def function_task(
    func: Callable[..., Any], arguments: Any, config: RunnableConfig, retry_policy: Any, timeout: Any
) -> PregelExecutableTask:
    """A call of a `@task`, which LangGraph can run by itself with its retries and its timeout."""
    from langgraph.pregel._call import get_runnable_for_task

    def send(pairs: Any) -> None:
        # When it is streamed, LangGraph reads the result from these.
        writes.extend(pairs)
        pass_on(pairs)

    writes: deque[tuple[str, Any]] = deque()
    metadata, pass_on = config["metadata"], config["configurable"][keys.SEND]
    config = {**config, "configurable": {**config["configurable"], keys.SEND: send}}
    return PregelExecutableTask(
        name=metadata["langgraph_node"],
        input=arguments,
        proc=get_runnable_for_task(func),
        writes=writes,
        config=config,
        triggers=metadata["langgraph_triggers"],
        retry_policy=retry_policy or (),
        cache_key=None,
        id=config["configurable"][keys.TASK_ID],
        path=metadata["langgraph_path"],
        timeout=timeout,
    )


def function_name(func: Callable[..., Any]) -> str:
    return str(getattr(func, "__name__", None) or getattr(func, "func", type(func)).__name__)


def run_function(task: PregelExecutableTask) -> Any:
    from langgraph.pregel._retry import run_with_retry

    run: Callable[..., Any] = run_with_retry
    return run(task, None)


def arun_function(task: PregelExecutableTask, *, stream: bool = False) -> Awaitable[Any]:
    from langgraph.pregel._retry import arun_with_retry

    return arun_with_retry(task, None, stream)
