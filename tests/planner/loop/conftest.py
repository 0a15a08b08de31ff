import asyncio

import pytest


@pytest.fixture(params=["run", "arun"])
def play(request):
    """Runs a loop through each entry point."""

    def play(loop, state=None, goal="the goal", **options):
        if request.param == "run":
            return loop.run(goal, state, **options)
        return asyncio.run(loop.arun(goal, state, **options))

    return play
