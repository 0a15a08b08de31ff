"""Takes a thread's lock for a run or an edit, as the graph and the call ask."""

from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from grapharc._core import new_checkpoint_id
from grapharc._engines.compiled_spec import CompiledSpec
from grapharc._execution import enclosure
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._locks.acquisition import BUSY_TIMEOUT, Acquisition, OnBusy, Purpose, check_keywords
from grapharc._locks.holder import Holder
from grapharc._savers.reading import read_checkpoint
from grapharc._threads.late_resume import bound_to_its_pause
from grapharc._waits import Waits


class Request(NamedTuple):
    thread_id: str
    purpose: Purpose
    is_async: bool
    # As the call gives them.
    on_busy: OnBusy | None
    busy_timeout: float | None
    config: RunnableConfig | None = None
    checkpoint_id: str | None = None
    meter: BudgetMeter | None = None


class ThreadAccess(NamedTuple):
    """The keywords that the graph was compiled with."""

    on_busy: OnBusy = "wait"
    busy_timeout: float = BUSY_TIMEOUT
    thread_budget: Budget | None = None

    def take(self, graph: CompiledSpec, request: Request, given: Any) -> Waits[tuple[Holder | None, Any]]:
        """The holder, unless the call takes no lock, and what is left of its input."""
        thread_id, meter = request.thread_id, request.meter
        on_busy = self.on_busy if request.on_busy is None else request.on_busy
        timeout = self.busy_timeout if request.busy_timeout is None else request.busy_timeout
        check_keywords(on_busy, timeout)
        if not isinstance(graph.checkpointer, BaseCheckpointSaver) or (
            enclosure.is_nested(request.config)
            and (not request.on_busy or enclosure.stand_in(graph, thread_id))
        ):
            return None, given

        holder = Holder(graph.saver_for(thread_id), thread_id, is_async=request.is_async)
        holder.answer = given.resume if isinstance(given, Command) else None
        resumes = request.purpose == "run" and (given is None or isinstance(given, Command))
        read = partial(read_checkpoint, holder.saver, thread_id, None, meter) if resumes else None
        called_at = new_checkpoint_id(None) if resumes else ""
        purpose = "outside edit" if request.purpose == "edit" and request.on_busy else request.purpose
        acquisition = Acquisition(holder, on_busy, timeout, meter, read)
        try:
            if not (yield from acquisition.acquire(purpose)):
                return None, given
            seen = acquisition.seen
            is_about_the_past = request.checkpoint_id not in (None, seen and seen.checkpoint["id"])
            if read is not None and acquisition.has_waited and not is_about_the_past:
                given = bound_to_its_pause(given, acquisition, (yield from read()), called_at)
        except BaseException as error:
            yield from holder.give_up(error)
            raise
        return holder, given
