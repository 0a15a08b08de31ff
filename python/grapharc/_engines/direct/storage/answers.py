"""The answers that a call brings, each bound to its question before any node runs."""

import warnings
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from grapharc._errors import listing, quote
from grapharc._langgraph.checkpoints import looks_like_interrupt_id


class Answers(dict[str, Any]):
    """By the id of their questions. A LangGraph subgraph reads this as its resume map."""

    def __init__(self) -> None:
        # Whether the call went back to a checkpoint whose questions may have had other answers.
        self.are_revised = False
        # The id of the one question, if the caller named none.
        self._implied: str | None = None
        # An answer that came before any question, which goes to the first that is asked.
        self._early: list[Any] = []

    def bind(self, resume: Any, shown: Collection[str], known: Collection[str]) -> None:
        """The caller was `shown` some questions, and may name any that is `known`."""
        if isinstance(resume, dict) and all(key in known or looks_like_interrupt_id(key) for key in resume):
            self.update({key: answer for key, answer in resume.items() if key in known})
            if strays := resume.keys() - self.keys():
                warnings.warn(f"{listing(strays)} names no open question", stacklevel=2)
            return
        if isinstance(resume, dict):
            _refuse_damaged_ids(resume, known)
        if len(shown) > 1:
            raise RuntimeError(
                "When there are multiple pending interrupts, you must specify the interrupt id when "
                f"resuming: Command(resume={{id: answer}}). Their ids are {listing(shown)}"
            )
        if shown:
            [self._implied] = shown
            self[self._implied] = resume
        else:
            self._early.append(resume)

    def __getitem__(self, question: str) -> Any:
        if question == self._implied:
            self._implied = None
        return super().__getitem__(question)

    def take_early(self) -> list[Any]:
        """A list of one answer, or of none."""
        early, self._early = self._early, []
        return early

    def unaddressed(self, shown: Collection[str], *, consume: bool) -> Any:
        """For a subgraph that is not stored, and so asks under a new id each time."""
        if self._implied is not None and self._implied in shown:
            return self[self._implied] if consume else self.get(self._implied)
        return next(iter(self.take_early() if consume else self._early), None)


def _refuse_damaged_ids(resume: dict[Any, Any], known: Collection[str]) -> None:
    """Otherwise the whole dict would be the answer, and `{id: "no"}` is true."""
    slip = None
    for key in resume:
        if key in known or looks_like_interrupt_id(key):
            continue
        if not (isinstance(key, str) and (close := get_close_matches(key.lower(), known, 1, cutoff=0.8))):
            return
        slip = slip or f"{quote(key)} is no question's id, but is close to {close[0]!r}"
    raise ValueError(f"{slip}; nothing was answered")
