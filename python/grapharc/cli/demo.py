"""`grapharc demo`: count the words in a folder with a traced, budgeted and checkpointed fan-out."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

import grapharc
from grapharc.cli.handover import DEMOS
from grapharc.cli.output import Answer, CommandError, rows
from grapharc.cli.traces import write_report

_MAX_SKIPPED_SHOWN = 5


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    command = add_command("demo", "count the words in a folder's text files with a map-reduce graph")
    command.epilog = (
        f"In place of a folder, name a demo of 0.1.7 to run it from the toolkit: {', '.join(DEMOS)}."
    )
    own_folder = Path(grapharc.__file__).parent
    command.add_argument("folder", nargs="?", type=Path, default=own_folder, help="default: this package")
    command.add_argument("--trace", type=Path, help="default: a new folder under .grapharc/runs")
    command.set_defaults(run=_demo)


def _demo(arguments: Namespace) -> Answer:
    if not arguments.folder.is_dir():
        raise CommandError(f"no such folder: {arguments.folder}")
    from grapharc.checkpoint import StoreError, open_saver
    from grapharc.cli.run_trace import new_trace_path
    from grapharc.examples import word_count
    from grapharc.observe.trace import TraceRecorder
    from grapharc.planner.execute import run_graph

    path = arguments.trace or new_trace_path()
    try:
        trace = TraceRecorder(path)
        # A trace that is a pipe or a device has no folder of its own.
        threads = (
            ":memory:" if path.exists() and not path.is_file() else str(path.with_name("demo-threads.db"))
        )
        with open_saver(threads) as saver:
            graph = word_count.build(trace, saver)
            survey = word_count.Survey(**run_graph(graph, {"folder": str(arguments.folder)}))
    except (OSError, StoreError) as error:
        raise CommandError(str(error)) from error
    except grapharc.BudgetExceeded as error:
        raise CommandError(f"the folder is too large for the demo's budget: {error}", exit_code=1) from error
    assert graph.last_run is not None
    run_id, meter = graph.last_run.run_id, graph.last_run.meter

    report = _write_report(path, run_id)

    text = rows(
        [
            ("folder", survey.folder),
            ("files", f"{len(survey.tallies)} read, {len(survey.skipped)} skipped"),
            *(("skipped", reason) for reason in survey.skipped[:_MAX_SKIPPED_SHOWN]),
            ("words", survey.total_words),
            ("commonest", ", ".join(f"{word} ({times})" for word, times in survey.top_words) or "none"),
            ("spent", f"{meter.iterations} node executions in {meter.elapsed_seconds * 1000:.0f} ms"),
            ("run", run_id),
            ("engine", graph.last_run.engine),
            ("checkpoints", threads),
            ("trace", path),
            ("report", report or "none, as the trace cannot be read back"),
        ]
    )
    result = survey.model_dump(include={"folder", "skipped", "total_words", "top_words"})
    files = {"engine": graph.last_run.engine, "checkpoints": threads, "trace": str(path), "report": report}
    return Answer(text, {**result, "files": len(survey.tallies), "run_id": run_id, **files})


def _write_report(trace: Path, run_id: str) -> str | None:
    if not trace.is_file():
        return None
    from grapharc.observe.replay import replay
    from grapharc.observe.trace import TailRecorder

    page = trace.with_name(f"run-{run_id}.html")
    # An earlier run's torn line is no reason to go without.
    write_report(replay(TailRecorder(trace), run_id), page)
    return str(page)
