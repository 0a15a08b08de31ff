"""Checking a claim against its citation: first by text search, then by asking a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import BaseModel

from grapharc.runtime.parsing import extract_json

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

__all__ = [
    "CONTEXT_WINDOW_CHARS",
    "MIN_CITATION_CHARS",
    "Verdict",
    "VerifierStats",
    "evaluate_verdicts",
    "verify_claim",
]

MIN_CITATION_CHARS = 12
"""A shorter citation turns up in almost any source, so finding it proves nothing."""

CONTEXT_WINDOW_CHARS = 240
"""How much of the source the reviewer sees on each side of the citation."""

_PROMPT = """\
Decide one thing: does the quoted evidence back the claim? If the text around the quote \
contradicts the claim, it does not.

Claim: {claim}

Quoted evidence: {citation}

Surrounding source context:
{context}

Answer with one JSON object that has a boolean "supported" and a short string "reason"."""


class Verdict(BaseModel):
    """The outcome for one claim. `model_accepted` is `None` when the reviewer was not asked."""

    claim_text: str
    citation: str
    accepted: bool
    anchor_ok: bool
    model_accepted: bool | None = None
    reason: str


class VerifierStats(BaseModel):
    """How a set of verdicts compares with the known answers."""

    true_accepts: int = 0
    true_rejects: int = 0
    false_accepts: int = 0
    false_rejects: int = 0


def verify_claim(reviewer: BaseChatModel, *, text: str, citation: str, source_text: str) -> Verdict:
    """Accept the claim `text` only if `citation` is in the source and `reviewer` finds that it backs it.

    The reviewer is asked at most once, and any reply but a clear yes rejects. Its exceptions propagate.

    The citation must appear exactly, except that any run of whitespace matches any other. The reviewer sees
    only the source around the first match, so it can miss a contradiction elsewhere, and a hostile source can
    try to steer it.
    """
    citation = citation.strip()

    def unanchored(reason: str) -> Verdict:
        return Verdict(claim_text=text, citation=citation, accepted=False, anchor_ok=False, reason=reason)

    # A run of whitespace matches any other, so it counts as one character.
    words = citation.split()
    if len(" ".join(words)) < MIN_CITATION_CHARS:
        return unanchored(f"citation is too short: it needs {MIN_CITATION_CHARS} characters")
    anchor = re.search(r"\s++".join(map(re.escape, words)), source_text)
    if anchor is None:
        return unanchored("citation does not exist in the source, so the deterministic anchor failed")

    context = source_text[max(0, anchor.start() - CONTEXT_WINDOW_CHARS) : anchor.end() + CONTEXT_WINDOW_CHARS]
    reply = reviewer.invoke([HumanMessage(_PROMPT.format(claim=text, citation=citation, context=context))])
    # The content may be a list of blocks, among them the reviewer's reasoning and its drafts.
    supported, reason = _read_review(reply.text if isinstance(reply, BaseMessage) else reply.content)
    return Verdict(
        claim_text=text,
        citation=citation,
        accepted=supported,
        anchor_ok=True,
        model_accepted=supported,
        reason=reason,
    )


def evaluate_verdicts(verdicts: Iterable[Verdict], ground_truth: Mapping[str, bool]) -> VerifierStats:
    """Score verdicts against `ground_truth`, keyed by claim text. An unlisted claim is a `KeyError`."""
    outcomes = [(verdict.accepted, bool(ground_truth[verdict.claim_text])) for verdict in verdicts]
    return VerifierStats(
        true_accepts=outcomes.count((True, True)),
        true_rejects=outcomes.count((False, False)),
        false_accepts=outcomes.count((True, False)),
        false_rejects=outcomes.count((False, True)),
    )


def _read_review(content: object) -> tuple[bool, str]:
    review = extract_json(content, salvage=False)
    if not isinstance(review, dict) or "supported" not in review:
        return False, "the review is unparseable; failing closed"
    if not isinstance(review["supported"], bool):
        return False, "the review's 'supported' is not a JSON boolean; failing closed"
    return review["supported"], str(review.get("reason", ""))
