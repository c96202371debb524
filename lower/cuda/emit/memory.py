"""Where a kernel's Funcs lie, and its loads and stores."""

from __future__ import annotations

from collections.abc import Sequence

from lower.cuda.emit.code import I64, Number, Value, part_count, stored_dtype
from lower.cuda.emit.operations import from_stored, operate, to_stored
from lower.cuda.emit.runs import WIDEST, split_address
from lower.cuda.emit.values import Values
from lower.cuda.plan import Task
from lower.loops.ir import Acquire, Store
from tracer.ir import index
from tracer.ir.expr import BOOL, DType, Expr, Func
from tracer.ir.ops import Op

_ATOMIC = {"add", "minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor"}


def is_atomic(op: Op, dtype: DType) -> bool:
    """Whether the GPU can apply it to memory in one step, and the order of steps cannot show."""
    return op.name in _ATOMIC and dtype.kind in "iu" and dtype.itemsize >= 4


class Memory:
    """A Value stands for a pointer here, and its dtype is that of what it points to."""

    def __init__(self, task: Task, values: Values) -> None:
        self.task, self.values, self.code = task, values, values.code
        self.pointers: dict[Func, Value] = {}  # that are arguments
        self.scratch: Value | None = None  # the turn's own part of global scratch

    def shared(self, dtype: DType) -> Value:
        with self.code.at_entry():
            array = self.code.once(
                f"cuda.shared.array(0, np.uint8, alignment={WIDEST})", dtype, "s"
            )
            return self._typed(self.code.call("start_of", dtype, array), dtype)

    def _typed(self, pointer: Value, dtype: DType) -> Value:
        return self.code.once(self.code.text(f"pointer_to_{dtype}", pointer), dtype, "p")

    def acquire(self, s: Acquire) -> None:
        code, dtype = self.code, stored_dtype(s.func.dtype)
        if s.func in self.task.local:
            size = max(index.static(s.size) or 0, 1) * part_count(s.func.dtype)
            with code.at_entry():
                array = code.bind(f"cuda.local.array({size}, np.{dtype})", dtype, "s")
                code.known[s.func] = code.call("start_of", dtype, array)
            return
        start = self.scratch or self.shared(stored_dtype(BOOL))
        skipped = 0 if self.scratch else self.task.exchange_bytes
        offset = self.values.scalar(self.task.scratch[s.func])
        code.known[s.func] = self._typed(code.call("advance", dtype, start, offset, skipped), dtype)

    def _place(self, func: Func, address: Expr) -> tuple[Value, Value, int]:
        """A pointer, an index and a constant offset, in parts of elements."""
        if func not in self.code.known:
            with self.code.at_entry():
                self.pointers[func] = given = self.code.fresh(I64, "m")
                self.code.known[func] = self._typed(given, stored_dtype(func.dtype))
        base, offset = split_address(address)
        start = self.values.scalar(index.mul(base, part_count(func.dtype)))
        return self.code.known[func], start, offset * part_count(func.dtype)

    def load(self, func: Func, address: Expr, guard: Value | None = None) -> Number:
        """Where the guard fails, nothing is read and the result is zero."""
        code, parts = self.code, part_count(func.dtype)
        pointer, start, offset = self._place(func, address)
        texts = [code.text("load", pointer, start, offset + k) for k in range(parts)]
        if guard:
            zero = code.constant(0, pointer.dtype)
            texts = [f"{text} if {guard.name} else {zero.name}" for text in texts]
        return from_stored([code.bind(text, pointer.dtype) for text in texts], func.dtype)

    def load_run(self, func: Func, address: Expr, count: int) -> list[Number]:
        code, parts = self.code, part_count(func.dtype)
        place = self._place(func, address)
        found = [code.fresh(place[0].dtype) for _ in range(count * parts)]
        code.line(f"{', '.join(x.name for x in found)} = {code.text(f'load{len(found)}', *place)}")
        return [from_stored(found[k : k + parts], func.dtype) for k in range(0, len(found), parts)]

    def store(self, s: Store) -> None:
        code, dtype, value = self.code, s.func.dtype, self.values.exact(s.value)
        pointer, start, offset = self._place(s.func, s.address)
        if s.combine:
            if self.task.turn and s.func in self.pointers and is_atomic(s.combine, dtype):
                (word,) = to_stored(value, dtype)
                code.line(code.text(f"atomic_{s.combine.name}", pointer, start, offset, word))
                return
            value = operate(s.combine, [self.load(s.func, s.address), value], [dtype] * 2, dtype)
        for k, part in enumerate(to_stored(value, dtype)):
            code.line(code.text("store", pointer, start, offset + k, part))

    def store_run(self, stores: Sequence[Store]) -> None:
        func = stores[0].func
        parts = [part for s in stores for part in to_stored(self.values.exact(s.value), func.dtype)]
        place = self._place(func, stores[0].address)
        self.code.line(self.code.text("store_run", *place, f"({', '.join(x.name for x in parts)})"))
