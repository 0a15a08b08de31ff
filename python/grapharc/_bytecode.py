"""What a function's code proves about the use of its arguments. An unknown instruction proves nothing."""

import builtins
import dis
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType

# With these, code can get at a variable without naming it.
_INTROSPECTION = frozenset(
    {"locals", "vars", "eval", "exec", "breakpoint", "set_trace", "f_locals", "_getframe", "currentframe"}
)
_ON_VARIABLES = frozenset(dis.haslocal + dis.hasfree)
_FAST_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")

# None of these calls anything, or reaches below the top level of a built-in container.
_COMBINING = (
    *("RESUME", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "COPY", "SWAP", "POP_TOP", "RETURN_"),
    *("LOAD_FAST", "STORE_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "BUILD_", "BINARY_SLICE"),
    *("LIST_EXTEND", "LIST_APPEND", "LIST_TO_TUPLE", "SET_UPDATE", "DICT_UPDATE"),
    *("IS_OP", "TO_BOOL", "UNARY_NOT", "JUMP_", "POP_JUMP_"),
)
# With no attribute, item or cell in reach, all that can be called is a global or a default.
_CALLING = ("LOAD_GLOBAL", "PUSH_NULL", "PRECALL", "CALL")
_HARMLESS = {fn.__name__: fn for fn in (isinstance, len, list, tuple, set, dict, str)}


def attributes_read(fn: object) -> frozenset[str] | None:
    """The attributes that `fn` loads from its first argument, if that is all it does with it."""
    position = 0
    while not isinstance(fn, FunctionType):
        if type(fn) is partial:
            position, fn = position + len(fn.args), fn.func
        elif type(fn) is MethodType:
            fn, position = fn.__func__, position + 1
        elif isinstance(call := _own_call(type(fn)), FunctionType):
            fn, position = call, position + 1
        else:
            return None
    return _read_from_argument(fn.__code__, position)


def _own_call(kind: type) -> object:
    return next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)


@lru_cache(maxsize=4096)
def _read_from_argument(code: CodeType, position: int) -> frozenset[str] | None:
    # `super()` takes the first argument unasked.
    if position >= code.co_argcount or (position == 0 and "super" in code.co_names):
        return None
    uses = set(_uses(code, code.co_varnames[position]))
    return None if None in uses else frozenset(filter(None, uses))


def _uses(code: CodeType, variable: str) -> Iterator[str | None]:
    """The attribute that each use of `variable` loads, or None for any other use."""
    if not _INTROSPECTION.isdisjoint(code.co_names):
        yield None
    is_cell = variable in code.co_cellvars or variable in code.co_freevars
    instructions = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    for instruction, following in pairwise(instructions):
        name, operands = instruction.opname, instruction.argval
        operands = operands if isinstance(operands, tuple) else (operands,)
        if instruction.opcode not in _ON_VARIABLES or variable not in operands:
            continue
        if is_cell and (name in ("MAKE_CELL", "LOAD_CLOSURE") or name.startswith("LOAD_FAST")):
            # The cell itself, on its way to an inner function.
            continue
        is_load = name == "LOAD_DEREF" or name.endswith(_FAST_LOADS)
        is_on_top = variable not in operands[:-1]
        yield following.argval if is_load and is_on_top and following.opname in _ATTRIBUTE_LOADS else None
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and variable in inner.co_freevars:
            yield from _uses(inner, variable)


def only_combines(fn: object) -> bool:
    """Whether `fn` cannot edit arguments that are built-in values, as `lambda old, new: old + new` cannot."""
    if not isinstance(fn, FunctionType) or not _only_combines(fn.__code__):
        return False
    if any(map(callable, [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()])):
        return False
    return all(
        name in _HARMLESS and fn.__globals__.get(name, getattr(builtins, name)) is _HARMLESS[name]
        for name in fn.__code__.co_names
    )


@lru_cache(maxsize=1024)
def _only_combines(code: CodeType) -> bool:
    return all(
        instruction.opname.startswith(_COMBINING)
        or instruction.opname in _CALLING
        or (instruction.opname == "BINARY_OP" and instruction.argrepr in ("+", "-", "|", "&"))
        or _takes_a_slice(before, instruction)
        for before, instruction in pairwise(dis.get_instructions(code))
    )


def _takes_a_slice(before: dis.Instruction, instruction: dis.Instruction) -> bool:
    is_subscript = instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"
    is_slice = before.opname == "BUILD_SLICE" or isinstance(before.argval, slice)
    return is_subscript and is_slice and not instruction.is_jump_target
