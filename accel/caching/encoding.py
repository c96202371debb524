"""Guards, results and programs as rows of plain values, and back.

A row is a tag and its operands; where those are values, they are the numbers of earlier rows. Any
record of ours is a row of its fields, so a new guard or statement needs nothing here, provided that
its functions are at the top level of a module. What has no row raises NotStorable.
"""

from __future__ import annotations

import dataclasses
import enum
import operator
import sys
import types
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from accel import config
from accel.caching import identities
from accel.caching.identities import Identities, NotStorable
from lower.locks import COMPILER
from tracer.ir import index, ops
from tracer.ir.expr import Apply, Choose, Const, Expr, Poly, Read, Sym, const, intern
from tracer.ir.lines import Line
from tracer.ir.rewrite import postorder
from tracer.ir.routines import libm
from tracer.ir.routines import table as routines
from tracer.traces.guards import Guard, HasType, Is
from tracer.traces.replay import Binding
from tracer.traces.sources import Item, KeptObject, Source
from tracer.traces.trace import Id

Row: TypeAlias = list[Any]

_LITERALS = frozenset((type(None), bool, str))
_NUMBERS = frozenset((int, float, complex, bytes))
_USER_DEFINED = 2  # of `dtype.isbuiltin`
_AXIS_NUMBERS: dict[Expr, int] = {axis: k for k, axis in enumerate(index.AXES)}
_LIGHT = ("tracer.ir.", "tracer.traces.")  # packages that load none of the tracer
_BOUND_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_SINGLETONS = {"ellipsis": ..., "NoneType": type(None), "function": types.FunctionType}


class Mismatch(Exception):
    """The rows were written for another call, or for other code."""


