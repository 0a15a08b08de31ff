"""Writes the fixture of the saver's present format: python -m tests.support.saver_fixture FILE"""

import sys

from grapharc import interrupt
from grapharc.checkpoint import open_saver
from tests.support.graphs import chain
from tests.support.savers import on, put
from tests.support.stored_values import SAMPLES

RESUMED = {"n": 1, "box": ("yes",), "log": ["a" * 200]}


def build(saver):
    builder = chain(lambda state: {"log": ["a" * 200]}, lambda state: {"box": (interrupt("?"),)}, version=1)
    return builder.compile(saver)


if __name__ == "__main__":
    with open_saver(sys.argv[1]) as saver:
        put(saver, on("samples"), **SAMPLES)
        build(saver).invoke({"n": 1}, thread_id="paused")
