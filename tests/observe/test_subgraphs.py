"""What the readers make of real runs with subgraphs, retries and handlers."""

import threading

import pytest
from langgraph.types import RetryPolicy

from grapharc import GraphARC
from grapharc.observe import attribute, diff_trace, format_replay, replay, summarize, to_mermaid
from grapharc.observe.otel import to_spans
from grapharc.observe.report._data import page_data
from grapharc.runtime.graph import START
from tests.support.graphs import State, chain, fail, fan_out, idle, spend


class Inner(State):
    termination_reason: str | None = None


def hosting(child, recorder, workers=1, **options):
    graph = GraphARC(State, name="parent", trace=recorder).add_node("plan", idle, writes=())
    graph.add_subgraph("sub", child.compile(), writes=["log"], **options).add_edge(START, "plan")
    return graph.add_fanout_edge("plan", lambda state: [("sub", {"n": n}) for n in range(workers)]).compile()


@pytest.fixture
def run(recorder):
    together = threading.Barrier(2, timeout=30)

    def first(state):
        together.wait()
        spend(10, cost_usd=0.5)
        return {"log": ["a"]}

    child = chain(first, lambda state: {"box": 1, "termination_reason": "inner"}, schema=Inner)
    hosting(child, recorder, workers=2).invoke({}, run_id="r")
    return replay(recorder, "r")


def test_only_a_child_dumps_a_parent_step(run):
    assert {each.node for each in run.executions if "parent_step" in each.model_dump()} == {"sub/a", "sub/b"}


def test_a_childs_state_is_not_the_runs(run, recorder):
    assert run.replay_state(reducers={"log": lambda a, b: a + b}) == {"log": ["a", "a"]}
    assert run.termination_reason is summarize(recorder, "r").termination_reason is None


def test_a_diff_shows_a_childs_write_but_not_as_final_state(recorder):
    for n in (1, 2):
        hosting(chain(lambda state, n=n: {"box": n}), recorder).invoke({}, run_id=str(n))
    diff = diff_trace(recorder, "1", "2")
    assert ([pair.node for pair in diff.changed_nodes], diff.state_changes) == (["sub/a"], {})


def test_time_and_tokens_count_once(run, recorder):
    outer = pytest.approx(sum(each.duration_ms for each in run.executions if "/" not in each.node), abs=0.011)
    assert [run.node_ms, summarize(recorder, "r").duration_ms, attribute(run).duration_ms] == [outer] * 3
    assert run.tokens == attribute(run).tokens == 20


@pytest.mark.parametrize(("name", "workers"), [("agent", 1), ("a:model", 3)])
def test_a_childs_sub_events_are_not_counted_again(recorder, name, workers):
    def call(state):
        spend(10)
        recorder.event(run_id="r", graph="g", node=name, phase="model", step=0, tokens=10)

    hosting(chain(call), recorder, workers).invoke({}, run_id="r")
    assert summarize(recorder, "r").tokens == 10 * workers


def test_interleaved_children_are_printed_under_their_own_parent(run):
    lines = [line for line in format_replay(run, deltas=False).splitlines() if " ok " in line]
    assert [(line.index("ok"), line.split()[2]) for line in lines] == [
        (6, "plan"),
        *[(6, "sub"), (10, "sub/a"), (10, "sub/b")] * 2,
    ]


def test_spans_nest(run):
    spans = {span.span_id: span for span in to_spans(run)}
    parents = [spans[span.parent_id] for span in spans.values() if span.name == "sub/a"]
    assert [span.name for span in parents] == ["sub", "sub"]
    assert parents[0] is not parents[1]


def test_mermaid_links_nodes_to_clusters_and_infers_workers(recorder):
    middle = GraphARC(State, name="m").add_subgraph("x/y", fan_out(idle, [State()]).compile(), writes=())
    hosting(middle.add_edge(START, "x/y"), recorder).invoke({}, run_id="r")
    lines = {line.strip() for line in to_mermaid(recorder, "r").splitlines()}
    assert {line for line in lines if "|" in line} == {
        "g0_n1 -.->|runs| cluster1",
        "g1_n0 -.->|runs| cluster2",
    }
    assert {'g0_n0["plan"] -.-> g0_n1["sub"]', 'g2_n0["sub/x/y/s"] -.-> g2_n1["sub/x/y/w"]'} <= lines


def test_childrens_bars_lie_below_their_parents(run):
    data = page_data(run)
    bars = data["bars"]
    assert [bar["lane"] - bars[bar["parent"]]["lane"] for bar in bars if "parent" in bar] == [1] * 4
    assert data["atOnce"] == 2


def test_exhausted_retries_are_no_recovery(recorder):
    policy = RetryPolicy(initial_interval=0, jitter=False)
    with pytest.raises(ConnectionError):
        hosting(chain(fail(ConnectionError())), recorder, retry_policy=policy).invoke({}, run_id="r")
    assert page_data(replay(recorder, "r"))["recovery"] is None


def test_a_queued_worker_is_not_taken_for_a_retry(recorder, driver):
    def worker(state):
        if state.n == 0:
            raise ValueError

    graph = fan_out(worker, [State(n=n) for n in range(60)], trace=recorder).compile()
    with pytest.raises(ValueError):
        driver.invoke(graph, {}, run_id="r")
    assert page_data(replay(recorder, "r"))["recovery"] != "recovered"


def test_a_handled_worker_with_nothing_downstream_leaves_the_outcome_open(recorder):
    hosting(chain(fail(ValueError())), recorder, error_handler=lambda state, error: None).invoke(
        {}, run_id="r"
    )
    assert page_data(replay(recorder, "r"))["recovery"] == "unsure"
