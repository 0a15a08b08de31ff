"""The first copy of a process imports the modules whose classes the copier knows."""

import pytest

from tests.support.processes import run_python

PROGRAM = """
import builtins, sys
from grapharc._core import deepcopy

class Obstacle:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            sys.meta_path.remove(self)
            raise getattr(builtins, sys.argv[2])

sys.modules.pop(sys.argv[1], None)
sys.meta_path.insert(0, Obstacle())
for _ in range(2):
    try:
        print(deepcopy([[1]]))
    except BaseException as error:
        print(type(error).__name__)
"""


def two_copies(module, error):
    return run_python(PROGRAM, module, error).split()


@pytest.mark.parametrize(
    ("module", "error"), [("uuid", "KeyboardInterrupt"), ("pydantic.root_model", "TimeoutError")]
)
def test_an_interrupt_during_the_first_copy_is_not_lost(module, error):
    assert two_copies(module, error) == [error, "[[1]]"]


def test_a_missing_module_only_costs_its_fast_path():
    assert two_copies("uuid", "ImportError") == ["[[1]]", "[[1]]"]
