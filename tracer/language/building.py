"""From a Func and all that it reads to a Program, with each producer sized by its consumers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tracer.arrays.values.elements import element
from tracer.ir import expr as ir
from tracer.ir import index, program
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import propagate
from tracer.ir.analysis.intervals import Interval, hull, interval, up_to
from tracer.ir.expr import FALSE, TRUE, Const, Expr, Read, Sym, all_of, conjuncts, read
from tracer.ir.program import Allocate, Exit, For, Program, Range, Realize, Statement
from tracer.ir.records import record
from tracer.ir.rewrite import postorder, rewriter, substituter
from tracer.ir.schedule import Loops, Pin
from tracer.language.expressions import VAR_DTYPE, Param, owner_of
from tracer.language.funcs import Definition, Func, Input, Source, pipeline_of
from tracer.language.placement import Placement, place
from tracer.language.positions import position

_LOWEST, _HIGHEST = int(np.iinfo(VAR_DTYPE).min), int(np.iinfo(VAR_DTYPE).max)
_MAX_SIZE = 2**56

Evaluator = Callable[[Expr], int]
Box = list[Interval]
Region = list[tuple[Expr, Expr]]  # the first and the last index in each dimension


@record(frozen=True)
class Pipeline:
    """Its program's parameters are the output's extents, those of each Input, and the Params."""

    program: Program
    inputs: list[Input]
    params: list[Param]
    # The program's requirements, each with the error that says why it does not hold.
    errors: Mapping[Expr, Callable[[Evaluator], Exception]]

    def parameters(self, shape: tuple[int, ...]) -> list[Any]:
        """Their values, for an output of this shape."""
        extents = [*shape, *[n for source in self.inputs for n in source.shape]]
        return [*map(np.int64, extents), *[param.value for param in self.params]]

    def check(self, values: list[Any]) -> None:
        """Raises if the program would refuse these parameters."""
        pairs = zip(self.program.parameters, values, strict=True)
        known = substituter({sym: ir.const(value, sym.dtype) for sym, value in pairs})

        def evaluate(e: Expr) -> int:
            with np.errstate(all="ignore"):
                result = known(e)
            if not isinstance(result, Const):
                raise ValueError("an index cannot be computed from the present Params")
            return int(result.value)

        for condition, error in self.errors.items():
            if not evaluate(condition):
                raise error(evaluate)


def is_fortran(source: Source) -> bool:
    if not isinstance(source, Input):
        return False
    return bool(source.array.flags.f_contiguous and not source.array.flags.c_contiguous)


def build(output: Func) -> Pipeline:
    return _Builder(output).finish()


@record(frozen=True)
class _Stage:
    """A Definition whose Vars have ranges, and whose indices are in index arithmetic."""

    definition: Definition
    ranges: dict[Sym, Interval]
    element: Read
    value: Expr  # or the term, of an accumulation
    needs: list[tuple[Source, Box]]


def _needs_of(func: Func, stages: list[_Stage]) -> list[tuple[Func, Box]]:
    return [(f, box) for stage in stages[::-1] for f, box in stage.needs if isinstance(f, Func)]


class _Builder:
    def __init__(self, output: Func) -> None:
        self.output = output
        self.shape = [Sym(f"{output.name}_n{dim}") for dim in range(output.ndim)]
        sources = pipeline_of(output)
        self.inputs = [s for s in sources if isinstance(s, Input)]
        self.funcs = [s for s in sources if isinstance(s, Func)]
        self.placements = place(self.funcs)
        self.errors: dict[Expr, Callable[[Evaluator], Exception]] = {}
        self.facts = Facts()
        self.extents = [*self.shape, *[n for source in self.inputs for n in source.extents]]
        for sym in self.extents:
            least = int(sym in self.shape)
            self._require(index.within(sym, least, _HIGHEST + 1), _too_long)
        self.regions: dict[Source, Region] = {}
        self.storage: dict[Source, ir.Func] = {}

    def finish(self) -> Pipeline:
        stages = propagate(self.funcs, self._bound, _needs_of)
        for source in self.inputs:
            order = range(source.ndim)[:: -1 if is_fortran(source) else 1]
            self.storage[source] = index.dense_func(
                source.name, source.dtype, source.extents, order
            )
            self.regions[source] = [(index.ZERO, index.sub(n, 1)) for n in source.extents]
        body: list[Statement] = []
        for f, own in stages.items():
            extents = [self._extent(*ends) for ends in self.regions[f]]
            self._require(_is_addressable(extents), _too_large(f))
            self.storage[f] = index.dense_func(f.name, f.dtype, extents)
            body += [Allocate(self.storage[f], line=f.definitions[0].line), *map(self._emit, own)]
        body += self._exit_value()
        roots = [e for f in self.funcs for d in f.definitions for e in (*d.index, d.value.node)]
        owners = (owner_of(e) for e in postorder(roots) if isinstance(e, Sym))
        params = [owner for owner in owners if isinstance(owner, Param)]
        parameters = (*self.extents, *[param.sym for param in params])
        inputs = tuple(self.storage[source] for source in self.inputs)
        result = Program(inputs, parameters, tuple(body), tuple(self.errors))
        return Pipeline(result, self.inputs, params, self.errors)

    def _require(self, condition: Expr, error: Callable[[Evaluator], Exception]) -> None:
        for part in conjuncts(self.facts.simplify(condition)):
            self.errors.setdefault(part, error)
            self.facts = self.facts if part is FALSE else self.facts.assuming(part)

    def _extent(self, first: Expr, last: Expr) -> Expr:
        return self.facts.simplify(index.maximum(index.add(index.sub(last, first), 1), 0))

    # Bounds, from the output back

    def _bound(self, func: Func, needs: list[Box]) -> list[_Stage] | None:
        """An update may touch more than was asked for, which the earlier Definitions then cover."""
        if func is self.output:
            needs = [[up_to(n) for n in self.shape]]
        if not needs:
            return None
        stages = []
        for d in reversed(func.definitions):
            self.regions[func] = self._region(needs)
            if all(r.points for r in d.rvars):
                stages.append(self._stage(d, self.regions[func]))
                needs += [box for source, box in stages[-1].needs if source is func]
        return stages[::-1]

    def _region(self, needs: list[Box]) -> Region:
        hulls = map(hull, zip(*needs, strict=True))
        simplify = self.facts.simplify
        return [(simplify(low), simplify(high)) for low, high in hulls if low and high]

    def _stage(self, d: Definition, region: Region) -> _Stage:
        ranges = {var.sym: Interval(*region[dim]) for dim, var in d.vars.items()}
        for r in d.rvars:
            ranges[r.sym] = Interval(*map(index.of, sorted((r.points[0], r.points[-1]))))
        user = f"{d.func.name} (line {d.line})"
        needs: list[tuple[Source, Box]] = []

        def must_fit(bounds: Interval) -> None:
            assert bounds.low and bounds.high
            fits = all_of(
                index.at_least(bounds.low, _LOWEST), index.at_least(_HIGHEST, bounds.high)
            )
            self._require(fits, lambda _: OverflowError(f"an index in {user} overflows int32"))

        def convert(e: Expr) -> Expr:
            if not isinstance(e, Read):
                return e
            at = [position(a, ranges, must_fit) for a in e.args]
            needed = [interval(a, ranges) for a in at]
            self._check_need(owner_of(e.func), needed, user)
            needs.append((owner_of(e.func), needed))
            for bounds in needed:
                must_fit(bounds)
            return read(e.func, at)

        converted = rewriter(convert, lambda e: e.funcs)
        element = converted(read(d.func.declared, d.index))
        assert isinstance(element, Read)
        value = converted(found[1] if (found := d.accumulation) else d.value.node)
        return _Stage(d, ranges, element, value, needs)

    def _check_need(self, source: Source, needed: Box, user: str) -> None:
        for dim, (low, high) in enumerate(needed):
            if low is None or high is None:
                raise IndexError(
                    f"{user} has no bounds on its index into dimension {dim} of {source.name}: "
                    "use np.clip on the integer"
                )
            if isinstance(source, Input):
                inside = all_of(index.at_least(low, 0), index.less(high, source.extents[dim]))
                self._require(inside, _outside(user, source, dim, low, high))

    # Statements

    def _stored(self, e: Expr) -> Expr:
        """A Func's storage begins at the first index that is needed."""
        if not isinstance(e, Read):
            return e
        source = owner_of(e.func)
        pairs = zip(e.args, self.regions[source], strict=True)
        return read(self.storage[source], [index.sub(at, first) for at, (first, _) in pairs])

    def _emit(self, stage: _Stage) -> Statement:
        d = stage.definition
        domain: list[Range] = []
        turns: list[Range] = []
        values: dict[Sym, Expr] = {}
        for var in d.vars.values():
            first, last = stage.ranges[var.sym]
            assert first and last
            domain.append(Range(index.AXES[len(domain)], self._extent(first, last)))
            values[var.sym] = index.add(domain[-1].var, first)
        for r in d.rvars:
            counter = Sym(r.name) if d.is_scan else index.AXES[len(domain)]
            (turns if d.is_scan else domain).append(Range(counter, index.of(len(r.points))))
            values[r.sym] = index.add(index.mul(counter, r.points.step), r.points.start)
        stored, at_point = rewriter(self._stored, lambda e: e.funcs), substituter(values)
        element, value = (at_point(stored(e)) for e in (stage.element, stage.value))
        combine = found[0] if (found := d.accumulation) else None
        in_order = combine is not None and d.func.dtype.kind in "fc"  # whatever the schedule
        new = program.Definition(self.storage[d.func], element.args, value, combine, TRUE)
        new = _scheduled(replace(new, in_order=in_order), d, domain, self.placements[d])
        statement: Statement = Realize(tuple(domain), (new,), line=d.line)
        for turn in reversed(turns):
            statement = For(turn.var, turn.extent, (statement,), line=d.line)
        return statement

    def _exit_value(self) -> list[Statement]:
        """Updates may have made the output's own storage larger than what was asked for."""
        output, line = self.output, self.output.definitions[-1].line
        if self.regions[output] == [tuple(up_to(n)) for n in self.shape]:
            return [Exit(0, (self.storage[output],), line=line)]
        result = index.dense_func(f"{output.name}_out", output.dtype, self.shape)
        point = index.AXES[: output.ndim]
        copy = program.Definition(result, point, self._stored(read(output.declared, point)))
        copying = Realize(tuple(map(Range, point, self.shape)), (copy,), line=line)
        return [Allocate(result, line=line), copying, Exit(0, (result,), line=line)]


