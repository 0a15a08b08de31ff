"""Starts the contenders' processes and talks to them."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from grapharc.bench.names import BASELINE, ON_LANGGRAPH

# Makes this folder, and nothing else of ours, a part of the baseline's `grapharc`.
_BESIDE_THE_BASELINE = """
import runpy, sys, types
package = sys.modules["grapharc.bench"] = types.ModuleType("grapharc.bench")
package.__path__ = [sys.argv.pop(1)]
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


class ContenderFailed(Exception):
    """A contender's process ended without an answer. It has said why on standard error."""


def environment_of(name: str) -> dict[str, str]:
    # The direct engine has to be chosen by the default settings, and no run may go to a tracing service.
    dropped: tuple[str, ...] = ("GRAPHARC_ENGINE", "LANGSMITH_", "LANGCHAIN_")
    if name == BASELINE:
        # It could put our package in front of 0.1.7.
        dropped += ("PYTHONPATH",)
    environment = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
    if name == ON_LANGGRAPH:
        environment["GRAPHARC_ENGINE"] = ON_LANGGRAPH
    return environment


class Contender:
    """A process that runs the module `worker`, with `folder` as its working directory."""

    def __init__(self, name: str, baseline_python: str | None, worker: str, folder: Path) -> None:
        self.name = name
        if name == BASELINE:
            assert baseline_python is not None
            command = [baseline_python, "-c", _BESIDE_THE_BASELINE, str(Path(__file__).parent)]
        else:
            command = [sys.executable, "-m"]
        self._process = subprocess.Popen(
            [*command, worker, name],
            cwd=folder,
            env=environment_of(name),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise ContenderFailed(f"the process of {self.name} stopped")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()
