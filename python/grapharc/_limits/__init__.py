"""Budgets, metering, deadlines and cancellation."""
