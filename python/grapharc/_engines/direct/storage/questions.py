"""The questions of one task, over all the times that it runs, and the answer that belongs to each.

LangGraph keeps a task's answers in a list, and gives the nth to whoever asks nth. That is right for a
node's own code. For parts that run side by side, an annex says who asked for each answer.
"""

import sys
import warnings
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from itertools import count
from threading import Lock
from typing import Any
from uuid import uuid4

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from grapharc._engines.direct.askers import Asker, OpenRuns
from grapharc._engines.direct.storage.answers import Answers
from grapharc._engines.direct.storage.pending import SavedTask
from grapharc._langgraph.checkpoints import interrupt_id
from grapharc._langgraph.tasks import question_in
from grapharc._state.isolation import detach


class Questions:
    def __init__(
        self,
        namespace: str,
        saved: SavedTask,
        given: Answers,
        passed_down: Mapping[str, Any],
        tool_calls: Callable[[], Collection[str]],
        is_stored_as: Callable[[Any, Any], bool],
    ) -> None:
        self.open_runs = OpenRuns()
        self.given = given
        self._namespace = namespace
        self._find_tool_calls = tool_calls
        self._is_stored_as = is_stored_as
        self._lock = Lock()
        annex = saved.questions or {}
        # In the order of asking. There is one more asker than answers while a question is open.
        self.stored_answers = list(saved.answers)
        self._askers: list[Asker] = list(annex.get("askers", ()))[: len(saved.answers) + 1]
        self._askers += [{} for _ in saved.answers[len(self._askers) :]]
        self._numbers: dict[str, dict[str, list[int]]] = annex.get("numbers", {})
        self._shown = [question.id for question in saved.interrupts]
        # For the questions of its subgraphs and its `@task` calls.
        kept = {key: answer for key, answer in annex.get("passed_down", {}).items() if key in self._shown}
        # Not a copy: every task of a wide step gets the same answers.
        self.passed_down: Mapping[str, Any] = ChainMap(passed_down, kept) if kept else passed_down  # type: ignore[arg-type]
        self._taken: str | None = None
        self.has_new_answer = self._take_answers(saved)
        self._unused: dict[str, dict[str, list[int]]] = detach(self._numbers)
        self._counters: dict[str, Iterator[int]] = {}
        # `interrupt()` hands these out, and the node may edit them.
        self.answers: list[Any] = []
        self.restart()

    def _take_answers(self, saved: SavedTask) -> bool:
        for question in saved.interrupts:
            if (slot := self._slot_of(question, saved)) is not None:
                known = self._askers[slot] if self._askers[slot:] else {}
                is_known = known.get("id") == question.id
                self._askers[slot:] = [known if is_known else {"id": question.id, "value": question.value}]
        for slot, asker in reversed(list(enumerate(self._askers))):
            if (key := asker.get("id") or interrupt_id(self._namespace, slot)) in self.passed_down:
                # What was asked after it followed from the old answer.
                self.stored_answers[slot:], self._taken = [self.passed_down[key]], key
                del self._askers[slot + 1 :]
                if key in self.given:
                    # Looking it up marks it as delivered.
                    self.given[key]
                return True
        return False

    def _slot_of(self, question: Interrupt, saved: SavedTask) -> int | None:
        """None for a question that a subgraph or a `@task` asked."""
        answered = len(saved.answers)
        for slot, asker in enumerate(self._askers):
            if asker.get("id") == question.id:
                return slot
        if question.id == interrupt_id(self._namespace, answered):
            return answered
        if not answered or question.id not in (interrupt_id(self._namespace, n) for n in (0, answered - 1)):
            return None
        # Earlier releases of LangGraph gave all of a task's questions the id of its first.
        has_run = (
            saved.was_answered
            or saved.error
            or saved.outputs
            or question.id != interrupt_id(self._namespace, 0)
        )
        return answered - 1 if has_run else answered

    def restart(self) -> None:
        """Before each attempt."""
        self._claimed: set[int] = set()
        self._raised: list[tuple[Interrupt, Asker]] = []
        self.answers[:] = map(detach, self.stored_answers)
        # A resume counts its calls from the start, and must find each under the same number.
        self._counters.pop("calls", None)
        self._unused["calls"] = detach(self._numbers.get("calls", {}))

    @cached_property
    def _tool_calls(self) -> Collection[str]:
        return self._find_tool_calls()

    def next_question(self) -> int:
        """`interrupt()` calls this for the place of its answer. If it has none, the task pauses."""
        frame = sys._getframe(1)
        question, asker = question_in(frame), self.open_runs.asker(frame)
        if self._is_reserved(asker):
            asker["is_concurrent"] = len(self._tool_calls) > 1
        with self._lock:
            slot, answered = self._match(asker, question.value), len(self.answers)
            if slot is not None and slot < answered:
                self._claimed.add(slot)
                return slot
            if early := self.given.take_early():
                self._askers[answered:] = [{**asker, "value": detach(question.value)} if asker else {}]
                self.stored_answers += early
                self.answers.append(detach(early[0]))
                self._claimed.add(answered)
                return answered
            if slot is not None:
                question.id = self._askers[slot]["id"]
            else:
                # An id that another question has had must not be answered for this one.
                question.id = interrupt_id(self._namespace, uuid4() if self._askers[answered:] else answered)
            self._raised.append((question, asker))
        raise GraphInterrupt((question,))

    def _match(self, asker: Asker, value: Any) -> int | None:
        free = {slot: known for slot, known in enumerate(self._askers) if slot not in self._claimed}
        call_id = asker.get("call_id")
        own = {slot: known for slot, known in free.items() if call_id and known.get("call_id") == call_id}
        # A model that the node calls makes up new ids each time. Those in its input stay.
        rest = own or {slot: known for slot, known in free.items() if not self._is_reserved(known)}
        for slot, known in rest.items() if asker else ():
            is_same_call = known.get("call") in (None, asker.get("call"))
            if is_same_call and "value" in known and self._is_stored_as(value, known["value"]):
                return slot
        for slot, known in rest.items():
            is_in_order = not (asker.get("is_concurrent") or known.get("is_concurrent"))
            if own or is_in_order or not known:
                return slot
        return None

    def _is_reserved(self, asker: Asker) -> bool:
        return bool(asker.get("call_id")) and asker["call_id"] in self._tool_calls

    def unaddressed_answer(self, consume: bool = False) -> Any:
        return self.given.unaddressed(self._shown, consume=consume)

    def next_call(self) -> int:
        return self._next_number("calls")

    def next_subgraph(self) -> int:
        return self._next_number("subgraphs")

    def _next_number(self, kind: str) -> int:
        """A `@task` or a subgraph is stored under its number, so a tool call gets the same ones again."""
        call_id = self.open_runs.asker(None).get("call_id")
        with self._lock:
            if unused := self._unused.get(kind, {}).get(call_id or ""):
                return unused.pop(0)
            by_call = self._numbers.get(kind, {})
            taken = {number for numbers in by_call.values() for number in numbers}
            number = next(
                number for number in self._counters.setdefault(kind, count()) if number not in taken
            )
            if call_id and call_id in self._tool_calls and len(self._tool_calls) > 1:
                self._numbers.setdefault(kind, {}).setdefault(call_id, []).append(number)
            return number

    def note_pause(self, interrupts: tuple[Interrupt, ...]) -> None:
        self._shown = [question.id for question in interrupts]
        for question, asker in self._raised:
            if any(question is raised for raised in interrupts):
                known: Asker = {**asker, "id": question.id, "value": detach(question.value)}
                self._askers[len(self.stored_answers) :] = [known]
                self._warn_of_unclaimed(asker)

    def _warn_of_unclaimed(self, asker: Asker) -> None:
        unclaimed = len(self.stored_answers) - len(self._claimed)
        # One may just not have been asked for yet.
        if unclaimed > 1 and asker == {"is_concurrent": True}:
            warnings.warn(
                f"{unclaimed} answers were not used, and the node asks again. An `interrupt()` on a "
                "thread or in an asyncio task of the node is told apart by its value, which must not change.",
                stacklevel=1,
            )

    def drop_last_answer(self) -> None:
        """It did not fit the question's `response_schema`."""
        if self._claimed and max(self._claimed) == len(self.stored_answers) - 1:
            self.stored_answers.pop()

    def annex(self) -> dict[str, Any] | None:
        """What LangGraph's own writes do not tell, if there is anything."""
        answers = self.passed_down
        passed_down = {key: answers[key] for key in self._shown if key in answers and key != self._taken}
        has_parts = any(asker.get("call") or asker.get("is_concurrent") for asker in self._askers)
        if not (has_parts or passed_down or self._numbers):
            return None
        return {"askers": list(self._askers), "numbers": detach(self._numbers), "passed_down": passed_down}
