"""After any run, strict state is valid, and is the fold of the writes, each put through its validators once.

Every piece of the user's code here edits whatever it is given. The oracle is a fold written by hand.
"""

import copy
import operator
import random
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Overwrite
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from grapharc import GraphARC, GraphARCState
from grapharc.runtime.graph import END, START, StateTypeError

Marked = Annotated[str, AfterValidator(lambda text: f"#{text}")]


class Entry(BaseModel):
    amount: int = Field(ge=0)
    label: Marked


def collect(old, new):
    old.extend(new if isinstance(new, list) else [new])
    return old


class Ledger(GraphARCState):
    model_config = ConfigDict(regex_engine="python-re")
    cls: Annotated[str, Field(pattern="^(?!bad)"), AfterValidator(lambda text: f"#{text}")] = "none"
    entries: list[Entry] = []
    start: int = 0
    end: int = 9
    tags: Annotated[list[Marked], operator.add, Field(max_length=7)] = []
    rows: Annotated[list[Marked], collect] = []
    notes: Annotated[list[str], operator.add] = []
    table: Annotated[dict[str, Marked], operator.or_] = {}

    @field_validator("end")
    @classmethod
    def not_before_start(cls, end, info):
        for entry in info.data.get("entries", ()):
            entry.amount = -1
        assert end >= info.data.get("start", 0)
        return end

    @field_validator("notes")
    @classmethod
    def mark_in_place(cls, notes):
        for place, note in enumerate(notes):
            notes[place] = f"#{note}"
        return notes


class Derived(Ledger):
    scratch: list[str] = []

    def model_post_init(self, context):
        self.scratch.append("post_init")

    @model_validator(mode="after")
    def scribble(self):
        self.scratch.append("validator")
        return self


class Refused(Exception):
    pass


def random_write(rng, name):
    word = rng.choice("ab")
    if name == "entries":
        entry = Entry(amount=1, label=word)
        spoiled = entry.model_copy(update={"amount": -1})
        return rng.choices([[entry], [{"amount": "2", "label": word}], [entry, spoiled]], [4, 4, 1])[0]
    return rng.choice(
        {
            "cls": [word] * 7 + ["bad"],
            "start": [0, 0, 3, 5, 7],
            "end": [5, 9, 9],
            "tags": [[word], (word, word), Overwrite([word])],
            "rows": [word, [word, word]],
            "notes": [[word]],
            "table": [{word: rng.choice([word, f"#{word}"])}],
        }[name]
    )


def random_update(rng, *, is_input=False):
    update = {
        name: random_write(rng, name) for name in rng.sample(list(Ledger.model_fields), rng.randint(0, 4))
    }
    if is_input:
        update |= {name: ["a"] for name in ("tags", "rows") if name in update}
        update |= {"end": rng.choice([5, 9]), "start": 0}
    return update


def folded(state, update):
    state = copy.deepcopy(state)
    for name, write in update.items():
        if isinstance(write, Overwrite):
            state[name], write = [], write.value
        if name == "cls":
            state[name] = f"#{write}"
        elif name == "entries":
            state[name] = [one if isinstance(one, Entry) else Entry(**one) for one in write]
        elif name == "table":
            state[name] |= {key: f"#{text}" for key, text in write.items()}
        elif name in ("tags", "rows", "notes"):
            state[name] += [f"#{text}" for text in ([write] if isinstance(write, str) else write)]
        else:
            state[name] = write
    is_spoiled = any(entry.amount < 0 for entry in state["entries"])
    if is_spoiled or state["cls"] == "#bad" or state["end"] < state["start"] or len(state["tags"]) > 7:
        raise Refused
    return state


def graph_of(schema, updates, rng):
    def route(state):
        state.tags.append("router")
        return "on"

    graph, names = GraphARC(schema, name="g", strict=True), [f"n{place}" for place in range(len(updates))]
    for name, update in zip(names, updates, strict=True):
        graph.add_node(name, lambda state, *, update=update: update, writes=schema.model_fields)
    for source, target in zip([START, *names], [*names, END], strict=True):
        if rng.random() < 0.5:
            graph.add_edge(source, target)
        else:
            graph.add_conditional_edge(source, route, {"on": target})
    return graph


def as_instance(schema, values):
    """One that has been through its validators, without the edits that they make to other fields."""
    instance = schema.model_construct()
    instance.__dict__.update(copy.deepcopy(values))
    return instance


@pytest.mark.parametrize("engine", ["direct", "langgraph"])
@pytest.mark.parametrize("schema", [Ledger, Derived])
@pytest.mark.parametrize("seeds", [range(25), range(25, 50)])
def test_the_state_is_the_valid_fold_of_the_writes(engine, schema, seeds):
    for seed in seeds:
        check_one_thread(random.Random(seed), schema, engine)


def check_one_thread(rng, schema, engine):
    given, edit, resumed = random_update(rng, is_input=True), random_update(rng), random_update(rng)
    updates = [random_update(rng) for _ in range(rng.randint(2, 4))]
    # A command's update is stored with the step that follows it, which therefore must not fail.
    updates.insert(1, {})
    originals = copy.deepcopy([given, edit, resumed, updates])
    graph = graph_of(schema, updates, rng).compile(InMemorySaver(), engine=engine, interrupt_before=["n1"])
    expected = {name: info.get_default() for name, info in Ledger.model_fields.items()}
    expected |= {"scratch": []} if schema is Derived else {}

    def goes_through(call, *steps):
        nonlocal expected
        try:
            for update in steps:
                expected = folded(expected, update)
        except Refused:
            with pytest.raises((StateTypeError, ValidationError)):
                call()
            return False
        call()
        return True

    try:
        first = as_instance(schema, folded(expected, given)) if rng.random() < 0.5 else given
        folded(expected, given)
    except Refused:
        with pytest.raises(ValidationError):
            graph.invoke(given, thread_id="t")
        assert graph.get_state("t").values == {}
        return
    if first is given and schema is Derived:
        # The class's own code makes its default, as in an instance.
        expected["scratch"] = ["post_init", "validator"]
    if goes_through(lambda: graph.invoke(first, thread_id="t"), given, updates[0]):
        goes_through(lambda: graph.update_state("t", edit, as_node="n0"), edit)
        command = Command(update=resumed) if resumed else None
        goes_through(lambda: graph.invoke(command, thread_id="t"), resumed, *updates[1:])
    assert graph.get_state("t").values == expected
    assert [given, edit, resumed, updates] == originals
