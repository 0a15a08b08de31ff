"""Retries and error handlers, around a node's executions. Only a node that has one pays for it."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from typing import Any

from langgraph.errors import GraphBubbleUp
from langgraph.types import RetryPolicy

from grapharc._callables import is_async
from grapharc._errors import CONTRACT_ERRORS, AsyncNodeError, BudgetExceeded, MissingRunContextError
from grapharc._execution.attempt import Attempt
from grapharc._execution.handler import Handler
from grapharc._execution.node import Node, NodeRunner, Outcome
from grapharc._execution.run import Run
from grapharc._graph.bodies import Body
from grapharc._graph.nodes import GraphNode
from grapharc._langgraph.tasks import ask_interrupts_again
from grapharc._limits.cancellation import NAP_SECONDS
from grapharc._limits.interrupter import is_enclosing_interrupt
from grapharc._limits.signals import is_from_signal_handler
from grapharc._state.fields import Stored
from grapharc._state.schema import StateSchema

_NOT_ORDINARY = (BudgetExceeded, GraphBubbleUp, AsyncNodeError, MissingRunContextError, *CONTRACT_ERRORS)


class WithPolicies:
    """Each attempt is a whole execution, with its own copy, iteration and trace events."""

    def __init__(self, attempt: NodeRunner, node: GraphNode, schema: StateSchema) -> None:
        self._attempt = attempt
        self._node = node
        self._schema = schema

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        attempt = Attempt(self._node, self._schema, stored)
        while True:
            try:
                with attempt:
                    return self._attempt.call(run, given, stored)
            except Exception as error:
                if (wait := wait_before_retry(self._node.retry_policies, error, attempt.number)) is None:
                    recovery = self._recovery(run, error)
                    with attempt.for_handler():
                        return recovery.call(run, given, stored)
                for seconds in naps(run, wait, error):
                    time.sleep(seconds)
            ask_interrupts_again()
            attempt = attempt.next()

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        attempt = Attempt(self._node, self._schema, stored)
        while True:
            try:
                with attempt:
                    if self._node.body_can_await:
                        return await self._attempt.acall(run, given, stored)
                    return await asyncio.to_thread(self._attempt.call, run, given, stored)
            except Exception as error:
                if (wait := wait_before_retry(self._node.retry_policies, error, attempt.number)) is None:
                    recovery = self._recovery(run, error)
                    with attempt.for_handler():
                        if is_async(self._node.error_handler):
                            return await recovery.acall(run, given, stored)
                        return await asyncio.to_thread(recovery.call, run, given, stored)
                for seconds in naps(run, wait, error):
                    await asyncio.sleep(seconds)
            ask_interrupts_again()
            attempt = attempt.next()

    def _recovery(self, run: Run, error: Exception) -> Node:
        handler = self._node.error_handler
        if handler is None or not is_ordinary(error) or run.is_stopping():
            raise error

        async def ahandle(own: Any) -> Any:
            return await handler(own, error)

        body = Body(None, ahandle) if is_async(handler) else Body(lambda own: handler(own, error), None)
        return Handler(self._node, self._schema, body)


def wait_before_retry(policies: Sequence[RetryPolicy], error: Exception, attempts: int) -> float | None:
    """The first policy that matches decides, as in LangGraph. None means no retry."""
    policy = next((one for one in policies if is_retried_by(one, error)), None)
    if policy is None or attempts >= policy.max_attempts:
        return None
    try:
        wait = min(policy.max_interval, policy.initial_interval * policy.backoff_factor ** (attempts - 1))
    except OverflowError:
        wait = policy.max_interval if policy.initial_interval else 0
    return wait + random.uniform(0, 1) if policy.jitter else wait


def is_ordinary(error: Exception) -> bool:
    if is_from_signal_handler(error) or is_enclosing_interrupt(error):
        return False
    if isinstance(error, ExceptionGroup):
        return error.subgroup(_NOT_ORDINARY) is None
    return not isinstance(error, _NOT_ORDINARY)


def is_retried_by(policy: RetryPolicy, error: Exception) -> bool:
    if not is_ordinary(error):
        return False
    rule = policy.retry_on
    if isinstance(rule, Sequence):
        return isinstance(error, tuple(rule))
    return isinstance(error, rule) if isinstance(rule, type) else bool(rule(error))


def naps(run: Run, wait: float, error: Exception) -> Iterator[float]:
    """The wait in short parts. It ends at the deadline, where the budget refuses the next attempt."""
    until, left = time.monotonic() + wait, wait
    while True:
        if run.is_stopping():
            raise error
        yield max(0.0, min(left, NAP_SECONDS))
        if left <= NAP_SECONDS or run.meter.exceeded():
            break
        left = until - time.monotonic()
    if run.is_stopping():
        raise error
