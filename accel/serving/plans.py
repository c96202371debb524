"""Write variants as plans for the native entry. `tracer.traces.replay` defines what they must do.

A plan may turn down a call that its guards allow, since Python then looks at that call again.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, assert_never

import numpy as np

from accel.serving.variants import Compiled, Delegated, Variant
from lower.cpu.abi import CELL_BYTES
from lower.cpu.entry.plan import MAX_DEPTH, Do, ExitValue, Plan, Step, Writer
from lower.cpu.native.capi import ALIGNED, WRITEABLE
from lower.cpu.portable import ALL_FLAGS, Outputs
from tracer.ir.expr import INDEX, DType
from tracer.ir.records import record
from tracer.ir.routines.words import WORD, Words
from tracer.traces import filters
from tracer.traces import guards as g
from tracer.traces import results as r
from tracer.traces import sources as s
from tracer.traces.mappings import meet_in_a_file
from tracer.traces.views import rebuild_view

MAX_CELLS = 4096  # they lie on the C stack
_FLOAT = np.dtype(float)


@record(frozen=True)
class WrittenPlan:
    address: int
    kept: list[object]
    depth: int
    cells: int


def write_plan(variant: Variant) -> WrittenPlan | None:
    """None if the variant is too large for the entry, is revocable, or runs on a GPU or Dask."""
    if not isinstance(variant, Compiled | Delegated):
        return None
    if isinstance(variant, Compiled) and variant.trace.program.revocable:
        return None
    writer, guards = _PlanWriter(variant), variant.guards
    for guard in guards.checks:
        writer.check(guard)
    fields = {
        "positional": guards.positional,
        "keywords": writer.reference(guards.keywords) if guards.keywords else 0,
    }
    cells = 0
    if isinstance(variant, Compiled):
        executable, results = variant.executable, variant.trace.results
        if guards.written:  # or else the call needs a revocable variant
            writer.no_error_filter()
        if variant.report.may_copy:
            writer.check(g.Is(s.CellContents(variant.report.is_curious), False))
        fields["guards"] = writer.end(writer.reference(True))
        endings = [writer.exit_value(r, executable.outputs.get(k)) for k, r in enumerate(results)]
        reports = [functools.partial(variant.report, flags) for flags in range(ALL_FLAGS + 1)]
        fields["endings"] = writer.records(ExitValue, endings)
        fields["delegate"] = writer.reference(variant.rerun)
        fields["kernel"] = executable.address
        fields["reports"] = writer.words(map(writer.reference, reports))
        writer.reference(executable)
        cells = max(len(writer.cells) + 1, executable.result_cells)
    else:
        fields["guards"] = writer.end(writer.reference(True))
        fields["delegate"] = writer.reference(variant.delegate)
    if writer.depth >= MAX_DEPTH or cells > MAX_CELLS:
        return None
    return WrittenPlan(writer.records(Plan, [fields]), writer.kept, writer.depth, max(cells, 1))


class _PlanWriter(Writer):
    def __init__(self, variant: Variant) -> None:
        super().__init__()
        bound: tuple[object, ...] = ()
        if isinstance(variant, Compiled):
            bound = (*variant.trace.program.inputs, *variant.trace.program.parameters)
        self.cells = {value: k * CELL_BYTES for k, value in enumerate(bound)}
        self.height = self.depth = variant.guards.positional + len(variant.guards.keywords)
        self.steps: list[dict[str, int]] = []
        self.names: dict[object, int] = {}  # of the sources and results on the stack
        self._tested: set[type[Warning]] = set()  # for filters that make errors of them

    def add(self, action: Do, subject: int, items: Sequence[int] = (), **fields: int) -> None:
        if items:
            fields.update(count=len(items), items=self.words(items))
        self.steps.append({"action": action, "subject": subject, **fields})

    def push(self, action: Do, subject: int = 0, items: Sequence[int] = (), **fields: int) -> int:
        self.add(action, subject, items, **fields)
        self.height += 1
        self.depth = max(self.depth, self.height)
        return self.height - 1

    def call(self, function: Callable[..., Any], *arguments: int) -> int:
        return self.push(Do.CALL, self.reference(function), arguments)

    def end(self, outcome: int) -> int:
        """The address of the steps so far."""
        self.add(Do.END, outcome)
        steps, self.steps = self.steps, []
        return self.records(Step, steps)

    def cell(self, bound: object) -> int:
        """What the program does not use goes to a spare cell."""
        return self.cells.get(bound, len(self.cells) * CELL_BYTES)

    def source(self, source: s.Source) -> int:
        if isinstance(source, s.Argument):
            return source.position
        if isinstance(source, s.KeptObject):
            return self.reference(source.value)
        if source not in self.names:
            self.names[source] = self._look_up(source)
        return self.names[source]

    def _look_up(self, source: s.CellContents | s.Attribute | s.Item | s.Viewed) -> int:
        match source:
            case s.CellContents(cell):
                return self.push(Do.CONTENTS, self.reference(cell))
            case s.Attribute(s.KeptObject(FunctionType()) as base, "__code__"):
                return self.push(Do.CODE, self.source(base))
            case s.Attribute(base, name):
                key = self.reference(sys.intern(name))
                action = Do.ATTRIBUTE if name.startswith("__") else Do.MEMBER
                return self.push(action, self.source(base), operand=key)
            case s.Viewed(base, Words(start, count)):
                dtype = self.reference(WORD)
                return self.push(
                    Do.WORDS, self.source(base), operand=dtype, cell=start, count=count
                )
            case s.Viewed(base, view):
                return self.call(view, self.source(base))
            case _:
                key = self.reference(source.key)
                return self.push(Do.ITEM, self.source(source.base), operand=key)

    # Guards

    def check(self, guard: g.Guard) -> None:
        match guard:
            case g.Is(source, value):
                self.add(Do.IS, self.source(source), operand=self.reference(value))
            case g.HasType(source, kind):
                self.add(Do.HAS_TYPE, self.source(source), operand=self.reference(kind))
            case g.Equals(source, value):
                self._equals(self.source(source), value)
            case g.HasLength(source, length):
                self.add(Do.HAS_LENGTH, self.source(source), count=length)
            case g.HasKeys(source, keys):
                found = self.call(tuple, self.source(source))
                self.add(Do.HAS_LENGTH, found, count=len(keys))
                for k, key in enumerate(keys):
                    self._equals(self.push(Do.ITEM, found, operand=self.reference(k)), key)
            case g.Lacks(source, key):
                self.add(Do.LACKS, self.source(source), operand=self.reference(key))
            case g.SameObject(first, second, same):
                action = Do.IS if same else Do.IS_NOT
                self.add(action, self.source(first), operand=self.source(second))
            case g.Disjoint(first, second):
                test = self.reference(meet_in_a_file)
                self.add(Do.DISJOINT, self.source(first), operand=self.source(second), detail=test)
            case g.Holds(_, filters.Raises(category=category, expected=False)):
                self.no_error_filter(category)
            case g.Holds(_, g.IsSubclass(expected=True)):
                pass
            case g.Holds(sources, test):
                verdict = self.call(bool, self.call(test, *map(self.source, sources)))
                self.add(Do.IS, verdict, operand=self.reference(True))
            case g.ScalarInput():
                self._bind_scalar(guard)
            case g.ArrayInput():
                self.add(
                    Do.BIND_ARRAY,
                    self.source(guard.source),
                    [self.cell(sym) for sym in guard.extents + guard.strides],
                    operand=self.reference(guard.dtype),
                    detail=ALIGNED | WRITEABLE * guard.writeable,
                    cell=self.cell(guard.func),
                )
            case _:
                assert_never(guard)

    def no_error_filter(self, category: type[Warning] = RuntimeWarning) -> None:
        if category not in self._tested:
            self._tested.add(category)
            found = (
                self.call(filters.in_force)
                if filters.ARE_PER_CONTEXT
                else self.source(s.Item(s.KeptObject(vars(warnings)), "filters"))
            )
            kind, action = self.reference(category), self.reference("error")
            self.add(Do.NO_ERROR_FILTER, found, operand=kind, detail=action)

    def _equals(self, subject: int, value: object) -> None:
        if isinstance(value, np.dtype):
            verdict = self.call(functools.partial(g.is_equal, value), subject)
            return self.add(Do.IS, verdict, operand=self.reference(True))
        size = np.asarray(value).nbytes if isinstance(value, float | complex | np.inexact) else 0
        return self.add(Do.EQUALS, subject, operand=self.reference(value), count=size)

    def _bind_scalar(self, guard: g.ScalarInput) -> None:
        subject, cell = self.source(guard.source), self.cell(guard.sym)
        kind, dtype = guard.type, guard.sym.dtype
        if kind is int and dtype == INDEX:
            return self.add(Do.BIND_INT, subject, cell=cell)
        if kind is bool and dtype.kind in "biu":
            return self.add(Do.BIND_BOOL, subject, cell=cell)
        if kind is int or np.dtype(kind) != dtype:
            self.add(Do.HAS_TYPE, subject, operand=self.reference(kind))
            subject, kind = self.call(functools.partial(_converted, dtype), subject), dtype.type
        fields = {"operand": self.reference(kind), "count": dtype.itemsize, "cell": cell}
        return self.add(Do.BIND_BYTES, subject, (), **fields)

    # Results

    def exit_value(self, result_expr: r.ResultExpr, outputs: Outputs | None) -> dict[str, int]:
        if outputs is None:
            return {}  # no Exit has this code
        height, names = self.height, dict(self.names)
        arrays = {
            k: self.push(Do.ADOPT, cell=k * CELL_BYTES)
            for k, dtype in enumerate(outputs)
            if dtype is None
        }
        adoption = self.end(self.reference(True))
        steps = self.end(self._build(result_expr, outputs, arrays))
        self.height, self.names = height, names
        return {"adoption": adoption, "result_expr": steps}

    def _build(self, result_expr: r.ResultExpr, outputs: Outputs, arrays: dict[int, int]) -> int:
        if isinstance(result_expr, r.Constant):
            return self.reference(result_expr.value)
        if isinstance(result_expr, r.Passed):
            return self.source(result_expr.source)
        if result_expr not in self.names:
            if isinstance(result_expr, r.Output):
                dtype = outputs[result_expr.position]
                name = (
                    arrays[result_expr.position]
                    if dtype is None
                    else self._number(result_expr, dtype)
                )
            elif isinstance(result_expr, r.TupleOf):
                items = [self._build(item, outputs, arrays) for item in result_expr.items]
                name = self.push(Do.TUPLE, items=items)
            else:
                items = [self._build(item, outputs, arrays) for item in result_expr.args]
                action = Do.VIEW if result_expr.function is rebuild_view else Do.CALL
                name = self.push(action, self.reference(result_expr.function), items)
            self.names[result_expr] = name
        return self.names[result_expr]

    def _number(self, output: r.Output, dtype: DType) -> int:
        cell = output.position * CELL_BYTES
        if output.type is float and dtype == _FLOAT:
            return self.push(Do.FLOAT, cell=cell)
        if output.type is int and dtype == INDEX:
            return self.push(Do.INT, cell=cell)
        scalar = self.push(Do.SCALAR, self.reference(dtype), cell=cell)
        return scalar if output.type is dtype.type else self.call(output.type, scalar)


def _converted(dtype: DType, value: Any) -> Any:
    number = dtype.type(value)
    return number if type(value) is not int or number.item() == value else None
