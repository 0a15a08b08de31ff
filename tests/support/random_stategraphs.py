"""Random plain `StateGraph`s. What a node does depends on its input alone, but for failing once."""

import dataclasses
import operator
from dataclasses import dataclass, field
from random import Random
from typing import Annotated, Any

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.config import get_config, get_stream_writer
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.managed import RemainingSteps
from langgraph.types import Command, Overwrite, RetryPolicy, Send, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.support.random_graphs import NAMES, extend
from tests.support.random_threads import Flaky

Log = Annotated[list[str], operator.add]


class Typed(TypedDict, total=False):
    log: Log
    plain: int
    total: Annotated[int, operator.add]
    messages: Annotated[list[AnyMessage], add_messages]


class Chat(MessagesState):
    log: Log
    plain: int
    total: Annotated[int, operator.add]


class InPlace(Typed):
    inplace: Annotated[list[str], extend]


class Channels(Typed):
    remaining: RemainingSteps
    brief: Annotated[str, EphemeralValue(str, guard=False)]
    untracked: Annotated[str, UntrackedValue(str, guard=False)]


@dataclass
class Data:
    log: Log = field(default_factory=list)
    plain: int = 7
    total: Annotated[int, operator.add] = 0
    messages: Annotated[list[AnyMessage], add_messages] = field(default_factory=list)


class Model(BaseModel):
    log: Log = []
    plain: int = 7
    total: Annotated[int, operator.add] = 0
    messages: Annotated[list[AnyMessage], add_messages] = []


class Question(TypedDict):
    log: Log
    topic: str


class Answer(TypedDict):
    log: Log
    plain: int


class Verdict(BaseModel):
    plain: int = -1


class Private(TypedDict):
    log: Log
    secret: Annotated[str, operator.add]


UPDATES = {
    "brief": lambda said: {"brief": said[:2], "untracked": said[:3]},
    "total": lambda said: {"total": 1},
    "plain": lambda said: {"plain": len(said)},
    "secret": lambda said: {"secret": said},
    "inplace": lambda said: {"inplace": said},
    "undeclared": lambda said: {"undeclared": said},
    "messages": lambda said: {
        "messages": [AIMessage(said, id=said + str(get_config()["metadata"]["langgraph_path"]))]
    },
    "overwrite": lambda said: {"total": Overwrite(len(said))},
}
FORMS = [*["dict"] * 5, "command", "command", "commands", "pairs", "instance", "nothing"]
BODIES = [*["function"] * 8, "lambda", "sequence", "generator"]
ROLES = [*[None] * 8, "ask", "ask", "ask twice", "fail once", "retried", "talk", "write", "write"]
MISHAPS = ["raise", "no dict", "stray goto", "router raises", "router strays"]
RETRY = RetryPolicy(initial_interval=0, max_attempts=2, jitter=False, retry_on=Exception)
# A route's node, and whether it is a `Send`.
Route = tuple[str, bool]


@dataclass
class NodeSpec:
    is_async: bool = False
    body: str = "function"
    role: str | None = None
    form: str = "dict"
    updates: list[str] = field(default_factory=list)
    is_private: bool = False
    edits: bool = False
    retries: bool = False
    is_deferred: bool = False
    child: "GraphSpec | None" = None
    mishap: str | None = None
    edges: list[str] = field(default_factory=list)
    goto: list[Route] = field(default_factory=list)
    to_parent: list[Route] | None = None
    # Its router takes these in turn, and the last once the log is long.
    choices: list[list[Route]] = field(default_factory=list)
    has_map: bool = False


@dataclass
class GraphSpec:
    state: type
    schemas: dict[str, type]
    nodes: dict[str, NodeSpec]
    joins: list[tuple[list[str], str]]
    # Whether each of its steps has one task at most, so that nothing is left to timing.
    is_narrow: bool
    options: dict[str, Any]

    def all_nodes(self):
        for node in self.nodes.values():
            yield node
            yield from node.child.all_nodes() if node.child else ()


