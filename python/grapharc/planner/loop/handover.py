"""What passes between the loop and a round's graph: the state, both ways, and the budget."""

from typing import Any, TypeVar

from langgraph.types import Overwrite
from pydantic import BaseModel, ValidationError

from grapharc._errors import safe_repr
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._state.fields import ReducedField
from grapharc._state.schema import StateSchema
from grapharc._state.secrets import Secrets
from grapharc.planner.admission import RemainingBudget

_Amount = TypeVar("_Amount", int, float)


class RoundInterrupted(Exception):
    """A body called `interrupt()`, and a loop has nobody to resume it."""


def _never_given(state: BaseModel) -> set[str]:
    """The fields whose `None` only stands for 'no value yet'. A reducer must not be handed that."""
    return {
        name
        for name, info in type(state).model_fields.items()
        if info.default is None and name not in state.model_fields_set and getattr(state, name) is None
    }


def graph_input(schema: type[BaseModel], state: BaseModel) -> dict[str, Any]:
    """The input that sets each field to the state's value, without a pass through its reducer."""
    left_out = _never_given(state)
    return {
        name: Overwrite(getattr(state, name)) if isinstance(field, ReducedField) else getattr(state, name)
        for name, field in StateSchema(schema).fields.items()
        if name not in left_out
    }


def next_state(schema: type[BaseModel], output: dict[str, Any]) -> BaseModel:
    if interrupts := output.get("__interrupt__"):
        raise RoundInterrupted(f"a node paused the plan with interrupt({safe_repr(interrupts[0].value)})")
    return validated(schema, output)


def validated(schema: type[BaseModel], values: Any) -> BaseModel:
    try:
        return schema.model_validate(values, by_name=True)
    except ValidationError as error:
        Secrets([schema]).hide_in(error, values)
        raise


def budget_left(meter: BudgetMeter) -> Budget:
    left = RemainingBudget.from_meter(meter)
    return Budget(
        max_iterations=_floored(left.iterations),
        max_tokens=_floored(left.tokens),
        max_seconds=_floored(left.seconds),
        max_concurrency=meter.budget.max_concurrency,
    )


def _floored(amount: _Amount | None) -> _Amount | None:
    return None if amount is None else max(amount, 0)
