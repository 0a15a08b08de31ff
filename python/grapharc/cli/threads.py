"""`grapharc threads`: look at, prune, delete and import the threads of a store."""

from __future__ import annotations

import json
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from pprint import pformat
from typing import TYPE_CHECKING, Any

from grapharc._errors import StoreError, ThreadBusyError
from grapharc.cli.output import Answer, CommandError, indented, one_line, rows

if TYPE_CHECKING:
    from grapharc.checkpoint import Saver, ThreadInfo

    Action = Callable[[Saver, Namespace], Answer]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_STORE = "a SQLite file or a postgresql:// URL"
# Python refuses to write an integer of over 4,300 digits in decimal.
_MAX_DECIMAL_BITS = 14_000


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    actions = add_command("threads", "list, show, prune, delete or import stored threads").add_subparsers(
        dest="action", required=True, metavar="ACTION"
    )

    def add(name: str, summary: str, run: Action) -> ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary)
        if name == "import":
            action.add_argument("source", help="the file or the URL of LangGraph's saver, which is only read")
        action.add_argument("store", help=_STORE)
        action.add_argument("--json", action="store_true", default=SUPPRESS, help="print one JSON document")
        action.add_argument("--no-color", action="store_true", default=SUPPRESS, help="print no colours")
        action.add_argument("--encrypted", action="store_true", help="with the key in LANGGRAPH_AES_KEY")
        action.set_defaults(run=partial(_on_store, run))
        return action

    def add_filters(action: ArgumentParser) -> ArgumentParser:
        action.add_argument(
            "--status",
            action="append",
            choices=["paused", "failed", "running", "done"],
            help="repeat it for any of several",
        )
        action.add_argument(
            "--older-than", type=_age, metavar="AGE", help="since the last write, as 90m or 30d"
        )
        return action

    def add_selection(action: ArgumentParser) -> ArgumentParser:
        # With "*", argparse would settle for no names as soon as an option follows the store.
        add_filters(action).add_argument("threads", nargs="+", default=[], metavar="THREAD").required = False
        action.add_argument("--all", action="store_true", help="every thread")
        action.add_argument(
            "--wait", type=_seconds, default=5.0, metavar="SECONDS", help="for a running thread"
        )
        return action

    add_filters(add("list", "list the threads, the most recently written first", _list))
    add("show", "show a thread's state, open questions, errors and spend", _show).add_argument("thread")
    prune = add_selection(add("prune", "delete old checkpoints", _remove))
    prune.add_argument("--keep", type=int, default=1, help="how many stay in each thread; default: 1")
    add_selection(add("delete", "delete whole threads", _remove))
    add("import", "copy the threads of one of LangGraph's savers into a store", _import).add_argument(
        "--source-encrypted", action="store_true", help="read the source with the key in LANGGRAPH_AES_KEY"
    )


def _age(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) *([smhdw])", text.strip().lower())):
        raise ArgumentTypeError(f"{text!r} is no age: give a number and s, m, h, d or w, as in 30d")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise ArgumentTypeError(f"{text!r} is no number of seconds: give 0 or more")


def _cipher(is_wanted: bool) -> Any:
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

    return EncryptedSerializer.from_pycryptodome_aes().cipher if is_wanted else None


def _on_store(action: Action, arguments: Namespace) -> Answer:
    from grapharc.checkpoint import open_saver

    source = getattr(arguments, "source", None)
    try:
        if source is not None:
            _check_source(source, arguments.source_encrypted)
        with open_saver(arguments.store, cipher=_cipher(arguments.encrypted), create=bool(source)) as saver:
            return action(saver, arguments)
    except (StoreError, ValueError, ImportError) as error:
        raise CommandError(str(error)) from error


def _check_source(source: str, is_encrypted: bool) -> None:
    """Fails before a store is made for an import that cannot start."""
    from grapharc.checkpoint._stock import open_stock

    if "://" not in source and not Path(source).is_file():
        raise CommandError(f"no such file: {source}")
    _cipher(is_encrypted)
    with open_stock(source) as stock:
        stock.sizes()


def _filtered(saver: Saver, arguments: Namespace) -> list[ThreadInfo]:
    threads = saver.list_threads(older_than=arguments.older_than)
    return [thread for thread in threads if not arguments.status or thread.status in arguments.status]


def _summary(thread: ThreadInfo) -> dict[str, str]:
    updated_at = thread.updated_at.isoformat(timespec="seconds")
    return {"thread_id": thread.thread_id, "status": thread.status, "updated_at": updated_at}


def _list(saver: Saver, arguments: Namespace) -> Answer:
    threads = list(map(_summary, _filtered(saver, arguments)))
    lines = [f"{one['updated_at']}  {one['status']:<7}  {one_line(one['thread_id'])}" for one in threads]
    return Answer(
        "\n".join(lines), {"count": len(threads), "threads": threads}, notes=["no threads"] * (not lines)
    )


