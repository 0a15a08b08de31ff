"""Stored threads on the direct engine, in LangGraph's format.

`thread` loads a checkpoint and `start` makes a run's first state of it. `checkpointer` stores what
the run does, with `checkpoints` and `pending` for the format. `answers` and `questions` resume pauses.
"""
