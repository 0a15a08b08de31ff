import json
import shutil

import pytest

from tests.support.toolkit import PACKAGES, write_folder

MODULES = [
    *PACKAGES,
    *("stdlib", "harness.agent", "observe.layout", "observe.viewmodel", "examples.capstone", "cli.delegate"),
]
FAILURES = """
    import json

    def failure(statement):
        try:
            exec(statement, {})
        except ImportError as error:
            return type(error).__name__, error.name, str(error)

    print(json.dumps([failure(statement) for statement in STATEMENTS]))
"""


def failures(environment, statements, toolkit=""):
    return json.loads(environment.check(FAILURES.replace("STATEMENTS", repr(list(statements))), toolkit))


def ways_to_import(module):
    package, _, name = f"grapharc.{module}".rpartition(".")
    return [
        f"from {package} import {name}",
        f"import {package}.{name}",
        f"from {package}.{name} import __name__",
        f"import importlib; importlib.import_module('{package}.{name}')",
    ]


def test_without_it_each_import_names_the_module_and_the_command(environment):
    missing = {statement: f"grapharc.{module}" for module in MODULES for statement in ways_to_import(module)}
    missing |= {
        "from grapharc.gateway.spend import Receipt": "grapharc.gateway",
        "from grapharc.harness import Decision, Worker": "grapharc.harness",
        "from grapharc.harness.permissions import Rule": "grapharc.harness.permissions",
    }
    for module, (kind, name, message) in zip(missing.values(), failures(environment, missing), strict=True):
        assert (kind, name) == ("ModuleNotFoundError", module)
        assert "`grapharc toolkit install`" in message


@pytest.mark.parametrize("has_toolkit", [False, True])
def test_a_misspelt_name_fails_without_advice(environment, has_toolkit):
    if has_toolkit:
        write_folder(environment.side_folder)
    modules = ["gateways", "examples.nothing", "observe.layouts", "cli.style"]
    statements = [statement for module in modules for statement in ways_to_import(module)]
    for _, _, message in failures(environment, [*statements, "import grapharc.harness.nothing"]):
        assert message.startswith(("No module named", "cannot import name"))


@pytest.mark.parametrize("toolkit", ["", "nowhere"])
def test_without_it_probes_answer_no_and_our_own_names_work(environment, toolkit):
    program = f"""
        import inspect
        from importlib import import_module
        from importlib.util import find_spec

        for module in {MODULES}:
            package, _, name = f"grapharc.{{module}}".rpartition(".")
            assert find_spec(f"grapharc.{{module}}") is None
            assert not hasattr(import_module(package), name)

        from grapharc.harness import *
        from grapharc import harness
        assert Decision is harness.permissions.Decision
        assert getattr(harness, "Worker", None) is getattr(harness.permissions, "Rule", None) is None
        assert inspect.unwrap(harness) is harness
    """
    environment.check(program, toolkit)


def test_with_it_each_import_works(installed):
    statements = [statement for module in MODULES for statement in ways_to_import(module)]
    assert failures(installed, statements) == [None] * len(statements)


def test_our_modules_win_and_a_program_that_uses_only_them_loads_nothing_of_it(installed):
    installed.check("""
        import sys
        from importlib.metadata import version

        import grapharc
        loaded = {name for name in sys.modules if name.startswith("grapharc.")}
        assert loaded == {"grapharc._errors", "grapharc._lazy", "grapharc._names"}

        import grapharc.cli.main, grapharc.cli.plan, grapharc.examples.plan_incident
        import grapharc.observe.trace, grapharc.planner, grapharc.runtime, grapharc.testing
        files = [str(getattr(module, "__file__", "")) for module in list(sys.modules.values())]
        assert not [file for file in files if "grapharc-toolkit" in file]
        assert version("grapharc") == grapharc.__version__ != "0.1.7"

        from grapharc.harness import Decision, Rule
        from grapharc.planner import EdgeRule
        assert EdgeRule(action="ask").action is Rule().action is Decision.ASK
    """)


def test_the_whole_harness_is_the_toolkits_around_our_decision(installed):
    installed.check("""
        import pickle
        from grapharc.harness import *
        from grapharc import _decision, harness

        assert "grapharc-toolkit" in harness.__file__ and "Worker" in dir(harness)
        assert Decision is harness.permissions.Decision is _decision.Decision
        assert Worker.rule.action is Decision.ASK
        assert (Rule.__module__, Decision.__module__) == ("grapharc.harness.permissions",) * 2
        assert pickle.loads(pickle.dumps(Rule())).action is Decision.ASK
    """)