def _scheduled(
    new: program.Definition, d: Definition, domain: list[Range], placement: Placement
) -> program.Definition:
    schedule, axes = d.func.schedule, tuple(r.var for r in domain)
    pins = []
    if schedule.root or schedule.tile or schedule.layout or schedule.shared:
        by_dim = dict(zip(d.vars, axes, strict=False))
        dims = tuple(by_dim.get(dim, index.ZERO) for dim in range(d.func.ndim))
        pin = Pin(d.func.name, d.line, dims, schedule.tile, schedule.layout)
        pins.append(replace(pin, shared=schedule.shared, root=schedule.root))
    loops = tuple(placement.loops)
    if placement.by_hand:
        new = replace(new, loops=Loops(axes, loops, placement.outer, placement.at))
    elif any(loop.lanes or loop.unroll > 1 for loop in loops):
        lanes, unroll = tuple(o.lanes for o in loops), tuple(o.unroll for o in loops)
        pins.append(Pin(d.func.name, d.line, axes, lanes=lanes, unroll=unroll))
    return replace(new, pins=tuple(pins))


def _is_addressable(extents: list[Expr]) -> Expr:
    return TRUE if len(extents) < 2 else element("less", index.float_product(extents), _MAX_SIZE)


def _too_large(func: Func) -> Callable[[Evaluator], Exception]:
    return lambda _: MemoryError(f"the part of {func.name} that is needed is too large to address")


def _too_long(evaluate: Evaluator) -> Exception:
    return OverflowError("an extent does not fit int32, as the Vars must")


def _outside(
    user: str, source: Input, dim: int, low: Expr, high: Expr
) -> Callable[[Evaluator], Exception]:
    return lambda evaluate: IndexError(
        f"{user} reads {source.name} from {evaluate(low)} to {evaluate(high)} in dimension {dim}, "
        f"whose length is {source.shape[dim]}; realize less, or use clamp(), wrap() or pad()"
    )
