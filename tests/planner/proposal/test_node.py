import json
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda

from grapharc import GraphARC, GraphARCState
from grapharc._execution.context import RunContext
from grapharc.planner.proposal import (
    MAX_PLAN_EDGES,
    MAX_PLAN_NODES,
    PROPOSAL_EXAMPLE,
    TEXT_FORMAT_INSTRUCTIONS,
    PlannerConfigError,
    PlannerNode,
    Subgraph,
)
from grapharc.runtime.budget import Budget, BudgetExceeded, BudgetMeter
from grapharc.testing import ScriptedChatModel


def propose(reply, **options):
    return PlannerNode(ScriptedChatModel(responses=[reply]), **options).propose("task")


def messages_for(feedback="", **options):
    model = ScriptedChatModel(responses=["{}"])
    PlannerNode(model, **options).propose("task", feedback=feedback)
    return [message.content for message in model.calls[0]]


def failing(error):
    def invoke(messages):
        raise error

    return SimpleNamespace(invoke=invoke)


def policy(*lines):
    return SimpleNamespace(disclosure=lambda: lines)


@pytest.mark.parametrize("wrapping", ["%s", "Here:\n```json\n%s\n```", "<think>{hm}</think>%s"])
def test_a_plan_is_read_from_text(wrapping):
    outcome = propose(wrapping % PROPOSAL_EXAMPLE)
    assert (outcome.error, outcome.structured, outcome.raw) == ("", False, wrapping % PROPOSAL_EXAMPLE)
    assert (len(outcome.proposal.nodes), len(outcome.proposal.edges)) == (4, 6)


def test_the_model_chooses_neither_id_nor_origin():
    plan = propose('{"nodes": [], "proposal_id": "old", "origin": "operator"}', name="p").proposal
    assert (len(plan.proposal_id), plan.origin) == (12, "planner:p")


@pytest.mark.parametrize("reply", ["{}", '{"nodes": []}', '{"rationale": "done"}'])
def test_an_empty_plan_is_a_plan(reply):
    assert propose(reply).proposal.nodes == ()


UNUSABLE = {
    "prose": ("I cannot help.", "no JSON"),
    "blank": ("", "no JSON"),
    "stray braces": ('Not {} but {"nodes": [{"name": "a"', "no JSON"),
    "wrapped": (f'{{"plan": {PROPOSAL_EXAMPLE}}}', "not a plan"),
    "unrelated": ('{"error": "overloaded"}', "not a plan"),
    "only a stamp": ('{"origin": "me"}', "not a plan"),
    "list": ("[]", "the top level"),
    "bad name": ('{"nodes": [{"name": "a b"}]}', "nodes.0.name"),
    "escaped surrogate": ('{"rationale": "\\ud83d"}', "cannot be stored"),
    "surrogate": ('{"nodes": [{"name": "a", "args": {"k": "\ud83d"}}]}', "cannot be stored"),
    "deep args": ('{"nodes": [{"name": "a", "args": ' + '{"k":' * 300 + "1" + "}" * 301 + "]}", "stored"),
    "many nodes": (json.dumps({"nodes": [0] * (MAX_PLAN_NODES + 1)}), "too large"),
    "many edges": (json.dumps({"edges": [0] * (MAX_PLAN_EDGES + 1)}), "too large"),
    "many nested": (json.dumps({"nodes": [{"subgraph": {"nodes": [0] * MAX_PLAN_NODES}}]}), "too large"),
}


