"""Looks for a marked value wherever a secret must not be."""

import traceback

MARK = "plumquince"


def error_texts(error):
    """All that can be printed of an error and of those that it is linked to, but for lines of source."""
    pending, seen, texts = [error], set(), []
    while pending:
        if (error := pending.pop()) is None or id(error) in seen:
            continue
        seen.add(id(error))
        texts += [repr(error), *traceback.format_exception_only(error)]
        if hasattr(error, "errors"):
            texts.append(repr(error.errors()))
        pending += [error.__cause__, error.__context__]
    return "\n".join(texts)


def assert_hidden(trace, error=None):
    text = trace.path.read_text() if trace.path.exists() else ""
    text += "" if error is None else error_texts(error)
    assert "plum" not in text, text
    assert "quince" not in text, text
