"""Reads a pickle's opcodes into inert data. Nothing that it names is imported or called.

Containers and scalars become themselves. Every other object becomes an `InertObject`, which only
records how it would have been made. `to_array` knows the few calls that numpy writes.
"""

import pickletools
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

MAX_OPCODES = 2_000_000
_REMEMBERED_BYTES = 2**15


@dataclass(frozen=True)
class Name:
    """A class or function, as `module.name`."""

    path: str


@dataclass(eq=False, repr=False)
class InertObject:
    path: str
    args: Any
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)


PERSISTENT = "<persistent id>"

_LITERALS = {
    "INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT",
    "STRING", "BINSTRING", "SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE",
    "BINUNICODE8", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8",
}  # fmt: skip
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


def read_pickle(source: bytes | BinaryIO, persistent: list[InertObject] | None = None) -> Any:
    """The next pickle in `source`, or ValueError. Its persistent ids are added to `persistent`."""
    machine = _OpcodeReader([] if persistent is None else persistent)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(source)):
            if count > MAX_OPCODES:
                raise ValueError(f"a pickle has more than {MAX_OPCODES:,} opcodes")
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"a pickle is malformed ({type(error).__name__})") from None


def read_common_pickle(data: bytes) -> Any:
    """As `read_pickle`, for one that a run's checkpoints have in common. Never change the result.

    Reading their spaces and their tensors' names again would be a third of the work on each.
    """
    return _remembered(data) if len(data) <= _REMEMBERED_BYTES else read_pickle(data)


_remembered = lru_cache(maxsize=16)(read_pickle)


class _OpcodeReader:
    def __init__(self, persistent: list[InertObject]) -> None:
        self.persistent = persistent
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def pop_marked(self) -> list[Any]:
        return self.pop(len(self.stack) - self.marks.pop())

    def step(self, op: str, argument: Any) -> None:
        match op:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                self.marks.append(len(self.stack))
            case "POP":
                self.stack.pop()
            case "POP_MARK":
                self.pop_marked()
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = self.pop(1) if op == "APPEND" else self.pop_marked()
                if isinstance(self.stack[-1], list):
                    self.stack[-1].extend(values)
            case "SETITEM" | "SETITEMS":
                values = self.pop(2) if op == "SETITEM" else self.pop_marked()
                target = self.stack[-1]
                (target.items if isinstance(target, InertObject) else target).update(_pairs(values))
            case "BUILD":
                state = self.stack.pop()
                if isinstance(self.stack[-1], InertObject):
                    self.stack[-1].state = state
            case _:
                self.stack.append(self.make(op, argument))

    def make(self, op: str, argument: Any) -> Any:
        if op in _LITERALS:
            return argument
        if op in _CONSTANTS:
            return _CONSTANTS[op]
        match op:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self.memo[argument]
            case "DUP":
                return self.stack[-1]
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "LIST" | "FROZENSET":
                return self.pop_marked()
            case "EMPTY_DICT":
                return {}
            case "DICT":
                return _pairs(self.pop_marked())
            case "TUPLE":
                return tuple(self.pop_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self.pop(int(op[-1])))
            case "GLOBAL":
                return Name(argument.replace(" ", ".")[:200])
            case "STACK_GLOBAL":
                return Name(".".join(part[:200] for part in self.pop(2)))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                function, args, *_ = self.pop(3 if op == "NEWOBJ_EX" else 2)
                path = function.path if isinstance(function, Name) else "<an object>"
                return (
                    {}
                    if path == "collections.OrderedDict" and not args
                    else InertObject(path, args)
                )
            case "BINPERSID":
                self.persistent.append(InertObject(PERSISTENT, self.stack.pop()))
                return self.persistent[-1]
        raise ValueError(f"a pickle uses the opcode {op}")


def _pairs(values: list[Any]) -> dict[Any, Any]:
    # Hashing a tuple that nests itself many times over would never end.
    pairs = zip(values[::2], values[1::2], strict=True)
    return {key: value for key, value in pairs if isinstance(key, str | int)}


def to_dtype(value: Any) -> np.dtype[Any]:
    if not (isinstance(value, InertObject) and value.path == "numpy.dtype"):
        raise ValueError("expected a numpy dtype")
    code = value.args[0]
    order = value.state[1]
    if code not in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"):
        raise ValueError("an array does not hold plain numbers")
    return np.dtype(code).newbyteorder(order)


def to_array(value: Any) -> NDArray[Any]:
    """A pickled numpy array or scalar, or a Python number."""
    if isinstance(value, int | float):
        return np.asarray(value)
    path = value.path.replace("._core.", ".core.") if isinstance(value, InertObject) else None
    if path == "numpy.core.multiarray._reconstruct":
        _, shape, dtype, fortran, data = value.state
    elif path == "numpy.core.numeric._frombuffer":
        data, dtype, shape, order = value.args
        fortran = order == "F"
    elif path == "numpy.core.multiarray.scalar":
        (dtype, data) = value.args
        shape = ()
        fortran = False
    else:
        raise ValueError("expected a numpy array")
    if isinstance(data, InertObject) and data.path == "_codecs.encode":
        data = data.args[0].encode("latin-1")
    return np.frombuffer(data, to_dtype(dtype)).reshape(shape, order="F" if fortran else "C")
