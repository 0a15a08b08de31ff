"""`grapharc bench`: the short form of the benchmark suite, on this machine."""

import os
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from grapharc.cli.output import Answer, CommandError

_SHARED_LIBRARIES = ("langgraph", "pydantic")
_PRINT_VERSION = "from importlib.metadata import version; print(version('grapharc'))"


def register(add_command: Callable[[str, str], ArgumentParser]) -> None:
    command = add_command("bench", "time this runtime against plain LangGraph, in about a minute")
    command.add_argument(
        "--baseline", metavar="PYTHON", help="also time an interpreter that has grapharc 0.1.7"
    )
    command.add_argument("--only", metavar="ROW", nargs="+", help="only these rows, such as tiny_loop")
    command.set_defaults(run=_bench)


def _bench(arguments: Namespace) -> Answer:
    from tqdm import tqdm

    from grapharc.bench import summary
    from grapharc.bench.contenders import Contender, ContenderFailed
    from grapharc.bench.names import BASELINE, DIRECT
    from grapharc.bench.rows import SHORT_SUITE
    from grapharc.bench.turns import Turns

    known = [row.id for row in SHORT_SUITE]
    if unknown := [name for name in arguments.only or () if name not in known]:
        raise CommandError(f"no row is named {unknown[0]!r}; the rows are {', '.join(known)}")
    baseline = None if arguments.baseline is None else _checked_baseline(arguments.baseline)
    line_ups = {
        row: [name for name in row.contenders if baseline or name != BASELINE]
        for row in SHORT_SUITE
        if row.id in (arguments.only or known)
    }

    results: summary.Results = {}
    with ExitStack() as stack:
        # An empty folder, so that no file of the user's stands in for a module.
        folder = Path(stack.enter_context(TemporaryDirectory()))

        @cache
        def contender(name: str) -> Contender:
            return stack.enter_context(Contender(name, baseline, "grapharc.bench.worker", folder))

        ticks = sum(len(names) + row.rounds for row, names in line_ups.items())
        bar = stack.enter_context(tqdm(total=ticks, leave=False, bar_format="{l_bar}{bar}| {elapsed}"))
        try:
            for row, names in line_ups.items():
                bar.set_description(row.label)
                results[row] = Turns(row, list(map(contender, names)), bar.update).take_all()
            versions = [contender(name).ask("versions") for name in (DIRECT, BASELINE)] if baseline else []
        except ContenderFailed as error:
            raise CommandError(str(error), exit_code=1) from error

    notes = _differences(*versions) if versions else []
    return Answer(summary.as_text(results), {"rows": summary.as_data(results), "notes": notes}, notes=notes)


def _checked_baseline(given: str) -> str:
    from grapharc.bench.contenders import environment_of
    from grapharc.bench.names import BASELINE

    if (found := shutil.which(given)) is None:
        raise CommandError(f"--baseline takes a Python interpreter, and {given!r} is no program")
    try:
        asked = subprocess.run(
            [found, "-P", "-c", _PRINT_VERSION],
            env=environment_of(BASELINE),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    except OSError as error:
        raise CommandError(f"--baseline cannot run {given!r}: {error}") from error
    if (version := "none" if asked.returncode else asked.stdout.strip()) != BASELINE:
        raise CommandError(
            f"--baseline needs a Python that has grapharc {BASELINE}, and {given!r} has {version}"
        )
    # Resolving a venv's link would lose the venv.
    return os.path.abspath(found)


def _differences(ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    return [
        f"note: the baseline has {name} {theirs.get(name)}, and we have {ours[name]}"
        for name in _SHARED_LIBRARIES
        if ours[name] != theirs.get(name)
    ]
