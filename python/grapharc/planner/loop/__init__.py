"""Propose, admit, build and run, round after round, until a recorded stop."""

from grapharc.planner.loop.governed import GovernedLoop
from grapharc.planner.loop.records import LoopLimits, LoopResult, LoopStop, RoundRecord
from grapharc.planner.loop.waits import Planner

__all__ = ["GovernedLoop", "LoopLimits", "LoopResult", "LoopStop", "Planner", "RoundRecord"]
