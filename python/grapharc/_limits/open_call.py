"""Follows a model call through LangChain's callbacks, and decides what it is charged."""

from collections.abc import Mapping, Sequence
from typing import Any

from grapharc._errors import NodeDeadlineExceeded
from grapharc._limits import estimates
from grapharc._limits.budget import BudgetMeter, UsageScope
from grapharc._limits.model_call import ModelCall
from grapharc._limits.usage import (
    NO_USAGE,
    Usage,
    added,
    is_running_total,
    providers_usage,
    rejected_reply,
    unrepeated,
    usage_of,
    usage_of_choices,
)

# With these, a reply's count can lack the prompt: Anthropic's client drops the usage that opens a stream,
# and Ollama leaves out a prompt that it had evaluated before.
_MAY_OMIT_THE_PROMPT = ("anthropic", "ollama")


class OpenCall(ModelCall):
    meter: BudgetMeter
    scope: UsageScope | None

    is_over = False
    prompt: Sequence[Any] = ()
    parameters: Mapping[str, Any] = {}
    # The calls of one `generate` with several prompts, this one among them.
    batch: Sequence["OpenCall"] = ()
    # The calls of other models that this one has made on its way to a reply.
    inner: Sequence["OpenCall"] = ()
    # The chunks that no reported usage covers yet. It is `None` until one comes.
    chunks: list[Any] | None = None
    # The total that its reply states, even if that is not charged.
    stated_tokens = 0

    # What a stream of content blocks has brought, for a client that reports no chunks beside them.
    _deltas: list[Any] | None = None
    _streamed: Usage | None = None
    _last_reported: Usage | None = None
    _repeats_totals = False
    _first_message: Any = None

    def begin_stream(self, message: Any) -> list[Any]:
        self.was_answered, self.chunks = True, []
        if message is not None:
            # A program may charge a chunk by hand while the stream is still open.
            self._first_message = message
            self.meter.note_source(self, message)
        return self.chunks

    def read_event(self, event: Mapping[str, Any]) -> None:
        self.was_answered = True
        if self.chunks is None:
            self._deltas = self._deltas or []
            self._deltas.append(event.get("delta"))

    def _unreported(self) -> Sequence[Any]:
        return self._deltas or () if self.chunks is None else self.chunks

    def read_chunk_usage(self, usage: Usage) -> None:
        """A call that is cut off may never end, so what its chunks report is charged at once."""
        earlier, self._last_reported = self._last_reported, usage
        if earlier is not None and is_running_total(earlier, usage):
            self._streamed, self._repeats_totals = usage, True
        else:
            self._streamed = usage if self._streamed is None else added(self._streamed, usage)
        self.chunks = []
        if not self.inner:
            self.is_counted = True
            self.meter.restate(self, self._streamed)

    def end(self, choices: Sequence[Any], output: Mapping[str, Any] | None) -> None:
        self.was_answered = True
        first = choices[0] if choices else None
        message = getattr(first, "message", None)
        about = message.response_metadata if message else getattr(first, "generation_info", None) or {}
        # LangChain marks a reply from its cache with a cost of zero.
        marked = getattr(message, "usage_metadata", None) or {}
        self.is_cache_hit = marked.get("total_cost") == 0 and not output and self._streamed is None

        usage = usage_of(message) if len(choices) == 1 else usage_of_choices(choices)
        if self._repeats_totals or usage is None:
            usage = (
                self._streamed or providers_usage((output or {}).get("token_usage")) or providers_usage(about)
            )
        self.stated_tokens = usage["total_tokens"] if usage else 0
        if self.is_cache_hit:
            self.is_counted = True
        else:
            self._read_outputs(output, about)
            self._charge(usage, () if usage else choices)
        if message is None and usage and output:
            # The first result of a batch of plain completions has the usage of them all.
            for other in self.batch:
                other.is_counted = True
        self._note_sources(choices)

    def fail(self, error: BaseException, generations: Sequence[Any]) -> None:
        """A request that the provider refused, or that never reached it, costs nothing."""
        usage = None
        if self.chunks is not None and (message := getattr(next(iter(generations), None), "message", None)):
            self._read_outputs(None, message.response_metadata)
        body = rejected_reply(error, generations)
        if body and (usage := providers_usage(body.get("usage"))):
            self.chunks = []
        if body is not None and (usage or self.chunks is None):
            self.was_answered = True
            self.read_output({**body, "token_usage": body.get("usage")})
        # A provider goes on with a request whose sender has stopped waiting.
        if self.was_answered or isinstance(error, NodeDeadlineExceeded) or not isinstance(error, Exception):
            rejected = [body.get("choices") or body.get("output")] if body and not usage else []
            self._charge(usage or self._streamed, self._unreported() or rejected)
        # LangChain drops the replies to a batch's earlier prompts, and never ends their calls.
        for earlier in self.batch[: self.batch.index(self)] if self.batch else ():
            earlier.was_answered = earlier.was_answered or not earlier.is_over

    def abandon(self) -> None:
        """Its node has ended. If the call goes on, what it reports later still corrects this."""
        # LangChain ends no call of a batch if it fails to add up their usage.
        is_lost = len(self.batch) > 1 and not any(other.is_over for other in self.batch)
        if self.was_answered or is_lost:
            self._charge(self._streamed, self._unreported())

    def release(self) -> None:
        """Its scope keeps it for the trace, which needs none of these."""
        self.is_over = True
        self.prompt = self.inner = ()
        self.chunks = self._deltas = None

    def _read_outputs(self, output: Mapping[str, Any] | None, about: Mapping[str, Any]) -> None:
        if about:
            self.read_output(about)
        if output:
            self.read_output(output)
        elif self.chunks is not None and (name := self.reported_model) and name != self.requested_model:
            self.reported_model = unrepeated(name)

    def _charge(self, usage: Usage | None, unreported: Sequence[Any]) -> None:
        """`unreported` is the part of the reply that `usage` does not cover."""
        if self.inner and self._only_passes_on(usage):
            return
        if usage is None and (self.is_counted or self.is_charged_by_hand):
            return
        read = written = 0
        if self.meter.limits_spend:
            if usage is None or (not usage.get("input_tokens") and self.provider in _MAY_OMIT_THE_PROMPT):
                read = estimates.prompt_tokens(self.prompt, self.parameters)
            written = estimates.reply_tokens(unreported) if unreported else 0
        self.is_counted = usage is not None and not (read or written)
        if read or written:
            guess = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
            self.meter.restate(self, added(usage, guess), is_estimate=True)
            if self._first_message is not None:
                self.meter.note_estimate(self, self._first_message)
        else:
            self.meter.restate(self, usage or NO_USAGE)

    def _only_passes_on(self, usage: Usage | None) -> bool:
        """Whether a model that has called others reports nothing but what those have been charged."""
        inner = [call for first in self.inner for call in first.batch or [first]]
        totals = [call.stated_tokens for call in inner]
        if usage is not None and usage["total_tokens"] not in (*totals, sum(totals)):
            for call in inner if not any(totals) else ():
                # It knows what they failed to report.
                self.meter.restate(call, NO_USAGE)
                call.delegate = self
            return False
        delegate = self.delegate = self.inner[-1].delegate or self.inner[-1]
        if self.reported_cost is not None and all(call.reported_cost is None for call in inner):
            delegate.reported_cost = self.reported_cost
            self.meter.restate(delegate, delegate.usage, is_estimate=delegate.is_estimate)
        return True

    def _note_sources(self, choices: Sequence[Any]) -> None:
        noted = getattr(self._first_message, "id", None)
        for choice in choices:
            source = getattr(choice, "message", None) or choice.text
            if noted is None or getattr(source, "id", None) != noted:
                self.meter.note_source(self, source)
            if (charged := self.delegate or self).is_estimate:
                self.meter.note_estimate(charged, source)
