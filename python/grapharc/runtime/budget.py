"""Budgets, their meter and their deadlines."""

from grapharc.runtime.deadline import deadline_guard
from grapharc.runtime.errors import BudgetExceeded, NodeDeadlineExceeded
from grapharc.runtime.meter import Budget, BudgetMeter

__all__ = ["Budget", "BudgetExceeded", "BudgetMeter", "NodeDeadlineExceeded", "deadline_guard"]