def _show(saver: Saver, arguments: Namespace) -> Answer:
    if (thread := saver.show_thread(arguments.thread)) is None:
        raise CommandError(f"there is no thread {arguments.thread!r}", exit_code=1)
    summary, values = _summary(thread), _plain(thread.values)
    questions = [{"id": question.id, "value": _plain(question.value)} for question in thread.interrupts]
    latest = f"{thread.checkpoint_id}, the latest of {thread.checkpoints}"
    text = rows(
        [
            ("thread", thread.thread_id),
            ("status", thread.status),
            ("updated", summary["updated_at"]),
            ("checkpoint", latest if thread.checkpoints else "none"),
            *[("version", thread.version)] * (thread.version is not None),
            *[("next", ", ".join(thread.next))] * bool(thread.next),
            *(("question", f"{question['value']!r} ({question['id']})") for question in questions),
            *(("error", error) for error in thread.errors),
            *_spent(thread.spend or {}),
            ("values", ""),
        ]
    )
    details = {
        name: getattr(thread, name) for name in ("checkpoint_id", "checkpoints", "version", "next", "errors")
    }
    return Answer(
        "\n".join(
            [
                text.rstrip(),
                *indented(pformat(_with_short_messages(values), width=110, sort_dicts=False).splitlines()),
            ]
        ),
        {**summary, **details, **(thread.spend or {}), "interrupts": questions, "values": values},
    )


def _with_short_messages(value: Any) -> Any:
    """A conversation as one would read it. `--json` has every attribute."""
    if isinstance(value, list):
        return list(map(_with_short_messages, value))
    if not isinstance(value, dict):
        return value
    if not str(value.get("__class__")).startswith("langchain_core.messages.") or "content" not in value:
        return {key: _with_short_messages(item) for key, item in value.items()}
    calls = [(call.get("name"), call.get("args")) for call in value.get("tool_calls") or ()]
    return value.get("type"), value["content"], *calls


def _spent(spend: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if spend:
        estimated = spend["estimated_tokens"]
        yield "tokens", f"{spend['tokens']}" + f", of which {estimated} are estimated" * bool(estimated)
        if spend["cost_usd"] is not None:
            yield "cost_usd", str(spend["cost_usd"])
        yield "iterations", str(spend["iterations"])
        yield "seconds", f"{spend['seconds']:.3f}"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(_distinct_keys(value), map(_plain, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return hex(value) if isinstance(value, int) and value.bit_length() > _MAX_DECIMAL_BITS else value


def _distinct_keys(mapping: dict[Any, Any]) -> Iterator[Any]:
    """JSON's keys are text, so one that would read like another has its type added: `1 (int)`."""
    taken = {key for key in mapping if isinstance(key, str)}
    for key in mapping:
        if isinstance(key, str):
            yield key
            continue
        shown = _plain(key) if isinstance(key, int) else key
        text = json.dumps(shown).strip('"') if isinstance(key, int | float | None) else repr(key)
        while text in taken:
            shown = text = f"{text} ({type(key).__name__})"
        taken.add(text)
        yield shown


def _selected(saver: Saver, arguments: Namespace) -> list[ThreadInfo]:
    named = set(arguments.threads)
    if not (named or arguments.status or arguments.older_than is not None or arguments.all):
        raise CommandError("name the threads, or choose them with --status, --older-than or --all")
    if named and (unknown := named - {thread.thread_id for thread in saver.list_threads()}):
        raise CommandError(f"there is no thread {', '.join(map(repr, sorted(unknown)))}", exit_code=1)
    return [thread for thread in _filtered(saver, arguments) if not named or thread.thread_id in named]


def _remove(saver: Saver, arguments: Namespace) -> Answer:
    verb = f"{arguments.action}d"
    how = {"strategy": "delete"} if verb == "deleted" else {"keep": arguments.keep}
    is_filtered = bool(arguments.status or arguments.older_than is not None)
    selected, busy = _selected(saver, arguments), []
    for thread in selected:
        try:
            saver.prune([thread if is_filtered else thread.thread_id], busy_timeout=arguments.wait, **how)
        except ThreadBusyError:
            busy.append(thread.thread_id)
    # One that a filter chose is passed over if it has been written since.
    now = {thread.thread_id: thread.updated_at for thread in saver.list_threads()} if is_filtered else {}
    left = {
        *busy,
        *(one.thread_id for one in selected if now.get(one.thread_id, one.updated_at) != one.updated_at),
    }
    done = [thread.thread_id for thread in selected if thread.thread_id not in left]
    text, data = f"{verb} {_counted(done)}", {verb: done, "busy": sorted(left)}
    if left:
        raise CommandError(
            f"{text}, but not those in use: {', '.join(map(repr, sorted(left)))}", exit_code=1, **data
        )
    return Answer(text, data)


def _import(saver: Saver, arguments: Namespace) -> Answer:
    cipher = _cipher(arguments.source_encrypted)
    report = saver.import_threads(arguments.source, cipher=cipher, progress=not arguments.json)
    text = f"imported {_counted(report.imported)}"
    text += f", and skipped {_counted(report.skipped)} that the store has already" * bool(report.skipped)
    if not report.failed:
        return Answer(text, vars(report))
    error = CommandError(f"{text}; {_counted(report.failed)} failed", exit_code=1, **vars(report))
    error.notes += indented(f"{thread!r}: {reason}" for thread, reason in report.failed.items())
    raise error


def _counted(threads: Any) -> str:
    return f"{len(threads)} thread{'s' * (len(threads) != 1)}"
