from contextlib import ExitStack
from functools import cache

import pytest

from bench.contenders import Contender

RESULTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--baseline", required=True, help="a Python that has grapharc 0.1.7")


@pytest.fixture(scope="session")
def contender(request):
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Contender(name, request.config.getoption("baseline"))))


@pytest.fixture
def results(request):
    return request.config.stash.setdefault(RESULTS, [])


def pytest_terminal_summary(terminalreporter, config):
    for result in config.stash.get(RESULTS, []):
        ratios = [
            f"{result.speed_up(peer):.2f}x {peer} (target {goal}x)"
            for peer, goal in result.row.targets.items()
        ]
        terminalreporter.line(f"{result.row.title:<40} {', '.join(ratios)}")
