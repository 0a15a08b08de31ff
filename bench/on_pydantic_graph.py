"""The tiny loop and the fan-out on pydantic-graph, whose steps are all async and share one state."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_graph import GraphBuilder, StepContext, reduce_list_append

from grapharc.bench.workloads import Job, Record, Records, Setting, Turns, nested_dict


def tiny_loop(setting: Setting, turns: int) -> Job:
    builder = GraphBuilder(name="loop", state_type=Turns, output_type=int)

    # It stands for a sync node, so it does not suspend.
    @builder.step
    async def turn(context: StepContext[Turns, None, Any]) -> int:
        context.state.turns += 1
        return context.state.turns

    again = builder.match(int, matches=lambda taken: taken < turns).to(turn)
    done = builder.match(int).to(builder.end_node)
    builder.add_edge(builder.start_node, turn)
    builder.add_edge(turn, builder.decision().branch(again).branch(done))
    graph = builder.build()
    return Job(lambda: asyncio.run(graph.run(state=Turns())), lambda result: result == turns)


def fan_out(setting: Setting, workers: int) -> Job:
    run_async = setting.run_async
    assert run_async, "pydantic-graph has no sync workers"
    builder = GraphBuilder(name="fan-out", state_type=Records, output_type=list[int])

    @builder.step
    async def plan(context: StepContext[Records, None, None]) -> list[Record]:
        await asyncio.sleep(0)
        return [Record(fields=item) for item in context.state.items]

    @builder.step
    async def work(context: StepContext[Records, None, Record]) -> int:
        await asyncio.sleep(0)
        return context.inputs.fields["id"]

    results = builder.join(reduce_list_append, initial_factory=list)
    builder.add_edge(builder.start_node, plan)
    builder.add_mapping_edge(plan, work)
    builder.add_edge(work, results)
    builder.add_edge(results, builder.end_node)
    graph, items = builder.build(), [nested_dict(number) for number in range(workers)]
    return Job(
        lambda: run_async(graph.run(state=Records(items=items))),
        # Its join collects results as they arrive, in no promised order.
        lambda result: sorted(result) == list(range(workers)),
    )


WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "fan_out_200": partial(fan_out, workers=200),
    "tiny_loop": partial(tiny_loop, turns=1000),
}
