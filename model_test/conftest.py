"""Serves the model with llama.cpp on loopback. `make test-model` sets `LLAMA_SERVER` and `MODEL_FILE`."""

import os
import socket
import subprocess
import time
from dataclasses import dataclass

import httpx
import pytest

from grapharc.planner.models import load_model


@dataclass
class Server:
    url: str

    def arguments(self, provider, **more):
        """Those of the provider's client. llama.cpp speaks both OpenAI's protocol and Anthropic's."""
        url = f"{self.url}/v1" if provider == "openai" else self.url
        return {
            "base_url": url,
            "api_key": "none",
            "max_retries": 0,
            "temperature": 0,
            "max_tokens": 16,
            **more,
        }

    def model(self, provider, **more):
        # An async client that is dropped would leave its pooled connections open, with a warning.
        headers = {"Connection": "close"}
        return load_model(f"{provider}/smollm2", self.arguments(provider, default_headers=headers, **more))

    def tokens(self):
        """All that the server has read and written, by its own counters and not by a reply's usage."""
        lines = httpx.get(f"{self.url}/metrics", timeout=60).raise_for_status().text.splitlines()
        counters = dict(line.split() for line in lines if not line.startswith("#"))
        return int(counters["llamacpp:prompt_tokens_total"]) + int(
            counters["llamacpp:tokens_predicted_total"]
        )

    def is_ready(self):
        try:
            return httpx.get(f"{self.url}/health").is_success
        except httpx.TransportError:
            return False


@pytest.fixture(scope="session")
def clean_environment():
    """No key, address or proxy of the developer's applies."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(
                ("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "GRAPHARC_", "LLAMA_ARG_")
            ):
                patch.delenv(name)
        patch.setenv("no_proxy", "*")
        yield


@pytest.fixture(scope="session")
def server(clean_environment, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *(os.environ["LLAMA_SERVER"], "--model", os.environ["MODEL_FILE"], "--offline"),
        *("--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096"),
        *("--threads", "1", "--threads-batch", "1", "--parallel", "1"),
        # The counters leave out a prompt's cached part, which is billed all the same.
        *("--metrics", "--no-cache-prompt"),
    ]
    log = tmp_path_factory.mktemp("server") / "log"
    server = Server(f"http://127.0.0.1:{port}")
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not server.is_ready():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


@pytest.fixture
def served(server):
    """Tells how many tokens the server has counted since the test began."""
    before = server.tokens()
    return lambda: server.tokens() - before


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param
