"""What the tests of fresh and of reused copies have in common."""

import threading

from hypothesis import strategies as st

numbers = st.integers(0, 200)
steps = st.lists(st.tuples(numbers, numbers, numbers), min_size=1, max_size=14)
links = st.lists(st.tuples(numbers, numbers), max_size=5)


def outcome(copier, make):
    try:
        return repr(copier(make()))
    except Exception as error:
        return type(error)


def on_a_small_stack(fn):
    outcomes = []
    previous = threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(target=lambda: outcomes.append(outcome(lambda _: fn(), list)))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    return outcomes[0]


def nested(wrap, levels, core=None):
    for _ in range(levels):
        core = wrap(core)
    return core
