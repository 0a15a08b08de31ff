"""Reading and rewriting the core schemas that pydantic validates by."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from pydantic.types import EncodedBytes, EncodedStr
from pydantic_core import SchemaValidator, core_schema

Schema = dict[str, Any]
Definitions = Mapping[str, Schema]

RECORDS = ("model", "dataclass")
_WRAPPERS = ("function-after", "function-before", "function-wrap")
_CHILDREN = frozenset(
    {"schema", "choices", "steps", "fields"}
    | {f"{kind}_schema" for kind in ("items", "keys", "values", "extras", "extras_keys", "arguments")}
    | {f"{kind}_schema" for kind in ("lax", "strict", "python")}
)


def split(schema: Any) -> tuple[Schema, Definitions]:
    """The root of a complete schema, and what its references lead to."""
    definitions = {part["ref"]: part for part in schema.get("definitions", ())}
    root = schema["schema"] if schema["type"] == "definitions" else dict(schema)
    return resolved(root, definitions), definitions


def resolved(schema: Schema, definitions: Definitions) -> Schema:
    while schema["type"] == "definition-ref":
        schema = definitions[schema["schema_ref"]]
    return schema


def with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    def changed(child: Any) -> Any:
        if isinstance(child, list | tuple):
            return type(child)(map(changed, child))
        if not isinstance(child, dict):
            return child
        if isinstance(child.get("type"), str):
            return change(child)
        return {key: changed(one) for key, one in child.items()}

    return {key: changed(value) if key in _CHILDREN else value for key, value in schema.items()}


def walk(
    schema: Schema,
    definitions: Definitions,
    *,
    into_records: bool = True,
    enters: Callable[[Schema], bool] = bool,
) -> Iterator[Schema]:
    """Every part of `schema` that has a say in validation, but for those that it never `enters`."""
    pending, seen = [schema], set()

    def note(child: Schema) -> Schema:
        pending.append(child)
        return child

    while pending:
        part = resolved(pending.pop(), definitions)
        if id(part) not in seen and enters(part) and (into_records or record_of(part) is None):
            seen.add(id(part))
            yield part
            with_children(part, note)


def record_of(schema: Schema) -> Schema | None:
    """If `schema` is that of a model or a dataclass, the part of it inside the class's own validators."""
    if "ref" in schema:
        while schema["type"] in _WRAPPERS and "ref" not in schema["schema"]:
            schema = schema["schema"]
    return schema if schema["type"] in RECORDS else None


def unwrapped(schema: Schema, definitions: Definitions) -> Schema:
    while (schema := resolved(schema, definitions))["type"] in _WRAPPERS:
        schema = schema["schema"]
    return schema


def function_of(schema: Schema) -> Any:
    return schema["function"]["function"] if schema["type"].startswith("function-") else None


def is_library_code(code: Any) -> bool:
    """Whether it is of pydantic, LangChain or LangGraph. Such code takes its own output unchanged."""
    code = code.func if isinstance(code, partial) else code
    module = str(getattr(code, "__module__", ""))
    is_decoder = isinstance(getattr(code, "__self__", None), EncodedBytes | EncodedStr)
    # A validator in the style of pydantic 1, or a predicate, is called through a function of these modules.
    is_foreign = is_decoder or module.endswith(("_decorators_v1", "_known_annotated_metadata"))
    return module.startswith(("collections", "pydantic.", "langchain_core.", "langgraph.")) and not is_foreign


def runs_user_code(schema: Schema, definitions: Definitions, *, into_records: bool = True) -> bool:
    return any(map(calls_user_code, walk(schema, definitions, into_records=into_records)))


def calls_user_code(part: Schema) -> bool:
    has_hook = part.get("post_init") or part.get("custom_init")
    called = (function_of(part), part.get("function"), part.get("discriminator"), has_hook and part["cls"])
    takes_data = bool(part.get("default_factory_takes_data"))
    return takes_data or any(callable(code) and not is_library_code(code) for code in called)


class Rewriter:
    """Makes a validator from a changed form of a schema. A subclass says what changes."""

    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self._rewritten: dict[str, Schema] = {}

    def reference(self, schema: Schema, rewrite: Callable[[Schema], Schema], form: str = "") -> Schema:
        """For a `definition-ref`, whose target is rewritten once for each `form`."""
        if (ref := schema["schema_ref"] + form) not in self._rewritten:
            # It may refer to itself.
            self._rewritten[ref] = {}
            self._rewritten[ref] = rewrite(self.definitions[schema["schema_ref"]]) | {"ref": ref}
        return {"type": "definition-ref", "schema_ref": ref}

    def compile(self, schema: Any, config: Any) -> SchemaValidator:
        definitions: Any = list(self._rewritten.values())
        whole = core_schema.definitions_schema(schema, definitions) if definitions else schema
        # Otherwise pydantic would take a class's own validator in place of its rewritten schema.
        return SchemaValidator(whole, config, _use_prebuilt=False)


def calling(kind: str, function: Callable[..., Any], schema: Schema | None = None) -> Schema:
    """A validator of the mode `kind` around `schema`."""
    called = {"type": f"function-{kind}", "function": {"type": "no-info", "function": function}}
    return called if schema is None else called | {"schema": schema}


def dict_of(fields: Mapping[str, Schema], *, required: bool) -> Schema:
    """As in a model, a validator finds its field's name and the earlier fields in its `info`."""
    members = {
        name: {"type": "typed-dict-field", "schema": schema, "required": required}
        for name, schema in fields.items()
    }
    return {"type": "typed-dict", "fields": members, "extra_behavior": "ignore"}
