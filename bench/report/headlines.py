"""The few rows that the manual shows: what people deploy first, and then the runtime alone."""

from bench.results import Result
from grapharc.bench.names import BASELINE, DIRECT, PLAIN_LANGGRAPH
from grapharc.bench.summary import duration

PEERS = {PLAIN_LANGGRAPH: "Plain LangGraph", BASELINE: f"grapharc {BASELINE}"}
# By the id of the row.
TITLES = {
    "saver_long_thread": "A conversation of 100 turns, SQLite",
    "saver_concurrent_threads-asyncio": "100 conversations at once, SQLite",
    "saver_postgres-asyncio": "100 conversations at once, PostgreSQL",
    "saver_approvals": "60 approvals, SQLite",
    "saver_token_streams-asyncio": "50 token streams at once, SQLite",
    "compile_agent": "LangChain's create_agent, 50 turns, SQLite",
    "fan_out_200": "A fan-out to 200 workers, not stored",
    "tiny_loop": "A loop of 1,000 steps, not stored",
    "chat_loop": "50 steps over 1,000 messages, not stored",
}


def select(results: list[Result]) -> dict[str, Result]:
    timed = {result.row.id: result for result in results if result.unit == "seconds"}
    return {title: timed[row] for row, title in TITLES.items() if row in timed}


def _against(result: Result, peer: str) -> str:
    if peer not in result.samples:
        return ""
    return f"{duration(result.typical(peer))} (**{result.gain(DIRECT, peer):.1f}x**)"


def as_markdown(results: list[Result]) -> str:
    rows = [["Work", "This package", *PEERS.values()], ["---", *["--:"] * (1 + len(PEERS))]]
    for title, result in select(results).items():
        rows.append([title, duration(result.typical(DIRECT)), *(_against(result, peer) for peer in PEERS)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
