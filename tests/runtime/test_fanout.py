import contextvars
import math
import threading

import pytest
from langchain_core.callbacks import get_usage_metadata_callback

from grapharc.runtime.fanout import WorkerResult, dedupe, run_guarded
from grapharc.testing import ScriptedChatModel


def run(job, timeout_seconds=None):
    return run_guarded(job, worker="scout", timeout_seconds=timeout_seconds)


@pytest.mark.parametrize("timeout_seconds", [None, 60, 1e300, math.inf])
@pytest.mark.parametrize("evidence", [[], [{"quote": "found"}]])
def test_a_returned_list_becomes_evidence(evidence, timeout_seconds):
    assert run(lambda: evidence, timeout_seconds) == WorkerResult(worker="scout", ok=True, evidence=evidence)


@pytest.mark.parametrize(
    "error", [ValueError("bad"), TimeoutError("own"), SystemExit(3), KeyboardInterrupt()]
)
def test_any_exception_becomes_a_failed_result(error):
    def job():
        raise error

    assert run(job, 60) == WorkerResult(worker="scout", ok=False, error=repr(error))


@pytest.mark.parametrize(
    ("returned", "detail"),
    [(None, "NoneType"), (({},), "tuple"), ({}, "dict"), ([{}, "x"], "evidence.1"), ([{1: 2}], "evidence.0")],
)
def test_a_return_value_of_the_wrong_shape_becomes_a_failed_result(returned, detail):
    result = run(lambda: returned)
    assert (result.ok, result.evidence) == (False, [])
    assert "expected list" in result.error
    assert detail in result.error


@pytest.mark.parametrize("timeout_seconds", [0.01, 0, -1])
def test_a_late_job_is_abandoned_and_runs_on(timeout_seconds):
    release, finished = threading.Event(), threading.Event()

    def job():
        release.wait()
        finished.set()
        return [{"late": True}]

    result = run(job, timeout_seconds)
    release.set()
    assert finished.wait(60)
    assert result == WorkerResult(worker="scout", ok=False, error=f"timeout after {timeout_seconds}s")


def test_a_nan_timeout_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        run(list, math.nan)


def test_the_job_runs_on_a_named_daemon_thread():
    thread = run(lambda: [{"thread": threading.current_thread()}]).evidence[0]["thread"]
    assert (thread.name, thread.daemon) == ("grapharc-scout", True)


def test_the_job_sees_the_callers_context_and_cannot_change_it():
    variable = contextvars.ContextVar("variable")
    variable.set("caller")

    def job():
        seen = variable.get()
        variable.set("job")
        return [{"seen": seen}]

    assert run(job).evidence == [{"seen": "caller"}]
    assert variable.get() == "caller"


def test_a_model_call_in_the_job_reaches_the_callers_callbacks():
    model = ScriptedChatModel(responses=["12345678"], cost_usd=0.0)
    with get_usage_metadata_callback() as callback:
        run(lambda: [{"reply": model.invoke("1234").content}])
    assert callback.usage_metadata["scripted"]["total_tokens"] == 3


def test_dedupe_keeps_the_first_item_for_each_key_in_order():
    assert dedupe(iter(["b", "A", "B", "c", "a"]), key=str.lower) == ["b", "A", "c"]
