"""Values of the dtypes that the IR lacks, each as a wrapper round plain integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracer.arrays.values.array import Array
from tracer.arrays.values.scalars import Traced, python_int
from tracer.building.builder import current
from tracer.building.exit_values import Outputs
from tracer.ir import index
from tracer.ir.expr import TRUE, DType, Expr
from tracer.traces.encodings import as_ticks, as_words, decoded
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import Call, Constant, Passed, ResultExpr, TupleOf
from tracer.traces.sources import Viewed

_DECODED = Call(dict, ())  # one for each call


class NeedsEncoding(Unsupported):
    """A function is asked for a dtype that no Array can have."""

    why = Why.DTYPE

    def __init__(self, dtype: DType) -> None:
        super().__init__(f"the dtype {dtype}")
        self.dtype = dtype


def is_encoded(dtype: DType) -> bool:
    if dtype.metadata is not None or dtype.hasobject:
        return False
    return dtype.isnative if dtype.kind in "mM" else bool(dtype.names and dtype.itemsize)


class Encoded(Traced):
    """An array or a scalar; see `tracer.arrays.encodings`. What it does not define is a break."""

    def __init__(self, plain: Any, dtype: DType, kind: type) -> None:
        builder = current()
        if builder.has_memmaps or builder.array_type:
            raise Unsupported(f"the dtype {dtype} beside memmaps or another library", Why.DTYPE)
        builder.has_encoded = True
        self.plain, self.dtype, self.type = plain, dtype, kind

    @property
    def extents(self) -> tuple[Expr, ...]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(python_int, self.extents))

    @property
    def form(self) -> object:
        """Values of one form differ only in `plain`."""
        return self.dtype, self.type

    def like(self, plain: Any) -> Encoded:
        raise NotImplementedError

    def length(self) -> Expr | None:
        """What `len` gives, if it has one."""
        return self.extents[0] if self.ndim else None

    def get_item(self, key: Any) -> Any:
        raise NotImplementedError

    def set_item(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def has_field(self, name: str) -> bool:
        """Whether this attribute is an item."""
        return False

    def attribute(self, name: str, method: Callable[[], Any]) -> Any:
        """`method` gives the bound method of this name, if arrays have one."""
        count = index.mul(*self.extents)
        size, itemsize = python_int(count), self.dtype.itemsize
        known = {"dtype": self.dtype, "shape": self.shape, "ndim": self.ndim, "size": size}
        known |= {"itemsize": itemsize, "nbytes": python_int(index.mul(count, itemsize))}
        if name in known:
            return known[name]
        if self.has_field(name):
            return self.get_item(name)
        if name == "T":
            return self.call(np.transpose, (self,), {})
        if callable(getattr(self.type, name, None)) and (found := method()):
            return found
        raise self.refusal(name)

    def truth(self) -> Expr:
        raise self.refusal("the truth")

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A function of NumPy's with this among its arguments; a method comes unbound."""
        raise NotImplementedError

    def refusal(self, what: str) -> Unsupported:
        name = "records" if self.dtype.names else self.dtype.type.__name__
        return Unsupported(f"{what} of {name}", Why.DTYPE)

    def export(self, outputs: Outputs) -> ResultExpr:
        plain, effects = self.plain, current().effects
        given: list[ResultExpr] = []
        if isinstance(plain, Array):  # it may be an argument, which must come back as itself
            for func, one in effects.inputs.items():
                if isinstance(one.source, Viewed) and one.source.view in (as_ticks, as_words):
                    if plain.func is func and plain.whole is TRUE:
                        return Passed(one.source.base)
                    if plain.func in effects.taken:
                        given.append(TupleOf((Passed(one.source), Passed(one.source.base))))
        described = Constant(self.dtype), Constant(self.type)
        return Call(decoded, (_DECODED, outputs.result_expr(plain), *described, *given))
