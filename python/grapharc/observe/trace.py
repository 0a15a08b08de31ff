"""The audit trail: a file with one JSON event on each line.

Lines are strict JSON in UTF-8. Their keys are the fields of `TraceEvent`, in that order, and one whose value
is `None` is left out. `ts` is UTC, such as `2026-03-04T05:06:07.089+00:00`. grapharc 0.1.7 reads every line.

## Phases

| Phase | Meaning |
|---|---|
| `topology` | A run begins. The delta has its graph's nodes and edges |
| `start` | A node begins an execution, which gets exactly one of the next three as its ending |
| `end` | The node succeeded, and the delta has its writes |
| `error` | It failed or was stopped. With no `start`, the budget refused it or its router failed |
| `interrupt` | It paused the run |
| `late` | A node spent more after its ending, or its router called a model |
| `edit` | `update_state`, or a `Command` with an `update` or a `goto`, changed the thread |
| `answer` | An answer was given, and its node never started |
| `run_start`, `run_end` | Under `audit=True`, a run's input and its outcome |

The last four have the step 0. The edit of an `update_state` has the attempt 0, and the id of the run whose
checkpoint it changes. A checkpoint names its run in its metadata, as `run_id`, or as `grapharc_run_id` if the
caller has taken that key. A program may write other phases of its own.

A GraphARC subgraph writes to its parent's trace, with the same run id and step counter. As the node `sub` of
the graph `review`, its graph is `review/sub`, and its node `find` is `sub/find`. Its `topology` has
`"parent": "sub"`, and each of its `start` events a `"parent_step"`. The ending of `sub` does not repeat its
spend. That ending shows several writes to a field as `{"__writes__": [...]}`, and an overwrite as
`{"__overwrite__": value}`.

## Values

No value in a delta fails an event.

| Value | Written as |
|---|---|
| A pydantic model | Its `model_dump()`, rendered in turn |
| A secret | `"**********"` |
| A `dict` | An object with `str(key)` keys. When two clash, the later value wins |
| A `list`, `tuple` or `set` | An array |
| A string over 2,000 code points | The first 2,000, then `…[truncated N chars]` |
| A surrogate code point | U+FFFD |
| NaN and the infinities | `"NaN"`, `"Infinity"` and `"-Infinity"` |
| An integer over 4,300 characters | `"<int of N bits>"` |
| Any other object that JSON lacks | Its `repr`, cut to 2,000 code points |
| A container inside itself | `"<cycle>"` |
| A value that raises when it is read | `"<unrenderable ClassName>"` |
| A container inside 128 others | `"<too deep>"` |
| A container after the delta has reached 64 MiB | `"<too large>"` |

`repr` and `model_dump` cannot be stopped part way, so their input is sized first. It is too deep as a whole
if it reaches below level 128, where a model or a dataclass counts as four levels. It is too large past about
8 million values in one delta, where 16 code points count as one. What a hand-written `__repr__` does is not
bounded.

## Writing

- An event has reached the operating system before the run goes on. It is not synced to disk.
- Each line is one write in append mode, so threads and processes can share a local file. NFS and pipes do not
  keep the lines of different processes apart.
- A file that is deleted, rotated or emptied is noticed at the next event. After a torn line, the next event
  starts a new one.
- A failed write raises an `OSError` that names the file, and the next event tries afresh.
- A process keeps at most 32 local trace files open. Other files, and all on Windows, are opened for each
  event.
- If `record` is overridden, every event is passed to it as a `TraceEvent`.

## Reading

`TraceRecorder.read_events` and `load_events` raise `TraceReadError` for a bad line of any run. A
`TailRecorder` skips it, and leaves out a last line that has not ended. All ignore a byte order mark and blank
lines, accept any line ending, and treat a missing file as empty. Reading one run takes memory for that run
and not for the file.
"""

from grapharc.observe._event import TraceEvent, _jsonable
from grapharc.observe._recorder import TailRecorder, TraceRecorder, load_events
from grapharc.observe.reader import TraceReadError

__all__ = ["TailRecorder", "TraceEvent", "TraceReadError", "TraceRecorder", "_jsonable", "load_events"]
