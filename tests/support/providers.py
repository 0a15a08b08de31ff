"""A server on loopback that answers as OpenAI, Anthropic and Ollama do."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

# Every reply reports 60 tokens of input and 40 of output.
READ, WRITTEN, TOTAL = 60, 40, 100


@dataclass
class Provider:
    url: str = ""
    text: str = "leek and potato soup"
    has_usage: bool = True
    is_cut_off: bool = False
    # Whether a stream's connection drops after the text.
    breaks: bool = False
    # Whether each chunk of an OpenAI stream has the totals so far.
    repeats_totals: bool = False
    # Whether Anthropic's closing usage has the prompt too.
    repeats_input: bool = True
    cached: int = 0
    reasoning: int = 0
    cost: float | None = None
    # The model that a reply names, if not the one that was asked for.
    model: str | None = None
    # The statuses of the next requests, which are refused.
    refusals: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def openai_usage(self, read, written, count=WRITTEN):
        usage = {f"{read}_tokens": READ, f"{written}_tokens": count, "total_tokens": READ + count}
        if self.cached:
            usage[f"{read}_tokens_details"] = {"cached_tokens": self.cached}
            usage[f"{written}_tokens_details"] = {"reasoning_tokens": self.reasoning}
        return usage | ({} if self.cost is None else {"cost": self.cost}) if self.has_usage else None

    def chat_completions(self, asked, model):
        head, usage = {"id": "chatcmpl-1", "model": model}, self.openai_usage("prompt", "completion")
        reason, reply = "length" if self.is_cut_off else "stop", {"role": "assistant", "content": self.text}
        if not asked.get("stream"):
            choices = [
                {"index": n, "finish_reason": reason, "message": reply} for n in range(asked.get("n", 1))
            ]
            return {**head, "choices": choices, "usage": usage}
        head["object"] = "chat.completion.chunk"
        text = {**head, "choices": [{"index": 0, "delta": reply}]}
        finish = {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
        if self.repeats_totals:
            text["usage"], finish["usage"] = self.openai_usage("prompt", "completion", 39), usage
        return [text], [finish, {**head, "choices": [], "usage": usage}]

    def completions(self, asked, model):
        choices = [
            {"index": n, "text": self.text, "finish_reason": "stop"} for n in range(len(asked["prompt"]))
        ]
        return {
            "id": "1",
            "model": model,
            "choices": choices,
            "usage": self.openai_usage("prompt", "completion"),
        }

    def responses(self, asked, model):
        part = {"type": "output_text", "text": self.text, "annotations": []}
        item = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
        head = {"id": f"resp_{len(self.requests)}", "object": "response", "created_at": 1, "model": model}
        whole = {
            **head,
            "output": [item],
            "usage": self.openai_usage("input", "output"),
            "status": "completed",
        }
        if not asked.get("stream"):
            return whole
        at = {"output_index": 0, "content_index": 0, "item_id": "msg_1"}
        return [
            {"type": "response.created", "response": {**head, "output": []}},
            {"type": "response.output_text.delta", "delta": self.text, **at},
        ], [{"type": "response.completed", "response": whole}]

    def messages(self, asked, model):
        read = {"input_tokens": READ - self.cached, "cache_read_input_tokens": self.cached}
        usage = {**read, "output_tokens": WRITTEN}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
        if not asked.get("stream"):
            content = [{"type": "text", "text": self.text}]
            return {**head, "content": content, "stop_reason": "end_turn", "usage": usage}
        closing = usage if self.repeats_input else {"output_tokens": WRITTEN}
        return [
            {
                "type": "message_start",
                "message": {**head, "content": [], "usage": {**read, "output_tokens": 1}},
            },
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": self.text}},
        ], [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing},
            {"type": "message_stop"},
        ]

    def ollama(self, asked, model):
        def line(text, **rest):
            return {
                "model": model,
                "response": text,
                "message": {"role": "assistant", "content": text},
                **rest,
            }

        counts = {"prompt_eval_count": READ, "eval_count": WRITTEN} if self.has_usage else {}
        return [line(self.text, done=False)], [line("", done=True, done_reason="stop", **counts)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider = self.server.provider
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider.requests.append(asked)
        if provider.refusals and (status := provider.refusals.pop(0)):
            return self._send(status, "application/json", '{"error": {"message": "not now"}}')
        is_ollama = self.path.startswith("/api/")
        name = "ollama" if is_ollama else self.path.partition("?")[0].removeprefix("/v1/").replace("/", "_")
        answer = getattr(provider, name)(asked, provider.model or asked["model"])
        if isinstance(answer, dict):
            return self._send(200, "application/json", json.dumps(answer))
        events = answer[0] if provider.breaks else answer[0] + answer[1]
        body = "".join(f"{json.dumps(event)}\n" if is_ollama else _as_sse(event) for event in events)
        return self._send(200, "text/event-stream", body, missing=int(provider.breaks))

    def _send(self, status, kind, body, missing=0):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode()) + missing))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


def _as_sse(event):
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


@contextmanager
def serving():
    """Yields the server, which answers as its `provider` says."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        thread = Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
