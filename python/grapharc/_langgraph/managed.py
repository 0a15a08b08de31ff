"""The managed values that follow from the number of the step."""

from types import SimpleNamespace
from typing import Any

from langgraph.managed.is_last_step import IsLastStepManager, RemainingStepsManager

STEP_MANAGERS = (IsLastStepManager, RemainingStepsManager)


def managed_value(manager: Any, step: int, last_step: int) -> Any:
    """Each of the `STEP_MANAGERS` reads no more of a scratchpad than this."""
    return manager.get(SimpleNamespace(step=step, stop=last_step))
