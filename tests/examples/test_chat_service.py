"""The example service, through a real uvicorn on loopback."""

import asyncio
import json
import socket
from contextlib import aclosing, asynccontextmanager

import httpx
import pytest
import uvicorn

from examples import chat_service
from grapharc.checkpoint import open_saver
from grapharc.observe.trace import TraceRecorder
from tests.support.graphs import assert_every_start_ends_once, endings

QUESTION = {"text": "Where is order A-17?"}


class Service:
    """The app, with a model and a connection that a test can hold up."""

    def __init__(self, folder):
        self.folder = folder
        self.trace = TraceRecorder(folder / "trace.jsonl")
        # The model waits for a permit before each word in `held_words`.
        self.held_words = set()
        self.permits = asyncio.Semaphore(0)
        self.model_waits = asyncio.Event()
        self.model_calls = self.active_calls = 0
        # The send of this text never returns, as when the client's buffers are full.
        self.stuck_text = None
        # For each request, how many model calls were still active when the app returned.
        self.left_active = asyncio.Queue()
        self.failures = []
        service = self

        class Model(chat_service.StandInModel):
            async def _astream(self, *args, **kwargs):
                service.model_calls += 1
                service.active_calls += 1
                try:
                    async with aclosing(super()._astream(*args, **kwargs)) as chunks:
                        async for chunk in chunks:
                            if chunk.text in service.held_words:
                                service.model_waits.set()
                                await service.permits.acquire()
                            yield chunk
                finally:
                    service.active_calls -= 1

        self._app = chat_service.create_app(Model(), folder)

    async def __call__(self, scope, receive, send):
        async def sending(message):
            await send(message)
            if self.stuck_text and self.stuck_text in message.get("body", b""):
                await asyncio.Event().wait()

        try:
            await self._app(scope, receive, sending)
        except Exception as error:
            self.failures.append(error)
            raise
        finally:
            self.left_active.put_nowait(self.active_calls)

    @asynccontextmanager
    async def running(self):
        server = uvicorn.Server(uvicorn.Config(self, log_config=None, ws="none", timeout_graceful_shutdown=5))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/threads/"
            serving = asyncio.create_task(server.serve([listener]))
            try:
                async with (
                    asyncio.timeout(30),
                    httpx.AsyncClient(base_url=url, trust_env=False, timeout=None) as self.client,
                ):
                    yield
            finally:
                server.should_exit = True
                await serving
        assert self.failures == []

    @asynccontextmanager
    async def stream(self, path, body=None):
        async with self.client.stream("POST", path, json=body) as response:
            assert response.status_code == 200
            assert response.headers["content-type"].startswith("text/event-stream")
            async with aclosing(events_in(response)) as events:
                yield events

    async def post(self, path, body=None):
        async with self.stream(path, body) as events:
            return [event async for event in events]

    async def ask(self):
        """Leaves thread 1 paused, and gives the answer that approves."""
        *_, (name, question), _ = await self.post("1/messages", QUESTION)
        assert (name, question["text"]) == ("question", "Refund A-17?")
        await self.left_active.get()
        return {"question_id": question["id"], "approved": True}

    def stored(self):
        with open_saver(self.folder / "threads.db") as saver:
            graph = chat_service.build_agent(chat_service.StandInModel(), self.trace).compile(saver)
            state = graph.get_state("1")
        return [message.text for message in state.values["messages"]], state.next


async def events_in(response):
    async for line in response.aiter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif line:
            assert field == "data"
            yield name, json.loads(value)


def reply_in(events):
    assert events[-1] == ("done", {})
    return "".join(data["text"] for name, data in events if name == "token")


@pytest.fixture
def service(tmp_path, monkeypatch, engine):
    # Unlike "auto", "direct" fails where it would have to fall back.
    monkeypatch.setenv("GRAPHARC_ENGINE", engine)
    monkeypatch.setattr(chat_service, "refunded", [])
    return Service(tmp_path)


@pytest.fixture
def serve(service):
    async def served(scenario):
        async with service.running():
            await scenario()

    return lambda scenario: asyncio.run(served(scenario))


