"""Checkpoints that version 0.2.0 wrote name this module."""

from grapharc._limits.budget import Budget, BudgetMeter

__all__ = ["Budget", "BudgetMeter"]
