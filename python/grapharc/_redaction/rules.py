"""Where a type declares secrets, as read from its annotations."""

import dataclasses
import sys
import typing
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, get_args, get_origin

from pydantic import AliasChoices, AliasPath, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from typing_extensions import Format, get_annotations, is_typeddict

from grapharc._redaction.marker import Redacted

SECRET_TYPES = (SecretStr, SecretBytes, Secret)

# For an annotation that is text, and names what its module imports only for a type checker.
_LIKELY_NAMES = vars(typing) | {kind.__name__: kind for kind in SECRET_TYPES} | {"Redacted": Redacted}


@dataclasses.dataclass(eq=False, repr=False)
class Rule:
    """One type. The rules of a recursive type refer to each other."""

    is_secret: bool = False
    # The class of its values, if it has one.
    kind: type | None = None
    # Of a union, or of anything that stands for another type.
    options: list["Rule"] = dataclasses.field(default_factory=list)
    # Of a collection: one for all its members, or one for each place.
    items: list["Rule"] = dataclasses.field(default_factory=list)
    # Of a mapping: its keys and its values.
    entry: tuple["Rule", "Rule"] | None = None
    # Of a record, by name and by alias.
    fields: dict[str, list["Rule"]] = dataclasses.field(default_factory=dict)

    def reachable(self) -> Iterator["Rule"]:
        pending, seen = [self], {self}
        while pending:
            yield (rule := pending.pop())
            fields = (one for rules in rule.fields.values() for one in rules)
            pending += (new := {*rule.options, *rule.items, *(rule.entry or ()), *fields} - seen)
            seen |= new

    @cached_property
    def has_secrets(self) -> bool:
        return any(rule.is_secret for rule in self.reachable())


def any_secrets(rules: Iterable[Rule]) -> bool:
    return any(rule.has_secrets for rule in rules)


def alternatives(rules: Iterable[Rule]) -> list[Rule]:
    """`rules`, and all that they stand for."""
    found = list(dict.fromkeys(rules))
    for rule in found:
        found += [option for option in rule.options if option not in found]
    return found


def is_record(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return (
        issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind) or is_typeddict(kind) or is_named_tuple
    )


def rule_of(annotation: Any) -> Rule:
    return (
        _rule_of_class(annotation) if isinstance(annotation, type) else _Reader().read(annotation, _Scope())
    )


@lru_cache(maxsize=1024)
def _rule_of_class(kind: type) -> Rule:
    return _Reader().read(kind, _Scope())


def fields_of(kind: type) -> dict[str, list[Rule]]:
    """Of a state class, which LangGraph lets be any class with annotations."""
    return rule_of(kind).fields if is_record(kind) else _Reader().record(kind, []).fields


class _Scope(typing.NamedTuple):
    """What the names and the type variables of an annotation mean."""

    owner: Any = None
    variables: Mapping[Any, Rule] = {}