@pytest.mark.parametrize(
    "statement", ["from grapharc.harness import Worker", "from grapharc.harness.agent import Worker"]
)
def test_it_may_be_installed_while_a_program_runs(environment, statement):
    write_folder(environment.folder / "made")
    environment.check(f"""
        import os
        from grapharc import harness
        from grapharc.harness import Decision

        assert not hasattr(harness, "Worker")
        os.rename("made", {str(environment.side_folder)!r})
        {statement}
        from grapharc import gateway
        assert Worker.rule.action is Decision.ASK and harness.Worker is Worker
        assert not hasattr(harness, "Nothing")
    """)


def test_its_cli_sees_its_own_siblings_and_everyone_else_ours(installed):
    installed.check("""
        import sys
        import grapharc.cli.output
        from grapharc.harness import Worker

        assert Worker().work() == ({"toolkit"}, grapharc.__version__)
        from grapharc.cli import delegate, output
        assert output is sys.modules["grapharc.cli.output"] and hasattr(output, "CommandError")
        assert delegate is sys.modules[delegate.Refusal.__module__]
        assert "grapharc.cli.style" not in sys.modules
    """)


def test_package_data_is_found(installed):
    installed.check("""
        import pkgutil
        from importlib.resources import files

        assert files("grapharc.policy").joinpath("example.toml").read_text() == "colour = 'green'"
        assert pkgutil.get_data("grapharc.policy", "example.toml") == b"colour = 'green'"
    """)


def test_a_relative_folder_outranks_the_environments_and_serves_a_child_that_starts_elsewhere(installed):
    write_folder(installed.folder / "my toolkit")
    program = """
        import os, pickle, subprocess, sys
        from grapharc.cli.delegate import Refusal
        from grapharc.gateway import spend

        assert "my toolkit" in spend.__file__
        os.chdir("venv")
        echo = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer), sys.stdout.buffer)"
        sent = pickle.dumps((spend.Receipt(3), Refusal))
        returned = subprocess.check_output([sys.executable, "-c", echo], input=sent)
        assert pickle.loads(returned) == (spend.Receipt(3), Refusal)
    """
    installed.check(program, "my toolkit")


def test_a_wrong_folder_is_an_error_even_if_the_environment_has_a_toolkit(installed):
    write_folder(installed.folder / "right")
    write_folder(installed.folder / "older", "0.1.6")
    (installed.folder / "file").touch()
    faults = {
        "nowhere": "cannot be read",
        "file": "cannot be read",
        "right/grapharc": "does not hold grapharc 0.1.7",
        "older": "holds grapharc 0.1.6",
    }
    for folder, fault in faults.items():
        statements = [
            "from grapharc import gateway",
            "import grapharc.tools",
            "from grapharc.harness import Rule",
        ]
        for kind, _, message in failures(installed, statements, folder):
            assert kind == "ModuleNotFoundError"
            assert f"GRAPHARC_TOOLKIT names {installed.folder / folder}, which {fault}" in message


def test_a_damaged_toolkit_says_so(installed):
    shutil.rmtree(installed.side_folder / "grapharc" / "gateway")
    ((_, name, message),) = failures(installed, ["import grapharc.gateway"])
    assert name == "grapharc.gateway"
    assert "lacks it. Run `grapharc toolkit install` again" in message


def test_a_package_that_a_part_needs_is_missing_under_its_own_name(installed):
    (installed.side_folder / "grapharc" / "slack" / "__init__.py").write_text("import no_such_package")
    names = [name for _, name, _ in failures(installed, ways_to_import("slack"))]
    assert names == ["no_such_package"] * 4


def test_the_finder_imports_nothing_under_the_lock_that_other_threads_imports_need(installed):
    installed.check("""
        import _imp, sys
        import grapharc

        held = []
        sys.addaudithook(lambda event, _: held.append(_imp.lock_held()) if event == "import" else None)
        import grapharc.gateway
        assert len(held) > 1 and not any(held)

        # Other tools call a finder without that lock.
        assert sys.meta_path[0].find_spec("grapharc.tools", None).name == "grapharc.tools"
        assert not _imp.lock_held()
    """)
