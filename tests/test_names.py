"""Checkpoints store a class by its module and name."""

import inspect
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import typing
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc import _names
from tests.support import stored_classes

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "savers" / "fixtures"
PUBLIC_MODULES = [
    *(f"grapharc.observe.{name}" for name in ("cost", "metrics", "otel", "replay", "status", "trace")),
    *(f"grapharc.planner.{name}" for name in ("admission", "loop", "materialize", "proposal")),
    *(f"grapharc.runtime.{name}" for name in ("budget", "convergence", "fanout", "graph", "usage", "verify")),
    "grapharc.profiling",
]
PUBLIC_NAMES = [
    ("grapharc.planner.proposal", "Subgraph"),
    ("grapharc.runtime.budget", "Budget"),
    ("grapharc.planner.loop", "LoopStop"),
]
FORMER_NAMES = [
    ("grapharc.planner.proposal.subgraph", "Subgraph"),
    ("grapharc.runtime.meter", "Budget"),
    ("grapharc.planner.loop.records", "LoopStop"),
]


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_a_public_class_names_the_module_that_exports_it(name):
    module = import_module(name)
    classes = [value for key in module.__all__ if inspect.isclass(value := getattr(module, key))]
    ours = [cls for cls in classes if cls.__module__.startswith("grapharc")]
    assert {cls.__module__ for cls in ours} == {name}
    for cls in ours:
        assert pickle.loads(pickle.dumps(cls)) is cls
        # Annotations are resolved in the module that a class names.
        typing.get_type_hints(cls)


@pytest.mark.parametrize("name", ["Budget", "RateCard", "GraphARC", "WorkerDied"])
def test_cloudpickle_sends_a_class_by_name(name):
    """It sends a copy of any class whose module is not imported, and a copy is another class."""
    program = f"""if True:
        import cloudpickle, grapharc
        classes = [grapharc.{name}]
        if "{name}" == "GraphARC":
            classes += [grapharc.BudgetExceeded, grapharc.StateTypeError]
        print([kind for kind in classes if b"skeleton" in cloudpickle.dumps(kind)])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_cluster_gets_our_classes_by_name_whatever_is_imported():
    program = """if True:
        from grapharc._decision import Decision
        from grapharc._errors import StoreError
        from grapharc._remote.serializer import CloudSerializer
        values = [Decision.DENY, StoreError]
        sent = CloudSerializer().reply(values), CloudSerializer().send(values)
        print([b"skeleton" in data for data in sent])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[False, False]\n"


@pytest.mark.parametrize(("former", "public", "names"), _names._FORMER_MODULES)
def test_a_former_name_still_gives_the_class(former, public, names):
    for name in names.split():
        assert getattr(import_module(former), name) is getattr(import_module(public), name)


def types_of(values):
    return {name: type(value) for name, value in values.items()}


@pytest.mark.parametrize("release", ["0.1.7", "0.2.0"])
@pytest.mark.parametrize("allowed", [True, PUBLIC_NAMES, FORMER_NAMES])
def test_an_allowlist_with_either_name_admits_both(tmp_path, engine, release, allowed):
    database = shutil.copy(FIXTURES / f"classes_{release}.sqlite", tmp_path)
    with closing(sqlite3.connect(database, check_same_thread=False)) as connection:
        serde = JsonPlusSerializer(allowed_msgpack_modules=allowed)
        graph = stored_classes.build(SqliteSaver(connection, serde=serde))
        # As that release stored it, and then as this one does.
        for values in (graph.invoke({}, thread_id="t") or graph.get_state("t").values for _ in range(2)):
            assert types_of(values) == types_of(stored_classes.VALUES)
        assert graph.invoke(None, thread_id="t") == stored_classes.VALUES


def test_an_allowlist_gains_nothing_else(tmp_path):
    database = shutil.copy(FIXTURES / "classes_0.2.0.sqlite", tmp_path)
    with closing(sqlite3.connect(database, check_same_thread=False)) as connection:
        serde = JsonPlusSerializer(allowed_msgpack_modules=PUBLIC_NAMES[:1])
        values = stored_classes.build(SqliteSaver(connection, serde=serde)).get_state("t").values
    assert types_of(values) == {"plan": type(stored_classes.VALUES["plan"]), "budget": dict, "stop": str}


def test_the_allowlist_that_langgraph_makes_from_the_state_admits_both(tmp_path, engine):
    program = """
import sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.support.stored_classes import VALUES, build
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    assert build(saver).invoke(None, thread_id="t") == VALUES
"""
    database = shutil.copy(FIXTURES / "classes_0.2.0.sqlite", tmp_path)
    environment = os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"}
    subprocess.run([sys.executable, "-c", program, database], env=environment, cwd=ROOT, check=True)
