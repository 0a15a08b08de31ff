"""Starts the contenders' processes and talks to them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from bench.names import BASELINE, ON_LANGGRAPH


def _environment(name: str) -> dict[str, str]:
    environment = dict(os.environ)
    # The direct engine has to be chosen by the default settings.
    environment.pop("GRAPHARC_ENGINE", None)
    if name == ON_LANGGRAPH:
        environment["GRAPHARC_ENGINE"] = ON_LANGGRAPH
    if name == BASELINE:
        # It could put our package in front of 0.1.7.
        environment.pop("PYTHONPATH", None)
    return environment


class Contender:
    def __init__(self, name: str, baseline_python: str) -> None:
        self.name = name
        self._process = subprocess.Popen(
            [baseline_python if name == BASELINE else sys.executable, "-m", "bench.worker", name],
            cwd=Path(__file__).parent.parent,
            env=_environment(name),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request: Any) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise RuntimeError(f"{self.name} stopped on {request}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()
