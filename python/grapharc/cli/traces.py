"""The commands that read a trace: `trace`, `metrics`, `viz`, `replay`, `diff` and `report`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from pprint import pformat
from types import ModuleType
from typing import TYPE_CHECKING, Any

from grapharc.cli.output import Answer, CommandError, harmless, one_line, print_json, rows

if TYPE_CHECKING:
    from grapharc.cli.trace_file import TraceFile
    from grapharc.observe.replay import ReplayedRun
    from grapharc.observe.trace import TraceEvent

    Command = Callable[[TraceFile, Namespace], Answer]

_REPLAY_MODULE = "grapharc.observe.replay"


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    def add(name: str, summary: str, run: Command, *run_ids: str, needed: bool = True) -> ArgumentParser:
        command = add_command(name, summary)
        command.add_argument("path", help="the trace file")
        if_omitted = "leave it out to list the runs" if needed else "default: the latest run"
        for run_id in run_ids:
            # With `nargs="?"`, some Pythons refuse an id that comes after an option.
            command.add_argument(run_id, help=if_omitted).required = False
        command.add_argument(
            "--skip-bad-lines", action="store_true", help="skip torn or bad lines, and say which"
        )
        command.set_defaults(run=partial(_on_trace, run, run_ids if needed else ()))
        return command

    trace = add("trace", "print the events of a trace", _trace)
    trace.add_argument("--run-id", help="only those of this run")
    trace.add_argument("--thread-id", help="only those of this thread")
    trace.add_argument(
        "-f",
        "--follow",
        action="store_true",
        help="go on printing events as they are written, until Ctrl-C; with --json, one on each line",
    )
    trace.set_defaults(run=_trace_or_follow)
    add("metrics", "total a run's nodes, tokens and time", _metrics, "run_id")
    add("viz", "draw a run as a Mermaid flowchart", _viz, "run_id")
    add("replay", "show what each node of a run did, without running it", _replay, "run_id")
    add("diff", "compare two runs; the exit code is 1 if they differ", _diff, "run_a", "run_b")
    report = add("report", "write a run and its thread as one HTML page", _report, "run_id", needed=False)
    report.add_argument("--thread-id", help="in place of a run: the latest run of this thread")
    report.add_argument("-o", "--output", type=Path, default=Path("run.html"), help="default: %(default)s")


def _on_trace(command: Command, needed_ids: tuple[str, ...], arguments: Namespace) -> Answer:
    from grapharc.cli.trace_file import TraceFile

    trace = TraceFile(
        arguments.path, skip_bad_lines=arguments.skip_bad_lines, show_progress=not arguments.json
    )
    try:
        if missing := [name for name in needed_ids if getattr(arguments, name) is None]:
            raise trace.with_runs(CommandError(f"the following arguments are required: {', '.join(missing)}"))
        answer = command(trace, arguments)
    except CommandError as error:
        trace.note_skipped_lines(error)
        raise
    trace.note_skipped_lines(answer)
    return answer


def _trace_or_follow(arguments: Namespace) -> Answer:
    if not arguments.follow:
        return _on_trace(_trace, (), arguments)
    from grapharc.cli.follow import print_as_written

    def show(event: TraceEvent) -> None:
        if arguments.json:
            print_json(_event_keys(event), indent=None)
        else:
            print(harmless(_event_line(event)), flush=True)

    print_as_written(Path(arguments.path), arguments.run_id, arguments.thread_id, show)
    return Answer("", is_printed=True)


def _trace(trace: TraceFile, arguments: Namespace) -> Answer:
    events = trace.read_events(arguments.run_id)
    if arguments.thread_id is not None:
        events = [event for event in events if event.thread_id == arguments.thread_id]
    if arguments.json:
        dumps = list(map(_event_keys, events))
        answer = Answer(
            "", {"path": str(trace.path), "run_id": arguments.run_id, "count": len(events), "events": dumps}
        )
    else:
        answer = Answer("\n".join(map(_event_line, events)))
    return answer if events or arguments.run_id is None else trace.with_runs(answer)


def _event_keys(event: TraceEvent) -> dict[str, Any]:
    return {key: value for key, value in event if value is not None}


def _event_line(event: TraceEvent) -> str:
    from grapharc.observe._formatting import audit_notes

    notes = [f"question: {question.get('value')!r}" for question in event.questions or ()]
    notes += [f"answer: {answer.get('value')!r}" for answer in event.answers or ()]
    audit = "".join(f" {note}" for note in (*notes, *audit_notes(event)))
    delta = f" Δ{event.state_delta}" if event.state_delta else ""
    error = f" !{event.error}" if event.error else ""
    return one_line(f"[{event.step:>3}] {event.node:<20} {event.phase:<6}{audit}{delta}{error}")


def _metrics(trace: TraceFile, arguments: Namespace) -> Answer:
    from grapharc.observe.metrics import summarize

    metrics = summarize(trace, arguments.run_id)
    if metrics is None:
        raise _unknown_run(trace, arguments.run_id)
    fields = metrics.model_dump()
    return Answer("\n".join(one_line(f"{key}: {value}") for key, value in fields.items()), fields)


def _viz(trace: TraceFile, arguments: Namespace) -> Answer:
    from grapharc.observe.metrics import to_mermaid
    from grapharc.observe.replay import ReplayError

    try:
        diagram = to_mermaid(trace, arguments.run_id)
    except ReplayError as error:
        raise trace.with_runs(CommandError(str(error), exit_code=1)) from error
    return Answer(diagram, {"path": str(trace.path), "run_id": arguments.run_id, "mermaid": diagram})


def _replay(trace: TraceFile, arguments: Namespace) -> Answer:
    module = _replay_module()
    function = "replay" if hasattr(module, "replay") else "replay_run"
    result, data = _call(module, function, trace, "replay", run_id=arguments.run_id)
    if arguments.json:
        return Answer("", data | {"result": _dump(result)})
    return Answer(getattr(module, "format_replay", pformat)(result))


def _diff(trace: TraceFile, arguments: Namespace) -> Answer:
    module = _replay_module()
    result, data = _call(module, "diff_trace", trace, "diff", run_a=arguments.run_a, run_b=arguments.run_b)
    identical = bool(
        result.get("identical") if isinstance(result, dict) else getattr(result, "identical", False)
    )
    exit_code = 0 if identical else 1
    if arguments.json:
        return Answer("", data | {"identical": identical, "result": _dump(result)}, exit_code)
    return Answer(getattr(module, "format_diff", pformat)(result), exit_code=exit_code)


def _report(trace: TraceFile, arguments: Namespace) -> Answer:
    page, thread_id = arguments.output, arguments.thread_id
    if os.path.exists(page) and page.samefile(trace.path):
        raise CommandError(f"the report would overwrite the trace: {page}")
    if thread_id is None:
        run = _chosen_run(trace, arguments.run_id)
        thread = trace.thread_of(run)
    elif arguments.run_id is not None:
        raise CommandError("give a run id or --thread-id, not both")
    elif thread := trace.runs_on(thread_id):
        run = thread[-1]
    else:
        raise CommandError(f"no events for thread {thread_id!r} in {trace.path}", exit_code=1)
    write_report(run, page, thread)
    data = {"path": str(trace.path), "run_id": run.run_id, "report": str(page)}
    return Answer(rows([("run", run.run_id), ("report", page)]), data)


def _chosen_run(trace: TraceFile, run_id: str | None) -> ReplayedRun:
    from grapharc.observe.replay import ReplayError, replay

    if run_id is None:
        if not (latest := trace.latest_runs(1)):
            raise CommandError(f"no runs in {trace.path}", exit_code=1)
        [run_id] = latest
    try:
        return replay(trace, run_id)
    except ReplayError as error:
        raise _unknown_run(trace, run_id) from error


def write_report(run: ReplayedRun, page: Path, thread: Sequence[ReplayedRun] = ()) -> None:
    from grapharc.observe.report import render_report

    html = render_report(run, thread)
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"cannot write the report: {page}: {error.strerror or error}") from error


def _unknown_run(trace: TraceFile, run_id: str) -> CommandError:
    return trace.with_runs(CommandError(f"no events for run {run_id!r} in {trace.path}", exit_code=1))


def _replay_module() -> ModuleType:
    """Looked up by name, so that a program can put a module of its own in `sys.modules`."""
    try:
        return import_module(_REPLAY_MODULE)
    except ImportError as error:
        advice = "It ships with grapharc and is not a ROADMAP item, so reinstall the package"
        raise CommandError(f"cannot import {_REPLAY_MODULE}: {error}. {advice}") from error


def _call(
    module: ModuleType, function: str, trace: TraceFile, command: str, **run_ids: str
) -> tuple[Any, dict[str, Any]]:
    """The function's result for the runs, and the keys that a JSON answer starts with."""
    data: dict[str, Any] = {"path": str(trace.path), **run_ids}
    try:
        result = getattr(module, function)(trace, *run_ids.values())
    except CommandError:
        raise
    except Exception as error:
        failure = CommandError(f"{command} failed: {error}", exit_code=1, **data)
        raise (trace.with_runs(failure) if trace.lacked_a_run else failure) from error
    return result, data | {"via": f"{_REPLAY_MODULE}.{function}"}


def _dump(result: Any) -> Any:
    return result.model_dump() if hasattr(result, "model_dump") else result
