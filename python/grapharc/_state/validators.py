"""What can be told of a pydantic model's validators without running them."""

import dataclasses
import dis
import inspect
from collections.abc import Collection, Iterable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, MethodDescriptorType
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel
from typing_extensions import is_typeddict

# Built-in functions and methods that make no further change to their own result.
_NORMALIZERS = frozenset(
    {"strip", "lstrip", "rstrip", "lower", "upper", "casefold", "title", "capitalize"}
    | {"sorted", "round", "list", "set"}
)
_CALL_SETUP = ("PRECALL", "PUSH_NULL", "LOAD_CONST", "LOAD_SMALL_INT")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


def parts_of(annotations: Iterable[Any]) -> Iterator[Any]:
    """Every type and every item of `Annotated` that these annotations lead to."""
    pending, seen = list(annotations), {}
    while pending:
        if id(part := pending.pop()) in seen:
            continue
        seen[id(part)] = part
        yield part
        pending += get_args(part)
        if not isinstance(part, type):
            pending += [part.__value__] if hasattr(part, "__value__") else getattr(part, "metadata", ())
        elif issubclass(part, BaseModel):
            for info in part.model_fields.values():
                pending += [info.annotation, *info.metadata]
        elif dataclasses.is_dataclass(part) or is_typeddict(part):
            pending += annotations_of(part).values()


def annotations_of(kind: type) -> dict[str, Any]:
    """Of the fields of a model, a dataclass or a TypedDict."""
    if issubclass(kind, BaseModel):
        return {name: info.annotation for name, info in kind.model_fields.items()}
    try:
        return get_type_hints(kind, include_extras=True)
    except NameError:
        # They name something that is local to a function.
        return {
            name: Any if isinstance(one, str) else one for name, one in inspect.get_annotations(kind).items()
        }


def takes_own_output(validator: Any) -> bool:
    """Whether its code shows that it returns the value that it is given, at most normalized."""
    if isinstance(validator, BuiltinFunctionType | MethodDescriptorType):
        return validator.__name__ in _NORMALIZERS
    if not (parameters := _parameters(validator)):
        return False
    value, code = parameters[0], list(dis.get_instructions(validator.__code__))
    return all(
        _returns_none_for_none(code[: place + 1], value) or _takes_normalized(code, place, value)
        for place, instruction in enumerate(code)
        if instruction.opname.startswith("RETURN_") or _assigns(instruction, value)
    )


def _returns_none_for_none(code: Sequence[dis.Instruction], value: str) -> bool:
    """Whether `code` ends in `if value is None: return None`."""
    *before, last = (one for one in code if one.opname != "NOT_TAKEN")
    if last.opname == "RETURN_VALUE" and not last.is_jump_target:
        *before, last = before
    is_none = last.opname in ("LOAD_CONST", "RETURN_CONST") and last.argval is None
    is_guarded = len(before) > 1 and before[-1].opname.endswith("IF_NOT_NONE") and _loads(before[-2], value)
    return is_none and is_guarded and not last.is_jump_target


def _takes_normalized(code: Sequence[dis.Instruction], place: int, value: str) -> bool:
    """Whether each way to the instruction at `place` leaves it the value, as in `a if test else b`."""
    target = code[place].offset
    jumps = [at for at, one in enumerate(code) if one.opcode in dis.hasjrel and one.argval == target]
    return (
        code[place].opname != "RETURN_CONST"
        and all(code[at].opname == "JUMP_FORWARD" and not code[at].is_jump_target for at in jumps)
        and all(_gives_normalized(code[:at], value) for at in [*jumps, place])
    )


def _assigns(instruction: dis.Instruction, name: str) -> bool:
    stored = _names(instruction)[: 1 if "LOAD" in instruction.opname else None]
    return instruction.opname.startswith("STORE_") and name in stored


def _gives_normalized(code: Sequence[dis.Instruction], value: str) -> bool:
    """Whether `code` ends in an expression like `value`, `value.strip().lower()` or `round(value, 2)`."""
    calls, has_value = 0, False
    for instruction in reversed(code):
        name = instruction.opname
        if name == "CALL":
            calls += 1
        elif calls and name in (*_ATTRIBUTE_LOADS, "LOAD_GLOBAL") and instruction.argval in _NORMALIZERS:
            calls -= 1
        elif not has_value and _loads(instruction, value):
            has_value = True
        elif not calls or name not in _CALL_SETUP:
            return False
        if has_value and not calls:
            return True
        if instruction.is_jump_target:
            return False
    return False


def fields_read_by(validator: Any, names: Collection[str]) -> Collection[str]:
    """Those of `names` that it may look up in `info.data`. That is all, unless its code shows otherwise."""
    parameters = _parameters(validator)
    if (
        len(parameters) < 2
        or validator.__defaults__
        or (info := parameters[-1]) in validator.__code__.co_cellvars
    ):
        return names
    code, read = list(dis.get_instructions(validator.__code__)), set()
    for place, instruction in enumerate(code):
        if "FAST" not in instruction.opname or info not in _names(instruction):
            continue
        attribute, *rest = code[place + 1 : place + 6]
        if not _loads(instruction, info) or attribute.opname not in _ATTRIBUTE_LOADS:
            return names
        if attribute.argval != "data" or rest[0].opname == "CONTAINS_OP":
            continue
        is_get = rest[0].opname in _ATTRIBUTE_LOADS and rest[0].argval == "get"
        key, *after = rest[is_get:]
        has_default = is_get and after and after[0].opname in ("LOAD_CONST", "LOAD_SMALL_INT")
        end = after[bool(has_default)].opname if after else None
        ends = ("PRECALL", "CALL") if is_get else ("BINARY_SUBSCR", "BINARY_OP")
        if key.opname != "LOAD_CONST" or key.argval not in names or end not in ends:
            return names
        read.add(key.argval)
    return read


def may_raise(function: Any) -> bool:
    """Whether its own code has a `raise` or an `assert`."""
    code = getattr(function, "__code__", None)
    return code is not None and any(one.opname == "RAISE_VARARGS" for one in dis.get_instructions(code))


def _parameters(function: Any) -> tuple[str, ...]:
    """The positional ones that a caller fills. There are none if its code cannot be read."""
    if not isinstance(code := getattr(function, "__code__", None), CodeType):
        return ()
    return code.co_varnames[inspect.ismethod(function) : code.co_argcount]


def _loads(instruction: dis.Instruction, name: str) -> bool:
    is_local = "LOAD_FAST" in instruction.opname or instruction.opname == "LOAD_DEREF"
    return is_local and _names(instruction)[-1] == name


def _names(instruction: dis.Instruction) -> tuple[Any, ...]:
    """One instruction may store or load two variables."""
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
