import copy

import pytest

from stress import copier
from stress.copying.hooks import Holder, edited_class


def test_generated_graphs_are_copied_as_by_the_standard_library():
    figures = copier.run(seed=0, count=4000)
    assert min(figures["hook calls"], figures["failed alike"], figures["unshared items"]) > 20


def hands_back_its_spare(value, spares=None, is_private=False):
    return spares.pop() if spares else copy.deepcopy(value)


def forgets_sharing(value, spares=None, is_private=False):
    return [copy.deepcopy(item) for item in value] if type(value) is list else copy.deepcopy(value)


@pytest.mark.parametrize("faulty", [hands_back_its_spare, forgets_sharing])
def test_a_faulty_copier_is_caught_and_its_seed_named(faulty):
    with pytest.raises(copier.Fault, match=r"--seed \d+"):
        copier.run(seed=0, count=500, copier=faulty)


def test_a_fault_leaves_no_class_edited():
    with pytest.raises(copier.Fault), edited_class(Holder, "__deepcopy__", None):
        raise copier.Fault
    assert "__deepcopy__" not in vars(Holder)
