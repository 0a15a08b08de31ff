"""Takes secrets out of an error, and out of the causes that a traceback prints with it."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

from pydantic import ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from grapharc._errors import TRACED_TEXT, UnstorableValueError, safe_repr
from grapharc._redaction.marker import MASK
from grapharc._redaction.masking import Masker
from grapharc._redaction.rules import Rule, any_secrets
from grapharc._redaction.text import scrubbed, texts_of


def raise_as_it_is(error: BaseException) -> NoReturn:
    """A plain `raise` would make the error that is being handled, with its secrets, the context."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context


class ErrorMasker:
    """For one error."""

    def __init__(self, texts: set[str], records: Mapping[str, Rule], fields: Collection[str] = ()) -> None:
        """`texts` are known secrets, `records` the types by an error's title, `fields` the secret ones."""
        self.texts = texts
        self._records = records
        self._fields = fields
        self._done: dict[int, BaseException] = {}

    def masked(self, error: BaseException) -> BaseException:
        """`error`, edited in place, or else one to take its place."""
        if id(error) in self._done:
            return self._done[id(error)]
        self._done[id(error)] = error
        # First, since they may tell of secrets that the error quotes from them.
        cause, context = (link and self.masked(link) for link in (error.__cause__, error.__context__))
        shown = self._validation_error(error) if isinstance(error, ValidationError) else self._edited(error)
        suppressed = error.__suppress_context__
        if shown is not error:
            vars(shown).update(vars(error) if isinstance(error, ValidationError) else {})
            self._done[id(error)] = shown.with_traceback(error.__traceback__)
        for name, link in (
            ("__cause__", cause),
            ("__context__", context),
            ("__suppress_context__", suppressed),
        ):
            # A frozen dataclass may be an exception.
            object.__setattr__(shown, name, link)
        return shown

    def note_traced_text(self, error: BaseException) -> None:
        """From now on `safe_repr` gives `error` without secrets. Its own text stays as it is."""
        # Its causes may tell of secrets that it quotes from them.
        shown, *_ = [
            self._validation_error(link) if isinstance(link, ValidationError) else link
            for link in _chain(error)
        ]
        if (text := scrubbed(safe_repr(shown), self.texts)) != safe_repr(error):
            vars(error)[TRACED_TEXT] = text

    def _shows(self, text: str) -> bool:
        return scrubbed(text, self.texts) != text

    def _edited(self, error: BaseException) -> BaseException:
        if isinstance(error, UnstorableValueError):
            self._cut_path(error)
        if not self.texts:
            return error
        object.__setattr__(error, "args", tuple(map(self._argument, error.args)))
        # Its class may print more than its arguments.
        if type(error).__str__ is not BaseException.__str__ and self._shows(text := _safe_str(error)):
            return RuntimeError(f"{type(error).__name__}: {scrubbed(text, self.texts)}")
        return error

    def _argument(self, value: Any) -> Any:
        text = value if isinstance(value, str) else safe_repr(value)
        return scrubbed(text, self.texts) if self._shows(text) else value

    def _cut_path(self, error: UnstorableValueError) -> None:
        """The saver knows no schema, and the path that it gives has the keys of mappings."""
        place, separator, _ = str(error).rpartition(reason := f": {error.__cause__}")
        step = next((one for one in re.finditer(r"\w+", place) if one[0] in self._fields), None)
        if separator and step:
            error.args = (place[: step.end()] + reason,)

    def _validation_error(self, error: ValidationError) -> ValidationError:
        record = self._records.get(error.title, Rule())
        lines = error.errors(include_url=False)
        inputs = [self._input(line, record) for line in lines]
        shown = [self._line(line, given, record) for line, given in zip(lines, inputs, strict=True)]
        if all(one is None for one in shown):
            return error
        details = [one or _details(line) for one, line in zip(shown, lines, strict=True)]
        return ValidationError.from_exception_data(
            error.title, details, hide_input="input_type=" not in _safe_str(error)
        )

    def _input(self, line: ErrorDetails, record: Rule) -> Any:
        masker, given, rules = Masker(), line["input"], _rules_at(line, record)
        if not any_secrets(rules):
            shown = masker.mask(given)
        else:
            shown = MASK
            if isinstance(given, str | bytes | int | float):
                masker.hidden.append(given)
            elif not line["loc"] or (line["type"] == "missing" and len(line["loc"]) == 1):
                masker.mask(given, [record])
            else:
                masker.mask(given, rules)
        self.texts |= texts_of(masker.hidden)
        return shown if masker.hidden or shown is MASK else given

    def _line(self, line: ErrorDetails, given: Any, record: Rule) -> InitErrorDetails | None:
        """None if it has nothing to hide."""
        if given is line["input"] and self.texts and self._shows(safe_repr(given)):
            given = MASK
        place = line["loc"]
        if any_secrets(rules := _rules_at(line, record)):
            # Any other text in it may be a key of a secret mapping.
            names = {name for rule in [record, *rules] for one in rule.reachable() for name in one.fields}
            named = (*place[:1], *names) if record.fields else names
            place = tuple(
                step if step in named or (isinstance(step, int) and not self._shows(str(step))) else MASK
                for step in place
            )
        message = scrubbed(line["msg"], self.texts)
        if given is line["input"] and (place, message) == (line["loc"], line["msg"]):
            return None
        context = {key: self._argument(value) for key, value in line.get("ctx", {}).items()}
        return _details({"type": line["type"], "loc": place, "msg": message, "input": given, "ctx": context})


def _rules_at(line: ErrorDetails, record: Rule) -> list[Rule]:
    """The types of the field that a line is about, or `record` if its input may be any part of that."""
    if not line["loc"] or line["type"].startswith("missing"):
        return [record]
    return record.fields.get(str(line["loc"][0]), [record])


def _details(line: ErrorDetails) -> InitErrorDetails:
    kind = PydanticCustomError(line["type"], line["msg"], line.get("ctx") or None)
    return InitErrorDetails(type=kind, loc=line["loc"], input=line["input"])


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _safe_str(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
