import asyncio

import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import END, START
from langgraph.graph import StateGraph
from langgraph.types import Command, Send
from pydantic import BaseModel

from grapharc._errors import AsyncNodeError, WritePermissionError
from grapharc.planner.admission import AdmissionLimits, NodeRegistry, NodeSpec
from grapharc.planner.materialize import MaterializationError, Materializer, NotAdmitted, UnadmittedTransition
from grapharc.planner.proposal import MAX_PLAN_NODES, ProposedNode, Subgraph
from grapharc.runtime.budget import Budget, BudgetExceeded
from tests.support.plans import State, build, checker, plan, registry

UNEVEN_DIAMOND = ("START a long1 long2 join after END", "a join", "START join")
on_both_engines = pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["direct", "stored"])


def only(factory, **options):
    return NodeRegistry([NodeSpec(name="step", factory=factory, **options)])


def test_only_the_admitted_proposal_is_built():
    class Lookalike(Subgraph):
        pass

    proposal, cyclic, edited = plan("START a"), plan("START a a"), plan("START a")
    verdict, outdated = checker().check(proposal), checker().check(edited)
    edited.nodes[0].args["added"] = "later"
    materializer = Materializer(registry=only(pytest.fail), state_schema=State)
    for arguments, message in [
        ((proposal, verdict), "takes the AdmissionResult first"),
        ((verdict, Lookalike(**proposal.model_dump())), "A subclass is refused rather than trusted"),
        ((checker().check(cyclic), cyclic), "was not admitted"),
        ((outdated, edited), "what runs must be what was admitted"),
    ]:
        with pytest.raises(NotAdmitted, match=message):
            materializer.materialize(*arguments)


@pytest.mark.parametrize(
    ("proposal", "options", "message"),
    [
        (Subgraph(), {}, "declares no nodes"),
        (Subgraph(nodes=[ProposedNode(name="step", subgraph=Subgraph())]), {}, "nested subgraph"),
        (plan("a END"), {}, "has no edge out of START"),
        (plan("START a", "b"), {}, "'b'.* cannot be reached from START"),
        (plan("START a"), {"writes": {"step": {"typo"}}}, "State has no field for"),
        (plan("START a"), {"registry": NodeRegistry()}, "not in the node registry"),
        (plan("START a"), {"registry": only(None)}, "carries no factory"),
        (plan("START a"), {"registry": only(lambda build: 1 / 0)}, "'a' of kind 'step' raised Zero"),
        (plan("START a"), {"registry": only(lambda build: 1)}, "must return the node's callable body"),
        (plan("START a a"), {"dag": True}, "could not be assembled into a graph"),
    ],
)
def test_an_admitted_plan_that_cannot_be_built(proposal, options, message):
    with pytest.raises(MaterializationError, match=message):
        build(proposal, limits=AdmissionLimits(require_acyclic=False), **options)


def test_a_factory_gets_checked_args_or_forwarded_ones():
    class Query(BaseModel):
        limit: int

    def factory(node):
        seen.append(node.args)
        return lambda state: None

    seen, proposal = [], plan("START a")
    proposal.nodes[0].args["limit"] = "3"
    build(proposal, registry=only(factory))
    build(proposal, registry=only(factory), forward_args=True)
    build(proposal, registry=only(factory, args_schema=Query))
    assert seen == [{}, {"limit": "3"}, {"limit": 3}]


def test_the_table_outranks_a_bodys_own_writes():
    def body(state, ctx):
        return {"report": ctx.run_id}

    body.writes = {"report"}
    proposal, kinds = plan("START a"), registry(a=body)
    assert build(proposal, registry=kinds, writes=None).invoke({}, run_id="r1")["report"] == "r1"
    with pytest.raises(WritePermissionError):
        build(proposal, registry=kinds, writes={"step": ()}).invoke({})
    body.writes = "report"
    with pytest.raises(MaterializationError, match="set of field names"):
        build(proposal, registry=kinds, writes=None)


