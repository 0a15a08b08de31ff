"""The audit trail of a run."""