class Encoder:
    def __init__(self, function: types.FunctionType) -> None:
        self._rows: list[Row] = []
        self._syms: list[Sym] = []
        self._met = Identities()
        self._met.meet(function)
        # By identity. Each entry keeps its value alive, and so its identity.
        self._done: dict[int, tuple[object, int]] = {}

    def guard(self, guard: Guard) -> int:
        """Guards go first and in order, since they say how to find the objects that they test."""
        if isinstance(guard, Is | HasType):
            value = guard.value if isinstance(guard, Is) else guard.type
            source = self.value(guard.source)
            if type(value) not in _LITERALS and id(value) not in self._met.numbers:
                tag = "found" if isinstance(guard, Is) else "type"
                self._done[id(value)] = value, self._add([tag, source, self._met.meet(value)])
        return self._add(["passes", self.value(guard)])

    def value(self, value: Any) -> int:
        if id(value) not in self._done:
            if issubclass(type(value), Expr):
                for node in postorder((value,), lambda e: id(e) not in self._done):
                    self._done[id(node)] = node, self._add(self._node(node))
            else:
                self._done[id(value)] = value, self._add(self._row(value))
        return self._done[id(value)][1]

    def finish(self) -> tuple[list[int], list[Row]]:
        """The rank in age of each Sym, which proofs rely on, and the rows."""
        ranks = {sym: k for k, sym in enumerate(sorted(self._syms, key=lambda sym: sym.serial))}
        return [ranks[sym] for sym in self._syms], self._rows

    def _add(self, row: Row) -> int:
        self._rows.append(row)
        return len(self._rows) - 1

    def _of(self, tag: str, *values: Any) -> Row:
        return [tag, *map(self.value, values)]

    def _node(self, e: Expr) -> Row:
        match e:
            case Sym() if e in _AXIS_NUMBERS:
                return self._of("axis", _AXIS_NUMBERS[e])
            case Sym():
                self._syms.append(e)
                return self._of("sym", e.name, e.dtype, e.guess, e.role)
            case Const():
                return self._of("const", e.value)
            case Apply():
                return self._of("apply", e.op, e.dtype, *e.args)
            case Choose():
                return self._of("choose", e.dtype, *e.args)
            case Read():
                return self._of("read", e.func, *e.args)
            case Poly():
                return self._of("poly", *e.terms)
        raise NotStorable(f"a {type(e).__name__}")

    def _row(self, value: Any) -> Row:
        kind = type(value)
        if kind in _LITERALS or kind in _NUMBERS:
            return ["literal", value]
        if kind is tuple or kind is frozenset:
            return self._of(kind.__name__, *value)
        if id(value) in self._met.numbers:
            return ["met", self._met.numbers[id(value)]]
        if row := _scalar(value) or self._own(value) or self._standard(value):
            return row
        if place := identities.place_of_users_class(value):  # as of the items in a long list
            return ["class", *place, self._met.meet(value)]
        module, path = identities.public_name(value)
        is_late = kind is types.FunctionType and module.partition(".")[0] in config.PACKAGES
        return ["late" if is_late else "named", module, path]

    def _own(self, value: Any) -> Row | None:
        kind = type(value)
        if kind is Line:
            return self._of("line", int(value), value.code, value.entry)
        if kind is Id:
            return ["id", self._met.numbers.get(value)]
        if kind is KeptObject:
            return [*self._of("record", KeptObject), self._kept(value.value)]
        if kind is ops.Op:
            if value.ufunc and ops.OPS.get(value.name) is not value:
                return self._of("ufunc op", value.ufunc, value.output, value.name)
            return ["op", value.name]
        if kind is np.ufunc and value in libm.UFUNCS:
            return ["libm", value.__name__.removeprefix("libm_"), value.nin]
        if kind is routines.Routine:
            return ["routine", value.name]
        if dataclasses.is_dataclass(kind) and kind.__module__.partition(".")[0] in config.PACKAGES:
            return self._of("record", kind, *[getattr(value, name) for name in _fields(kind)])
        return None

    def _kept(self, value: Any) -> int:
        """Guards read from this very object, so a copy will not do."""
        if type(value) is types.MappingProxyType:
            if (number := self._met.numbers.get(id(identities.namespace_of(value)))) is None:
                raise NotStorable("the namespace of a class that no guard leads to")
            return self._add(["proxy", number])
        if id(value) in self._met.numbers or identities.place_of_users_class(value):
            return self._add(self._row(value))
        return self._add(["kept", *identities.public_name(value), self._met.meet(value)])

    def _standard(self, value: Any) -> Row | None:
        kind = type(value)
        if name := next((name for name, known in _SINGLETONS.items() if known is value), None):
            return ["singleton", name]
        if issubclass(kind, np.dtype):
            return self._dtype(value)
        if issubclass(kind, enum.Enum):
            return self._of("member", kind, value._name_)
        if issubclass(kind, tuple) and not getattr(value, "__dict__", None):
            return self._of("named tuple", kind, *tuple.__iter__(value))
        if kind is slice:
            return self._of("slice", value.start, value.stop, value.step)
        if kind is partial:
            return self._of("partial", value.func, value.args, *value.keywords.items())
        if kind is operator.itemgetter or kind is operator.methodcaller:
            make, args = value.__reduce__()
            return self._of(kind.__name__, *args) if make is kind else None
        if kind is dict and all(type(item) in _LITERALS for item in value.values()):
            return self._of("dict", *value.items())
        if kind in _BOUND_METHODS and type(value.__self__) in (str, frozenset, np.ufunc):
            return self._of("method", value.__self__, value.__name__)
        return None

    def _dtype(self, dtype: Any) -> Row:
        if dtype.metadata or dtype.kind not in "biufcmMSUVO" or dtype.isbuiltin == _USER_DEFINED:
            raise NotStorable(f"the dtype {dtype}")
        if dtype.names:
            fields = [(name, *dtype.fields[name]) for name in dtype.names]
            return self._of("fields", dtype.type, dtype.itemsize, dtype.isalignedstruct, *fields)
        if dtype.subdtype:
            return self._of("subarray", dtype.subdtype)
        return ["dtype", dtype.char if dtype.kind in "biufc" and dtype.isnative else dtype.str]


def _scalar(value: Any) -> Row | None:
    kind = type(value)
    if issubclass(kind, np.generic) and kind is value.dtype.type and value.dtype.kind in "biufc":
        return ["scalar", value.dtype.char, value.tobytes()]
    if kind is np.datetime64 or kind is np.timedelta64:
        return ["scalar", value.dtype.str, value.tobytes()]
    return None


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(kind))


