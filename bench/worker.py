"""One contender's process. It answers each line of JSON on stdin with one on stdout."""

import gc
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from bench.workloads import WORKLOADS, Job, Setting


class Worker:
    def __init__(self, contender: str, scratch: Path) -> None:
        self._contender = contender
        self._scratch = scratch
        self._jobs = 0

    def prepare(self, workload: str) -> None:
        self._jobs += 1
        scratch = self._scratch / str(self._jobs)
        scratch.mkdir()
        self._job: Job = WORKLOADS[workload](Setting(self._contender, scratch))

    def time(self) -> float:
        gc.collect()
        began = perf_counter()
        result = self._job.run()
        seconds = perf_counter() - began
        if not self._job.check(result):
            raise SystemExit(f"{self._contender} gave a wrong result")
        return seconds


def serve(contender: str) -> None:
    with TemporaryDirectory() as scratch:
        worker = Worker(contender, Path(scratch))
        for line in sys.stdin:
            request: list[Any] = json.loads(line)
            print(json.dumps(getattr(worker, request[0])(*request[1:])), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