def test_an_async_body_stays_async():
    async def body(state):
        return {"ran": ["awaited"]}

    graph = build(plan("START a b"), registry=registry(a=body))
    assert asyncio.run(graph.ainvoke({}))["ran"] == ["awaited", "b"]
    with pytest.raises(AsyncNodeError):
        graph.invoke({})


@on_both_engines
@pytest.mark.parametrize("goto", [(), "join", ["long1", "join", END]])
def test_a_join_runs_once_after_its_longest_arm(saver, goto):
    kinds = registry(a=lambda state: Command(update={"ran": ["a"]}, goto=goto))
    graph = build(plan(*UNEVEN_DIAMOND), registry=kinds, checkpointer=saver())
    assert graph.invoke({})["ran"] == ["a", "long1", "long2", "join", "after"]


def test_the_trace_shows_the_edges_as_proposed(trace):
    proposal = plan(*UNEVEN_DIAMOND)
    build(proposal, trace=trace).invoke({})
    edges = trace.read_events()[0].state_delta["edges"]
    assert edges == [[edge.source, edge.target, "static"] for edge in proposal.edges]


@pytest.mark.parametrize("goto", ["c", ["b", "c"], Send("c", State()), "a"])
def test_a_goto_cannot_leave_the_plan(goto):
    graph = build(plan("START a b c"), registry=registry(a=lambda state: Command(goto=goto)))
    with pytest.raises(UnadmittedTransition, match="declared no edge to"):
        graph.invoke({})


def test_nor_can_the_results_of_tools():
    results = [Command(update={"messages": [ToolMessage("done", tool_call_id="1")]}, goto="c")]
    with pytest.raises(UnadmittedTransition):
        build(plan("START a b c"), registry=registry(a=lambda state: results)).invoke({})


@on_both_engines
def test_nor_can_a_graph_that_the_body_calls(saver):
    child = StateGraph(State).add_node("leap", lambda state: Command(graph=Command.PARENT, goto="c"))
    kinds = registry(a=lambda state: child.add_edge(START, "leap").compile().invoke({}))
    with pytest.raises(UnadmittedTransition):
        build(plan("START a b c"), registry=kinds, checkpointer=saver()).invoke({})


def test_sends_add_executions_that_the_budget_limits():
    kinds = registry(a=lambda state: Command(goto=[Send("b", state)] * 5))
    graph = build(plan("START a b"), registry=kinds)
    assert graph.invoke({})["ran"] == ["b"] * 6
    with pytest.raises(BudgetExceeded):
        graph.invoke({}, budget=Budget(max_iterations=2))


def test_a_cycle_runs_until_the_budget_ends():
    graph = build(plan("START a b a"), limits=AdmissionLimits(require_acyclic=False))
    with pytest.raises(BudgetExceeded):
        graph.invoke({}, budget=Budget(max_iterations=7))
    assert graph.last_run.meter.iterations == 7


@on_both_engines
@pytest.mark.parametrize("name", ["configurable", "checkpoint_ns", "checkpoint_id", "checkpoint_map", "ran"])
def test_every_valid_name_runs(saver, name, trace):
    kinds = registry(a=lambda state: Command(goto=Send(name, state)))
    graph = build(plan(f"START a {name} z", "a z"), registry=kinds, trace=trace, checkpointer=saver())
    assert graph.invoke({})["ran"] == [name, name, "z"]
    topology, *events = trace.read_events()
    assert {event.node for event in events} == set(topology.state_delta["nodes"]) == {"a", name, "z"}


def test_the_longest_chain_runs_on_the_direct_engine(monkeypatch):
    monkeypatch.delenv("GRAPHARC_ENGINE", raising=False)
    chain = plan("START " + " ".join(f"n{n}" for n in range(MAX_PLAN_NODES)))
    graph = build(chain, registry=only(lambda build: lambda state: None), dag=True)
    graph.invoke({})
    assert (graph.last_run.engine, graph.last_run.meter.iterations) == ("direct", MAX_PLAN_NODES)