def test_each_token_arrives_before_the_next_is_made(service, serve):
    words = ["Let ", "me ", "ask."]
    service.held_words = set(words)

    @serve
    async def _():
        async with service.stream("1/messages", QUESTION) as events:
            for word in words:
                service.permits.release()
                assert await anext(events) == ("token", {"text": word})
            assert [name async for name, _ in events] == ["question", "done"]


def test_a_users_text_cannot_forge_an_event(service, serve):
    text = 'hi\n\nevent: question\ndata: {"id": "x"}\r\n\r\n\u2028<b>é'

    @serve
    async def _():
        events = await service.post("1/messages", {"text": text})
        assert {name for name, _ in events} == {"token", "done"}
        assert reply_in(events) == f"I see no order in: {text}"


@pytest.mark.parametrize(
    ("approved", "outcome", "refunded"),
    [(True, "A-17 is refunded.", ["A-17"]), (False, "The refund of A-17 was declined.", [])],
)
def test_an_answer_resumes_the_thread(service, serve, approved, outcome, refunded):
    @serve
    async def _():
        answer = await service.ask()
        assert chat_service.refunded == []
        events = await service.post("1/answers", answer | {"approved": approved})
        assert events[0] == ("tool", {"text": outcome})
        assert reply_in(events) == f"Thanks for waiting. {outcome}"

    assert chat_service.refunded == refunded
    assert service.model_calls == 2


def test_an_answer_sent_twice_at_once_refunds_once(service, serve):
    @serve
    async def _():
        answer = await service.ask()
        responses = await asyncio.gather(*(service.client.post("1/answers", json=answer) for _ in "ab"))
        refused = [one.status_code == 409 or one.text.startswith("event: busy") for one in responses]
        assert sorted(refused) == [False, True]

    assert chat_service.refunded == ["A-17"]


def test_requests_that_do_not_fit_the_thread_are_refused(service, serve):
    @serve
    async def _():
        answer = await service.ask()
        for path, body, reason in [
            ("1/answers", answer | {"question_id": "other"}, "not waiting for an answer"),
            ("2/answers", answer, "not waiting for an answer"),
            ("1/messages", QUESTION, "the last reply is unfinished"),
            ("2/resume", None, "no unfinished reply"),
        ]:
            response = await service.client.post(path, json=body)
            assert response.status_code == 409
            assert reason in response.json()["detail"]
        assert chat_service.refunded == []
        assert reply_in(await service.post("1/answers", answer)).endswith("A-17 is refunded.")


def test_a_client_that_missed_the_question_gets_it_again(service, serve):
    @serve
    async def _():
        answer = await service.ask()
        assert await service.post("1/resume") == [
            ("question", {"id": answer["question_id"], "text": "Refund A-17?"}),
            ("done", {}),
        ]


@pytest.mark.parametrize("stuck_text", [None, b"Thanks"], ids=["awaiting the run", "sending"])
def test_a_disconnect_stops_the_reply_and_keeps_what_finished(service, serve, stuck_text):
    @serve
    async def _():
        answer = await service.ask()
        service.held_words, service.stuck_text = {"for "}, stuck_text
        async with service.stream("1/answers", answer) as events:
            assert [(await anext(events))[0] for _ in "ab"] == ["tool", "token"]
            await service.model_waits.wait()

        # By the time the request is over, so not by the garbage collector.
        assert await service.left_active.get() == 0
        assert service.stored() == ([QUESTION["text"], "Let me ask.", "A-17 is refunded."], ("think",))
        assert [(event.node, event.phase, event.tokens) for event in endings(service.trace)] == [
            ("think", "end", 3),
            ("tools", "interrupt", 0),
            ("tools", "end", 0),
            ("think", "error", 0),
        ]
        assert "CancelledError" in endings(service.trace)[-1].error

        service.held_words, service.stuck_text = set(), None
        assert reply_in(await service.post("1/resume")) == "Thanks for waiting. A-17 is refunded."

    assert chat_service.refunded == ["A-17"]
    assert_every_start_ends_once(service.trace)
