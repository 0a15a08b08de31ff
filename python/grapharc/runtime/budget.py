"""Budgets, their meter and their deadlines."""

from grapharc._errors import BudgetExceeded, NodeDeadlineExceeded
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._limits.deadline import deadline_guard

__all__ = ["Budget", "BudgetExceeded", "BudgetMeter", "NodeDeadlineExceeded", "deadline_guard"]
