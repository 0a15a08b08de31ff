"""What can be told of a pydantic model's validators without running them."""

import dataclasses
import dis
import inspect
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, get_args, get_type_hints

from pydantic import AfterValidator, BaseModel, BeforeValidator, Json, PlainValidator, WrapValidator
from pydantic.types import EncodedBytes, EncodedStr
from typing_extensions import is_typeddict

_VALIDATORS = (AfterValidator, BeforeValidator, PlainValidator, WrapValidator)
_DECODERS: tuple[type, ...] = (Json, EncodedBytes, EncodedStr)


def parts_of(annotations: Iterable[Any], *, into_models: bool = True) -> Iterator[Any]:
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
            for info in part.model_fields.values() if into_models else ():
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


def has_model_validators(annotation: Any) -> bool:
    models = (
        part for part in parts_of([annotation]) if isinstance(part, type) and issubclass(part, BaseModel)
    )
    return any(model.__pydantic_decorators__.model_validators for model in models)


def validators_of(model: type[BaseModel], name: str) -> list[Any]:
    """The functions, and pydantic's own decoders, that a value of this field goes through."""
    info, decorators = model.model_fields[name], model.__pydantic_decorators__
    parts = parts_of([info.annotation, *info.metadata], into_models=False)
    declared: list[Any] = [*decorators.field_validators.values(), *decorators.validators.values()]
    return [
        *(getattr(part, "func", part) for part in parts if isinstance(part, _VALIDATORS + _DECODERS)),
        *(one.func for one in declared if {name, "*"}.intersection(one.info.fields)),
    ]


def only_checks(validator: Any) -> bool:
    """Whether its code shows that it returns the very value that it is given, if it returns."""
    if (code := getattr(validator, "__code__", None)) is None or code.co_argcount <= inspect.ismethod(
        validator
    ):
        return False
    value = code.co_varnames[inspect.ismethod(validator)]
    for before, instruction in pairwise(dis.get_instructions(code)):
        if instruction.opname.startswith("STORE_") and value in _names(instruction):
            return False
        is_return = instruction.opname.startswith("RETURN_")
        if is_return and (
            instruction.is_jump_target or _names(before)[-1:] != (value,) or "LOAD_FAST" not in before.opname
        ):
            return False
        if instruction.opname == "RETURN_CONST":
            return False
    return True


def _names(instruction: dis.Instruction) -> tuple[Any, ...]:
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
