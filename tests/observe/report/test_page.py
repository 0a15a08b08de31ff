"""The report, used in headless Chromium."""

import shutil
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from grapharc.observe.replay import replay, replay_thread
from grapharc.observe.report import render_report
from grapharc.observe.trace import TraceEvent, TraceRecorder
from grapharc.runtime.graph import START, GraphARC
from tests.support.graphs import State, chain, spend
from tests.support.processes import lacks_program
from tests.support.traces import FIXTURES

FLAGS = ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1400,900"]
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        lacks_program(
            "needs chromium and chromedriver on PATH (Debian: apt-get install chromium chromium-driver)"
        )
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS + OFFLINE:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


class Page:
    def __init__(self, browser, file):
        self.browser, self.file = browser, file

    def open(self, recorder, thread=()):
        self.file.write_text(render_report(replay(recorder, recorder.run_ids()[0]), thread), "utf-8")
        self.browser.get(self.file.as_uri())
        self.settle()

    def settle(self):
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def node(self, name):
        return self.find(f'.node:has([title="{name}"])')

    def click_timeline(self, across, down):
        canvas = self.find("canvas")
        x, y = (across - 0.5) * canvas.size["width"], down - canvas.size["height"] / 2
        ActionChains(self.browser, duration=0).move_to_element_with_offset(canvas, x, y).click().perform()


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "run.html")
    assert browser.get_log("browser") == []


def event(node, phase, step, at=0, **fields):
    stamp = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(milliseconds=at)
    fields = {"run_id": "r", "graph": "g", "ts": stamp.isoformat(timespec="milliseconds")} | fields
    return TraceEvent(node=node, phase=phase, step=step, **fields)


def topology(nodes, edges, **more):
    delta = {"nodes": nodes, "edges": [[a, b, "static"] for a, b in edges], **more}
    return event("topology", "topology", 0, state_delta=delta)


def ran(node, step, at, ms, phase="end", **fields):
    return [event(node, "start", step, at), event(node, phase, step, at + ms, duration_ms=ms, **fields)]


@pytest.fixture
def show(page, recorder):
    def record_and_open(*events):
        for each in events:
            recorder.record(each)
        page.open(recorder)

    return record_and_open


@pytest.fixture
def kitchen(show):
    edges = [("__start__", "chop"), ("chop", "boil"), ("chop", "fry"), (["boil", "fry"], "serve")]
    show(
        topology(["chop", "boil", "fry", "serve"], edges),
        *ran("chop", 1, 0, 50, state_delta={"pieces": 2**70}, tokens=10, cost_usd=0.01),
        event("boil", "start", 2, 50),
        *ran("fry", 3, 50, 40, "error", error="Burnt()", tokens=1200, cost_usd=0.25),
        event("boil", "end", 2, 100, duration_ms=50, state_delta={"water": "hot"}),
    )


def test_it_opens_on_the_failure_with_statuses_and_spend(page, kitchen):
    statuses = [page.node(name).get_attribute("class") for name in ("chop", "fry", "serve")]
    assert statuses == ["node done", "node errored", "node pending"]
    assert page.texts("#details .error") == ["Burnt()"]
    assert page.texts("#totals dd") == ["100 ms", "3", "1", "1,210", "$0.2600"]
    assert len(page.texts("#graph .edge.join")) == 2
    page.find("#columns :last-child").click()
    assert page.texts("#nodes-0 .number") == ["1", "40 ms", "1,200", "$0.2500"]


def test_estimated_tokens_are_marked(page, show):
    calls = [{"tokens": 1100, "estimated": True}, {"tokens": 100}]
    show(topology(["ask"], []), *ran("ask", 1, 0, 50, tokens=1200, calls=calls))
    page.node("ask").click()
    for facts in ("#totals", "#details"):
        assert "Tokens1,200Of which estimated1,100" in page.texts(facts)[0]


def test_a_click_on_a_node_shows_its_writes_exactly(page, kitchen):
    page.node("chop").click()
    assert page.texts("#details h4, #details pre") == ["pieces", str(2**70)]
    page.node("serve").click()
    assert page.texts("#details .note") == ["This node did not run."]


def test_parallel_bars_lie_side_by_side_and_can_be_clicked(page, kitchen):
    for across, down, name in [(0.2, 40, "chop"), (0.7, 40, "boil"), (0.7, 66, "fry")]:
        page.click_timeline(across, down)
        assert page.texts("#details bdi") == [name]


