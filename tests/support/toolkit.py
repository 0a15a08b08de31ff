"""A small stand-in for the distribution of 0.1.7, with its file names and none of its code."""

from textwrap import dedent
from zipfile import ZipFile

PACKAGES = ["gateway", "mcp", "memory", "policy", "registries", "server", "session", "slack", "tools"]
_SHADOWED = "raise SystemExit(f'the toolkit has shadowed {__name__}')"
_SOURCES = {
    **{f"{package}/__init__.py": "" for package in [*PACKAGES, "cli"]},
    **dict.fromkeys(["stdlib.py", "observe/layout.py", "observe/viewmodel.py", "examples/capstone.py"], ""),
    **dict.fromkeys(["__init__.py", "testing.py", "runtime/__init__.py", "planner/__init__.py"], _SHADOWED),
    **dict.fromkeys(["observe/__init__.py", "observe/trace.py", "examples/__init__.py"], _SHADOWED),
    "examples/plan_incident.py": _SHADOWED,
    "policy/example.toml": "colour = 'green'",
    "gateway/spend.py": """
        from dataclasses import dataclass

        @dataclass
        class Receipt:
            cents: int
    """,
    "harness/__init__.py": """
        from grapharc.harness.agent import Worker
        from grapharc.harness.permissions import Decision, Rule

        __all__ = ["Decision", "Rule", "Worker"]
    """,
    "harness/permissions.py": """
        from dataclasses import dataclass
        from enum import StrEnum

        class Decision(StrEnum):
            DENY = "deny"
            ASK = "ask"
            ALLOW = "allow"

        @dataclass
        class Rule:
            action: Decision = Decision.ASK
    """,
    "harness/agent.py": """
        from grapharc.harness.permissions import Rule

        class Worker:
            rule = Rule()

            def work(self):
                from grapharc.cli.delegate import siblings
                return siblings()
    """,
    "cli/style.py": "OWNER = 'toolkit'",
    "cli/runid.py": "OWNER = 'toolkit'",
    "cli/plan.py": "OWNER = 'toolkit'",
    "cli/output.py": "from grapharc.cli.style import OWNER",
    "cli/delegate.py": """
        from grapharc.cli import style
        from grapharc.cli.output import OWNER

        class Refusal(Exception):
            pass

        def siblings():
            import grapharc.cli.plan
            import grapharc.cli.runid as runid
            from grapharc import __version__, cli
            from . import output
            owners = {OWNER, style.OWNER, grapharc.cli.plan.OWNER, runid.OWNER, cli.plan.OWNER, output.OWNER}
            return owners, __version__
    """,
    "cli/main.py": """
        import json

        def main(argv=None):
            from grapharc.cli.output import OWNER
            print(json.dumps([OWNER, *argv]))
            if "--help" in argv:
                raise SystemExit(0)
            return 7
    """,
}


def files(version="0.1.7"):
    record = f"grapharc-{version}.dist-info"
    return {f"grapharc/{name}": dedent(source) for name, source in _SOURCES.items()} | {
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: grapharc\nVersion: {version}\n",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{record}/RECORD": "",
    }


def write_folder(folder, version="0.1.7"):
    for name, text in files(version).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def write_wheel(path, **extra_files):
    with ZipFile(path, "w") as wheel:
        for name, text in (files() | extra_files).items():
            wheel.writestr(name, text)
    return path