def graph_spec(random: Random, *, is_async, is_narrow, in_place, exits=None, depth=0):
    """`exits` are the nodes of its parent that it may go to."""
    names = random.sample(NAMES, random.randint(1, 3 if depth else 5))

    def chance(one_in):
        return random.randrange(one_in) == 0

    def routes(targets):
        chosen = random.choices(targets, k=1 if is_narrow else random.randint(1, 3))
        return [(name, name != END and chance(4)) for name in chosen]

    nodes = {}
    for place, name in enumerate([START, *names]):
        later = names[place:]
        onward = [*later[:1] * 3, *later] or [END]
        node = nodes[name] = NodeSpec(is_async=is_async and not chance(3))
        if name != START:
            node.body, node.role, node.form = map(random.choice, (BODIES, ROLES, FORMS))
            node.updates = [
                one for one in UPDATES if chance(3 if is_narrow or one not in ("plain", "overwrite") else 12)
            ]
            node.is_private, node.edits = chance(6), in_place and chance(2)
            node.retries, node.is_deferred = chance(5), chance(10)
            node.mishap = random.choice(MISHAPS) if chance(25) else None
            if depth < 2 and chance(6):
                node.role = random.choice(["subgraph", "subgraph", "by hand", "by hand, ours"])
                node.child = graph_spec(
                    random,
                    is_async=node.is_async,
                    is_narrow=is_narrow or chance(2),
                    in_place=in_place,
                    # In a narrow graph the command is the only way on.
                    exits=onward if (leaves := chance(3)) else None,
                    depth=depth + 1,
                )
                if is_narrow and not depth and chance(4):
                    node.child.options["checkpointer"] = random.choice([True, False])
            if (depth or not is_narrow) and (node.child or node.role == "fail once"):
                # A retry would hide a failure whose effect depends on timing.
                node.retries = False
            if node.child and leaves and is_narrow:
                continue
        ways = ["edges", "edges", "router", *["goto"] * (name != START and node.role != "subgraph")]
        for way in random.sample(ways, 1 if is_narrow else random.randint(1, 2)):
            if way == "edges":
                node.edges = list(dict.fromkeys(target for target, _ in routes(onward)))
            elif way == "goto":
                node.goto = routes(onward)
            else:
                node.choices, node.has_map = [routes([*names, END]), routes(onward)], chance(2)
    if exits and is_narrow and (last := nodes[names[-1]]).role != "subgraph":
        last.to_parent = routes(exits)
    joins = []
    if not is_narrow and len(names) > 2 and chance(2):
        joins.append((random.sample(names[:-1], 2), names[-1]))
    schemas = {"input_schema": Question} if chance(5) else {}
    schemas |= {"output_schema": random.choice([Answer, Verdict])} if chance(4) else {}
    options = {name: [random.choice(names)] for name in ("interrupt_before", "interrupt_after") if chance(10)}
    state = random.choice([Typed, Chat, Channels, Data, Model, *[InPlace] * 4 * in_place])
    return GraphSpec(state, schemas, nodes, joins, is_narrow, options)


def read(state, key, default=None):
    return state.get(key, default) if isinstance(state, dict) else getattr(state, key, default)


def _taken(routes, said):
    return [Send(name, {"log": [said] * 9}) if is_sent else name for name, is_sent in routes]