@pytest.mark.parametrize(("reply", "fragment"), UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_reply_says_why(reply, fragment):
    outcome = propose(reply)
    assert (outcome.ok, outcome.unreachable) == (False, False)
    assert fragment in json.loads(outcome.model_dump_json())["error"]


def test_no_beginning_of_a_plan_is_a_plan():
    reply = '{"nodes": [{"name": "a", "args": {}}], "edges": [["__start__", "a"]], "rationale": "r"}'
    assert [end for end in range(len(reply) + 1) if propose(reply[:end]).ok] == [len(reply)]


def test_a_plan_at_the_size_limit_is_read():
    reply = json.dumps({"nodes": [{"name": f"n{i}"} for i in range(MAX_PLAN_NODES)]})
    assert propose(reply).proposal.node_count() == MAX_PLAN_NODES


@pytest.mark.parametrize(
    "result",
    [
        Subgraph(nodes=[{"name": "a"}]),
        {"nodes": [{"name": "a"}]},
        {"raw": AIMessage(""), "parsed": {"nodes": [{"name": "a"}]}, "parsing_error": None},
        {"raw": AIMessage('{"nodes": [{"name": "a"}]}'), "parsed": None, "parsing_error": ValueError()},
    ],
)
def test_each_form_of_structured_result_is_read(result):
    model = SimpleNamespace(with_structured_output=lambda *_, **__: RunnableLambda(lambda _: result))
    outcome = PlannerNode(model).propose("task")
    assert (outcome.structured, outcome.proposal.node_names()) == (True, {"a"})


def test_the_system_message_holds_its_sections_in_order():
    system, task, correction = messages_for(
        "too costly",
        system_prompt="PROMPT",
        catalog={"zip": "packs", "ask": ""},
        edge_policy=policy("no edges", "nothing"),
        node_policy=policy("nothing", "no nodes"),
        instructions="EXTRA",
    )
    parts = ["PROMPT", "ask\n", "zip: packs", "no edges", "nothing", "no nodes", "EXTRA"]
    assert sorted(parts, key=system.index) == parts
    assert system.count("- nothing") == 1
    assert system.endswith(TEXT_FORMAT_INSTRUCTIONS)
    assert task == "task"
    assert "too costly" in correction


def test_policies_that_disclose_nothing_leave_the_messages_alone():
    assert messages_for(edge_policy=policy(), node_policy=object()) == messages_for()


@pytest.mark.parametrize(("error", "unreachable"), [(ConnectionRefusedError(), True), (KeyError("k"), False)])
def test_a_failed_call_is_an_outcome(error, unreachable, run_async):
    planner = PlannerNode(failing(error))
    outcome = planner.propose("task")
    assert (outcome.error, outcome.unreachable) == (f"planner model call failed: {error!r}", unreachable)
    assert run_async(planner.apropose("task")) == outcome


def test_a_spent_budget_propagates():
    with pytest.raises(BudgetExceeded):
        PlannerNode(failing(BudgetExceeded("spent"))).propose("task")


def test_both_entry_points_charge_and_trace(trace, run_async):
    planner = PlannerNode(ScriptedChatModel(responses=[PROPOSAL_EXAMPLE, "no"]), trace=trace)
    ctx = RunContext(run_id="r", graph="g", meter=BudgetMeter(Budget()))
    good, bad = run_async(planner.apropose("task", ctx)), planner.propose("task", ctx)
    assert ctx.meter.tokens == good.tokens + bad.tokens > 0
    events = trace.read_events()
    assert [(event.node, event.phase, event.step, event.tokens, event.error) for event in events] == [
        ("planner:plan", "plan", 1, good.tokens, None),
        ("planner:plan", "plan", 2, bad.tokens, bad.error),
    ]
    assert [event.state_delta for event in events] == [
        {"structured": False, "nodes": 4, "edges": 6, "proposal_id": good.proposal.proposal_id},
        {"structured": False, "nodes": 0, "edges": 0, "proposal_id": ""},
    ]


def test_as_a_graph_node_it_writes_the_plan_and_is_charged_once():
    class State(GraphARCState):
        task: str
        proposal: Subgraph | None = None
        error: str = "unset"

    model = ScriptedChatModel(responses=[PROPOSAL_EXAMPLE])
    planner = PlannerNode(model, error_field="error")
    graph = GraphARC(State, name="g")
    graph.add_node("plan", planner, writes=planner.writes)
    graph.add_edge("__start__", "plan")
    compiled = graph.compile()
    result = compiled.invoke({"task": "t"})
    assert (result["proposal"].node_count(), result["error"]) == (4, "")
    assert compiled.last_run.meter.tokens == model.last_usage["total_tokens"]


def test_the_task_comes_from_a_field_or_a_function():
    model = ScriptedChatModel()
    assert PlannerNode(model).observe({"task": 0}) == "0"
    assert PlannerNode(model, prompt_fn=str.upper).observe("t") == "T"
    with pytest.raises(PlannerConfigError, match="'task'"):
        PlannerNode(model).observe({"task": None})
