"""Starts the contenders' processes and talks to them."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

BASELINE = "0.1.7"


class Contender:
    def __init__(self, name: str, baseline_python: str) -> None:
        self.name = name
        self._process = subprocess.Popen(
            [baseline_python if name == BASELINE else sys.executable, "-m", "bench.worker", name],
            cwd=Path(__file__).parent.parent,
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
