import pytest
from langchain_core.messages import AIMessage, HumanMessage

from grapharc.runtime.verify import (
    CONTEXT_WINDOW_CHARS,
    Verdict,
    VerifierStats,
    evaluate_verdicts,
    verify_claim,
)
from grapharc.testing import ScriptedChatModel

CLAIM = "The pump {broke}."
CITATION = "the pump (no. 2) failed"
SOURCE = "At noon the pump (no. 2)\n    failed twice, in a b c order."
YES = '{"supported": true, "reason": "stated"}'


def verify(reply=YES, *, citation=CITATION, source=SOURCE):
    reviewer = ScriptedChatModel(responses=[reply])
    return verify_claim(reviewer, text=CLAIM, citation=citation, source_text=source), reviewer


def flags(verdict):
    return verdict.anchor_ok, verdict.model_accepted, verdict.accepted


@pytest.mark.parametrize(
    ("thought", "answer", "accepted"),
    [(YES, '{"supported": false}', False), ("Let me see.", YES.replace(", ", ",\n"), True)],
)
def test_only_the_text_of_a_reply_in_blocks_counts(thought, answer, accepted):
    blocks = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": answer}]
    assert verify(AIMessage(blocks))[0].accepted is accepted


def test_an_anchored_and_supported_claim_is_accepted():
    verdict, _ = verify(citation=f"  {CITATION}\n")
    assert verdict == Verdict(
        claim_text=CLAIM,
        citation=CITATION,
        accepted=True,
        anchor_ok=True,
        model_accepted=True,
        reason="stated",
    )


@pytest.mark.parametrize(
    ("citation", "fragment"),
    [
        ("", "too short"),
        ("  At noon the  ", "too short"),
        ("a" + " " * 12 + "b", "too short"),
        ("The pump (no. 2) failed", "does not exist"),
        ("thepump (no. 2) failed", "does not exist"),
        ("At noon .* failed", "deterministic anchor"),
    ],
)
def test_an_unanchored_claim_is_rejected_without_asking(citation, fragment):
    verdict, reviewer = verify(citation=citation)
    assert flags(verdict) == (False, None, False)
    assert fragment in verdict.reason
    assert reviewer.call_count == 0


@pytest.mark.parametrize("citation", ["t noon the p", "the\t\tpump (no. 2) failed"])
def test_anchoring_ignores_word_boundaries_and_the_kind_of_whitespace(citation):
    assert verify(citation=citation)[0].accepted


@pytest.mark.parametrize(
    ("reply", "accepted", "reason"),
    [
        ('{"supported": false, "reason": "no"}', False, "no"),
        ('{"supported": true}', True, ""),
        ('{"supported": true, "reason": 7}', True, "7"),
        ('{"supported": true, "reason": "\\ud83d"}', True, "\ud83d"),
        (f"Sure:\n```json\n{YES}\n```", True, "stated"),
        (f'The form is {{"supported": bool}}, so: {YES}', True, "stated"),
        (f'First {YES}, but</think>{{"supported": false}}', False, ""),
    ],
)
def test_the_review_decides(reply, accepted, reason):
    verdict, _ = verify(reply)
    assert flags(verdict) == (True, accepted, accepted)
    assert verdict.reason == reason


@pytest.mark.parametrize(
    ("reply", "fragment"),
    [
        ("", "unparseable"),
        ("true", "unparseable"),
        (f"[{YES}]", "unparseable"),
        ('{"reason": "fine"}', "unparseable"),
        (f'{{"supported": false, "detail": {YES}, "reason": "tr', "unparseable"),
        (f'{{"supported": False, "detail": {YES}, "reason": "tr', "unparseable"),
        (f'{{"supported": False, "detail": {YES}}}', "unparseable"),
        (f'<think>{YES}</think>{{"suppo', "unparseable"),
        ('{"supported": "true"}', "not a JSON boolean"),
        ('{"supported": 1}', "not a JSON boolean"),
        ('{"supported": null}', "not a JSON boolean"),
    ],
)
def test_an_unclear_review_rejects(reply, fragment):
    verdict, _ = verify(reply)
    assert flags(verdict) == (True, False, False)
    assert fragment in verdict.reason
    assert "failing closed" in verdict.reason


@pytest.mark.parametrize("lead", [3, 1000])
def test_the_reviewer_sees_the_first_match_in_its_context(lead):
    _, reviewer = verify(source="<" * lead + CITATION + ">" * 1000 + CITATION)
    [[message]] = reviewer.calls
    assert isinstance(message, HumanMessage)
    assert CLAIM in message.content
    window = "<" * min(lead, CONTEXT_WINDOW_CHARS) + CITATION + ">" * CONTEXT_WINDOW_CHARS
    assert f"Surrounding source context:\n{window}\n" in message.content


def test_the_reviewers_exception_propagates():
    with pytest.raises(RuntimeError, match="exhausted"):
        verify_claim(ScriptedChatModel(), text=CLAIM, citation=CITATION, source_text=SOURCE)


def verdict_on(claim, accepted):
    return Verdict(claim_text=claim, citation="", accepted=accepted, anchor_ok=True, reason="")


def test_verdicts_are_scored_against_the_truth():
    verdicts = (
        [verdict_on("fact", True)]
        + [verdict_on("myth", False)] * 2
        + [verdict_on("myth", True)] * 3
        + [verdict_on("fact", False)] * 4
    )
    assert evaluate_verdicts(verdicts, {"fact": True, "myth": False}) == VerifierStats(
        true_accepts=1, true_rejects=2, false_accepts=3, false_rejects=4
    )


def test_a_claim_without_a_known_answer_is_an_error():
    with pytest.raises(KeyError, match="rumour"):
        evaluate_verdicts([verdict_on("rumour", True)], {})
