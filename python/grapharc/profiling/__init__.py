"""Where one run of your own graph spends its time: `print(profile(graph, input))`."""

import asyncio
from typing import Any

from grapharc._api.compiled import CompiledGraphARC
from grapharc.profiling._clock import Clock
from grapharc.profiling._report import Profile

__all__ = ["Profile", "aprofile", "profile"]


def profile(graph: CompiledGraphARC, input: Any, **options: Any) -> Profile:
    """Run the graph once, for real, and time its parts. The keywords are those of `invoke`.

    A graph with async nodes gets an event loop of its own. From async code, await `aprofile`.
    """
    if _checked(graph).is_async:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise RuntimeError("an event loop is running here, so await aprofile() in place of profile()")
        return asyncio.run(aprofile(graph, input, **options))
    with Clock(graph.arc.state_schema) as clock:
        result = graph.invoke(input, **options)
    return clock.profile(result)


async def aprofile(graph: CompiledGraphARC, input: Any, **options: Any) -> Profile:
    """Like `profile`, through `ainvoke`. Other tasks that are busy on the loop count as scheduling."""
    with Clock(_checked(graph).arc.state_schema) as clock:
        result = await graph.ainvoke(input, **options)
    return clock.profile(result)


def _checked(graph: object) -> CompiledGraphARC:
    if not isinstance(graph, CompiledGraphARC):
        raise TypeError(f"only a compiled GraphARC graph can be profiled; got {type(graph).__name__}")
    return graph
