"""What a profile holds, and how it is printed."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from grapharc._names import public_module

_MAX_FIELDS_SHOWN = 8


@public_module("grapharc.profiling")
@dataclass(frozen=True)
class Profile:
    """One run, in seconds. `copying`, `merging`, `scheduling` and `bodies` add up to `seconds`.

    `bodies` is the time of nodes, routers and dispatchers, with their waits. `scheduling` covers the engine,
    validation, the trace and the saver, and any wait while no body runs. `fields` splits `copying` by field,
    which is estimated by copying a sample again after the run. `result` is what the run returned.

    Timing adds some microseconds to each task, and a graph's first run includes its set-up. On Windows the
    clock is too coarse for short runs.
    """

    seconds: float
    copying: float
    merging: float
    # The rest of the runtime: the engine, validation, the trace and the checkpointer.
    scheduling: float
    # Nodes, routers and dispatchers, with the time that they wait.
    bodies: float
    # `copying` by state field, the costliest first.
    fields: dict[str, float]
    # What the run returned.
    result: Any = field(repr=False)

    def __str__(self) -> str:
        parts = [
            ("run", self.seconds),
            ("  node bodies", self.bodies),
            ("  scheduling", self.scheduling),
            ("  merging", self.merging),
            ("  copying", self.copying),
            *((f"    {name}", seconds) for name, seconds in islice(self.fields.items(), _MAX_FIELDS_SHOWN)),
        ]
        width = max(len(name) for name, _ in parts)
        return "\n".join(
            f"{name:<{width}} {seconds * 1000:>10,.2f} ms {seconds / self.seconds:>7.1%}"
            for name, seconds in parts
        )
