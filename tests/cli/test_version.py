import re
from importlib.metadata import version

import pytest

from grapharc import _core
from grapharc.cli.main import main


def test_it_shows_the_installed_version_and_the_build_profile(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["--version"])
    assert stop.value.code == 0
    shown = re.fullmatch(r"grapharc (\S+) \((debug|release|release, with PGO)\)\n", capsys.readouterr().out)
    assert shown
    assert shown.groups() == (version("grapharc"), _core.BUILD_PROFILE)