@pytest.mark.parametrize("panel", ["#graph", "#timeline", "#nodes", "#executions"])
def test_each_panel_works_by_keyboard(page, kitchen, panel):
    page.find(panel).send_keys(Keys.HOME)
    assert page.texts("#details bdi") == ["chop"]
    page.find(panel).send_keys(Keys.DOWN)
    assert page.texts("#details pre") == ["hot"]
    page.find(panel).send_keys(Keys.ESCAPE)
    assert page.texts("#executions .name") == ["chop", "boil", "fry"]


def test_it_follows_the_systems_theme(page, kitchen):
    backgrounds = []
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        backgrounds.append(page.find("body").value_of_css_property("background-color"))
    assert backgrounds == ["rgba(14, 17, 23, 1)", "rgba(243, 244, 247, 1)"]


def test_the_policy_stops_a_request(page, kitchen):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        script = "fetch(arguments[0], {mode: 'no-cors'}).catch(() => {}).finally(arguments[1])"
        page.browser.execute_async_script(script, f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert any("Content Security Policy" in entry["message"] for entry in page.browser.get_log("browser"))
    assert requests == []


@pytest.mark.parametrize(
    "text",
    ["</script></title><img src=x onerror=alert(1)>", "<!--<script>", "$data &amp; \"'\u2028é", "__proto__"],
)
def test_text_from_the_trace_stays_text(page, show, text):
    names = {"run_id": text, "graph": text}
    show(
        event(text, "start", 1, **names),
        event(text, "error", 1, error=text, model=text, state_delta={text: text}, **names),
    )
    assert page.texts("title") == [f"{text} · {text}"]
    assert page.texts("#title, .node .name, #details bdi, #details h4, #details pre") == [text] * 6
    assert page.texts("img") == []


def test_interrupts_failed_routers_and_late_spend(page, show):
    show(
        *ran("ask", 1, 0, 5, "interrupt"),
        *ran("pick", 2, 5, 5),
        event("pick", "error", 3, 10, error="no route"),
        *ran("slow", 4, 10, 5, "error", error="deadline", tokens=1),
        event("slow", "late", 5, 30, tokens=7, cost_usd=0.5),
        event("busy", "start", 6, 30),
    )
    statuses = [page.node(name).get_attribute("class") for name in ("ask", "pick", "busy")]
    assert statuses == ["node paused", "node errored", "node running"]
    assert page.texts("#details .error") == ["no route"]
    assert page.texts("#nodes-2 .number") == ["1", "5 ms", "8", "$0.5000"]


def test_each_round_has_its_own_graph(page, show):
    rounds = [
        each.model_copy(update={"graph": f"plan{number}"})
        for number, phase in [(1, "error"), (2, "end")]
        for each in [
            topology(["fix"], [("__start__", "fix")], round=number),
            *ran("fix", 1, number, 1, phase),
        ]
    ]
    show(event("loop:plan", "plan", 1, tokens=800), *rounds)
    assert page.texts(".heading") == ["round 1", "round 2"]
    assert page.texts(".node .sign") == ["✕", "✓"]
    assert page.texts("#nodes .share") == ["–", "–", "800"]  # noqa: RUF001


def test_a_long_name_keeps_its_last_part_in_sight(page, show):
    name = "a_long_parent_name/" * 8 + "summarise"
    show(*ran(name, 1, 0, 5))
    box, leaf = page.node(name).rect, page.find(".node .leaf")
    assert leaf.get_property("scrollWidth") == leaf.get_property("clientWidth")
    assert leaf.rect["x"] + leaf.rect["width"] < box["x"] + box["width"]


def test_a_run_with_no_nodes_and_no_usable_time(page, show):
    show(event("loop:stop", "stop", 1, ts="noon", state_delta={"stop": "refused"}))
    assert page.texts("#graph .note, #details pre") == ["No graph ran.", "refused"]


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.jsonl")), ids=lambda path: path.stem)
def test_recorded_traces_show_their_executions(page, fixture):
    recorder = TraceRecorder(fixture)
    page.open(recorder)
    run = replay(recorder, recorder.run_ids()[0])
    assert set(page.texts(".node .name")) >= set(run.path)
    assert page.texts("#totals dd")[1] == str(len(run.executions))


def test_ten_thousand_workers(page, show):
    workers = [
        ran("work", n + 2, 1, 500, state_delta={"item": f"item-{n}."})
        if n != 7000
        else ran("work", n + 2, 1, 500, "error", error="Unlucky()")
        for n in range(10_000)
    ]
    starts, ends = zip(*workers, strict=True)
    show(topology(["split", "work"], [], fanout_sources=["split"]), *ran("split", 1, 0, 1), *starts, *ends)
    assert page.texts("#parallelism, #details .error") == ["up to 10,000 at once", "Unlucky()"]
    assert len(page.texts("#graph .edge.fanout")) == 1
    assert len(page.texts("body *")) < 1000

    page.find("#executions").send_keys(Keys.END)
    assert page.texts("#details pre") == ["item-9999."]
    page.find("#search").send_keys("item-4321.")
    assert page.texts("#shown, #details pre") == ["1 of 10,001", "item-4321."]
    page.find("#timeline").send_keys("+" * 12, Keys.RIGHT)
    assert page.texts("#details pre") == ["item-4322."]
    page.click_timeline(0.6, 100)
    assert abs(int(page.texts("#details pre")[0][5:-1]) - 4322) in range(1, 10)


def test_a_chain_of_five_thousand_nodes(page, show):
    names = [f"n{n}" for n in range(5000)]
    runs = (each for n, name in enumerate(names) for each in ran(name, n + 1, n, 1, state_delta={"n": n}))
    show(topology(names, pairwise(names)), *runs)
    page.find("#graph").send_keys(Keys.END)
    page.node("n4997").click()
    assert page.texts("#details pre") == ["4997"]
    assert len(page.texts("body *")) < 1000


def test_a_subgraph_is_tied_to_its_parent_and_a_handled_failure_is_not_the_headline(page, recorder):
    def check(state):
        if state.n == 1:
            raise ValueError("no source")

    child = chain(lambda state: spend(10, cost_usd=0.5) and None, check).compile()
    graph = GraphARC(State, name="review", trace=recorder)
    graph.add_subgraph("sub", child, writes=["log"], error_handler=lambda state, error: {"log": ["skipped"]})
    graph.add_node("merge", lambda state: None, writes=()).add_edge("sub", "merge")
    graph.add_fanout_edge(START, lambda state: [("sub", {"n": n}) for n in range(3)]).compile().invoke({})
    page.open(recorder)
    assert page.texts("#outcome") == ["done after failures"]
    failed_parent = page.texts("#details dl")
    assert "Subgraph tokens10Subgraph cost$0.5000" in failed_parent[0]
    assert page.texts("#children .name") == ["sub/a", "sub/b"]
    page.find("#children button:last-child").click()
    assert page.texts("#details h2 bdi") == ["sub/b"]
    assert page.texts(".node.related .name") == ["sub"]
    page.find("#parent button").click()
    assert page.texts("#details dl") == failed_parent
    page.find("button.heading").click()
    assert page.texts("#scope .name") == ["sub"]


def test_a_lone_run_with_nothing_to_audit_has_no_thread_panel(page, kitchen):
    assert not page.find("#story-panel").is_displayed()


def test_the_thread_panel_tells_of_every_run_and_keeps_text_as_text(page, recorder):
    markup = "</script><img src=x>"
    first, second = {"thread_id": "t"}, {"thread_id": "t", "run_id": "s", "attempt": 2}
    for each in (
        event("run", "run_start", 0, state_delta={"sum": 2**70}, **first),
        event("review", "start", 1, 1, **first),
        event("review", "interrupt", 1, 2, questions=[{"id": "q", "value": markup}], **first),
        event("run", "run_end", 0, 2, outcome="paused", next=["review"], **first),
        event("review", "edit", 0, 9e6, attempt=0, state_delta={markup: "miller"}, actor=markup, **first),
        event("review", "start", 2, 9e7, answers=[{"id": "q", "value": False}], actor="ada", **second),
        event("review", "end", 2, 9e7, **second),
        event("review", "edit", 0, 9e8, attempt=0, **first),
    ):
        recorder.record(each)
    page.open(recorder, replay_thread(recorder, "t"))
    kinds = ["run", "input", "asked", "paused", "edited", "run", "answered", "ran", "edited"]
    assert page.texts("#story .badge") == kinds
    assert page.texts("#story pre") == [str(2**70), markup, "miller", "false"]
    assert page.texts("#story .actor") == [f"by {markup}", "by ada", "by ada"]
    assert (page.texts("img"), page.texts("#details pre")) == ([], [markup])
    assert page.texts("#totals dd")[0] == "2 ms"
