"""What the loop tells its planner."""

from collections.abc import Sequence

from grapharc.planner.admission import RemainingBudget
from grapharc.planner.loop.records import RoundRecord
from grapharc.planner.proposal import PROPOSAL_EXAMPLE, PlanningOutcome
from grapharc.planner.proposal.prompts import encodable

_QUOTED_CHARACTERS = 400
_REMEMBERED_REFUSALS = 3

NUDGE = (
    "Your last proposal was empty, but the goal check is not yet satisfied. Propose the work that is "
    "left. If there is none, a second empty proposal confirms it and ends the run."
)

PROVIDER_FAILED = (
    "Your last plan was admitted but did not run to its end, because the server of a model that it calls "
    "failed. That is no fault of the plan, so you may propose it again."
)


def task(goal: str, observed: str, note: str, number: int, max_rounds: int, left: RemainingBudget) -> str:
    amounts = ", ".join(
        f"{name}: {'unlimited' if amount is None else format(amount, 'g')}"
        for name, amount in (
            ("tokens", left.tokens),
            ("iterations", left.iterations),
            ("seconds", left.seconds),
        )
    )
    parts = (
        f"Goal: {goal}",
        observed and f"State so far:\n{observed}",
        note,
        f"This is round {number} of {max_rounds}. The budget that remains is {amounts}.",
    )
    return "\n\n".join(filter(None, parts))


def unusable_reply(outcome: PlanningOutcome) -> str:
    reply = outcome.raw.strip()
    if len(reply) > _QUOTED_CHARACTERS:
        reply = f"{reply[:_QUOTED_CHARACTERS]} …[truncated]"
    parts = (
        f"Your last reply could not be used as a proposal: {outcome.error}",
        reply and f"It read:\n{reply}",
        f"Answer with one JSON object of this shape:\n{PROPOSAL_EXAMPLE}",
    )
    return encodable("\n".join(filter(None, parts)))


def failed_plan(failure: str) -> str:
    return encodable(f"Your last plan was admitted but did not run to its end: {failure}")


def feedback(rounds: Sequence[RoundRecord]) -> str:
    """The latest refusals, if the last round was one. A planner shown only one swings between two."""
    # The model never answered in a round whose call failed, so what it was told there is still due.
    rounds = [record for record in rounds if not (record.failure and record.planner_error)]
    if not rounds or rounds[-1].admission is None or rounds[-1].admitted:
        return ""
    refusals = [(r.round, r.admission) for r in rounds if r.admission is not None and not r.admitted]
    return "\n\n".join(
        f"Round {number}: {verdict.feedback()}" for number, verdict in refusals[-_REMEMBERED_REFUSALS:]
    )