class Builder:
    """`adopt` compiles the graphs that are "ours". `failed` has the nodes that have failed once."""

    def __init__(self, adopt, failed):
        self._adopt, self._failed = adopt, failed

    def build(self, spec):
        graph = StateGraph(spec.state, **spec.schemas)
        for name, node in spec.nodes.items():
            if name == START:
                continue
            options = {"defer": node.is_deferred, **({"input_schema": Private} if node.is_private else {})}
            if node.role == "retried" or node.retries:
                options["retry_policy"] = RETRY
            graph.add_node(name, self._body(spec, name, node), metadata={"role": str(node.role)}, **options)
        for name, node in spec.nodes.items():
            for target in node.edges:
                graph.add_edge(name, target)
            if node.choices:
                targets = {f"to {target}": target for routes in node.choices for target, _ in routes}
                graph.add_conditional_edges(name, _router(name, node), targets if node.has_map else None)
        for sources, target in spec.joins:
            graph.add_edge(sources, target)
        return graph

    def _body(self, spec, name, node):
        child = None
        if node.child:
            compile = self._adopt if node.role == "by hand, ours" else StateGraph.compile
            child = compile(self.build(node.child), **node.child.options)
            if node.role == "subgraph":
                return child

        def call(state):
            heard = child and child.invoke({"log": ["asked"]})
            return _result(spec, node, self._say(name, node, state, heard))

        async def acall(state):
            heard = child and await child.ainvoke({"log": ["asked"]})
            return _result(spec, node, self._say(name, node, state, heard))

        def generate(state):
            yield call(state)

        async def agenerate(state):
            yield await acall(state)

        if node.body == "generator":
            return agenerate if node.is_async else generate
        function = acall if node.is_async else call
        if node.body == "sequence":
            return RunnableLambda(function) | RunnableLambda(lambda result: result, name="after")
        return RunnableLambda(function) if node.body == "lambda" else function

    def _say(self, name, node, state, heard):
        log = read(state, "log", [])
        said = f"{name}{len(log)}{read(state, 'plain', '')}{len(read(state, 'secret', ''))}"
        said += f"{len(read(state, 'inplace', ''))}{len(heard.get('log', ())) if heard else ''}"
        said += "".join(str(read(state, key, "")) for key in ("remaining", "brief", "untracked"))
        if node.mishap == "raise":
            raise LookupError(said)
        if node.role in ("fail once", "retried"):
            metadata = get_config()["metadata"]
            task = metadata["langgraph_checkpoint_ns"] if node.role == "retried" else name
            if task not in self._failed:
                self._failed.add(task)
                raise Flaky(name)
        if node.role == "write":
            get_stream_writer()(said)
        if node.role == "talk":
            said = GenericFakeChatModel(messages=iter([f"{said} it is"])).invoke("?").text
        for number in range({"ask": 1, "ask twice": 2}.get(node.role, 0)):
            said += interrupt(f"{said}?{number}")
        if node.edits:
            log.append("edited")
        return said


def _result(spec, node, said):
    if node.mishap == "no dict":
        return said
    update = {"log": [said]}
    for kind in node.updates:
        update |= UPDATES[kind](said)
    goto = _taken(node.goto, said) + ["nowhere"] * (node.mishap == "stray goto")
    if node.to_parent is not None:
        return Command(graph=Command.PARENT, update=update, goto=_taken(node.to_parent, said))
    if node.form == "commands":
        return [Command(update=update), {"log": ["more"]}, Command(goto=goto)]
    if node.form == "instance" and spec.state in (Data, Model):
        fields = {one.name for one in dataclasses.fields(Data)} - {"total"}
        update = spec.state(**{key: value for key, value in update.items() if key in fields})
    if node.form == "pairs":
        return Command(update=[*update.items(), ("log", ["again"])], goto=goto)
    if node.form == "nothing":
        update = None
    if goto or node.form == "command":
        return Command(update=update, goto=goto[0] if len(goto) == 1 else goto)
    return update


def _router(name, node):
    def route(state):
        if node.mishap == "router raises":
            raise LookupError(f"the router of {name}")
        if node.mishap == "router strays":
            return "nowhere"
        turn = len(read(state, "log", [])) + len(read(state, "inplace", ""))
        goes_back = turn < 6 and bool(read(state, "undeclared")) == bool(turn % 2)
        taken = _taken(node.choices[not goes_back], name)
        taken = [f"to {one}" if node.has_map and isinstance(one, str) else one for one in taken]
        return taken[0] if len(taken) == 1 else taken

    async def aroute(state):
        return route(state)

    return aroute if node.is_async and node.has_map else route
