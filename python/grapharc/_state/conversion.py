"""Gives a loaded value its declared type back, without running the validators that it has passed."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, WrapValidator
from typing_extensions import TypedDict, is_typeddict

from grapharc._state.validators import annotations_of


def converter(annotation: Any, owner: ConfigDict) -> Callable[[Any], Any]:
    """`owner` is the config of the class whose field has this `annotation`."""
    config = ConfigDict(
        arbitrary_types_allowed=True,
        extra="allow",
        use_enum_values=owner.get("use_enum_values", False),
        regex_engine=owner.get("regex_engine", "rust-regex"),
    )
    bare: Any = _bare(annotation, ())
    try:
        # In a tuple, because a model, a dataclass or a TypedDict refuses a config.
        validate = TypeAdapter(tuple[bare], config=config).validator.validate_python
    except PydanticUserError:
        return lambda value: value
    return lambda value: validate((value,))[0]


def _bare(annotation: Any, within: tuple[Any, ...]) -> Any:
    """`annotation` without anything that `Annotated` adds to it. `within` ends a recursive type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, NotRequired, Required):
        return _bare(arguments[0], within)
    if annotation in within:
        return annotation
    if hasattr(annotation, "__value__") and origin is None:
        return _bare(annotation.__value__, (*within, annotation))
    if is_typeddict(annotation):
        fields = {name: _bare(one, (*within, annotation)) for name, one in annotations_of(annotation).items()}
        optional = {name: NotRequired[fields[name]] for name in annotation.__optional_keys__}
        return TypedDict(annotation.__name__, fields | optional)  # type: ignore[operator]
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return Annotated[annotation, WrapValidator(partial(_unless_built, annotation))]
    if origin is Literal or (bare := tuple(_bare(argument, within) for argument in arguments)) == arguments:
        return annotation
    return reduce(operator.or_, bare) if origin in (Union, UnionType) else origin[bare]


def _unless_built(model: type[BaseModel], value: Any, validate: Callable[[Any], Any]) -> Any:
    """pydantic runs a model's own validators even on an instance."""
    if isinstance(value, model):
        return value
    if isinstance(value, BaseModel):
        raise ValueError(f"Input should be an instance of {model.__name__}")
    return validate(value)