class Decoder:
    """Reads rows in order, and tests each guard on this call as soon as it has been read."""

    def __init__(
        self, function: types.FunctionType, binding: Binding, ranks: list[int], rows: list[Row]
    ) -> None:
        self.values: list[Any] = []
        self._syms = map([Sym("") for _ in ranks].__getitem__, ranks)
        self._rows, self._binding = rows, binding
        self._met = Identities()
        self._met.meet(function)

    def value(self, row: int) -> Any:
        """Raises Mismatch, NotStorable or LookupError if the rows are not for this call."""
        values, value_of = self.values, self.values.__getitem__
        for each in self._rows[len(values) : row + 1]:
            if make := _FROM_VALUES.get(each[0]):
                values.append(make(*map(value_of, each[1:])))
            elif make := _FROM_LITERALS.get(each[0]):
                values.append(make(*each[1:]))
            else:
                values.append(self._in_this_call(each))
        return values[row]

    def _in_this_call(self, whole: Row) -> Any:
        match whole:
            case "sym", *parts:
                sym = next(self._syms)
                sym.name, sym.dtype, sym.guess, sym.role = [self.values[k] for k in parts]
                return sym
            case "passes", row:
                self._load_lazy_module(getattr(self.values[row], "source", None))
                if not self._binding.passes(self.values[row]):
                    raise Mismatch
                return self.values[row]
            case ("found" | "type") as tag, row, digest:
                self._load_lazy_module(self.values[row])
                found = self._binding.value(self.values[row])
                return self._meet(found if tag == "found" else type(found), digest)
            case "kept", module, path, digest:
                return self._meet(identities.look_up(module, path), digest)
            case "class", module, name, digest:
                return self._meet(identities.global_of(module, name), digest)
            case "met", number:
                return self._met.objects[number]
            case "proxy", number:
                return types.MappingProxyType(self._met.objects[number])
            case "id", number:
                return Id(0 if number is None else id(self._met.objects[number]))
        raise Mismatch

    def _meet(self, value: Any, digest: str) -> Any:
        if self._met.meet(value) != digest:
            raise Mismatch
        return value

    def _load_lazy_module(self, source: Source | None) -> None:
        """NumPy imports `np.fft` when it is first asked for, as the tracer has done."""
        match source:
            case Item(KeptObject(dict() as names), str(key)) if key not in names:
                if (name := str(names.get("__name__"))).partition(".")[0] in ("numpy", "scipy"):
                    getattr(sys.modules.get(name), key, None)


class _Late:
    """A function of the tracer's, which most calls never need: most of them raise an error."""

    def __init__(self, module: str, path: str) -> None:
        self._name = module, path
        self._function: Callable[..., Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._function is None:
            with COMPILER:
                self._function = identities.look_up(*self._name)
        return self._function(*args, **kwargs)


def _late(module: str, path: str) -> Any:
    is_at_hand = module in sys.modules or module.startswith(_LIGHT)
    return identities.look_up(module, path) if is_at_hand else _Late(module, path)


def _record(kind: Any, *values: Any) -> Any:
    made = object.__new__(kind)
    for name, value in zip(_fields(kind), values, strict=True):
        setattr(made, name, value)
    return made


def _line(number: int, code: types.CodeType, entry: int) -> Line:
    line = Line(number)
    line.code, line.entry = code, entry
    return line


def _structured(kind: type, size: int, is_aligned: bool, *fields: tuple[Any, ...]) -> Any:
    columns = zip(*[(*field, None)[:4] for field in fields], strict=True)  # few have a title
    parts: Any = dict(zip(("names", "formats", "offsets", "titles"), columns, strict=True))
    made = np.dtype(parts | {"itemsize": size}, align=is_aligned)
    return made if kind is np.void else np.dtype((kind, made))


def _op(name: str) -> ops.Op:
    if name in ops.OPS:
        return ops.OPS[name]
    return {op.name: op for op in vars(ops).values() if isinstance(op, ops.Op)}[name]


def _ufunc_op(ufunc: np.ufunc, output: int, name: str) -> ops.Op:
    if (op := ops.op_for(ufunc, output)).name != name:  # code is linked by that name
        raise Mismatch
    return op


_FROM_VALUES: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "frozenset": lambda *items: frozenset(items),
    "named tuple": lambda kind, *items: tuple.__new__(kind, items),
    "dict": lambda *items: dict(items),
    "slice": slice,
    "member": lambda kind, name: kind.__members__[name],
    "method": getattr,
    "partial": lambda function, args, *named: partial(function, *args, **dict(named)),
    "itemgetter": operator.itemgetter,
    "methodcaller": operator.methodcaller,
    "record": _record,
    "line": _line,
    "fields": _structured,
    "subarray": np.dtype,
    "ufunc op": _ufunc_op,
    "axis": index.AXES.__getitem__,
    "const": lambda value: const(value, value.dtype),
    "apply": lambda op, dtype, *args: intern(Apply, op, args, dtype),
    "choose": lambda dtype, *args: intern(Choose, dtype, args),
    "read": lambda func, *args: intern(Read, func, args),
    "poly": lambda *terms: index.sum_of_products(terms),
}
_FROM_LITERALS: dict[str, Callable[..., Any]] = {
    "literal": lambda value: value,
    "scalar": lambda char, data: np.frombuffer(data, char)[0],
    "dtype": np.dtype,
    "singleton": _SINGLETONS.__getitem__,
    "op": _op,
    "libm": libm.as_ufunc,
    "routine": routines.named,
    "named": identities.look_up,
    "late": _late,
}
