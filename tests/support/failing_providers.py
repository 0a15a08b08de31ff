"""A server on loopback that speaks to the OpenAI, Anthropic and Ollama clients, and fails on request."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from grapharc.planner.models import load_model

PROVIDERS = {"/chat/completions": "openai", "/v1/messages": "anthropic", "/api/chat": "ollama"}
INPUT_TOKENS, OUTPUT_TOKENS = 30, 12
# What the server says of every failure. A model must never be shown it.
COMPLAINT = "shard 7731 is down"


@dataclass
class Broken:
    """A stream that stops half way: with an error of this type, with `"drop"`, or with `"close"`."""

    how: str
    # Those of a tool call, to send in place of text.
    arguments: str = ""


def openai_events(text):
    def chunk(delta, ending=None):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}

    yield chunk({"role": "assistant", "content": text[:9]})
    yield chunk({"content": text[9:]})
    yield chunk({}, "stop") | {"usage": openai_reply(text)["usage"]}


def openai_reply(text):
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def anthropic_events(text):
    reply = anthropic_reply(text)
    opening = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": reply | opening}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for part in (text[:9], text[9:]):
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": part}}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": reply["usage"]}
    yield {"type": "message_stop"}


def anthropic_reply(text):
    draft = {"type": "thinking", "thinking": 'Perhaps {"nodes": [{"name": "draft"}]}', "signature": "s"}
    return {
        "content": [draft, {"type": "text", "text": text}],
        "model": "m",
        "stop_reason": "end_turn",
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def ollama_events(text):
    for part in (text[:9], text[9:]):
        yield {"message": {"role": "assistant", "content": part}, "done": False}
    counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
    yield {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": "stop", **counts}


def tool_call_events(provider, arguments):
    if provider == "openai":
        call = {"index": 0, "id": "c", "function": {"name": "Subgraph", "arguments": arguments}}
        return [{"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}}]}]
    start, block, delta, *_ = anthropic_events("")
    return [
        start,
        block | {"content_block": {"type": "tool_use", "id": "c", "name": "Subgraph", "input": {}}},
        delta | {"delta": {"type": "input_json_delta", "partial_json": arguments}},
    ]


REPLIES = {"openai": openai_reply, "anthropic": anthropic_reply}
EVENTS = {"openai": openai_events, "anthropic": anthropic_events, "ollama": ollama_events}
# How many events of a stream carry the first part of its text.
OPENINGS = {"openai": 1, "anthropic": 3, "ollama": 1}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, self.provider = self.server, PROVIDERS[self.path]
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        answer = server.answers[min(len(server.requests), len(server.answers) - 1)]
        server.requests.append(request)
        if answer is TimeoutError:
            server.closing.wait()
        elif isinstance(answer, int):
            self.send(json.dumps(self.error("error")), status=answer)
        elif isinstance(answer, dict):
            self.send(json.dumps(answer))
        elif isinstance(answer, Broken):
            events = list(EVENTS[self.provider]('{"nodes": []}'))[: OPENINGS[self.provider]]
            if answer.arguments:
                events = tool_call_events(self.provider, answer.arguments)
            events += [] if answer.how in ("drop", "close") else [self.error(answer.how)]
            self.send("".join(map(self.frame, events)), missing=answer.how == "drop")
        elif json.loads(request).get("stream"):
            self.send("".join(map(self.frame, EVENTS[self.provider](answer))))
        else:
            self.send(json.dumps(REPLIES[self.provider](answer)))

    def error(self, kind):
        if self.provider == "ollama":
            return {"error": COMPLAINT}
        return {"type": "error", "error": {"type": kind, "message": COMPLAINT}}

    def frame(self, event):
        if self.provider == "ollama":
            return f"{json.dumps(event)}\n"
        name = f"event: {event['type']}\n" if self.provider == "anthropic" else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    def send(self, body, status=200, missing=0):
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if body[0] == "{" else "text/event-stream")
        self.send_header("Content-Length", str(len(body) + missing))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """Gives its `answers` in turn, the last one for ever.

    An answer is a reply's text, a status, a whole body, a `Broken` stream, or `TimeoutError` for silence.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests, self.closing = [], [], Event()

    def arguments(self, provider, timeout=60, **more):
        if provider == "ollama":
            return {"base_url": self.url, "client_kwargs": {"timeout": timeout}}
        return {"base_url": self.url, "api_key": "test", "max_retries": 0, "timeout": timeout, **more}

    def model(self, provider, **arguments):
        return load_model(f"{provider}/m", self.arguments(provider, **arguments))


@contextmanager
def serving():
    with Server() as server:
        thread = Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
