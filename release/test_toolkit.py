"""The real 0.1.7 runs as the toolkit of our wheel. No test reads its code, or calls a model."""

import json
import socket
import time
from contextlib import suppress
from http.client import HTTPConnection

import pytest

# Modules are named by the files of 0.1.7, so that none can be forgotten. A traceback would show its source.
IMPORT_ALL = """
import sys
from importlib import import_module

def origin(name):
    try:
        return import_module(name).__file__
    except Exception as error:
        sys.exit(f"{name}: {error!r}")

for name in sys.argv[1:]:
    if name.startswith("grapharc.cli") and name != "grapharc.cli.delegate":
        name = name.replace("grapharc.cli", "grapharc._toolkit_cli")
    if "grapharc-toolkit" not in origin(name):
        print(name)

from grapharc.harness import Decision, PermissionRule
from grapharc.planner import EdgeRule
assert PermissionRule.model_fields["action"].annotation is Decision is type(EdgeRule(action="ask").action)
"""
FIRST_FAILURES = """
import sys
from importlib import import_module

for name in sys.argv[1:]:
    try:
        import_module(name)
    except ImportError as error:
        assert "`grapharc toolkit install`" in str(error) and name.startswith(error.name), name
    else:
        print(name)
"""
REGISTRY = """
from grapharc import END, START, GraphARC, GraphARCState
from grapharc.server import GraphRegistry

class Sum(GraphARCState):
    total: int = 0

def build(trace=None):
    graph = GraphARC(Sum, name="double", trace=trace)
    graph.add_node("double", lambda state: {"total": state.total * 2}, writes={"total"})
    graph.add_edge(START, "double")
    graph.add_edge("double", END)
    return graph.compile()

registry = GraphRegistry()
registry.register("double", build)
"""


@pytest.fixture(scope="module")
def venv(upgraded):
    assert not json.loads(upgraded.run("grapharc", "toolkit", "status", "--json"))["installed"]
    needs = json.loads(upgraded.run("grapharc", "toolkit", "install", "--json"))["needs"]
    # No module imports these two until it is used.
    wanted = [
        need["requirement"] for need in needs if not need["requirement"].startswith(("real-", "anthropic"))
    ]
    upgraded.run("pip", "install", "--only-binary=:all:", "--no-compile", "uv", *wanted)
    return upgraded


def original_modules(venv):
    files = (name for name in venv.original_files if name.endswith(".py") and "__main__" not in name)
    return sorted(name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in files)


def is_ours(module):
    name = module.removeprefix("grapharc").removeprefix(".")
    if name.startswith("observe"):
        return name not in ("observe.layout", "observe.viewmodel")
    return name.partition(".")[0] in ("", "runtime", "planner", "testing") or name in (
        "examples",
        "examples.plan_incident",
    )


def test_every_module_imports_and_ours_win(venv):
    modules = original_modules(venv)
    assert len(modules) > 100
    assert venv.run("python", "-c", IMPORT_ALL, *modules).split() == list(filter(is_ours, modules))


def test_without_it_every_module_that_we_lack_gives_the_command(venv):
    modules = [
        name for name in original_modules(venv) if not (is_ours(name) or name.startswith("grapharc.cli"))
    ]
    imported = venv.run("python", "-c", FIRST_FAILURES, *modules, GRAPHARC_TOOLKIT="nowhere")
    assert imported.split() == ["grapharc.harness", "grapharc.harness.permissions"]


@pytest.mark.parametrize("command", ["agent", "mcp", "models", "serve", "start", "demo stage0"])
def test_a_command_is_handed_over(venv, command):
    shown = venv.run("python", "-m", "grapharc.cli.main", *command.split(), "--help")
    assert shown.startswith(f"usage: grapharc {command.split()[0]} [-h] [--json]")
    assert ("--reviewer-model" in shown) == (command == "demo stage0")


def request(port, method, path, body=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return response.read().decode()
    finally:
        connection.close()


def wait_for(server, ask):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError):
            if answer := ask():
                return answer
        time.sleep(0.1)
    pytest.fail(f"the server gave no answer; its exit code is {server.poll()}")


def test_its_server_runs_a_graph_on_our_runtime(venv, tmp_path):
    (venv.packages / "served.py").write_text(REGISTRY)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--host=127.0.0.1", f"--port={port}", "--registry=served:registry", f"--live-root={tmp_path}"]
    with venv.start("grapharc", "serve", *options) as server:
        try:
            health = json.loads(wait_for(server, lambda: request(port, "GET", "/healthz")))
            assert health["graphs"] == ["double"]
            assert health["version"] == venv.run("grapharc", "--version").split()[1]
            # The page is one of its package's data files.
            assert "<html" in request(port, "GET", "/live")

            started = request(port, "POST", "/sessions", {"graph": "double", "input": {"total": 21}})
            path = f"/sessions/{json.loads(started)['id']}"
            wait_for(server, lambda: json.loads(request(port, "GET", path))["ended_at"])
            assert json.loads(request(port, "GET", path))["result"] == {"total": 42}
        finally:
            server.kill()


def test_uv_installs_a_wheel_where_there_is_no_pip(venv, tmp_path):
    venv.run("pip", "download", "--no-deps", "--dest", tmp_path, "grapharc==0.1.7")
    (original,) = tmp_path.glob("*.whl")
    offline = {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    bare = tmp_path / "bare" / "bin"
    venv.run("python", "-m", "venv", "--without-pip", bare.parent)
    venv.run("uv", "pip", "install", "--python", bare / "python", "--no-deps", venv.wheel(), **offline)

    installed = json.loads(venv.run(bare / "grapharc", "toolkit", "install", original, "--json", **offline))
    assert installed["folder"].startswith(str(bare.parent))
    probe = "from importlib.util import find_spec; print(bool(find_spec('grapharc.gateway')))"
    assert venv.run(bare / "python", "-c", probe) == "True\n"
    venv.run(bare / "grapharc", "toolkit", "remove")
    assert venv.run(bare / "python", "-c", probe) == "False\n"
