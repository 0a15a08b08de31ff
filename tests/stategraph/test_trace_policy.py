"""A node's trace policy shapes what tracers record, and nothing else."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import TracePolicy

import grapharc


class Outputs(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chain_end(self, output, **details):
        self.seen.append(output)


def recorded(app, run_async):
    tracer, outputs = RunCollectorCallbackHandler(), Outputs()
    arguments = {"messages": []}, {"callbacks": [tracer, outputs]}
    run_async(app.ainvoke(*arguments)) if run_async else app.invoke(*arguments)
    (node,) = tracer.traced_runs[0].child_runs
    return node.inputs, node.outputs, [run.inputs for run in node.child_runs], outputs.seen


@pytest.mark.parametrize("is_async", [False, True])
def test_it_is_honoured_as_in_langgraph(engine, is_async, run_async):
    policy = TracePolicy(
        process_inputs=lambda state: {"in": "hidden"}, process_outputs=lambda update: {"out": "hidden"}
    )
    builder = StateGraph(MessagesState).add_edge(START, "a").add_conditional_edges("a", lambda state: END)
    builder.add_node("a", lambda state: {"messages": []}, trace_policy=policy)
    app, run = grapharc.compile(builder), run_async if is_async else None
    ours = recorded(app, run)
    assert (ours, app.last_run.engine) == (recorded(builder.compile(), run), engine)
    assert ours[:2] == ({"in": "hidden"}, {"out": "hidden"})
