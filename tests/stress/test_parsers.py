import pytest

from stress.parsers import scaling
from stress.parsers.campaign import Findings
from stress.parsers.commands import scratch_project
from stress.parsers.targets import TARGETS, names_nothing_else


def test_no_parser_breaks_on_damaged_input():
    findings = Findings()
    with scratch_project():
        for seed in range(30):
            findings.run_round(seed)
    assert list(findings.faults.values()) == []
    # Damage that is always refused, or never, would test little.
    assert all(0 < findings.accepted[name] < findings.tried[name] for name in TARGETS)


def test_a_fault_names_its_seed(monkeypatch):
    monkeypatch.setattr("stress.parsers.campaign.TARGETS", {"broken": (lambda random: 1 / 0, 1)})
    findings = Findings()
    findings.run_round(41)
    [fault] = findings.faults.values()
    assert fault.startswith("broken, with --seed 41 --count 1: ZeroDivisionError")


@pytest.mark.parametrize(
    ("content", "toml"),
    [(b'{"registry": "a:b"}', False), (b'{"model": "m"}', False), (b'[grapharc]\nmodel = "m"', True)],
)
def test_a_file_that_names_other_code_is_never_used(content, toml):
    assert not names_nothing_else(content, toml=toml)


def test_every_timed_job_runs():
    with scratch_project():
        results = {name: job() for name, job in scaling.jobs(2)}
    assert len(results["extract_json, in prose"]["nodes"]) == 2
    assert results["trace, summarize"].nodes_executed == 4
