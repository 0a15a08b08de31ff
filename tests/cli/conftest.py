from tests.cli.planning_support import cli, scratch_project, text  # noqa: F401
