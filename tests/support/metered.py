"""Models that report what they are told to, and a graph of one node to call them in."""

from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from grapharc import START, BudgetMeter, GraphARC, GraphARCState
from grapharc.observe import summarize


def usage(read, written, **details):
    return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written, **details}


class Reporting(BaseChatModel):
    model: str = "gpt-4o"
    reports: dict[str, Any] | None = usage(60, 40)
    text: str = "word " * 80

    @property
    def _llm_type(self):
        return "reporting"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        message = AIMessage(
            self.text, usage_metadata=self.reports, response_metadata={"model_name": self.model}
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


# For the prompt "hi", its estimate is 4 tokens of input and 100 of output.
SILENT, ESTIMATE = Reporting(reports=None), 104


class Turns(GraphARCState):
    turns: int = 0


def asks(state):
    Reporting().invoke("hi")


def asks_silent(state):
    SILENT.invoke("hi")


def asks_unpriced(state):
    Reporting(model="homegrown").invoke("hi")


def one_node(body, budget=None, trace=None, **options):
    graph = GraphARC(Turns, name="g", budget=budget, trace=trace)
    return graph.add_node("ask", body, writes={"turns"}, **options).add_edge(START, "ask")


@dataclass
class Charged:
    meter: BudgetMeter
    calls: list
    error: Exception | None


def charged(driver, trace, body, budget=None, **options):
    """Runs `body` as a node, and checks that the trace has the meter's figures."""
    graph, error = one_node(body, budget, trace, **options).compile(), None
    try:
        driver.invoke(graph, {})
    except Exception as raised:
        error = raised
    meter, run_id = graph.last_run.meter, graph.last_run.run_id
    metrics = summarize(trace, run_id)
    assert (metrics.tokens, metrics.cost_usd) == (meter.tokens, meter.cost_usd)
    assert metrics.estimated_tokens == meter.estimated_tokens
    return Charged(meter, [call for event in trace.read_events(run_id) for call in event.calls or ()], error)