class _Reader:
    def __init__(self) -> None:
        self._finished: dict[Any, Rule] = {}
        self._open: defaultdict[Any, list[Rule]] = defaultdict(list)
        # A class that is local to a function can be found by no other way.
        self._classes: dict[str, Any] = {}

    def read(self, annotation: Any, scope: _Scope) -> Rule:
        if isinstance(annotation, str | ForwardRef):
            return self.read(self._evaluated(annotation, scope.owner), scope)
        annotation = NoneType if annotation is None else annotation
        if isinstance(annotation, TypeVar):
            limits = [annotation.__bound__] if annotation.__bound__ else annotation.__constraints__
            return scope.variables.get(annotation) or self._union(limits or [Any], scope)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Annotated and arguments:
            return self._annotated(arguments[0], arguments[1:], scope)
        if origin is Any or origin is Literal:
            return (
                Rule(kind=object)
                if origin is Any
                else Rule(options=[Rule(kind=type(one)) for one in arguments])
            )
        if hasattr(origin, "__supertype__"):
            return self.read(origin.__supertype__, scope)
        parts = [self.read(argument, scope) for argument in arguments if argument is not ...]
        if isinstance(origin, type) and origin not in (UnionType, typing.Union):
            return self._class(origin, parts)
        return self.record(origin, parts) if type(origin).__name__ == "TypeAliasType" else Rule(options=parts)

    def _union(self, annotations: Iterable[Any], scope: _Scope) -> Rule:
        return Rule(options=[self.read(annotation, scope) for annotation in annotations])

    def _annotated(self, annotation: Any, metadata: Iterable[Any], scope: _Scope) -> Rule:
        rule = self.read(annotation, scope)
        return Rule(is_secret=True, options=[rule]) if any(item is Redacted for item in metadata) else rule

    def _class(self, kind: type, parts: list[Rule]) -> Rule:
        if issubclass(kind, SECRET_TYPES):
            return Rule(is_secret=True)
        if is_record(kind):
            return self.record(kind, parts)
        if issubclass(kind, Mapping) and parts:
            return Rule(kind=kind, entry=(parts[0], parts[1] if parts[1:] else Rule(kind=int)))
        return Rule(kind=kind, items=parts)

    def record(self, kind: Any, arguments: list[Rule]) -> Rule:
        """Or a type alias. Only these can refer to themselves."""
        if (known := self._finished.get(key := (kind, *arguments))) is not None:
            return known
        if len(enclosing := self._open[kind]) > 2:
            # A generic class that gives itself new arguments each time.
            return Rule(options=[enclosing[-1], *arguments])
        rule = self._finished[key] = Rule()
        self._classes[kind.__name__] = kind
        enclosing.append(rule)
        variables = dict(zip(getattr(kind, "__parameters__", ()), arguments, strict=False))
        if isinstance(kind, type):
            self._fill(rule, kind, variables)
        else:
            # Its value is evaluated only now, and may name what only a type checker imports.
            with suppress(NameError):
                rule.options = [self.read(kind.__value__, _Scope(kind, variables))]
        enclosing.pop()
        return rule

    def _fill(self, rule: Rule, kind: type, variables: dict[Any, Rule]) -> None:
        rule.kind = dict if is_typeddict(kind) else kind
        if issubclass(kind, BaseModel):
            for name, info in kind.model_fields.items():
                field = self._annotated(info.annotation, info.metadata, _Scope(kind, variables))
                for key in {name, *_aliases(info)}:
                    rule.fields.setdefault(key, []).append(field)
            if issubclass(kind, RootModel):
                rule.options = rule.fields["root"]
            return
        for base in kind.__mro__:
            for generic in vars(base).get("__orig_bases__", ()):
                given = [self.read(one, _Scope(base, variables)) for one in get_args(generic)]
                variables = (
                    dict(zip(getattr(get_origin(generic), "__parameters__", ()), given, strict=False))
                    | variables
                )
            for name, annotation in get_annotations(base, format=Format.FORWARDREF).items():
                if name not in rule.fields:
                    rule.fields[name] = [self.read(annotation, _Scope(base, variables))]
        if issubclass(kind, tuple):
            rule.items = [rules[0] for rules in rule.fields.values()]

    def _evaluated(self, reference: str | ForwardRef, owner: Any) -> Any:
        """Unlike `get_type_hints`, it reads on past a name that it cannot find."""
        text = reference if isinstance(reference, str) else reference.__forward_arg__
        home = getattr(reference, "__forward_module__", None) or getattr(owner, "__module__", "builtins")
        modules = [vars(sys.modules[name]) for name in (home, "builtins") if name in sys.modules]
        nested = {name: one for name, one in getattr(owner, "__dict__", {}).items() if isinstance(one, type)}
        own = {one.__name__: one for one in getattr(owner, "__type_params__", ())}
        names: ChainMap[str, Any] = ChainMap(
            own, nested, *modules, self._classes, _LIKELY_NAMES, defaultdict(lambda: Any)
        )
        try:
            found = eval(text, {}, names)
        except Exception:
            return Annotated[Any, Redacted] if "Secret" in text or "Redacted" in text else Any
        return Any if found == text else found


def _aliases(info: FieldInfo) -> Iterator[str]:
    alias = info.validation_alias
    for choice in alias.choices if isinstance(alias, AliasChoices) else [alias]:
        if isinstance(key := choice.path[0] if isinstance(choice, AliasPath) else choice, str):
            yield key
